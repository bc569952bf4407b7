"""Patching live code, beside everything else that a process does."""

import sys

import pytest
from support import TOGGLES, count, need_module

pytestmark = pytest.mark.core


def test_one_byte_opens_a_probe_and_stop_shuts_it(check):
    check("""
        def f(n): return {n}
        def arguments(): return f.__code__._co_code_adaptive[1::2]
        for n in range(100): f(n)
        jump = f.__code__.co_code[::2].index(__import__("dis").opmap["JUMP_FORWARD"])
        shut = arguments()[jump]
        aprof_start(); f(1); opened = arguments()[jump]; aprof_stop()
        assert shut == arguments()[jump] > opened == 0
        """)


def test_displays_are_results_with_their_probes_shut(check):
    check("""
        def f(n): return [n, n], [], {}, f"{n}!", lambda: 0
        for n in range(100): f("x")
        def jumps(code): return [code._co_code_adaptive[i.offset + 1] for i in __import__("dis").get_instructions(code) if i.opname == "JUMP_FORWARD"]
        aprof_start(); made = [f("x") for _ in range(10)]; during = jumps(f.__code__); aprof_stop()
        assert len(during) == 6 and 0 not in during
        rows = [r for r in aprof_snapshot().rows if r.function == "f"]
        assert {(r.kind, r.count) for r in rows} == {("result", 10)}
        assert sorted(r.bytes for r in rows) == sorted(10 * sys.getsizeof(each) for each in (made[0], *made[0]))
        """)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="there is no JIT")
def test_counts_are_exact_with_the_jit(check):
    check(
        """
        def hot():
            for i in range(90_000):
                if i == 30_000: aprof_start()
                made = [i], i * 0.5
                if i == 60_000: aprof_stop()
        enabled = lambda: hasattr(sys, "_jit") and sys._jit.is_enabled()
        before = enabled()
        hot(); aprof_reset(); hot()
        assert count("list", kind="result") == count("tuple", kind="result") == count("float") == 30_001
        assert enabled() == before
        """,
        env={"PYTHON_JIT": "1"},
    )


@pytest.mark.skipif(sys.version_info < (3, 13), reason="there is no JIT")
def test_the_jit_does_not_break_the_profilers_own_loops(project):
    source = "import json; KEPT = [json.dumps([n]) for n in range(3000)]"
    profile = project.profile(source, "--holders", env={"PYTHON_JIT": "1"})
    assert sum(holder.count for holder in profile.holders if holder.name == "__main__.KEPT[*]") == 3000


def test_identical_functions_count_separately_and_copies_survive(check):
    check("""
        import types
        first, second = (lambda: [0]), (lambda: [0])
        aprof_start()
        first(); second(); second()
        copy = types.FunctionType(first.__code__.replace(), globals())
        aprof_stop()
        assert sorted(r.count for r in aprof_snapshot().rows if r.function == "<lambda>") == [1, 2]
        assert copy() == [0]
        """)


def test_code_keeps_its_hash_and_marshals_on_and_off(check):
    check("""
        import marshal
        def f(n): return [n], {n: n}
        twin, table, data = f.__code__.replace(), {f.__code__: "found"}, f.__code__.co_code
        for switch in (aprof_start, aprof_stop):
            switch(); f(1)
            assert table[f.__code__] == "found" and twin == f.__code__ and hash(twin) == hash(f.__code__)
            assert marshal.loads(marshal.dumps(f.__code__)).co_code == f.__code__.co_code == data
        """)


@pytest.mark.parametrize("library", ["cloudpickle", "dill"])
def test_closures_travel_to_a_process_without_the_profiler(project, check, library):
    if library == "dill" and sys.version_info >= (3, 15):
        pytest.skip("dill cannot pickle any function on 3.15")
    check(f"""
        import {library} as pickler
        def outer(n): return lambda: [n, {{n: (n, n)}}]
        for switch in (aprof_start, aprof_stop):
            switch(); closure = outer(3); closure()
            open(switch.__name__, "wb").write(pickler.dumps(closure))
        """)
    load = f"import sys, {library} as pickle; sys.modules.update(instrument=None, runtime=None); print(pickle.load(open(sys.argv[1], 'rb'))())"
    for name in ("aprof_start", "aprof_stop"):
        assert project.python("-c", load, name).stdout == "[3, {3: (3, 3)}]\n"


def test_defining_and_dropping_code_and_classes_keeps_nothing(check):
    check("""
        import weakref
        def define():
            class Local: pass
            return Local(), [Local]
        def rounds(number):
            for n in range(number):
                function = type(define)(define.__code__.replace(), globals())
                references = weakref.ref(function.__code__), weakref.ref(type(function()[0]))
                if n % 500 == 0: gc.collect()  # an incremental collector lets classes pile up
            return references
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        aprof_start()
        defined = lambda: sum("define" in row.function for row in aprof_snapshot().rows)
        rounds(3000); rows, before = defined(), resident()
        references = rounds(10_000); gc.collect()
        assert [reference() for reference in references] == [None, None]
        assert count("__main__.define.<locals>.Local") == 13_000
        assert defined() <= rows + 3
        assert resident() - before < 3e6 or "asan" in __import__("os").environ.get("LD_PRELOAD", "")
        """)


def test_new_code_at_dead_codes_address_gets_its_own_rows(check):
    check("""
        def halves():
            for n in range(20): half = n * 0.5
        aprof_start()
        for n in range(50):
            type(halves)(halves.__code__.replace(co_qualname=f"copy{n}"), globals())()
        assert [count("float", function=f"copy{n}") for n in range(50)] == [20] * 50
        """)


def test_a_new_type_at_a_dead_types_address_gets_its_own_row(check):
    check("""
        aprof_start()
        for n in range(50):
            kind = type(f"T{n}", (), {}); kind(); (kind,)[0]()
            del kind; gc.collect()
        assert all(count(f"__main__.T{n}") == 2 for n in range(50))
        """)


def test_exit_while_on(project):
    source = """
        import threading, time
        class Late:
            def __del__(self): print([1, 2] + [3])
        late = Late()
        spinning = threading.Barrier(4)
        def spin():
            made = [{1: (time, time)}]; spinning.wait()
            while True: made = [{1: (time, time)}]
        for _ in range(3): threading.Thread(target=spin, daemon=True).start()
        spinning.wait()
        """
    assert count(project.profile(source), "dict", function="spin") > 0
    project.write("plain.py", "import instrument; instrument.aprof_start(); import app")
    assert project.python("plain.py").stderr == ""


def test_gevent_patches_on_line_one(project):
    need_module("gevent")
    source = """
        from gevent import monkey; monkey.patch_all()
        import atexit, gevent, time
        made = []; atexit.register(lambda: print(len(made)))  # gevent may let the last two begin, at exit
        def task():
            for _ in range(10): made.append({1}); time.sleep(0.001)
        gevent.joinall([gevent.spawn(task) for _ in range(5)])
        gevent.spawn(task); gevent.spawn_later(60, task)
        """
    profile = project.profile(source, "--control", "--stack", "4")
    assert count(profile, "set", function="task") == int(project.last.stdout) >= 50
    assert project.last.stderr == ""


@pytest.mark.heavy
@pytest.mark.parametrize("toggles", TOGGLES)
def test_toggles_under_eight_threads(check, toggles):
    check(f"""
        import threading, time
        running, made = True, [0] * 8
        def allocate(index):
            while running:
                for n in range(20):
                    value = [{{n}}, (n, index)]
                    assert value == [{{n}}, (n, index)]
                made[index] += 40; time.sleep(0.001)
        threads = [threading.Thread(target=allocate, args=(n,)) for n in range(8)]
        sys.setswitchinterval(1e-4)
        for thread in threads: thread.start()
        for n in range({toggles // 2}):
            aprof_start(); mine = frozenset([n]); time.sleep(0); aprof_stop()
        running = False
        for thread in threads: thread.join()
        assert count("frozenset") == {toggles // 2} and 0 < count("set") <= sum(made)
        assert all(min(r.count, r.bytes, r.live_count, r.live_bytes) >= 0 for r in aprof_snapshot().rows)
        """)
