"""Workers that start and end while their program is being counted."""

import json
import signal

import pytest
from services import CONTROL, Recording, is_on
from support import count, slow, wait_for

#: Runs each line that it reads, and answers with the value.
MASTER = """
import multiprocessing, os, signal, subprocess, sys, time
class Visit: pass
KEPT = []
def visit(number, keeps=False):
    for _ in range(number):
        made = Visit()
        if keeps: KEPT.append(bytearray(10_000))
def fork(work, waits=True):
    if not (pid := os.fork()):
        work()
        sys.exit()
    return os.waitpid(pid, 0)[0] if waits else pid
def wait_for_client():
    while not sys.modules["_aprof.launch.process"].server.connections: time.sleep(0.01)
def spawn(method, number):
    worker = multiprocessing.get_context(method).Process(target=visit, args=[number])
    worker.start(); worker.join()
if __name__ == "__main__":
    for line in sys.stdin:
        print(eval(line), flush=True)
"""
both_ways = pytest.mark.parametrize("how", ["start", "record"])


class Master:
    def __init__(self, project, *words, env=CONTROL):
        project.write("app.py", MASTER)
        self.process = project.start(*words, "app.py", env=env)
        self.pid = int(self("os.getpid()"))

    def __call__(self, code):
        print(code, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()


@pytest.fixture
def master(project):
    return Master(project)


def visits(profile):
    return sum(row.count for row in profile.rows if row.type.endswith(".Visit"))


def urgent(profile):
    return [note.text for note in profile.notes if note.severity != "info"]


@slow
@both_ways
def test_every_way_of_starting_and_ending_is_counted_once(project, master, how):
    with Recording(project, master.pid, how):
        master("fork(lambda: visit(1))")
        master("fork(lambda: (visit(2), os._exit(0)))")
        master("fork(lambda: (visit(4), os.execv('/bin/true', ['true'])))")
        master("fork(lambda: fork(lambda: visit(8)))")
        master("spawn('spawn', 16)")
        master("spawn('forkserver', 32)")
        master(f"fork(lambda: (visit(64), {how == 'record'} and wait_for_client()))")
        master("fork(lambda: (visit(128), print(flush=True), time.sleep(600)), waits=False)")
        master.process.stdout.readline()
    profile = project.load()
    assert visits(profile) == 255
    assert urgent(profile) == []


@pytest.mark.long
def test_dumps_are_exact_while_workers_come_and_go(project, master):
    project.aprof("start", master.pid)
    print(
        "[fork(lambda: (visit(1), time.sleep(0.02))) for _ in range(60)]",
        file=master.process.stdin,
        flush=True,
    )
    for _ in range(3):
        project.aprof("dump", master.pid, "-o", "out.aprof")
        profile = project.load()
        assert [visits(part) for part in profile.parts if visits(part) > 1] == []
        assert len({part.pid for part in profile.parts}) == len(profile.parts)
        assert urgent(profile) == []
    master.process.stdout.readline()
    project.aprof("stop", master.pid)
    master("fork(lambda: visit(1000))")
    project.aprof("dump", master.pid, "-o", "out.aprof")
    assert visits(project.load()) == 60
    project.aprof("reset", master.pid)
    project.aprof("dump", master.pid, "-o", "out.aprof")
    assert visits(project.load()) == 0


@pytest.mark.long
@both_ways
def test_workers_that_ran_in_turn_have_their_own_peaks_and_no_sum(project, master, how):
    """Each `visit` keeps 10,000 bytes. The largest worker ends early, and more follow than are kept apart."""
    with Recording(project, master.pid, how):
        small, large = (master(f"fork(lambda: visit({number}, keeps=True))") for number in (100, 600))
        master("[fork(lambda: visit(100, keeps=True)) for _ in range(70)]")
    profile = project.load()
    assert (visits(profile), count(profile, field="peak_bytes", function="visit") // 10**6) == (7700, 6)
    for pid, megabytes in ((small, 1), (large, 6)):
        rows = json.loads(project.report("--peak", "--process", pid, "--format", "json"))["rows"]
        assert sum(row["peak_bytes"] for row in rows if row["function"] == "visit") // 10**6 == megabytes


@both_ways
def test_a_killed_worker_is_named(project, master, how):
    with Recording(project, master.pid, how) as recording:
        killed = master("fork(lambda: (visit(5), os.kill(os.getpid(), signal.SIGKILL)))")
    (note,) = (note for note in project.load().notes if note.severity == "incomplete")
    assert f"process {killed} " in note.text and note.text in recording.said


def test_a_leave_that_overtakes_its_join_is_no_death(project, master):
    project.write(
        "late.py",
        """
        import os, signal
        from _aprof.runtime.control import channel
        from _aprof.runtime.platform.processes import Process
        def join_late():
            parent = os.getppid()
            joining = channel.Client(parent)
            channel.ask(parent, "status")  # so the first has been accepted, with nothing to read
            os.kill(parent, signal.SIGSTOP)
            while any(open(f"/proc/{parent}/task/{t}/stat").read().split()[2] != "T" for t in os.listdir(f"/proc/{parent}/task")): pass
            joining.send("join", b"", key="late", process=Process.of(os.getpid()), tokens=[""])
            channel.Client(parent).send("leave", b"", key="late", token="")
            os.kill(parent, signal.SIGCONT)
        """,
    )
    with Recording(project, master.pid, "start"):
        master("fork(__import__('late').join_late)")
    assert urgent(project.load()) == []


def test_a_worker_of_another_user_hands_over_too(project, master):
    if master("os.getuid()") != "0":
        pytest.skip("only root can become another user")
    with Recording(project, master.pid, "start"):
        master("fork(lambda: (os.setuid(65534), visit(3), os._exit(0)))")
    assert visits(project.load()) == 3


def test_a_fork_without_pythons_hooks_leaves_no_frames_of_the_parents_thread(project, master):
    """Those lead into a stack that the child's own thread reuses. uWSGI forks so."""
    project.write(
        "raw.py",
        """
        import ctypes, os, sys, time
        def fork():
            if pid := ctypes.PyDLL(None).fork(): return os.waitpid(pid, 0)[1]
            time.sleep(0.2)
            threads = ctypes.pythonapi
            for name in ("PyInterpreterState_Main", "PyInterpreterState_ThreadHead", "PyThreadState_Next", "PyThreadState_GetFrame"):
                getattr(threads, name).restype = ctypes.c_void_p
            thread, running = threads.PyInterpreterState_ThreadHead(ctypes.c_void_p(threads.PyInterpreterState_Main())), 0
            while thread:
                running += bool(threads.PyThreadState_GetFrame(ctypes.c_void_p(thread)))
                thread = threads.PyThreadState_Next(ctypes.c_void_p(thread))
            os._exit(running - len(os.listdir("/proc/self/task")))
        """,
    )
    assert is_on(master.pid) is False
    assert master("__import__('raw').fork()") == "0"


@slow
def test_the_many_workers_that_exit_during_a_recording_get_one_line(project, master):
    with Recording(project, master.pid, "record") as recording:
        master("[fork(lambda: (visit(1), wait_for_client())) for _ in range(8)]")
    assert recording.said.splitlines()[:2] == [
        f"{master.pid}: answered with its profile",
        "Other workers exited meanwhile. A worker hands over its counts as it exits.",
    ]
    assert visits(project.load()) == 8


def test_a_recording_is_saved_however_often_it_gets_sigterm(project, master):
    client = project.start("-m", "aprof", "record", master.pid, "--seconds", "300", "-o", "out.aprof")
    client.stderr.readline()
    master("visit(3)")
    wait_for(lambda: client.terminate() or client.poll() is not None)
    assert (client.returncode, visits(project.load())) == (0, 3)


def test_a_master_that_exits_gives_all_its_counts(project, master):
    client = project.start("-m", "aprof", "record", master.pid, "--seconds", "300", "-o", "out.aprof")
    client.stderr.readline()
    master.process.communicate("fork(lambda: visit(2)), visit(5)\n")
    assert "exited, and handed over" in client.communicate(timeout=60)[1]
    assert visits(project.load()) == 7


@slow
def test_a_recording_ends_in_every_worker_when_its_client_dies(project, master):
    client = project.start("-m", "aprof", "record", master.pid, "--seconds", "300")
    client.stderr.readline()
    client.send_signal(signal.SIGSTOP)  # so that it never finds the worker
    worker = int(master("fork(lambda: time.sleep(600), waits=False)"))
    wait_for(lambda: project.aprof("status", worker, status=None).stdout == f"{worker}: on\n")
    client.kill()
    wait_for(lambda: not is_on(worker) and not is_on(master.pid))


@slow
def test_a_python_child_without_a_channel_is_named(project, master):
    with Recording(project, master.pid, "start"):
        child = master("subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], env={}).pid")
    assert [f"{child} (python" in text for text in urgent(project.load())] == [True]


@slow
def test_the_bloated_worker_comes_first(project, master):
    with Recording(project, master.pid, "start"):
        master("[fork(lambda: visit(100_000)) for _ in range(4)]")
        bloated = master("fork(lambda: visit(300, keeps=True))")
    lines = project.report("--by", "process").splitlines()
    assert f"Process {bloated} stands out: 3.0 MB still alive" in lines[2]
    assert f"process {bloated}" in lines[next(at for at, line in enumerate(lines) if "Private" in line) + 1]
    alone = json.loads(project.report("--process", bloated, "--format", "json"))
    assert sum(row["count"] for row in alone["rows"] if row["type"] == "__main__.Visit") == 300
    project.refuses("report", "out.aprof", "--process", "1", saying="--by process lists")


@slow
@both_ways
def test_the_scope_is_given_at_the_start_and_reaches_new_workers(project, master, how):
    master("__import__('json')")
    with Recording(project, master.pid, how, "--include", "json", "--include", "jsno") as recording:
        master("fork(lambda: sys.modules['json'].loads('[[], []]'))")
    assert count(project.load(), "list", module="json.decoder") == 3
    assert ("'jsno' matches no module" in recording.said) == (how == "record")
    assert "aprof:" not in master.process.communicate("")[1]


@slow
def test_the_variables_are_obeyed_without_the_launcher(project):
    variables = {"APROF_ENABLE": "1", "APROF_OUTPUT": "out.aprof", "APROF_STACK": "3"}
    master = Master(project, env=CONTROL | variables)
    assert is_on(master.pid)
    assert master.process.communicate("visit(1), fork(lambda: visit(2)), spawn('spawn', 4)\n")[1] == ""
    assert (visits(project.load()), project.load().stack_depth) == (7, 3)


def test_variables_about_counting_are_defaults_for_start(project):
    master = Master(project, env=CONTROL | {"APROF_INCLUDE": "json", "APROF_STACK": "3", "APROF_NATIVE": "0"})
    assert not is_on(master.pid)
    with Recording(project, master.pid, "start"):
        master("__import__('json').loads('[[], []]')")
    profile = project.load()
    assert count(profile, "list", module="json.decoder", importing=False) == 3
    assert (profile.stack_depth, profile.memory[0].native) == (3, False)
    assert master.process.communicate("")[1] == ""


def test_a_bad_variable_is_named_and_the_program_runs(project):
    done = project.python("-c", "print('ran')", env=CONTROL | {"APROF_STACK": "deep"})
    assert done.stdout == "ran\n"
    assert "APROF_STACK is not valid" in done.stderr and "Traceback" not in done.stderr
