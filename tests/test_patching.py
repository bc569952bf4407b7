"""Patching live code, and hooking the allocators, beside everything else that a process does."""

import itertools
import shutil
import sys
import sysconfig
import textwrap

import pytest
from support import ROOT, count, need_module

pytestmark = pytest.mark.core

PRELUDE = """
import gc, sys, instrument
from instrument import aprof_start, aprof_stop, aprof_snapshot, aprof_reset, profiling
def count(name, profile=None, **where):
    rows = (profile or aprof_snapshot()).rows
    return sum(r.count for r in rows if r.type == name and all(getattr(r, k) == v for k, v in where.items()))
"""


@pytest.fixture
def check(project):
    return lambda source, *options, **settings: project.check(
        PRELUDE + textwrap.dedent(source), *options, **settings
    )


def test_one_byte_opens_a_probe_and_stop_shuts_it(check):
    check("""
        def f(n): return [n]
        def arguments(): return f.__code__._co_code_adaptive[1::2]
        for n in range(100): f(n)
        jump = f.__code__.co_code[::2].index(__import__("dis").opmap["JUMP_FORWARD"])
        shut = arguments()[jump]
        aprof_start(); f(1); opened = arguments()[jump]; aprof_stop()
        assert shut == arguments()[jump] > opened == 0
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


def test_a_new_type_at_a_dead_types_address_gets_its_own_row(check):
    check("""
        aprof_start()
        for n in range(50):
            kind = type(f"T{n}", (), {}); kind(); (kind,)[0]()
            del kind; gc.collect()
        assert all(count(f"__main__.T{n}") == 2 for n in range(50))
        """)


ORDERS = [
    o for o in itertools.permutations("aAtT") if o.index("a") < o.index("A") and o.index("t") < o.index("T")
]


@pytest.mark.parametrize("dev_mode", ["", "1"])
def test_every_order_with_tracemalloc(check, dev_mode):
    check(
        f"""
        import tracemalloc
        steps = dict(a=aprof_start, A=aprof_stop, t=tracemalloc.start, T=tracemalloc.stop)
        def work(): return [{{n}} for n in range(100)]
        for order in {ORDERS!r} * 2:
            aprof_reset()
            for step in order:
                steps[step](); kept = work()
                assert not tracemalloc.is_tracing() or tracemalloc.get_traced_memory()[0] > 20_000
            assert count("set") == 100 * (order.index("A") - order.index("a")), order
        """,
        env={"PYTHONDEVMODE": dev_mode},
    )


def test_hooks_that_another_tool_removes_are_flagged(check):
    check("""
        import ctypes
        saved = {domain: ctypes.create_string_buffer(40) for domain in (1, 2)}
        for domain in saved: ctypes.pythonapi.PyMem_GetAllocator(domain, saved[domain])
        aprof_start()
        for domain in saved: ctypes.pythonapi.PyMem_SetAllocator(domain, saved[domain])
        made = [[n] for n in range(5000)]; gc.collect()
        aprof_stop()
        assert any("removed the allocator hooks" in note for note in aprof_snapshot().not_measured)
        with profiling() as run: made = {1}
        assert count("set", run.profile) == 1
        """)


def test_a_collection_at_every_allocation_with_finalizers_that_allocate(check):
    check("""
        class Cycle:
            def __init__(self): self.me = self
            def __del__(self): kept.append({len(kept)})
        kept = []
        gc.set_threshold(1, 1, 10**6); aprof_start()
        for n in range(2000):
            Cycle(); grown = [[n] for _ in "abcde"]
        gc.collect(); aprof_stop(); gc.set_threshold(700)
        assert count("__main__.Cycle", kind="result") == count("set", kind="result") == 2000
        assert count("list", kind="result") == 12_000
        """)


def test_collections_add_nothing_of_the_profilers(check):
    check("""
        def collect():
            for n in (0, 1, 2): gc.collect(n)
        gc.collect()
        assert [r for r in instrument.aprof_run(collect, report=False).rows if r.type in ("dict", "str", "<buffer>")] == []
        """)


def test_a_large_block_that_shrank_is_not_reused_past_its_end(check):
    check("""
        import ctypes
        api, usable = ctypes.pythonapi, ctypes.CDLL(None).malloc_usable_size
        for function in (api.PyMem_Malloc, api.PyMem_Realloc): function.restype = ctypes.c_void_p
        aprof_start()
        for small in range(401, 417):
            block = ctypes.c_void_p(api.PyMem_Realloc(ctypes.c_void_p(api.PyMem_Malloc(2000)), small))
            debugging = sys.flags.dev_mode or "PYTHONMALLOC" in __import__("os").environ
            assert debugging or usable(block) >= 416
            api.PyMem_Free(block)
        """)


def test_deeply_nested_containers_still_free(check):
    check("""
        aprof_start()
        for wrap in (lambda inner: [inner], lambda inner: {0: inner}):
            nest = None
            for _ in range(1_000_000): nest = wrap(nest)
            del nest
        assert sum(r.live_count for r in aprof_snapshot().rows if r.function == "<lambda>") == 0
        """)


def test_subinterpreters_are_left_alone(check):
    check("""
        import threading
        module = __import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
        other = module.create()
        aprof_start()
        code = "for n in range(200_000): made = [frozenset([n]), {1: n}, n in ()]"
        thread = threading.Thread(target=module.run_string, args=(other, code)); thread.start()
        for n in range(200_000): made = {n}
        thread.join(); aprof_stop(); module.destroy(other)
        assert (count("set", function="<module>"), count("frozenset")) == (200_000, 0)
        """)


@pytest.mark.heavy
def test_an_unknown_layout_is_refused_before_anything_is_written(project):
    """The core is rebuilt against headers in which the interpreter's struct has gained a field."""
    headers = shutil.copytree(sysconfig.get_path("include"), project.path / "include")
    for header in (headers / "internal").glob("pycore_interp*.h"):
        header.write_text(
            header.read_text().replace(
                "struct _gc_runtime_state gc;", "long moved[2]; struct _gc_runtime_state gc;"
            )
        )
    for package in ("runtime", "instrument"):
        shutil.copytree(ROOT / package, project.path / package, ignore=shutil.ignore_patterns("*.so"))
    sources = (project.path / "runtime/core").glob("*.c")
    project.command(
        "cc", "-shared", "-fPIC", "-w", "-DNDEBUG", "-Iinclude", *sources, "-o", "runtime/_core.so"
    )
    project.refuses("--enable", "-c", "print(1)", saying="internals differ")


def test_exit_while_on(project):
    source = """
        import threading, time
        class Late:
            def __del__(self): print([1, 2] + [3])
        late = Late()
        def spin():
            while True: made = [{1: (time, time)}]
        for _ in range(3): threading.Thread(target=spin, daemon=True).start()
        time.sleep(0.05)
        """
    assert count(project.profile(source), "dict", function="spin") > 0
    project.write("plain.py", "import instrument; instrument.aprof_start(); import app")
    assert project.python("plain.py").stderr == ""


def test_gevent_patches_on_line_one(project):
    need_module("gevent")
    source = """
        from gevent import monkey; monkey.patch_all()
        import gevent, time
        def task():
            for _ in range(10): made = {1}; time.sleep(0.001)
        gevent.joinall([gevent.spawn(task) for _ in range(5)])
        gevent.spawn(task); gevent.spawn_later(60, task)
        """
    assert count(project.profile(source, "--control", "--stack", "4"), "set", function="task") == 50
    assert project.last.stderr == ""


@pytest.mark.heavy
def test_ten_thousand_toggles_under_eight_threads(check):
    check("""
        import threading, time
        running, made = True, [0] * 8
        def allocate(index):
            while running:
                for n in range(20):
                    value = [{n}, (n, index)]
                    assert value == [{n}, (n, index)]
                made[index] += 40; time.sleep(0.001)
        threads = [threading.Thread(target=allocate, args=(n,)) for n in range(8)]
        sys.setswitchinterval(1e-4)
        for thread in threads: thread.start()
        for n in range(5_000):
            aprof_start(); mine = frozenset([n]); time.sleep(0); aprof_stop()
        running = False
        for thread in threads: thread.join()
        assert count("frozenset") == 5_000 and 0 < count("set") <= sum(made)
        assert all(min(r.count, r.bytes, r.live_count, r.live_bytes) >= 0 for r in aprof_snapshot().rows)
        """)
