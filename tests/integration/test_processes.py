"""One profile from many processes."""

import os
import re
import shutil
import signal
import sys

import pytest
from support import ROOT, count, need_module, slow, wait_for

MAKE = """
import concurrent.futures, multiprocessing, os, signal, subprocess, sys, time
def make(number):
    for _ in range(number): made = {number}
"""


def made(profile):
    return count(profile, "set", function="make", kind="result")


@pytest.mark.parametrize("ending", ["os._exit(0)", "sys.exit()", "os.execv('/bin/true', ['true'])"])
def test_a_fork_counts_nothing_twice(project, ending):
    source = f"{MAKE}make(100)\nif not os.fork():\n    make(10); {ending}\nos.wait(); make(1)"
    profile = project.profile(
        source, "--control", env={"PYTHONWARNINGS": "always", "TMPDIR": str(project.path)}
    )
    assert (made(profile), profile.processes, project.last.stderr) == (111, 2, "")
    assert not list(project.path.glob("aprof-*"))


@slow
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_and_executors(project, method):
    source = f"""{MAKE}
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    for _ in range({10 if method == "fork" else 1}):
        with context.Pool(4) as pool:
            pool.map(make, [10] * 20)
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL
    with concurrent.futures.ProcessPoolExecutor(2, context) as executor:
        list(executor.map(make, [1] * 7))
"""
    assert made(project.profile(source)) == (2000 if method == "fork" else 200) + 7
    assert project.last.stderr == ""


def test_a_worker_that_is_killed_is_counted_and_named(project):
    source = f"{MAKE}if not (child := os.fork()):\n    make(5); signal.raise_signal(signal.SIGKILL)\nos.wait(); print(child)"
    profile = project.profile(source)
    assert f"process {project.last.stdout.strip()} ended abruptly" in profile.not_measured[0]
    assert profile.not_measured[0] in project.last.stderr
    assert made(profile) == 5


def test_a_worker_that_is_killed_before_it_allocates_is_not_called_damaged(project):
    source = """
        import glob, os, signal
        if not os.fork(): signal.raise_signal(9)
        os.wait()
        for rows in glob.glob("**/*.rows", recursive=True, include_hidden=True):
            if not os.path.basename(rows).startswith(f"{os.getpid()}-"):
                with open(rows, "r+b") as journal:  # the size of the log, which describes the rows
                    journal.seek(16); journal.write(bytes(8)); print("emptied")
        """
    project.env["TMPDIR"] = str(project.path)
    project.profile(source)
    assert project.last.stdout == "emptied\n"
    assert "ended abruptly" in project.last.stderr and "damaged" not in project.last.stderr


@slow
def test_subprocesses_are_followed_only_when_asked(project):
    project.write("work.py", MAKE)
    source = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import work; work.make(9)'], check=True, preexec_fn=int)"
    assert made(project.profile(source)) == 0
    assert re.fullmatch(
        r"aprof: Incomplete: .*: \d+ \(python\S* -c\)\. Add --subprocesses.*\n", project.last.stderr
    )
    assert (made(project.profile(source, "--subprocesses")), project.last.stderr) == (9, "")


def test_the_debug_log_reaches_a_child_with_another_directory_and_environment(project):
    project.write("elsewhere/child.py", "import os; print(os.getpid())")
    source = "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'], cwd='elsewhere', env={})"
    project.profile(source, "--subprocesses", env={"APROF_DEBUG": "log.txt"})
    child, log = project.last.stdout.strip(), (project.path / "log.txt").read_text()
    assert f"started process {child} " in log and re.search(rf"aprof\[{child}\] .* saved its profile", log)


def test_a_child_of_another_version_says_so_and_runs(project):
    """Release 0.3.0 puts a list in the variable."""
    done = project.python("-c", "print('ran')", env={"APROF_PARENT": '["/spool", [1, 2]]'})
    assert done.stdout == "ran\n" and "its parent runs another version of aprof" in done.stderr


def incomplete(profile):
    return " ".join(note.text for note in profile.notes if note.is_incomplete)


@slow
@pytest.mark.parametrize(
    ("start", "is_followed"),
    [
        ("subprocess.run([sys.executable, 'child.py'], env={})", True),
        ("subprocess.run([sys.executable, 'child.py'], close_fds=False)", True),
        ("subprocess.run(['./child.py'])", True),
        ("subprocess.run(f'true && X=1 {sys.executable} child.py; true', shell=True)", True),
        ("subprocess.run(['sh', 'child.sh'])", True),
        ("os.system(f'{sys.executable} child.py')", True),
        ("os.spawnv(os.P_WAIT, sys.executable, [sys.executable, 'child.py'])", True),
        ("os.execv(sys.executable, [sys.executable, 'child.py'])", True),
        ("subprocess.run([sys.executable, '-S', 'child.py'])", False),
        ("os.system(f'env -i {sys.executable} child.py')", False),
    ],
)
def test_every_way_of_starting_python_is_counted_or_named(project, start, is_followed):
    project.write("child.py", f"#!{sys.executable}\ndef make():\n    return {{1}}\nmake()").chmod(0o755)
    project.write("child.sh", f"{sys.executable} child.py; true")
    source = f"import os, subprocess, sys\n{start}"
    profile = project.profile(source)
    assert (count(profile, function="make"), incomplete(profile).count("child.py")) == (0, 1)
    assert "--subprocesses" in incomplete(profile)
    profile = project.profile(source, "--subprocesses")
    assert count(profile, "set", function="make") == is_followed
    assert ("did not load aprof" in incomplete(profile)) != is_followed
    assert bool(incomplete(profile)) != is_followed


def test_other_programs_are_no_loss(project):
    source = (
        "import os, subprocess, sys\nsubprocess.run(['echo', 'python']); os.system('grep -c python app.py')\n"
    )
    assert not incomplete(project.profile(source + "subprocess.run([sys.executable, '--version'])"))


@slow
def test_joblibs_default_workers(project):
    need_module("joblib")
    source = f"{MAKE}import joblib\njoblib.Parallel(2)(joblib.delayed(make)(10) for _ in range(8))"
    assert (made(project.profile(source)), project.last.stderr) == (80, "")


@pytest.mark.parametrize("options", [[], ["--interval", "0.05"]])
def test_the_last_daemon_writes_the_profile_again(project, options):
    project.write(
        "app.py",
        f"""{MAKE}
make(1)
if os.fork(): sys.exit()
os.setsid()
if os.fork(): os._exit(0)
os.closerange(0, 4096); make(10)
while not os.path.exists("go"): time.sleep(0.01)
make(100)
""",
    )
    (project.path / "tmp").mkdir()
    try:
        done = project.aprof("--enable", *options, "-o", "out.aprof", "app.py", env={"TMPDIR": "tmp"})
        assert "out.aprof is written again" in done.stderr and "ran on" in incomplete(project.load())
        wait_for(lambda: not options or made(project.load()) == 11)
    finally:
        project.write("go", "")
    wait_for(lambda: not os.listdir(project.path / "tmp") and not list(project.path.glob(".out.*")))
    assert (made(project.load()), project.load().processes, incomplete(project.load())) == (111, 3, "")


@pytest.mark.parametrize("program", ["missing", "./text"])
def test_counting_goes_on_after_a_failed_exec(project, program):
    project.write("text", "not a program").chmod(0o755)
    attempt = f"with contextlib.suppress(OSError): os.execvp({program!r}, ['x'])"
    source = f"""{MAKE}import contextlib
if not os.fork():
    make(1)
    {attempt}
    make(10); os._exit(0)
os.wait(); make(100)
{attempt}
make(1000)
"""
    profile = project.profile(source)
    assert (made(profile), profile.processes, project.last.stderr) == (1111, 2, "")


POOL = f"""{MAKE}
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool: pool.apply(make, [10])
"""


@slow
def test_a_temporary_directory_that_cannot_be_written_to(project):
    project.write("app.py", POOL)
    done = project.aprof("--enable", "-o", "out.aprof", "app.py", "spawn", env={"TMPDIR": "/proc"})
    assert (made(project.load()), done.stderr) == (10, "")


def test_workers_that_the_startup_hook_cannot_reach_are_named(project):
    """As after `pip install --target`, where Python finds the package and not its .pth file."""
    shutil.copytree(ROOT / "instrument", project.path / "target/_aprof")
    shutil.copytree(ROOT / "instrument/alias", project.path / "target/aprof")
    project.write("app.py", POOL)
    path = os.pathsep.join(["target", *sys.path])
    project.python(
        "-S", "-m", "aprof", "--enable", "-o", "out.aprof", "app.py", "spawn", env={"PYTHONPATH": path}
    )
    assert "--target" in incomplete(project.load())


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), signal.SIGTERM)"])
def test_workers_that_drop_root(project, ending):
    source = f"""{MAKE}
os.umask(0o077)
if not os.fork():
    os.setgid(65534); os.setuid(65534); make(10)
    if not os.fork():
        make(100); os._exit(0)
    os.wait(); {ending}
os.wait()
"""
    assert (made(project.profile(source)), project.last.stderr) == (110, "")


@slow
@pytest.mark.parametrize(("option", "in_first_process"), [("--no-native", "1"), ("--native", "2")])
def test_no_worker_gets_a_thread_that_was_not_asked_for(project, option, in_first_process):
    source = f"""{MAKE}
def threads(): return len(os.listdir("/proc/self/task"))
if __name__ == "__main__":
    print(threads(), flush=True)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool: print(pool.apply(threads), flush=True)
"""
    project.profile(source, option)
    assert project.last.stdout.split() == [in_first_process, "1", "1"]


@pytest.mark.parametrize("options", [["--control"], ["--enable", "--native"], ["sample"]])
def test_a_fork_does_not_warn_of_the_profilers_threads(project, options):
    project.write("app.py", "import os\nfor _ in range(3): os.waitpid(os.fork() or os._exit(0), 0)")
    assert "multi-threaded" not in project.aprof(*options, "app.py").stderr


@pytest.mark.skipif(not hasattr(os, "unshare"), reason="needs Python 3.12")
def test_a_thread_that_was_asked_for_steps_aside_for_unshare(project):
    """Linux accepts CLONE_THREAD, and does nothing, only in a process with one thread."""
    project.check("import os; os.unshare(os.CLONE_THREAD)", "--control")


def test_a_block_says_that_it_lacks_the_processes_that_it_started(check):
    check("""
        import os
        with profiling() as run:
            os.fork() or os._exit(0)
            os.wait()
        assert [note.code for note in run.profile.notes if note.is_urgent] == ["other-processes"]
        """)


def test_a_block_notices_children_that_no_watched_call_started(project):
    project.write(
        "app.py",
        """
        import multiprocessing, os, aprof
        from os import fork

        def warnings(work):
            with aprof.profiling() as run:
                work()
            return [note.code for note in run.profile.notes if note.is_urgent]

        def in_fork_server():
            child = multiprocessing.get_context("forkserver").Process(target=int)
            child.start()
            child.join()

        if __name__ == "__main__":
            in_fork_server()
            print(warnings(list), warnings(in_fork_server), warnings(lambda: fork() and os.wait() or os._exit(0)))
            with multiprocessing.Pool(1) as pool:
                print(warnings(lambda: pool.apply(int)))
            print(warnings(list))
        """,
    )
    assert project.python("app.py").stdout.split() == ["[]", *["['other-processes']"] * 3, "[]"]


def test_a_process_that_begins_after_the_end_says_that_it_is_not_counted(project):
    project.write("late.sh", f"while kill -0 $1 2>/dev/null; do sleep 0.02; done; {sys.executable} -c pass")
    project.write("app.py", "import os, subprocess; subprocess.Popen(['sh', 'late.sh', str(os.getpid())])")
    process = project.start("-m", "instrument", "--enable", "--subprocesses", "-o", "out.aprof", "app.py")
    process.wait()
    assert "is not counted: it began after the program had ended" in process.stderr.read()


def test_a_limit_on_file_size_does_not_kill_a_program_that_would_die_of_it(project):
    source = """
        import os, resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))
        print(os.wait()[1] if os.fork() else "child", flush=True)
        """
    project.write("app.py", source)
    done = project.aprof("--enable", "-o", "out.aprof", "app.py", status=None)
    assert (done.returncode >= 0, done.stdout.split()) == (True, ["child", "0"])
    assert "File too large" in done.stderr


@slow
@pytest.mark.parametrize("command", ["sample", "trace"])
def test_timing_follows_forks_and_names_the_rest(project, command):
    project.write("app.py", POOL)
    project.aprof(command, "-o", "out.aprof", "app.py", "fork")
    assert (project.load().processes, incomplete(project.load())) == (2, "")
    project.aprof(command, "-o", "out.aprof", "app.py", "spawn")
    assert "follow only forks" in incomplete(project.load())


def test_sigkill_loses_at_most_one_interval(project):
    project.write("app.py", f"{MAKE}os.fork(); make(50); time.sleep(60)")
    process = project.start(
        "-m",
        "instrument",
        "--enable",
        "--interval",
        "0.05",
        "-o",
        "out.aprof",
        "app.py",
        env={"TMPDIR": str(project.path)},
    )
    wait_for(lambda: (project.path / "out.aprof").exists() and made(project.load()) == 100)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert made(project.load()) == 100


def test_a_full_disk_gets_one_warning_and_the_program_goes_on(project):
    words = "--enable", "--interval", "0.05", "-o", "/dev/full", "-c", "input(); print('done')"
    process = project.start("-m", "aprof", *words, env={"TMPDIR": str(project.path)})
    assert "No space left" in process.stderr.readline()
    print(file=process.stdin, flush=True)
    assert (process.stdout.read(), "No space left" in process.stderr.read()) == ("done\n", False)
