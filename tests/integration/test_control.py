"""Switching a live process from outside."""

import contextlib
import json
import os
import socket
import sys
import urllib.request

import pytest
from services import with_descendants
from support import count, need_tool, slow, wait_for

from _aprof.runtime.control import channel
from _aprof.runtime.merge.roster import Roster
from _aprof.runtime.platform import sockets
from aprof import ControlError

BLOCKED = """
import signal, sys, threading
def make(number):
    for _ in range(number): made = {number}
print([signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGUSR1, signal.SIGPROF)] == [signal.SIG_DFL] * 3
      and threading.active_count() == 1, flush=True)
for line in sys.stdin:
    make(int(line)); print("made", flush=True)
"""


def begin(project, *words, env=None):
    project.write("app.py", BLOCKED)
    process = project.start(*words, "app.py", env=env)
    assert process.stdout.readline() == "True\n"
    return process


def make(process, number):
    print(number, file=process.stdin, flush=True)
    assert process.stdout.readline() == "made\n"


@pytest.fixture
def service(project):
    return begin(project, "-m", "instrument", "--control")


def is_on(pid):
    return channel.ask(pid, "status")[0]["on"]


def test_start_stop_status_and_dump(project, service):
    pid = service.pid
    project.refuses("dump", pid, saying="never counted")
    make(service, 100)
    assert project.aprof("start", pid).stdout == f"{pid}: on\n"
    make(service, 7)
    project.aprof("stop", pid)
    make(service, 100)
    assert project.aprof("status", pid).stdout == f"{pid}: off\n"
    assert f"{pid}: answered" in project.aprof("dump", pid, "-o", "out.aprof").stderr
    assert count(project.load(), "set", kind="result") == 7
    project.aprof("reset", pid)
    assert json.loads(project.aprof("dump", pid, "--format", "json").stdout)["rows"] == []


def test_top_and_sample_reach_a_process_that_only_set_the_variable(project):
    service = begin(project, env={"APROF_CONTROL": "1"})
    top = project.start(
        "-m", "instrument", "top", service.pid, "--interval", "0.1", "--seconds", "30", "--type", "set"
    )
    wait_for(lambda: is_on(service.pid))
    make(service, 1234)
    assert any("1,234" in line and "__main__.make" in line for line in top.stdout)
    top.kill()
    wait_for(lambda: not is_on(service.pid))  # a recording ends with its client
    assert "100.0" in project.aprof("sample", "--pid", service.pid, "--seconds", "0.2").stdout


def test_dead_and_uncontrolled_processes_get_an_error_and_no_harm(project):
    process = begin(project)
    project.refuses("status", process.pid, saying="has no control channel")
    make(process, 1)
    process.communicate("")
    project.refuses("status", process.pid, saying="there is no process")


@pytest.mark.parametrize(
    "request_line",
    [
        b"x" * 5000,
        b"cos\nsystem\n",
        b"[]\n",
        channel.encode({"action": "exec"}),
        channel.encode({"action": "record", "seconds": "soon", "token": "a"}),
        channel.encode({"action": "record", "seconds": 30}),
        channel.encode({"action": "start", "include": "shop"}),
    ],
    ids=["too long", "a pickle", "not an object", "unknown", "bad value", "no token", "bad scope"],
)
def test_bad_requests_are_refused(service, request_line):
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as client:
        silent.connect(sockets.address_of(service.pid))  # which must not hold up anyone else
        client.connect(sockets.address_of(service.pid))
        client.sendall(request_line)
        assert "error" in json.loads(client.recv(4096))
    assert not is_on(service.pid)


@pytest.mark.parametrize(
    "request_line", [b'{"command": "start"}\n', b'{"protocol": 1000, "action": "start"}\n']
)
def test_a_client_of_another_version_is_refused(service, request_line):
    """The first is what release 0.3.0 sends. It shows its user the `error` of a reply."""
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(sockets.address_of(service.pid))
        client.sendall(request_line)
        assert "another version of aprof" in json.loads(client.recv(4096))["error"]
    assert not is_on(service.pid)


def test_a_process_of_another_version_is_refused_and_sent_no_command():
    """Release 0.3.0 would obey a request's `command`, and its replies have no `protocol`."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        client = channel.Client(123, connect=lambda pid: ours)
        client.send("start")
        assert "command" not in json.loads(theirs.recv(4096))
        theirs.sendall(b'{"error": "it does not know the command", "size": 0}\n')
        with pytest.raises(ControlError, match=r"process 123 runs another version.*install one version"):
            client.receive()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_is_refused(project, service):
    program = f"import os; from _aprof.runtime.control.channel import ask; os.setuid(65534); ask({service.pid}, 'start')"
    assert "only its owner or root" in project.python("-c", program, status=1).stderr
    assert not is_on(service.pid)


def test_a_client_that_stops_reading_does_not_hold_up_a_fork(project):
    """Python 3.12 and later warn about a fork if the thread is still there, waiting for the client."""
    project.write(
        "app.py",
        """
        import aprof, os
        for number in range(2000):
            with aprof.label(key=os.urandom(300).hex()): made = {number}
        print("ready", flush=True); input()
        os.fork() or os._exit(0)
        print("forked", flush=True); input()
        """,
    )
    process = project.start("-m", "aprof", "--enable", "--control", "-o", os.devnull, "app.py")
    process.stdout.readline()
    client = channel.Client(process.pid)
    client.send("dump")
    assert is_on(process.pid)  # so the thread has gone on to other work
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "forked\n"
    profile = Roster.from_bytes(client.receive()[1]).profile()
    client.close()
    assert len(profile.to_bytes()) > 500_000  # more than a socket holds
    assert count(profile, "set", line=3) == 2000
    assert process.communicate("\n")[1] == ""


def test_a_request_that_comes_during_the_last_walk_still_gets_the_profile(project):
    process = begin(project, "-m", "aprof", "--control")
    client = channel.Client(process.pid)
    client.send("record", seconds=30, holders=True, token="a")
    client.receive()
    make(process, 7)
    # The first stands for the process's own time limit, which a slow client may miss.
    client._send(2 * channel.encode({"action": "finish"}))
    profile = Roster.from_bytes(client.receive()[1]).profile()
    client.close()
    assert profile.heaps
    assert count(profile, "set", line=3) == 7


@slow
def test_uwsgi_workers_get_a_channel_and_stop_at_once(project):
    uwsgi = need_tool("uwsgi")
    project.write(
        "web.py", "def application(environ, start): start('200 OK', []); return [bytes(bytearray(1))]"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--master --processes 2 --die-on-term --http-socket 127.0.0.1:{port} --module web"
    run = f"import os; os.execve({uwsgi!r}, {[uwsgi, '-H', sys.prefix, *options.split()]}, os.environ | dict(APROF_CONTROL='1'))"
    master = project.start("-c", run)
    while len(with_descendants(master.pid)) < 3 and master.poll() is None:
        for _ in range(100):  # so that the master's thread is busy as it forks
            with contextlib.suppress(ControlError):
                channel.ask(master.pid, "status")
    wait_for(lambda: project.aprof("status", master.pid, status=None).stdout.count(": off") == 3)
    project.aprof("start", master.pid)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(20):
        opener.open(f"http://127.0.0.1:{port}/", timeout=20).close()
    project.aprof("dump", master.pid, "-o", "out.aprof")
    assert count(project.load(), "bytearray", function="application") == 20
    master.terminate()
    assert "NO MERCY" not in master.communicate()[1]


@pytest.mark.parametrize("seconds", [0.5, pytest.param(5, marks=slow)])
def test_a_fork_without_the_gil_waits_for_the_profilers_thread(project, seconds):
    """As uWSGI's master does, the program forks in C. The thread has the GIL, and next needs the hooks' lock."""
    project.write("late.c", "#include <unistd.h>\nint late_fork(void) { usleep(300000); return fork(); }")
    project.command(need_tool("cc"), "-shared", "-fPIC", "late.c", "-o", "late.so")
    source = f"""
        import aprof, ctypes, os, select
        from _aprof.runtime.control.background import background
        late_fork, sleep_with_gil = ctypes.CDLL("./late.so").late_fork, ctypes.PyDLL(None).usleep
        reading, writing = os.pipe()
        aprof.aprof_start()
        background.after(0.1, lambda: (sleep_with_gil({int(seconds * 1e6)}), aprof.aprof_stop()))
        if not (child := late_fork()):
            os._exit(os.write(writing, b"."))
        print("ran" if select.select([reading], [], [], 10)[0] else "hung")
        os.kill(child, 9)
        """
    project.write("app.py", source)
    assert project.python("app.py").stdout == "ran\n"


WEB = """
import gc, os, sys, flask
class Visit: pass
wsgi = flask.Flask(__name__)
@wsgi.get("/")
def index():
    Visit()
    return str(os.getpid())
async def asgi(scope, receive, send):
    Visit()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"%d" % os.getpid()})
if os.environ.get("FREEZE"): gc.freeze()
open(f"ready-{os.getpid()}", "w").close()
"""


@slow
@pytest.mark.parametrize(
    ("server", "freeze"),
    [
        ("gunicorn", ""),
        ("gunicorn", "1"),
        ("gunicorn --preload", ""),
        ("gunicorn --preload", "1"),
        ("uvicorn", ""),
    ],
)
def test_recording_a_built_web_service(project, server, freeze):
    project.write("src/web.py", WEB)
    project.aprof("build", "src", "-o", "out")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = (
        ["--port", port, "--lifespan=off", "--no-access-log", "web:asgi"]
        if server == "uvicorn"
        else ["-b", f"127.0.0.1:{port}", "web:wsgi"]
    )
    variables = {"APROF_CONTROL": "1", "PYTHONPATH": "out", "FREEZE": freeze, "HOME": str(project.path)}
    master = project.start("-m", *server.split(), "--workers", "2", *options, env=variables)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get():
        with opener.open(f"http://127.0.0.1:{port}/", timeout=20) as response:
            return int(response.read())

    wait_for(lambda: len(list(project.path.glob("ready-*"))) == (1 if "preload" in server else 2))
    wait_for(
        lambda: (
            len(with_descendants(master.pid)) >= 3
            and project.aprof("status", master.pid).stdout.count(": off") >= 3
        )
    )
    wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    get()
    recorder = project.start("-m", "instrument", "record", master.pid, "--seconds", "60", "-o", "out.aprof")
    assert "Recording" in recorder.stderr.readline()
    served_by = {get() for _ in range(200)}
    recorder.send_signal(2)
    roll_call = recorder.communicate()[1]
    assert all(f"{pid}: answered" in roll_call for pid in served_by)
    handler = "asgi" if server == "uvicorn" else "index"
    assert (
        count(project.load(), "web.Visit", function=handler, kind="result")
        == count(project.load(), "web.Visit")
        == 200
    )
    assert get()


def test_only_names_that_a_process_could_have_chosen_are_listed():
    first = sockets.address_of(os.getpid())
    chosen = f"{first}/{'ab' * sockets._RANDOM_BYTES}"
    with contextlib.ExitStack() as stack:
        for name in chosen, f"{first}0", f"{first}/other", f"{chosen}00", f"{chosen[:-1]}g":
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(name)
            listener.listen()
        assert sockets.listed_addresses(os.getpid()) == [chosen]
