"""Old dead classes, code and threads are folded into <overflow>, and every total stays exact."""

import pytest

pytestmark = pytest.mark.core

#: Names are folded once more than 8,192 of a sort are dead, at the next of the checks that come every 8,192.
MANY = 18_000


def test_dead_classes_fold_and_the_live_the_recent_and_the_heavy_keep_their_names(check):
    check(f"""
        def churn(numbers):
            for n in numbers: type(f"C{{n}}", (), {{"__slots__": ()}})()
        def total(profile, field): return sum(getattr(r, field) for r in profile.rows if r.type.startswith(("__main__.C", "<overflow>")))
        Idle, Heavy = type("Idle", (), {{}}), type("Heavy", (), {{}})
        size = sys.getsizeof(type("Sample", (), {{"__slots__": ()}})())
        with profiling(timeline=20, heap_at_gc=True) as outer:
            Idle(); [Heavy() for _ in range(100)]; del Heavy
            churn(range(2000)); gc.collect()
            with profiling() as inner:
                kept = type("Kept", (), {{}})()
                churn(range(2000, {MANY})); gc.collect()
                with profiling() as innermost: churn(range({MANY}, {MANY} + 10))
            del kept
        for profile, made in ((outer.profile, {MANY} + 10), (inner.profile, {MANY} - 1990), (innermost.profile, 10)):
            assert (total(profile, "count"), total(profile, "bytes"), total(profile, "live_count")) == (made, made * size, 0)
            assert any(note.code == "overflow" for note in profile.notes) == (made > 10)
        profile = outer.profile
        assert [count("__main__." + name, profile) for name in ("Idle", "Heavy", "Kept", "C5", "C{MANY - 4000}")] == [1, 100, 1, 0, 1]
        assert count("<overflow>", profile, function="churn") > 3000
        assert not any(r.live_count for r in profile.rows if r.type == "__main__.Kept")
        assert sum(size for r in profile.rows for _, size, _ in r.timeline) == profile.total_bytes + profile.estimated_bytes
        assert sum(live for r in profile.rows for _, _, live in r.timeline) == sum(r.live_bytes for r in profile.rows)
        assert sum(objects for r in profile.rows if r.type == "<overflow>" for _, objects, _ in r.heap) == 0
        """)


GENERATED = f"""
        def leaf(): return {{0}}
        template = compile("def made(): return leaf(), frozenset([1])", "<made>", "exec").co_consts[0]
        def define(name): return type(leaf)(template.replace(co_name=name, co_qualname=name), globals())
        def churn():
            for n in range({MANY} // 2): define(f"f{{n}}")(); define(f"g{{n}}")()
"""


def test_dead_code_folds_in_sites_and_stacks_and_a_leak_keeps_its_name(check):
    check(f"""{GENERATED}
        with profiling(stack_depth=3) as run:
            room = bytes(1 << 29)  # exact stacks may take more beside a large heap, and this one is never written
            idle = define("idle"); idle(); code = idle.__code__
            leak = define("leaky")()
            with profiling(include=["json"]): pass  # a change of scope must not make `idle` look dead
            churn()
        profile = run.profile
        assert (count("set", profile), count("frozenset", profile)) == ({MANY} + 2, {MANY} + 2)
        assert [count("frozenset", profile, function=name) for name in ("idle", "leaky", "g{MANY // 2 - 1}")] == [1, 1, 1]
        folded = count("frozenset", profile, function="<overflow>")
        stacks = [r for r in profile.rows if r.type == "set" and r.stack[0].function == "<overflow>"]
        assert folded > 3000 and sum(r.count for r in stacks) == folded
        assert {{r.stack[1].function for r in stacks}} == {{"churn"}}
        """)


def test_the_tracer_folds_dead_code_and_keeps_its_place_in_each_path(check):
    check(f"""{GENERATED}
        with instrument.tracing() as run: churn()
        def calls(*path): return sum(r.calls for r in run.profile.rows if (r.function, *(p.function for p in r.stack)) == path)
        assert sum(r.calls for r in run.profile.rows if r.function == "leaf") == calls("define", "churn") == {MANY}
        assert calls("<overflow>", "churn") == calls("leaf", "<overflow>", "churn") > 3000
        assert calls("leaf", "g{MANY // 2 - 1}", "churn") == 1
        """)


def test_the_names_of_dead_threads_fold(check):
    # Checks come less often as the heap spreads, which it does under AddressSanitizer, so this needs more names.
    check(f"""
        import threading
        from _aprof.runtime import _core as core
        main = threading.current_thread()
        def work(): made = {{0}}
        go, done = threading.Semaphore(0), threading.Event()
        def waiter(): work(); done.set(); go.acquire()
        with profiling(threads=True) as run:
            alive = threading.Thread(target=waiter, name="alive"); alive.start(); done.wait()
            for n in range({2 * MANY}):  # to the core this is as many threads, and it is much quicker
                main.name = f"T{{n}}"
                core.set_detail((n % 2, True, False))  # makes it read the name again, as a switch of threads does
                work()
            go.release(); alive.join()
        profile = run.profile
        assert [count("set", profile, function="work", thread=name) for name in ("alive", "T{2 * MANY - 1}")] == [1, 1]
        assert count("set", profile, function="work") == {2 * MANY} + 1 and count("set", profile, thread="<overflow>") > 3000
        """)
