"""Attaching to processes that did not opt in: it works, and it harms none."""

import json
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from services import Recording, free_port, get, script, start_program, wait_for_port, with_descendants
from support import ROOT, as_root, count, need_module, need_tool, slow, soak, wait_for
from unprepared import PLAIN_PYTHON, SERVICE, evaluate, holder_bytes, need_tracing, start

from _aprof.attach import ptrace
from _aprof.attach.attachment import attach
from _aprof.runtime.control import channel

pytestmark = pytest.mark.usefixtures(need_tracing.__name__)
TARGETS = Path(__file__).with_name("attach_targets.py")
ACTIVITIES = "importing forking allocating computing looping copying asleep signalled writing".split()  # noqa: SIM905


@slow
def test_heap_attaches_and_says_so_once_and_status_never_does(project):
    process = start(project)
    project.refuses("status", process.pid, saying="has no control channel")
    assert evaluate(process, "'_aprof.runtime' in sys.modules") == "False"
    first, second = (project.aprof("heap", process.pid, "-o", "out.aprof").stderr for _ in range(2))
    assert first.startswith(f"aprof: attached to process {process.pid}, which had not opted in.")
    assert "attached" not in second
    assert holder_bytes(project, "__main__.KEPT") == int(evaluate(process, "kept_bytes()"))
    assert evaluate(process, "'threading' in sys.modules, sys.getswitchinterval()") == "(False, 0.005)"
    assert process.communicate("") == ("", "") and process.returncode == 0


@slow
@pytest.mark.parametrize("forks", [0, 4])
def test_the_footprint_is_what_it_was_before_aprof_came(project, forks):
    process = start(project)
    evaluate(process, f"[os.fork() or os._exit(os.read(os.pipe()[0], 1)) for _ in range({forks})]")
    time.sleep(0.2)
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in with_descendants(process.pid))
    before = sum(1024 * int(text.partition("Pss_Anon:")[2].split()[0]) for text in rollups)
    for _ in range(2):  # the first walk must leave little behind
        report = json.loads(project.aprof("heap", process.pid, "--format", "json").stdout)
        assert report["footprint"]["end"] == pytest.approx(before, abs=2_000_000 + 1_000_000 * forks)
    assert "have copied" not in project.aprof("heap", process.pid).stdout
    assert evaluate(process, "'inspect' in sys.modules") == "False"
    assert not [
        holder for holder in report["holders"] if "arrive" in str(holder) and holder["bytes"] > 20_000
    ]


@pytest.mark.parametrize("how", ["record", pytest.param("start", marks=slow)])
def test_counting_is_exact_in_it_and_in_its_workers(project, how):
    process = start(project)
    evaluate(process, "begin_workers()")
    with Recording(project, process.pid, how):
        evaluate(process, "make_everywhere()")
    assert count(project.load(), "set", function="make") == 7 * 4  # itself, two old workers and a new fork
    assert project.load().processes == 4
    assert process.communicate("") == ("", "")


@slow
@pytest.mark.parametrize(
    ("words", "shown"),
    [(["top", "--seconds", "0.5"], "churn"), (["sample", "--seconds", "0.5", "--pid"], "churn")],
)
def test_the_other_commands_attach_too(project, words, shown):
    process = start(project)
    print("churn()", file=process.stdin, flush=True)
    done = project.aprof(*words, process.pid)
    assert shown in done.stdout and "attached to process" in done.stderr


@slow
def test_serve_attaches(project):
    process, port = start(project), free_port()
    project.start("-m", "aprof", "serve", process.pid, "--port", port)
    wait_for_port(port)
    assert get(f"http://127.0.0.1:{port}/debug/pprof/heap")[0] == 200


@slow
def test_a_python_that_starts_during_a_recording_is_attached_to_and_said_to_be_late(project):
    process = start(project)
    with Recording(project, process.pid, "record"):
        spawned = int(evaluate(process, "begin_workers()[1].pid"))
        wait_for(lambda: b"@aprof/%d\n" % spawned in Path("/proc/net/unix").read_bytes())
        wait_for(lambda: channel.ask(spawned, "status")[0]["on"])
        evaluate(process, "make_everywhere()")
    assert count(project.load(), "set", function="make") == 7 * 4
    assert any(f"{spawned} (from" in note.text and "late" in note.text for note in project.load().notes)


@pytest.mark.parametrize("rounds", [pytest.param(1, marks=slow), pytest.param(56, marks=soak)])
@pytest.mark.parametrize("activity", ACTIVITIES)
def test_a_program_is_right_whenever_it_is_attached_to(project, activity, rounds):
    moments = random.Random(activity)
    for _ in range(rounds):
        process = start(project, TARGETS, activity)
        time.sleep(moments.uniform(0.2, 0.6))
        assert attach([process.pid]) == {process.pid: None}
        assert channel.ask(process.pid, "status")[0]["control"]
        assert (*process.communicate("", timeout=60), process.returncode) == ("right\n", "", 0)


def system_call_of(pid):
    return Path(f"/proc/{pid}/syscall").read_text().split()[0]


@pytest.mark.parametrize(
    ("wait", "call", "afterwards"),
    [
        # restart_syscall goes on with the deadline that the kernel noted.
        ("libc.sleep(1000)", "230", "219"),
        pytest.param("libc.poll(None, 0, 1_000_000)", "7", "219", marks=slow),
        pytest.param("libc.epoll_wait(libc.epoll_create(1), bytes(12), 1, -1)", "232", "232", marks=slow),
    ],
)
def test_a_wait_in_c_goes_on(project, wait, call, afterwards):
    process = start(project)
    evaluate(process, "(libc := __import__('ctypes').CDLL(None))")
    print(wait, file=process.stdin, flush=True)
    wait_for(lambda: system_call_of(process.pid) == call)
    assert attach([process.pid]) == {process.pid: None}
    assert system_call_of(process.pid) == afterwards
    process.kill()
    assert process.communicate() == ("", "")


@pytest.mark.parametrize("is_restarting", [False, pytest.param(True, marks=slow)])
def test_a_signal_that_comes_while_the_thread_is_held_does_what_it_would_have(
    project, monkeypatch, is_restarting
):
    process = start(project)
    evaluate(process, "signal.signal(signal.SIGUSR1, lambda *_: None)")
    evaluate(process, f"signal.siginterrupt(signal.SIGUSR1, {not is_restarting})")
    print("__import__('ctypes').CDLL(None).read(0, bytes(8), 1)", file=process.stdin, flush=True)
    wait_for(lambda: Path(f"/proc/{process.pid}/syscall").read_text().split()[:4:3] == ["0", "0x1"])
    block = ptrace.StoppedThread.set_signal_mask
    monkeypatch.setattr(
        ptrace.StoppedThread, "set_signal_mask", lambda *a: (block(*a), os.kill(process.pid, signal.SIGUSR1))
    )
    assert attach([process.pid]) == {process.pid: None}
    assert process.communicate("\n" * is_restarting) == ("1\n" if is_restarting else "-1\n", "")


KILLED_CLIENT = """
import os, sys, aprof
from _aprof.attach import attachment, mailbox, ptrace
pid, fatal = int(sys.argv[1]), sys.argv[2]
owner = {"deliver": mailbox.Mailbox, "_check_outcome": attachment}.get(fatal, ptrace.StoppedThread)
def die(*_): os.kill(os.getpid(), 9)
if fatal.isdecimal():  # before this request of ptrace
    call = ptrace._call
    ptrace._call = lambda request, *rest: die() if request == int(fatal) else call(request, *rest)
else:
    setattr(owner, fatal, die)
attachment.attach([pid])
"""


@slow
@pytest.mark.parametrize("activity", ["asleep", "forking", pytest.param("computing", marks=soak)])
def test_a_client_that_is_killed_at_any_step_leaves_it_running(project, activity):
    process = start(project, TARGETS, activity)
    interrupt, detach = str(0x4207), "17"
    for step in interrupt, "registers", "write_code", "set_registers", "set_signal_mask", detach, "deliver":
        project.python("-c", KILLED_CLIENT, process.pid, step, status=-9)
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert "TracerPid:\t0\n" in status and "stop" not in status
        time.sleep(0.1)
        wait_for(lambda: len(os.listdir(f"/proc/{process.pid}/task")) == 1)  # one that was started gives up
    assert "__main__.KEPT" in project.aprof("heap", process.pid).stdout
    assert (*process.communicate("", timeout=60), process.returncode) == ("right\n", "", 0)


@slow
def test_many_workers(project):
    process = start(project)
    evaluate(process, "[os.fork() or os._exit(os.read(os.pipe()[0], 1)) for _ in range(24)]")
    done = project.aprof("start", process.pid)
    assert "and 24 more" in done.stderr and done.stdout.count(": on\n") == 25


@slow
def test_a_program_that_keeps_taking_the_gil_back_still_answers(project):
    """Without help, a thread waits about a second for each of the hundreds of turns that this takes."""
    process = start(project)
    print("[(sum(range(100_000)), os.getcwd()) for _ in range(10**6)]", file=process.stdin, flush=True)
    assert "__main__.KEPT" in project.aprof("heap", process.pid).stdout


@slow
def test_two_clients_at_once(project):
    process = start(project)
    clients = [project.start("-m", "aprof", "heap", process.pid) for _ in range(2)]
    assert ["__main__.KEPT" in client.communicate()[0] for client in clients] == [True, True]
    assert process.communicate("") == ("", "")


@pytest.mark.parametrize("rounds", [pytest.param(3, marks=slow), pytest.param(100, marks=soak)])
def test_a_program_that_ends_meanwhile_ends_well(project, rounds):
    moments = random.Random(1)
    for _ in range(rounds):
        process = start(project)
        time.sleep(0.3)
        threading.Timer(moments.uniform(0, 0.12), process.stdin.close).start()
        attach([process.pid])
        assert (process.stderr.read(), process.wait()) == ("", 0)
        process.stdin = None


@slow
def test_a_launched_program_keeps_the_aprof_that_it_has(project):
    project.write("app.py", SERVICE)
    process = project.start("-m", "aprof", "--enable", "-o", "run.aprof", "app.py")
    assert process.stdout.readline() == "ready\n"
    evaluate(process, "make()")
    assert "app.py:" in project.aprof("heap", process.pid).stdout  # so it knows where objects were made
    evaluate(process, "make()")
    process.communicate("")
    assert count(project.load("run.aprof"), "set", function="make") == 14


@slow
def test_the_program_may_import_aprof_afterwards(project):
    project.write("app.py", SERVICE)
    process = project.start("app.py")
    assert process.stdout.readline() == "ready\n"
    project.aprof("heap", process.pid)
    evaluate(process, "(aprof := __import__('aprof')).aprof_start(), make(), aprof.aprof_stop()")
    assert (
        evaluate(process, "sum(row.count for row in aprof.aprof_snapshot().rows if row.type == 'set')") == "7"
    )


@slow
@as_root
def test_the_host_reaches_a_container_that_cannot_see_aprof(project):
    hidden = f'mount -t tmpfs none {ROOT} && mount -o remount,bind,ro / && exec "$@"'
    if (
        PLAIN_PYTHON.is_relative_to(ROOT)
        or project.command("unshare", "-mnpf", "true", status=None).returncode
    ):
        pytest.skip("this machine cannot hide aprof from a process")
    contained = (
        need_tool("unshare"),
        "--mount",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "sh",
        "-c",
        hidden,
        "-",
    )
    process = start(project, before=contained)
    assert evaluate(process, f"os.getpid(), os.listdir({str(ROOT)!r})") == "(1, [])"
    with Recording(project, process.pid, "record", "--holders"):
        evaluate(process, "make()")
    assert count(project.load(), "set", function="make", kind="result") == 7
    assert holder_bytes(project, "__main__.KEPT") == int(evaluate(process, "kept_bytes()"))
    assert process.communicate("") == ("", "")


ASK = """
import os, sys, aprof
from _aprof.runtime.control import channel
os.setuid(int(sys.argv[2]))
try: print(channel.ask(int(sys.argv[1]), "status")[0]["control"])
except aprof.AprofError as error: print(error)
"""


@slow
@as_root
def test_attaching_gives_no_other_user_access(project):
    process = start(project)
    project.aprof("start", process.pid)
    assert "only its owner or root" in project.python("-c", ASK, process.pid, 65533).stdout
    assert project.python("-c", ASK, process.pid, 0).stdout == "True\n"


LEAKING_VIEW = """
from django.http import HttpResponse
from django.urls import path
from stock.urls import urlpatterns
SEEN = []
def view(request):
    SEEN.append(bytes(20_000))
    return HttpResponse("ok")
urlpatterns = [*urlpatterns, path("", view)]
"""


@pytest.mark.long
@pytest.mark.parametrize("server", ["gunicorn", "gevent", "uwsgi"])
def test_a_stock_django_site_gives_its_holders_and_its_leak_and_fails_no_request(project, server):
    need_module("django"), need_module(server) if server != "uwsgi" else need_tool(server)
    project.python("-m", "django", "startproject", "stock", ".")
    project.write("leaking.py", LEAKING_VIEW)
    with (project.path / "stock/settings.py").open("a") as settings:
        settings.write("ROOT_URLCONF = 'leaking'\n")
    address = f"127.0.0.1:{(port := free_port())}"
    words = script("gunicorn"), "stock.wsgi", "--workers", "2", "--bind", address
    if server == "uwsgi":
        options = (
            "--master",
            "--processes",
            "2",
            "--enable-threads",
            "--disable-logging",
            "--module",
            "stock.wsgi",
        )
        words = need_tool("uwsgi"), "-H", sys.prefix, *options, "--http-socket", address
    master = start_program(project, *words, *["--worker-class", "gevent"] * (server == "gevent"))
    wait_for_port(port)
    statuses, is_over = [], threading.Event()

    def traffic():
        while not is_over.wait(0.005):
            statuses.append(None)
            statuses[-1] = get(f"http://{address}/")[0]

    (visitor := threading.Thread(target=traffic)).start()
    try:
        wait_for(lambda: len(statuses) > 100)
        workers = with_descendants(master.pid)
        heap = project.aprof("heap", master.pid)
        leaks = project.aprof("record", master.pid, "--leaks", "--seconds", "5").stdout
        assert visitor.is_alive()
    finally:
        is_over.set()
        visitor.join()
    assert f"attached to process {master.pid} and 2 more" in heap.stderr and "leaking.SEEN" in heap.stdout
    assert "held by leaking.SEEN[*]" in leaks and "leaking.py:6" in leaks
    assert set(statuses) == {200} and with_descendants(master.pid) == workers
    os.kill(workers[-1], signal.SIGKILL)  # its replacement has a channel from the start
    new = wait_for(lambda: set(with_descendants(master.pid)) - set(workers)).pop()
    wait_for(lambda: f"{new}: off" in project.aprof("status", master.pid).stdout)
    assert "aprof" not in (project.path / "log.txt").read_text().replace(str(ROOT), "")
