"""Resident memory: the balance, and the estimates for growth that no counted block explains.

The truth is what each program touches. `mmap` stands for a private allocator.
"""

import pytest
from support import count, need_module, slow

MB = 10**6
HELPERS = """
import ctypes, mmap, threading, time
def touched(megabytes):
    memory = mmap.mmap(-1, megabytes * 10**6, mmap.MAP_PRIVATE)
    ctypes.memset(ctypes.addressof(ctypes.c_char.from_buffer(memory)), 1, len(memory))
    return memory
libc = ctypes.CDLL(None)
"""


def profile_of(project, source, *options):
    project.write("helpers.py", HELPERS)
    return project.profile("from helpers import *\n" + source, "--exclude", "helpers", *options)


def estimates(profile, field):
    """In megabytes, by line of app.py. Line 1 imports."""
    lines = {row.line for row in profile.rows if row.estimated and not row.importing}
    sizes = {line: count(profile, field=field, estimated=True, line=line) / MB for line in lines}
    return {line: size for line, size in sizes.items() if size}


def about(sizes):
    return pytest.approx(sizes, rel=0.1, abs=3)


def test_growth_goes_to_its_line_and_a_release_comes_off_it(project):
    profile = profile_of(project, "a = touched(60)\nb = touched(30)\nc = touched(90)\nb.close()")
    assert estimates(profile, "peak_bytes") == about({2: 60, 3: 30, 4: 90})
    live = estimates(profile, "live_bytes")
    assert [live.get(line, 0) for line in (2, 3, 4)] == about([60, 0, 90])
    assert profile.memory[0].peak.other / MB == about(180)


def test_shared_memory_that_a_python_loop_fills(project):
    source = "shared = mmap.mmap(-1, 80 * 10**6)\nfor at in range(0, len(shared), 4096): shared[at + 1] = len(str(at))"
    assert sum(estimates(profile_of(project, source), "live_bytes").values()) == about(80)


@slow
def test_a_block_that_is_freed_just_after_the_peak_is_still_pythons(project):
    source = """def load():
        block = b"x" * 70_000_000; time.sleep(0.1)
        return len([str(n) for n in range(1000)])
    """.rstrip(" ")
    for _ in range(3):  # whether the kernel reports a last, slightly higher peak varies
        peak = profile_of(project, source + "load()").memory[0].peak
        assert (peak.python / MB, peak.other / MB) == about((70, 0))


def test_a_spike_inside_one_call_is_in_the_peak(project):
    project.write(
        "spike.c",
        """
        #include <string.h>
        #include <sys/mman.h>
        void spike(size_t size) {
            munmap(memset(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size), size);
        }
        """,
    )
    project.command("cc", "-shared", "-fPIC", "-o", "spike.so", "spike.c")
    for loader in ("CDLL", "PyDLL"):  # the second keeps the GIL
        source = f"spike = ctypes.{loader}('./spike.so').spike\nspike(80 * 10**6)\nafter = [0] * 100"
        profile = profile_of(project, source)
        assert estimates(profile, "peak_bytes") == about({3: 80})
        assert sum(estimates(profile, "live_bytes").values()) < 3


CHURN = "for _ in range(4):\n    rows = [(str(n), [n]) for n in range(150_000)]\n    del rows\n"
ALL_COUNTED = {
    "churn": CHURN,
    "churn in threads": "def work():\n    for _ in range(9): x = [bytes(2000) for _ in range(9000)]\n"
    "threads = [threading.Thread(target=work) for _ in range(3)]\n"
    "[thread.start() for thread in threads]\n[thread.join() for thread in threads]",
    "large blocks": "for size in range(10, 90, 20): data = b'x' * (size * 10**6)",
}


@slow
@pytest.mark.parametrize("source", ALL_COUNTED.values(), ids=ALL_COUNTED)
def test_counted_memory_gets_no_estimate(project, source):
    assert estimates(profile_of(project, source), "bytes") == {}


def test_memory_that_an_allocator_keeps_is_in_the_balance_and_in_no_row(project):
    """One block in each arena stays, so Python can give none of them back."""
    profile = profile_of(project, "rows = [bytes(367) for _ in range(150_000)]\nrows = rows[::1000]")
    assert estimates(profile, "bytes") == {}
    assert profile.memory[0].end.kept / MB == about(150_000 * 400 / MB)


def test_an_untouched_array_is_not_resident_and_touching_it_is_not_counted_twice(project):
    need_module("numpy")
    source = "import numpy\nidle = numpy.zeros(10**8, 'b')\nused = numpy.zeros(5 * 10**7, 'b')\nused[:] = 1"
    profile = profile_of(project, source)
    assert estimates(profile, "bytes") == {}
    assert profile.memory[0].end.untouched / MB == about(100)


@slow
@pytest.mark.parametrize("option", ["--native", "--no-native"])
def test_the_balance_adds_up_to_what_the_kernel_says(project, option):
    source = """
a, b = touched(70), b"x" * (50 * 10**6)
a.close()
time.sleep(0.05)
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith(("VmHWM", "VmRSS"))))
"""
    larger = b"x" * (200 * MB)  # a child's ru_maxrss begins at its parent's peak, and must not hide its own
    (memory,) = profile_of(project, source, option, "--timeline", "5").memory
    del larger
    highest, last = (int(word) * 1024 / MB for word in project.last.stdout.split())
    assert [memory.peak.resident / MB, memory.end.resident / MB] == pytest.approx([highest, last], abs=3)
    assert [memory.peak.python / MB, memory.peak.other / MB] == pytest.approx([50, 70], abs=6)
    assert max(size for _, size in memory.timeline) == pytest.approx(memory.peak.footprint, abs=3 * MB)
    assert ("--native" in project.report("--peak").split("\n\n")[0]) == (option == "--no-native")


def test_freeing_what_came_before_the_start_does_not_count_as_the_profilers_memory(project):
    source = """
        import aprof
        old = [bytes(200) for _ in range(400_000)]
        with aprof.profiling() as run:
            del old
        print(run.profile.memory[0].end.own)
        """
    project.write("app.py", source)
    assert int(project.python("app.py").stdout) < 3 * MB


def test_a_worker_is_watched_without_a_thread(project):
    source = """import os
if os.fork():
    os.wait()
else:
    kept = touched(12)
    time.sleep(0.02)
    print(len(os.listdir("/proc/self/task")))
"""
    assert sum(estimates(profile_of(project, source), "live_bytes").values()) == about(12)
    assert project.last.stdout == "1\n"


@slow
def test_the_watcher_sleeps_while_the_program_is_idle(project):
    source = """import os
(watcher,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
def wakings():
    return next(int(l.split()[1]) for l in open(f"/proc/self/task/{watcher}/status") if l.startswith("volun"))
before = wakings()
time.sleep(1)
print(wakings() - before)
"""
    profile_of(project, source)
    assert int(project.last.stdout) < 25  # awake, it would be 200 or more


def test_two_runs_of_a_pure_python_program_pass_the_strictest_gate(project):
    project.env["PYTHONHASHSEED"] = "0"
    # Collecting a dead class makes an int of its address, whose size varies where the heap lies low, as in Debian.
    source = "import gc; gc.freeze()\n" + CHURN.replace("150_000", "20_000")
    for name in ("cold", "old", "new"):
        profile_of(project, source)
        (project.path / "out.aprof").rename(project.path / f"{name}.aprof")
    project.aprof("diff", "old.aprof", "new.aprof", "--fail-over", "0%")
