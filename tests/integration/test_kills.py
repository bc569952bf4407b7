"""A profile survives the death of its program."""

import json
import os
import shutil
import signal
import tempfile
import time

import pytest
from support import Project, count, slow, wait_for

MAKE = """
import ctypes, multiprocessing, os, signal, sys, time
def make(number):
    for _ in range(number): made = {number}
"""
KILL = "signal.raise_signal(signal.SIGKILL)"


def made(profile):
    return count(profile, "set", function="make", kind="result")


def gaps(profile):
    return [(note.code, note.text) for note in profile.notes if note.is_incomplete]


def expressions(profile):
    return {
        profile.expression(row.place) for row in profile.rows if row.type == "set" and row.function == "make"
    }


def left(project):
    return sorted(set(os.listdir(project.path)) - {"app.py", "__pycache__"})


@pytest.fixture(autouse=True)
def _keep_spool_beside_output(project):
    """Run by root, the tests' directories are closed to other users, and aprof would prefer an open TMPDIR."""
    project.env["TMPDIR"] = str(project.path.parent)


@pytest.mark.parametrize(
    ("death", "number"),
    [("os.kill(os.getpid(), signal.SIGTERM)", signal.SIGTERM), ("ctypes.string_at(1)", signal.SIGSEGV)],
)
def test_the_counts_up_to_the_death(project, death, number):
    profile = project.profile(f"{MAKE}make(123); {death}", status=-number)
    assert (made(profile), expressions(profile), profile.command) == (123, {"{number}"}, "app.py")
    ((code, text),) = gaps(profile)
    assert (code, project.last.stderr) == ("unfinished", "")
    assert "did not finish" in text and "aprof merge out.aprof -o" in text
    assert profile.elapsed == project.load().elapsed  # it does not run on after the death


def test_all_processes_at_once_and_then_a_later_run(project):
    project.write("app.py", f"{MAKE}make(1); os.fork(); make(10); os.write(1, b'.'); time.sleep(60)")
    process = project.start("-m", "instrument", "--enable", "-o", "out.aprof", "app.py")
    assert process.stdout.read(2) == ".."
    assert made(project.load()) == 21 and "still going" in gaps(project.load())[0][1]
    os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: "did not finish" in gaps(project.load())[0][1])
    assert (made(project.load()), project.load().processes, len(gaps(project.load()))) == (21, 2, 1)
    before = left(project)
    assert made(project.profile("pass", enable=False)) == 21 and left(project) == before
    assert (gaps(project.profile("pass")), left(project)) == ([], ["out.aprof"])


def test_moving_damaging_and_losing_the_directory(project):
    project.profile(f"{MAKE}make(5); {KILL}", status=-9)
    project.aprof("merge", "out.aprof", "-o", "whole.aprof")
    moved = Project(project.path.with_name("moved"))
    shutil.copytree(project.path, moved.path)
    (directory,) = moved.path.glob(".out.aprof.*")
    shutil.rmtree(project.path / directory.name)
    assert made(project.load()) == 0 and directory.name in gaps(project.load())[0][1]
    assert "all its counts are missing" in gaps(project.load())[0][1]
    assert made(project.load("whole.aprof")) == made(moved.load()) == 5

    project.write("app.py", "\n" * 2 + "edited = 'since the run'\n" * 5)
    assert (expressions(moved.load()), expressions(project.load("whole.aprof"))) == ({""}, {"{number}"})

    for path in set(directory.glob("*/*-*.*")) - set(directory.glob("*/*.samples")):
        whole = path.read_bytes()
        for damaged in (b"", whole[:50], b"\xff" * len(whole)):
            path.write_bytes(damaged)
            assert made(moved.load()) == 0
            assert any(word in str(gaps(moved.load())) for word in ("damaged", "could not keep"))
        path.write_bytes(whole)


def test_only_python_files_are_read_and_not_after_no_source(project):
    project.write("secret.txt", "password\n" * 9)
    source = f"{MAKE}exec(compile('[{{n}} for n in range(9)]', os.path.abspath('secret.txt'), 'exec')); make(1); {KILL}"
    profile = project.profile(source, "--all", status=-9)
    assert any(row.file.endswith("secret.txt") for row in profile.rows)
    assert all(file.endswith(".py") for file in profile.sources) and profile.sources
    profile = project.profile(source, "--no-source", status=-9)
    assert (made(profile), profile.sources, profile.command, len(left(project))) == (1, {}, "", 3)


def test_a_worker_that_alone_counts_and_the_text_of_a_command(project):
    program = (
        f"{MAKE}import aprof\nif not os.fork(): aprof.aprof_start(); make(7); os._exit(0)\nos.wait(); {KILL}"
    )
    project.aprof("-o", "out.aprof", "-c", program, status=-9)
    assert (made(project.load()), expressions(project.load())) == (7, {"{number}"})


def test_a_daemon_that_is_killed(project):
    source = f"{MAKE}make(1); first = os.getpid()\nif os.fork(): sys.exit()\n"
    project.profile(f"{source}while os.getppid() == first: time.sleep(0.01)\nmake(10); {KILL}")
    wait_for(lambda: "did not finish" in gaps(project.load())[0][1])
    assert (made(project.load()), len(gaps(project.load()))) == (11, 1)


def test_a_program_that_removes_the_directory_is_told_what_it_lost(project):
    source = (
        f"{MAKE}import glob, shutil\nos.fork() or os._exit(0)\nos.wait(); shutil.rmtree(*glob.glob('.out*'))"
    )
    assert "was removed while it ran" in gaps(project.profile(source))[0][1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_the_directory_is_where_workers_that_drop_root_can_reach_it(project):
    with tempfile.TemporaryDirectory(dir="/tmp") as open_to_all:
        os.chmod(open_to_all, 0o755)
        source = f"{MAKE}os.setuid(65534)\nif not os.fork(): make(3); os._exit(0)\nos.wait(); {KILL}"
        project.path.chmod(0o700)
        assert made(project.profile(source, env={"TMPDIR": open_to_all}, status=-9)) == 3
        assert (left(project), len(os.listdir(open_to_all))) == (["out.aprof"], 1)
        project.profile("pass")
        assert os.listdir(open_to_all) == []


def test_record_keeps_what_it_had_and_ends_with_its_target(project):
    project.write("app.py", f"{MAKE}print(flush=True); input(); make(42); print(flush=True); input(); {KILL}")
    target = project.start("-m", "instrument", "--control", "app.py", env={"APROF_DEBUG": "log.txt"})

    def readings():
        return (project.path / "log.txt").read_text().count("request 'read'")

    target.stdout.readline()
    recorder = project.start("-m", "instrument", "record", target.pid, "--seconds", "900", "-o", "out.aprof")
    assert "Recording" in recorder.stderr.readline()
    print(file=target.stdin, flush=True)
    target.stdout.readline()
    before = readings()
    wait_for(lambda: readings() >= before + 2)  # the second is asked for once the first has been answered
    print(file=target.stdin, flush=True)
    assert recorder.wait(60) == 0
    assert (made(project.load()), [code for code, _ in gaps(project.load())]) == (42, ["unfinished"])


def test_the_peak_is_of_workers_that_were_alive_together(project):
    """Two together hold 60 MB. Then three hold 45 MB in turn, and leaving each pool ends its worker."""
    source = f"""{MAKE}
def together(barrier): held = bytearray(30_000_000); barrier.wait()
def alone(): held = bytearray(45_000_000)
context = multiprocessing.get_context("fork")
barrier = context.Barrier(2)
pair = [context.Process(target=together, args=[barrier]) for _ in range(2)]
[worker.start() for worker in pair]; [worker.join() for worker in pair]
for _ in range(3):
    with context.Pool(1) as pool: pool.apply(alone)
"""
    profile = project.profile(source)
    peaks = [count(profile, field="peak_bytes", function=name) // 10**6 for name in ("together", "alone")]
    assert (peaks, count(profile, field="bytes", function="alone") // 10**6) == ([60, 0], 135)
    own_peaks = sorted(count(part, field="peak_bytes") // 10**6 for part in profile.parts)
    assert own_peaks[1:] == [30, 30, 45, 45, 45]


#: A program that works for ever, at a pace that leaves time for walks on any machine.
WORK = """
import collections, os, signal, sys, time
from _aprof.runtime._core import has_walker
FIRST = os.getpid()
def work(kept):
    while True:
        for n in range(20): kept.append(bytes(2000)); sum(range(20_000))
        while has_walker(FIRST): time.sleep(0.005)
LEAKED, BOUNDED = [], collections.deque(maxlen=10)
"""


def leaks_of(project):
    return json.loads(project.report("--leaks", "--format", "json"))["leaks"]


def walks_so_far(project):
    time.sleep(0.2)  # reading them is work, which would slow the program down
    heaps = project.load().heaps if (project.path / "out.aprof").exists() else ()
    return {heap.pid: heap.walks for heap in heaps}


@slow
@pytest.mark.parametrize("options", [(), ("--enable", "--stack", "sampled")])
def test_a_leak_is_found_after_a_kill(project, options):
    project.write("app.py", f"{WORK}work(LEAKED)")
    process = project.start("-m", "instrument", "--leaks", *options, "-o", "out.aprof", "app.py")
    wait_for(lambda: len(walks_so_far(project).get(process.pid, ())) >= 9, 120)
    process.kill(), process.wait()
    (finding,) = leaks_of(project)["findings"]
    assert (leaks_of(project)["verdict"], finding["holder"]) == ("leak", "__main__.LEAKED[*]")
    assert [origin["source"] for origin in finding["origins"]] == ["bytes(2000)"] * bool(options)


@slow
def test_a_steady_program_that_is_killed_is_no_leak(project):
    project.write("app.py", f"{WORK}work(BOUNDED)")
    process = project.start("-m", "instrument", "--leaks", "-o", "out.aprof", "app.py")
    wait_for(lambda: len(walks_so_far(project).get(process.pid, ())) >= 9, 120)
    process.kill(), process.wait()
    assert (leaks_of(project)["verdict"], leaks_of(project)["findings"]) == ("unknown", [])


def test_a_kill_at_once_is_too_short_and_a_piece_that_is_cut_off_is_ignored(project):
    profile = project.profile(f"{MAKE}{KILL}", "--leaks", enable=False, status=-9)
    assert leaks_of(project)["verdict"] == "too short"
    (path,) = project.path.glob(".out.aprof.*/*/*.walks")
    whole = path.read_bytes()
    path.write_bytes(whole + whole[:100])
    assert project.load().heaps == profile.heaps != ()
    path.write_bytes(whole[:50] + bytes(50) + whole[100:])
    assert not project.load().heaps and "damaged" in str(project.load().notes)


@pytest.mark.long
@pytest.mark.parametrize("command", ["launch", "record"])
def test_a_worker_that_is_killed_keeps_its_walks(project, command):
    source = (
        f"{WORK}if not (worker := os.fork()): work(LEAKED)\nprint(worker, flush=True); os.wait(); input()"
    )
    project.write("app.py", source)
    saving = "--leaks", "-o", "out.aprof"
    words = saving if command == "launch" else ["--control"]
    process = ender = project.start("-m", "instrument", *words, "app.py", env={"APROF_DEBUG": "log.txt"})
    worker = int(process.stdout.readline())
    if command == "launch":
        wait_for(lambda: len(walks_so_far(project).get(worker, ())) >= 9, 120)
    else:
        ender = project.start("-m", "instrument", "record", process.pid, "--seconds", "900", *saving)
        assert "Recording" in ender.stderr.readline()
        wait_for(lambda: (project.path / "log.txt").read_text().count("sends a walk") >= 14, 120)
    os.kill(worker, signal.SIGKILL)
    process.communicate("\n")
    assert ender.wait(60) == 0
    assert [finding["holder"] for finding in leaks_of(project)["findings"]] == ["__main__.LEAKED[*]"]
    assert str(worker) in gaps(project.load())[0][1]


@slow
def test_the_holders_of_the_peak_survive(project):
    project.write("app.py", "import time\nHELD = [b'x' * 50_000_000]; time.sleep(120)")
    process = project.start(
        "-m", "instrument", "--enable", "--peak", "--holders", "-o", "out.aprof", "app.py"
    )
    wait_for(lambda: (project.path / "out.aprof").exists() and project.load().retained_by("__main__.HELD"))
    process.kill(), process.wait()
    assert project.load().retained_by("__main__.HELD[*]") == 50_000_033
    assert project.report("--peak", "--holders").startswith("Holders, at the peak")
