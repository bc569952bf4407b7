"""The footprint and the rows of its peak. The truth is what each program writes, or what the kernel tells it."""

import json
import random
import textwrap

import pytest
from support import count, need_module, report_text, slow, soak

MB = 10**6
HELPERS = """
import ctypes, mmap, os, threading, time
MB = 10**6
def private(megabytes): return mmap.mmap(-1, megabytes * MB, mmap.MAP_PRIVATE)
def fill(memory, megabytes=None):
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    ctypes.memset(address, 1, len(memory) if megabytes is None else megabytes * MB)
    return memory
def charged():
    lines = [line.split() for line in open("/proc/self/smaps_rollup")]
    return sum(int(line[1]) * 1024 for line in lines if line[0] in ("Pss_Anon:", "Pss_Shmem:", "SwapPss:"))
def together(processes, work, method="fork"):
    import multiprocessing
    context = multiprocessing.get_context(method)
    everyone = context.Barrier(processes)
    workers = [context.Process(target=work, args=[everyone]) for _ in range(processes)]
    [worker.start() for worker in workers], [worker.join() for worker in workers]
"""
PARTS = "before", "python", "malloc", "other", "copied", "kept"


def profile_of(project, source, *options):
    """Line 1 of the program is an import, so `source` begins at line 2."""
    project.write("helpers.py", HELPERS)
    source = "from helpers import *\n" + textwrap.dedent(source).lstrip("\n")
    return project.profile(source, "--exclude", "helpers", *options)


def document(project, *options):
    return json.loads(project.report(*options, "--format", "json", "--top", "0"))


def growth(project):
    footprint = document(project, "--peak")["footprint"]
    return (footprint["peak"] - footprint["start"]) / MB


def heavy_lines(project):
    """The megabytes at the peak of each line of app.py that has over three."""
    lines = {}
    for row in document(project, "--peak")["rows"]:
        if row["file"].endswith("app.py") and not row["importing"]:
            lines[row["line"]] = lines.get(row["line"], 0) + row["peak_resident"] / MB
    return {line: size for line, size in lines.items() if size > 3}


def about(sizes, within=4):
    return pytest.approx(sizes, rel=0.05, abs=within)


@slow
def test_the_footprint_is_that_of_plain_python(project):
    source = "rows = [str(n) for n in range(500_000)]\nblock = fill(private(40))\nprint(charged())"
    profile_of(project, source, "--stack", "8")
    plain = int(project.python("app.py").stdout)
    footprint = document(project, "--peak")["footprint"]
    assert [footprint["peak"], footprint["end"]] == about([plain, plain], within=5 * MB)
    for view in ("--peak", "--live"):
        assert "ootprint" in "".join(project.report(view).splitlines()[:4])


def test_the_rows_are_those_of_the_footprints_peak_and_not_of_the_most_that_was_asked_for(project):
    source = """
        asked = bytes(200 * MB); time.sleep(0.05); del asked
        written = b"x" * (30 * MB)
        mapped = fill(private(50)); time.sleep(0.05)
        """
    profile = profile_of(project, source)
    assert heavy_lines(project) == about({3: 30, 4: 50})
    assert count(profile, field="peak_bytes", line=2) >= 200 * MB
    assert growth(project) == about(80)


@pytest.mark.parametrize("reading", ["pass", "zeros.count(1)"])
def test_a_block_counts_as_far_as_it_was_written(project, reading):
    source = f"""
        zeros = bytes(150 * MB)
        ctypes.memset(zeros, 1, 20 * MB)
        {reading}
        last = fill(private(30)); time.sleep(0.05)
        """
    profile_of(project, source)
    assert heavy_lines(project) == about({2: 20, 5: 30})
    assert "was never written" in report_text(project.load(), measure="peak")


@slow
def test_a_mapped_file_is_apart_and_on_no_line(project):
    project.write("data", bytes(range(256)) * (60 * MB // 256))
    if project.command("stat", "-f", "-c", "%T", ".").stdout == "tmpfs\n":
        pytest.skip("files here are shared memory")
    source = """
        data = mmap.mmap(os.open("data", os.O_RDONLY), 0, prot=mmap.PROT_READ)
        data.find(b"absent"); time.sleep(0.05)
        """
    profile_of(project, source)
    assert (heavy_lines(project), growth(project)) == ({}, about(0))
    assert document(project, "--peak")["footprint"]["file_backed"] > 60 * MB


@slow
def test_pure_python_has_no_estimates_though_its_journal_grows(project):
    source = """
        def nest(depth): return [str(depth)] if depth == 0 else [nest(depth - 1), {depth: nest(depth - 1)}]
        for _ in range(3): kept = nest(13)
        """
    profile = profile_of(project, source, "--stack", "16", "--timeline", "1")
    assert not [row for row in profile.rows if row.estimated]
    assert profile.memory[0].peak.other == profile.memory[0].end.other == 0


def test_what_a_librarys_threads_make_goes_to_the_line_that_waits(project):
    project.write(
        "library.py",
        """
        from concurrent.futures import ThreadPoolExecutor
        def part(size): return b"x" * size
        def load(size):
            with ThreadPoolExecutor(2) as pool: return list(pool.map(part, [size] * 4))
        """,
    )
    source = "import library\nfirst = library.load(10 * MB)\nsecond = library.load(5 * MB)"
    profile_of(project, source, "--exclude", "library")
    assert heavy_lines(project) == about({3: 40, 4: 20})


def test_memory_that_is_freed_through_cffi_is_not_alive(project):
    need_module("cffi")
    source = """
        import cffi
        ffi = cffi.FFI(); ffi.cdef("char *strdup(const char *); void free(void *);"); C = ffi.dlopen(None)
        for _ in range(200): C.free(C.strdup(b"x" * 50_000))
        kept = [ffi.gc(C.strdup(b"x" * 50_000), C.free) for _ in range(200)][:20]
        """
    profile = profile_of(project, source)
    assert [count(profile, "<malloc>", "live_count", line=line) for line in (4, 5)] == [0, 20]


@slow
def test_a_segment_that_four_workers_read_is_there_once_on_the_line_that_filled_it(project):
    source = """
        segment = mmap.mmap(-1, 100 * MB)
        fill(segment)
        def read(everyone): segment.find(b"absent"), everyone.wait(), time.sleep(0.05)
        together(4, read)
        """
    profile_of(project, source)
    assert heavy_lines(project) == about({3: 100})
    assert 100 <= growth(project) < 130  # each fork also copies a few megabytes
    assert "Private" in project.report("--peak", "--by", "process")


@slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_are_large_together_add_up_and_what_they_inherit_does_not(project, method):
    source = f"""
        def work(everyone):
            own = b"x" * (40 * MB); everyone.wait(); time.sleep(0.1); everyone.wait()
        if __name__ == "__main__":
            inherited = b"x" * (60 * MB)
            together(3, work, "{method}")
        """
    profile_of(project, source)
    assert heavy_lines(project) == about({3: 120, 5: 60})
    assert "4 processes at one moment" in report_text(project.load(), measure="peak")


@slow
def test_workers_that_are_large_in_turn_do_not_add_up(project):
    source = """
        import multiprocessing; turn = multiprocessing.get_context("fork").Lock()
        def work(everyone):
            with turn: own = b"x" * (60 * MB); time.sleep(0.1); del own; time.sleep(0.1)
            everyone.wait()
        together(3, work)
        """
    profile_of(project, source)
    assert heavy_lines(project) == about({4: 60})


@slow
def test_the_holders_of_a_peak_are_locals_that_are_gone_at_exit(project):
    source = """
        def main():
            pages = [bytes(1000) + b"%d" % n for n in range(50_000)]
            time.sleep(0.6)
        main()
        """
    profile = profile_of(project, source, "--peak", "--holders")
    held = [holder for holder in profile.holders if holder.name.startswith("__main__.main")]
    assert count(held, field="bytes") / MB == about(52, within=6)
    assert "as much was alive as at the peak" in report_text(profile, measure="peak", section="holders")


@slow
@pytest.mark.parametrize("mapping", ["private(150)", "mmap.mmap(-1, 150 * MB)"])
def test_walks_take_no_estimate_off_its_line(project, mapping):
    source = f"""
        memory = {mapping}
        for at in range(0, len(memory), 4096): memory[at] = len(str(at))
        time.sleep(0.5)
        """
    profile = profile_of(project, source, "--peak", "--holders")
    assert heavy_lines(project) == pytest.approx({3: 150}, rel=0.1)
    holder = (
        "__main__.memory" if mapping.startswith("private") else "<resident>"
    )  # shared memory gets no owner
    assert profile.retained_by(holder) / MB == pytest.approx(150, rel=0.1)
    assert sum(h.bytes for h in profile.holders if h.type == "<resident>") / MB == pytest.approx(150, rel=0.1)


@slow
def test_a_run_that_an_exception_ended_passes_no_gate(project):
    for name, status, source in (("old", 0, "rows = b'x' * (30 * MB)"), ("new", 1, "open('absent')")):
        project.write("app.py", f"MB = 10**6\n{source}")
        project.aprof("--enable", "-o", f"{name}.aprof", "app.py", status=status)
    gate = "diff", "old.aprof", "new.aprof", "--peak", "--fail-over", "5%"
    project.refuses(*gate, saying="ended early, with FileNotFoundError")
    project.aprof(*gate, "--allow-incomplete")


@slow
def test_the_gate_of_the_peak_sees_what_no_block_explains_and_other_gates_decline(project):
    for name, size in (("old", 20), ("new", 80)):
        profile_of(project, f"rows = b'x' * (30 * MB)\nmapped = fill(private({size})); time.sleep(0.05)")
        (project.path / "out.aprof").rename(project.path / f"{name}.aprof")
    gate = "--fail-over", "20%"
    project.aprof("diff", "old.aprof", "new.aprof", "--peak", *gate, status=1)
    project.aprof("diff", "new.aprof", "old.aprof", "--peak", *gate)
    project.refuses("diff", "old.aprof", "new.aprof", *gate, saying="cannot judge")


@slow
def test_a_budget_does_not_pass_on_memory_that_it_leaves_out(project):
    project.write("helpers.py", HELPERS)
    source = """
        import pytest
        from helpers import *
        @pytest.mark.allocations(bytes=1_000_000)
        def test_it():
            mapped = fill(private(40)); time.sleep(0.05)
        """
    project.write("test_it.py", source)
    assert "cannot judge `bytes`" in project.python("-m", "pytest", "test_it.py", status=1).stdout


#: Ways to take about that many megabytes. The last two never write to them.
STEPS = [
    'b"x" * ({} * MB)',
    "[bytes(967) for _ in range({} * 1000)]",
    "[(str(n), n * 0.5) for n in range({} * 7000)]",
    "fill(private({}))",
    "fill(mmap.mmap(-1, {} * MB))",
    "bytes(({} + 40) * MB)",
    "private({})",
]


def random_program(seed):
    """Binds, thins out and drops a few names, and prints the most that the kernel charged after any line.

    Collecting empties the free lists, whose objects would pin arenas only on plain Python.
    """
    chance, lines = random.Random(seed), ["import gc; a = b = c = d = []; most = 0"]
    for _ in range(12):
        name, made = chance.choice("abcd"), chance.choice(STEPS).format(chance.randint(3, 30))
        thin_out = f"{name} = {name}[::97] if type({name}) is list else []"
        statement = chance.choice([f"{name} = []; gc.collect(); {name} = {made}"] * 3 + [thin_out])
        lines.append(f"{statement}; gc.collect(); time.sleep(0.01); most = max(most, charged())")
    return "\n".join([*lines, "print(most)"])


@pytest.mark.parametrize("seed", [pytest.param(n, marks=slow if n < 6 else soak) for n in range(60)])
def test_the_balance_of_a_random_program_adds_up_and_matches_its_rows_and_the_kernel(project, seed):
    profile = profile_of(project, random_program(seed))
    report = document(project, "--peak")
    (memory,) = report["memory"]
    for when in ("peak", "end"):
        parts = [memory[when][name] for name in PARTS]
        assert min(parts) >= 0 and sum(parts) == memory[when]["footprint"] == report["footprint"][when]
    in_rows = {"python": 0, "malloc": 0, "other": 0}
    for row in profile.rows:
        in_rows["other" if row.estimated else "malloc" if row.is_native else "python"] += row.peak_resident
    assert in_rows == {name: memory["peak"][name] for name in in_rows}
    assert report["footprint"]["peak"] == about(int(project.python("app.py").stdout), within=10 * MB)
