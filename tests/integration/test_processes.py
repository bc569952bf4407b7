"""One profile from many processes."""

import os
import signal

import pytest
from support import count, need_module, wait_for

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


def test_a_worker_whose_data_is_missing_is_named(project):
    source = f"{MAKE}if not (child := os.fork()):\n    make(5); signal.raise_signal(signal.SIGKILL)\nos.wait(); print(child)"
    profile = project.profile(source)
    assert f"worker {project.last.stdout.strip()} ended abruptly" in profile.not_measured[0]
    assert profile.not_measured[0] in project.last.stderr


def test_subprocesses_are_followed_only_when_asked(project):
    project.write("work.py", MAKE)
    source = "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import work; work.make(9)'], check=True, preexec_fn=int)"
    assert (made(project.profile(source)), project.last.stderr) == (0, "")
    assert (made(project.profile(source, "--subprocesses")), project.last.stderr) == (9, "")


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
    program = "import time; time.sleep(0.4); print('done')"
    done = project.aprof(
        "--enable", "--interval", "0.05", "-o", "/dev/full", "-c", program, env={"TMPDIR": str(project.path)}
    )
    assert (done.stdout, done.stderr.count("No space left")) == ("done\n", 1)


def test_dask_workers_are_merged(project):
    need_module("distributed")
    project.write("work.py", MAKE)
    project.write(
        "app.py",
        """
        from distributed import Client, LocalCluster
        from instrument.integrations.dask import AprofPlugin, collect
        import work
        if __name__ == "__main__":
            with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
                with Client(cluster) as client:
                    client.register_plugin(AprofPlugin())
                    client.gather(client.map(work.make, range(10)))
                    collect(client).save("out.aprof")
        """,
    )
    project.python("app.py")
    assert (made(project.load()), project.load().processes) == (45, 2)
