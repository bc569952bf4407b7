"""What C libraries get from malloc is counted exactly, and the libraries cannot tell."""

import ctypes
import os
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest
from support import TOGGLES, count, missing, need_module, need_tool

pytestmark = pytest.mark.core

SOURCES = Path(__file__).parent / "native"
IS_SANITIZED = any(hasattr(ctypes.CDLL(None), name) for name in ("__asan_init", "__tsan_init"))


def unsanitized(reason):
    return pytest.mark.skipif(IS_SANITIZED, reason=f"a sanitizer {reason}")


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "plugins").mkdir()

    def build(compiler, source, output, *flags):
        # Without -fno-builtin, the compiler would leave out a block that is freed unused.
        command = [need_tool(compiler), "-shared", "-fPIC", "-fno-builtin", SOURCES / source, "-o", output]
        subprocess.run([*command, *flags], check=True, cwd=folder, env={"PATH": os.environ["PATH"]})

    headers = "-I" + sysconfig.get_path("include")
    linking = "-Wl,-z,now,-z,relro,--enable-new-dtags,-rpath,$ORIGIN/plugins"
    build("c++", "blocks.cpp", "blocks.so", "-std=c++17", "-pthread", headers, linking)
    build("cc", "plugin.c", "plugins/first.so", "-O2", "-Wl,-z,lazy")
    build("cc", "plugin.c", "plugins/second.so", "-O2", "-fno-plt", "-Wl,-z,now,-z,relro")
    shutil.copy(SOURCES / "helpers.py", folder)
    return folder


@pytest.fixture
def run(project, libraries):
    """Runs a program whose assertions are the test. `first` comes before aprof is imported."""
    project.env["PYTHONPATH"] = str(libraries)

    def run(source, first="import blocks", **settings):
        imports = (
            "from helpers import *\nimport instrument, threading, time\nfrom instrument import profiling"
        )
        project.write("app.py", f"{first}\n{imports}\n{textwrap.dedent(source)}\nprint('reached the end')")
        done = project.python("app.py", **settings)
        assert (done.stdout, done.stderr) == ("reached the end\n", "")

    return run


# ---- Each function ----

EACH_FORM = """
    same(len(blocks.forms()), 26)
    for how in EVERY_WAY:
        with profiling(native=True) as run:
            for form in blocks.forms():
                with instrument.label(form=form):
                    blocks.make(form, 5, 192, how); small = line()
                    blocks.make(form, 3, 4096, how); large = line()
                    blocks.drop(1, how)
                    blocks.drop(1, how ^ IN_THREAD)
        assert not is_flagged(run)
        for form in blocks.forms():
            # Python's debugging allocator asks for three more words.
            extra = 24 if form.startswith("PyMem") and sys.flags.dev_mode else 0
            a, b = 192 + extra, 4096 + extra
            expected = {small: (5, 5 * a, 5, 5 * a), large: (3, 3 * b, 1, b)}
            same(figures(run, labels=(("form", form),)), expected, form, how)
        # libc may allocate for a new thread.
        same({row.library for row in run.profile.rows if row.line in (small, large)} - {None, "libc"}, {"blocks"})
        blocks.drop(6 * 26)
    """


def test_each_function_with_and_without_the_gil_and_in_the_librarys_threads(run):
    run(EACH_FORM)


@unsanitized("is the allocator")
def test_each_function_beside_a_preloaded_jemalloc(run):
    jemalloc = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), None) or missing("jemalloc")
    run(EACH_FORM + "ctypes.CDLL(None).mallctl", env={"LD_PRELOAD": str(jemalloc)})


@unsanitized("refuses RTLD_DEEPBIND")
@pytest.mark.parametrize("binding", ["RTLD_LAZY", "RTLD_NOW"])
def test_a_library_that_binds_deeply_keeps_its_own_allocator(run, binding):
    """Its malloc is libc's, while the program's is jemalloc's, which would crash on a block of libc's."""
    jemalloc = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), None) or missing("jemalloc")
    source = f"""
        libc = ctypes.CDLL("libc.so.6")
        libc.dlopen.restype = libc.dlsym.restype = libc.sbrk.restype = c_void_p
        libc.dlsym.argtypes = c_void_p, c_char_p
        handle = libc.dlopen(f"{{HERE}}/plugins/first.so".encode(), os.RTLD_DEEPBIND | os.{binding})
        make, drop = plugin_functions(lambda name: libc.dlsym(handle, name))
        with profiling():
            blocks = [make(100) for _ in range(10)]
            drop(blocks.pop())
        assert max(blocks) < libc.sbrk(0)  # only libc's malloc uses the data segment
        for block in blocks: drop(block)
        """
    run(source, env={"LD_PRELOAD": str(jemalloc)})


def test_the_launcher_counts_a_library_that_is_called_through_ctypes(project, libraries):
    source = f"""
        import ctypes
        ctypes.CDLL("{libraries}/blocks.so").make(b"malloc", 7, 100, 0)
        ctypes.PyDLL("{libraries}/blocks.so").make(b"new", 2, 300_000, 0)
        ctypes.CDLL("{libraries}/blocks.so").make(b"calloc", 3, 8, 2)
        """
    profile = project.profile(source)
    for line, blocks, size in ((2, 7, 100), (3, 2, 300_000), (4, 3, 8)):
        found = [
            count(profile, field=f, library="blocks", line=line) for f in ("count", "bytes", "live_bytes")
        ]
        assert found == [blocks, blocks * size, blocks * size]


def test_malloc_itself_called_through_ctypes(run):
    run("""
        for libc in (ctypes.CDLL(None), ctypes.PyDLL(None)):
            libc.malloc.restype, libc.free.argtypes = c_void_p, [c_void_p]
            with profiling(native=True) as run:
                kept = [libc.malloc(5000), libc.malloc(5000), libc.malloc(5000)]; made = line()
                libc.free(kept[0])
            same(figures(run, "_ctypes"), {made: (3, 15_000, 2, 10_000)})
        """)


def test_a_resize_counts_its_increase_and_moves_the_block_to_its_line(run):
    run("""
        library = plain()
        for form in ("malloc", "reallocarray"):
            with profiling(native=True) as run:
                blocks.make(form, 2, 100); made = line()
                library.resize(1_000_000); grown = line()
                library.resize(40); shrunk = line()
            same(figures(run), {made: (2, 200, 1, 100), grown: (1, 999_900, 0, 0), shrunk: (0, 0, 1, 40)})
            same(figures(run, fields="peak_bytes"), {made: (100,), grown: (1_000_000,), shrunk: (0,)})
            assert not any(note.code == "unknown-sizes" for note in run.profile.notes)
        with profiling(native=True) as run:
            library.resize(5000); grown = line()  # nothing says how large this one was
        same(figures(run), {grown: (1, 5000, 1, 5000)})
        assert any(note.code == "unknown-sizes" for note in run.profile.notes)
        """)


@unsanitized("ends the process at a request that is too large")
def test_requests_that_fail_count_nothing_and_change_nothing(run):
    run("""
        import errno
        library, huge = plain(), ctypes.c_long(1 << 62)
        library.new_throws()  # the first exception makes the C++ runtime allocate for itself
        with profiling(native=True) as run:
            blocks.make("malloc", 2, 100); made = line()
            assert not library.resize(huge)
            for form in (b"malloc", b"calloc", b"realloc", b"reallocarray", b"memalign", b"new nothrow"):
                same(library.errno_after(form, huge), errno.ENOMEM)
            assert library.new_throws()
            blocks.make("new", 1, 50); after = line()
        same(figures(run), {made: (2, 200, 2, 200), after: (1, 50, 1, 50)})
        with profiling(native=True) as run:
            blocks.make("malloc", 1, 100); made = line()
            assert not library.resize(0)  # glibc frees it
        same(figures(run), {made: (1, 100, 0, 0)})
        """)


def test_errno_is_unchanged(run):
    run("""
        import errno
        with profiling(native=True, timeline=1) as run:
            for library in (plain(), plain(keeps_gil=True)):
                for form in blocks.forms():
                    same(library.errno_after(form.encode(), 128), errno.EDOM, form)
                same(library.errno_after(b"malloc", 50 << 20), errno.EDOM)
        same(figures(run, by="library", fields="count"), {"blocks": (54,)})
        """)


# ---- Whose it is ----

AT_GATE = """
    library = plain()
    def wait_here(): library.wait_at_gate()
    def wait_there(): library.wait_at_gate()
    def start(*waits):
        threads = [threading.Thread(target=wait) for wait in waits]
        for thread in threads: thread.start()
        while library.count_at_gate() < len(waits): time.sleep(0.001)
        return threads
    def finish(threads):
        for thread in threads: library.open_gate()
        for thread in threads: thread.join()
    make_unawaited = plain(keeps_gil=True).make_unawaited
    """


def test_a_librarys_thread_is_charged_to_the_waiting_call_only_if_that_is_clear(run):
    run(f"""{AT_GATE}
    for waits, owner in (
        ((), "<blocks>"),
        ((wait_here,), "wait_here"),
        ((wait_here, wait_here), "wait_here"),
        ((wait_here, wait_there), "<blocks>"),
    ):
        with profiling(native=True) as run:
            threads = start(*waits)
            make_unawaited(9, 100)
            finish(threads)
            blocks.drop(4)
        same(figures(run, by="function"), {{owner: (9, 900, 5, 500)}})
    """)


def test_stacks_labels_and_thread_names(run):
    run("""
        def inner(how): blocks.make("malloc", 3, 100, how)
        def outer(how):
            with instrument.label(how=str(how)): inner(how)
        with profiling(native=True, stack_depth=2, threads=True) as run:
            for how in EVERY_WAY:
                thread = threading.Thread(target=outer, args=[how], name=f"worker {how}")
                thread.start(); thread.join()
            blocks.drop(2)
        found = [(r.thread, r.labels, r.function, r.stack[0].function, r.count, r.live_bytes) for r in rows_of(run)]
        same(sorted(found), [
            (f"worker {how}", (("how", str(how)),), "inner", "outer", 3, 100 if how == 3 else 300) for how in EVERY_WAY
        ])
        """)


def test_the_timeline_has_each_change_in_order(run):
    run("""
        for how in EVERY_WAY:
            with profiling(native=True, timeline=1) as run:
                for step in (lambda: blocks.make("malloc", 10, 1000, how), lambda: blocks.drop(4, how)):
                    step()
                    time.sleep(0.02)
            (row,) = rows_of(run)
            sizes, changes = [size for _, size, _ in row.timeline], [live for _, _, live in row.timeline]
            same((sum(sizes), sum(c for c in changes if c > 0), sum(changes)), (10_000, 10_000, 6000), how)
        """)


def test_nested_blocks_count_only_their_own(run):
    run("""
        def make(count): blocks.make("malloc", count, 100, RELEASE_GIL)
        def total(run): return figures(run, by="function").get("make")
        make(1)
        with profiling(native=False) as without:
            with profiling(native=True) as outer:
                blocks.drop(1)
                make(5)
                with profiling(native=True) as inner:
                    blocks.drop(2)
                    make(7)
                    blocks.drop(1)
                blocks.drop(7)
        same([total(inner), total(outer), total(without)], [(7, 700, 6, 600), (12, 1200, 2, 200), None])
        """)


def test_folding_keeps_totals_and_live_blocks_and_a_waiting_call(run):
    run(f"""{AT_GATE}
    template = compile("def made(): blocks.make('malloc', 1, 24, RELEASE_GIL)", "<made>", "exec").co_consts[0]
    def call(name): type(start)(template.replace(co_name=name, co_qualname=name), globals())()
    with profiling(native=True) as run:
        threads = start(wait_here)
        for n in range(18_000):
            call(f"f{{n}}")
            if n % 3: blocks.drop(1)
        blocks.drop(5000)
        make_unawaited(2, 24)
        finish(threads)
    same(figures(run, by="library"), {{"blocks": (18_002, 18_002 * 24, 1002, 1002 * 24)}})
    by_function = figures(run, by="function")
    assert by_function["<overflow>"][0] > 1000
    same(by_function["wait_here"], (2, 48, 2, 48))
    """)


@unsanitized("has resident memory of its own, which moves the peak")
def test_a_spike_inside_one_call_is_the_peak(run):
    run("""
        spike = plain(keeps_gil=True).spike
        for how in EVERY_WAY:
            for count, size in ((8, 1 << 20), (10_000, 800)):
                with profiling(native=True) as run:
                    blocks.make("malloc", 1, 5000, how); before = line()
                    spike(count, size, how); during = line()
                    blocks.make("malloc", 1, 7000, how); after = line()
                same(figures(run)[during], (count, count * size, 0, 0))
                peaks = figures(run, fields="peak_count peak_bytes")
                same((peaks[before], peaks[after]), ((1, 5000), (0, 0)), how)
                # A new peak is recorded once it is 1/128 above the last, both in an account and in the ledger.
                at_peak, bytes_at_peak = peaks[during]
                assert count * 63 / 64 <= at_peak <= count and bytes_at_peak == at_peak * size, (peaks, how)
        """)


def test_pythons_large_blocks_and_numpys_arrays_are_counted_once(run):
    need_module("numpy")
    run("""
        import numpy
        size = 3_000_000
        def resized(array): array.resize(2 * size, refcheck=False); return array
        def grown(array): array *= 2; return array
        for make, total in (
            (lambda: b"x" * size, size), (lambda: bytes(size), size), (lambda: [None] * (size // 8), size),
            (lambda: grown(bytearray(size)), 2 * size),
            (lambda: numpy.empty(size, "u1"), size), (lambda: numpy.zeros(size, "u1"), size),
            (lambda: resized(numpy.empty(size, "u1")), 2 * size),
        ):
            with profiling(native=True) as run:
                kept = make()
            rows = [row for row in run.profile.rows if not row.estimated]
            for field in ("bytes", "live_bytes"):
                assert total <= sum(getattr(row, field) for row in rows) < total + 10_000, rows
        """)


# ---- Loading and unloading ----


def test_an_extension_that_is_imported_while_on(run):
    source = """
        with profiling(native=True) as run:
            import blocks
            blocks.make("new", 4, 100, IN_THREAD); made = line()
        same(figures(run), {made: (4, 400, 4, 400)})
        assert not is_flagged(run)
        """
    run(source, first="")


def test_libraries_that_take_each_others_place_while_on(run):
    run("""
        import _ctypes
        with profiling(native=True) as run:
            for name, size in [("first", 100), ("first", 100), ("second", 30)] * 3:
                plugin = ctypes.CDLL(f"{HERE}/plugins/{name}.so")
                make, drop = plugin_functions(lambda name: ctypes.cast(plugin[name.decode()], c_void_p).value)
                drop(make(size)); make(size); made = line()
                _ctypes.dlclose(plugin._handle)
                assert not any("plugins" in path for *_, path in mappings())
        same(figures(run, "first"), {made: (12, 1200, 6, 600)})
        same(figures(run, "second"), {made: (6, 180, 3, 90)})
        assert not is_flagged(run)
        """)


@unsanitized("calls dlopen itself, which loses the caller's RUNPATH")
def test_a_lazily_bound_plugin_that_a_library_finds_by_its_runpath(run):
    run("""
        library = plain()
        library.open_plugin, library.look_up  # ctypes calls dlsym now, and not after the plugin is loaded
        with profiling(native=True) as run:
            plugin = library.open_plugin(b"first.so")
            assert plugin
            make, drop = plugin_functions(lambda name: library.look_up(plugin, name))
            drop(make(100)); make(100); made = line()
        same(figures(run, "first"), {made: (2, 200, 1, 100)})
        assert not is_flagged(run)
        drop(make(100))
        """)


def test_dlsym_still_goes_by_its_caller(run):
    run("""
        library = plain()
        def look_up():  # with RTLD_NEXT and RTLD_DEFAULT
            return [library.look_up(handle, name) for handle in (-1, 0) for name in (b"malloc", b"_Znwm", b"spike")]
        before = look_up()
        assert before[1] and not before[2] and before[5]  # only this library's scope has these
        with profiling(native=True):
            same(look_up(), before)
        """)


def test_a_thread_that_lists_libraries_with_a_python_callback_blocks_nothing(run):
    """As threadpoolctl does. That thread holds a lock of the dynamic linker's while it waits for the GIL."""
    run("""
        inside, may_leave, libc = threading.Event(), threading.Event(), ctypes.CDLL(None)
        @ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_size_t, c_void_p)
        def visit(*_): inside.set(); may_leave.wait(); return 1
        thread = threading.Thread(target=libc.dl_iterate_phdr, args=[visit, None])
        with profiling(native=True) as run:
            thread.start(); inside.wait()
            import colorsys
            libc.getpid
            blocks.make("malloc", 1, 100); made = line()
            with profiling(native=True): pass
            may_leave.set(); thread.join()
        same(figures(run), {made: (1, 100, 1, 100)})
        assert not is_flagged(run)
        """)


def test_stop_restores_every_slot_and_protection(run):
    need_tool("readelf")
    run("""
        library = plain()
        plugins = [ctypes.CDLL(f"{HERE}/plugins/second.so"), ctypes.CDLL(None).dlopen(f"{HERE}/plugins/first.so".encode(), os.RTLD_LAZY)]
        with profiling(native=True): pass  # loads whatever aprof needs
        names = ("blocks.so", "first.so", "second.so", "libstdc++", "libpython3", "python3")
        names += () if hasattr(ctypes.CDLL(None), "__tsan_init") else ("libc.so",)
        paths = {path for *_, mode, path in mappings() if "x" in mode and os.path.basename(path).startswith(names)}
        slots = {path: slots_by_readelf(path) for path in paths}
        symbols = {address: symbol for found in slots.values() for address, symbol in found.items()}
        def read(): return {address: c_size_t.from_address(address).value for address in symbols}
        (core,) = [range(start, end) for start, end, mode, path in mappings() if "x" in mode and "/_core." in path]
        # Another tool has made one page writable, and counts on it staying so.
        page = next(a for a, symbol in slots[f"{HERE}/plugins/second.so"].items() if symbol == "malloc") & -4096
        same(ctypes.CDLL(None).mprotect(c_void_p(page), 4096, 3), 0)

        before, modes = read(), protections(paths)
        with profiling(native=True):
            hooked = {address for address, value in read().items() if value in core}
            same(protections(paths), modes)
        after = read()
        wanted = {address for address, symbol in symbols.items() if symbol in ("malloc", "free")}
        assert len(wanted) >= 10 and wanted <= hooked
        same({symbols[address] for address in hooked if after[address] != before[address]}, set())
        assert not any(value in core for value in after.values())
        same(protections(paths), modes)
        """)


# ---- Forks and toggles ----

FORK = """
    import warnings
    warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
    def in_child(work):
        if not (child := os.fork()):
            try: work()
            except BaseException: sys.excepthook(*sys.exc_info())
            os._exit(0)
        same(os.waitpid(child, 0)[1], 0)
    def count_in_child():
        with profiling(native=True) as run:
            blocks.make("malloc", 3, 100, RELEASE_GIL); made = line()
            blocks.drop(1)
        same(figures(run), {made: (3, 300, 2, 200)})
    """


@pytest.mark.skipif(
    hasattr(ctypes.CDLL(None), "__asan_init"),
    reason="AddressSanitizer's own malloc can stay locked in a fork",
)
def test_forks_while_other_threads_allocate(run):
    run(f"""{FORK}
    library = plain()
    with profiling(native=True) as run:
        blocks.make("malloc", 2, 1000); made = line()
        library.start_churning()
        for _ in range(10):
            in_child(count_in_child)
        same(library.stop_churning(), 0)
    assert figures(run, by="library", fields="live_count live_bytes") == {{"blocks": (2, 2000)}}
    same(figures(run)[made], (2, 2000, 2, 2000))
    """)


def test_a_child_does_not_charge_calls_that_were_waiting_in_its_parent(run):
    run(f"""{FORK}{AT_GATE}
    def work():
        with profiling(native=True) as run:
            make_unawaited(2, 100)
        same(figures(run, by="function"), {{"<blocks>": (2, 200, 2, 200)}})
    threading.stack_size(64 << 20)  # or the child would reuse this thread's stack, which ThreadSanitizer refuses
    with profiling(native=True):
        threads = start(wait_here)
        in_child(work)
        finish(threads)
    """)


def test_a_fork_handler_may_wait_for_a_thread_that_allocates(run):
    """A handler that was registered before aprof's runs after it."""
    source = f"""{FORK}
    with profiling(native=True) as run:
        in_child(count_in_child)
    same(figures(run, by="library"), {{"blocks": (1, 64, 0, 0)}})
    """
    run(source, first="import blocks, helpers; helpers.plain().join_a_thread_before_forks()")


@pytest.mark.parametrize("toggles", TOGGLES)
def test_toggles_while_threads_allocate(run, toggles):
    run(f"""
        library = plain(keeps_gil=True)
        library.start_churning()
        churned = 0
        for _ in range({toggles}):
            with profiling(native=True) as run:
                blocks.make("malloc", 3, 100); made = line()
                blocks.drop(1)
                os.sched_yield()
            blocks.drop(2)
            found = figures(run)
            same(found.pop(made), (3, 300, 2, 200))
            # Each of the two threads holds at most one block. One from before the start is resized in full.
            for count, size, live_count, live_bytes in found.values():
                assert 0 <= size - 64 * count <= 128 and 0 <= live_count <= 2, found
                assert 64 * live_count <= live_bytes <= 128 * live_count, found
                churned += count
            assert not is_flagged(run)
        same(library.stop_churning(), 0)
        assert churned
        """)


# ---- Other tools ----

IN_EVERY_ORDER = """
    for order in ("tool aprof /aprof /tool", "tool aprof /tool /aprof", "aprof tool /tool /aprof", "aprof tool /aprof /tool"):
        block, is_on, made = profiling(native=True), False, 0
        for step in order.split():
            if step == "aprof": run, is_on = block.__enter__(), True
            if step == "/aprof": block.__exit__(None, None, None); is_on = False
            if step == "tool": start_tool()
            if step == "/tool": stop_tool()
            for form in FORMS:
                for how in EVERY_WAY[:2]:
                    blocks.make(form, 2, 12_345, how); blocks.drop(1)
                    made += is_on
        size = 12_345
        is_right = figures(run, by="library") == {"blocks": (2 * made, 2 * made * size, made, made * size)}
        judge(order, is_right, is_flagged(run))
    """


def test_beside_a_profile_function(run):
    """The watcher alerts the main thread. On 3.11, a traced thread that cannot answer an alert never goes on."""
    run("""
        sys.setprofile(lambda *event: None)
        kept = []
        with profiling(native=True):
            for _ in range(20):
                with profiling(native=True) as run:
                    kept.append(b"x" * 1_000_000)
                    blocks.make("malloc", 2, 100, IN_THREAD); made = line()
                same(figures(run), {made: (2, 200, 2, 200)})
        """)


def test_beside_tracemalloc(run):
    tool = """
    import tracemalloc
    FORMS = ["malloc", "new"] + ["PyMem_RawMalloc"] * (not sys.flags.dev_mode)
    start_tool, stop_tool = tracemalloc.start, tracemalloc.stop
    def judge(order, is_right, is_flagged): assert is_right and not is_flagged, (order, figures(run))
    """
    run(tool + IN_EVERY_ORDER)


@unsanitized("and memray both replace malloc")
def test_beside_memray_the_figures_are_right_or_flagged(run):
    need_module("memray")
    tool = """
    import _ctypes, memray
    FORMS = ["malloc", "new"]
    def start_tool():
        global tracker
        tracker = memray.Tracker(destination=memray.FileDestination("memray.bin", overwrite=True))
        tracker.__enter__()
    def stop_tool():
        tracker.__exit__(None, None, None)
        _ctypes.dlclose(_ctypes.dlopen(f"{HERE}/plugins/first.so"))  # which must not hide what was missed
    def judge(order, is_right, is_flagged):
        assert is_right or is_flagged, (order, figures(run))
        if order == "tool aprof /aprof /tool":
            seen = sum(record.size == 12_345 for record in memray.FileReader("memray.bin").get_allocation_records())
            same((is_right, is_flagged, seen), (True, False, 3 * 2 * 2 * 2))
    """
    run(tool + IN_EVERY_ORDER)
