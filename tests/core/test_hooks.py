"""Hooking the allocators and the collector, beside everything else that a process does."""

import itertools
import shutil
import sysconfig

import pytest
from support import slow

pytestmark = pytest.mark.core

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


def test_what_a_collection_makes_at_a_display_is_not_its_result(check):
    check("""
        def display():
            for n in range(1000):
                kept.append(((n, n), [n], {}))
        kept = []
        gc.callbacks.append(slice)  # has no frame of its own, and is called with a new tuple and a new dict
        gc.set_threshold(2, 1, 10**6)
        aprof_start(); display(); aprof_stop(); gc.set_threshold(700)
        line = display.__code__.co_firstlineno + 2
        assert [count(name, kind="result", line=line) for name in ("tuple", "list", "dict")] == [2000, 1000, 1000]
        """)


def test_displays_in_a_collectors_callback_are_results(check):
    check("""
        def callback(phase, info):
            kept.append([phase])
        kept = []; gc.disable(); gc.callbacks.append(callback)
        aprof_start(); gc.collect(); aprof_stop(); gc.callbacks.clear()
        assert count("list", kind="result", function="callback") == 2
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


def test_a_large_scratch_block_is_counted_each_time_it_is_reused(check):
    check("""
        import ctypes
        api = ctypes.pythonapi
        api.PyMem_Malloc.restype = api.PyMem_Realloc.restype = ctypes.c_void_p
        def take(size): return ctypes.c_void_p(api.PyMem_Malloc(size))
        def grow(block, size): return ctypes.c_void_p(api.PyMem_Realloc(block, size))
        api.PyMem_Free(grow(take(1), 1))
        sizes = [2000, 2000, 3000, 2000, 511, 511, 100_000, 100_000, 2000] * 10
        size = block = kept = None  # so that the globals do not grow while counting
        aprof_start()
        for size in sizes:
            block = take(size); ctypes.memset(block, 1, size); api.PyMem_Free(block)
        kept = take(2000), grow(take(2000), 2500)
        aprof_stop()
        def total(field, kind): return sum(getattr(r, field) for r in aprof_snapshot().rows if r.kind == kind)
        assert kept[0].value != kept[1].value
        assert total("bytes", "buffer") == sum(sizes) + 4000 and total("live_bytes", "buffer") == 2000
        assert (total("bytes", "growth"), total("live_bytes", "growth")) == (500, 2500)
        """)


def test_deeply_nested_containers_still_free(check):
    check("""
        aprof_start()
        for wrap in (lambda inner: [inner], lambda inner: {0: inner}):
            nest = None
            for _ in range(1_000_000): nest = wrap(nest)
            del nest
        assert sum(r.live_count for r in aprof_snapshot().rows if r.function == "<lambda>" and not r.estimated) == 0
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


@pytest.mark.long
@pytest.mark.heavy
@slow
def test_an_unknown_layout_is_refused_before_anything_is_written(project):
    """The core is rebuilt against headers in which the interpreter's struct has gained a field."""
    headers = shutil.copytree(sysconfig.get_path("include"), project.path / "include")
    for header in (headers / "internal").glob("pycore_interp*.h"):
        header.write_text(
            header.read_text().replace(
                "struct _gc_runtime_state gc;", "long moved[2]; struct _gc_runtime_state gc;"
            )
        )
    project.copy_checkout()
    sources = (project.path / "runtime/core").rglob("*.c")
    flags = ["-shared", "-fPIC", "-w", "-DNDEBUG", "-Iinclude", "-Iruntime/core"]
    project.command("cc", *flags, *sources, "-o", "runtime/_core.so")
    done = project.aprof("--enable", "-c", "print(1)")
    assert (done.stdout, done.stderr.count("\n"), "internals differ" in done.stderr) == ("1\n", 1, True)
    serving = "import instrument, _aprof.bootstrap.isolation as i; i.load('launch.process').server.open(); print(flush=True); input()"
    process = project.start("-c", serving)
    process.stdout.readline()
    project.refuses("status", process.pid, saying="internals differ")


def test_no_hook_waits_for_tracemallocs_lock(project):
    """tracemalloc calls malloc with its lock held, here from code that the profiler has not seen before."""
    project.check(
        """
        import ctypes, faulthandler, tracemalloc
        faulthandler.dump_traceback_later(20, exit=True)
        track = ctypes.pythonapi.PyTraceMalloc_Track
        track.argtypes = ctypes.c_uint, ctypes.c_size_t, ctypes.c_size_t
        def reset(): tracemalloc.clear_traces()
        def report(): track(7, 4096, 4096)
        tracemalloc.start(); data = [str(n) for n in range(1000)]
        reset(); report()
        assert [trace.size for trace in tracemalloc.take_snapshot().traces if trace.domain == 7] == [4096]
        """,
        "--enable",
    )
