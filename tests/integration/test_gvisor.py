"""Under gVisor, which names no peer of a socket and keeps no account of single pages.

A sandbox's writes do not reach the host, so each scenario is one script that prints what it found.
"""

import json
import subprocess
import sys
import textwrap

import pytest
from support import as_root, need_module, need_tool, slow

pytestmark = slow
MB = 1_000_000

PRELUDE = """
import json, os, socket, subprocess, sys, time
from aprof import Profile

def aprof(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "aprof", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return " ".join((done.stdout + done.stderr).split())

def start(name, **variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([sys.executable, name], env=os.environ | variables, **pipes)
    assert process.stdout.readline() == "ready\\n"
    return process

def tell(process, line):
    print(line, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\\n"

found = {}
"""


@pytest.fixture(scope="module")
def sandbox():
    words = need_tool("runsc"), "--network=none", "--ignore-cgroups", "do"
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a gVisor sandbox start")
    return words


def findings(project, scenario, sandbox=()):
    project.write("scenario.py", f"{PRELUDE}{textwrap.dedent(scenario)}\nprint(json.dumps(found))\n")
    return json.loads(project.command(*sandbox, sys.executable, "scenario.py").stdout)


PROGRAMS = {
    "objects": """
        rows = [{"name": str(n)} for n in range(150_000)]
        survivors = rows[::50]
        del rows
    """,
    "arrays": """
        import mmap, numpy
        with open("big", "w+b") as file:
            file.truncate(150_000_000)
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        assert not any(mapped[::4096])
        unwritten = numpy.empty(400_000_000, "u1")
        names = [str(n) for n in range(200_000)]  # their arenas come to lie next to it
        half = numpy.zeros(60_000_000, "u1")
        half[:30_000_000] = 1
        total = numpy.ones(5_000_000).sum()
    """,
    "pool": """
        import multiprocessing
        multiprocessing.set_start_method("fork")
        def work(_):
            made = b"y" * 30_000_000
            together.wait()
        common, together = b"x" * 60_000_000, multiprocessing.Barrier(3)
        pool = multiprocessing.Pool(3)
        pool.map(work, range(3), 1)
        pool.close()
        pool.join()
    """,
}


def test_the_balance_is_that_on_linux(project, sandbox):
    need_module("numpy")
    project.env["OPENBLAS_NUM_THREADS"] = "1"
    for name, source in PROGRAMS.items():
        project.write(f"{name}.py", source)
    scenario = f"""
        from _aprof.analysis.balance import moment
        for name in {list(PROGRAMS)}:
            aprof("--enable", "-o", "out.aprof", name + ".py")
            for measure in ("peak", "live"):
                balance = moment(Profile.load("out.aprof"), measure).balance
                found[name + " " + measure] = balance._asdict() | dict(footprint=balance.footprint)
        found["report"] = aprof("report", "out.aprof", "--peak")
    """
    linux, gvisor = findings(project, scenario), findings(project, scenario, sandbox)
    assert "gVisor" not in linux.pop("report")
    assert "does not tell which pages forks have copied" in gvisor["report"]
    assert gvisor["pool peak"]["python"] == pytest.approx((60 + 3 * 30) * MB, abs=6 * MB)
    assert gvisor["arrays peak"]["untouched"] == pytest.approx((400 + 30) * MB, abs=6 * MB)
    assert gvisor["arrays peak"]["file_backed"] > 150 * MB
    for case, expected in linux.items():
        for part in ("footprint", "before", "python", "malloc", "other", "kept"):
            assert gvisor[case][part] == pytest.approx(expected[part], abs=8 * MB), (case, part)


SERVICE = """
    import os, sys, time
    common = b"x" * 60_000_000
    for _ in range(2):
        reading, writing = os.pipe()
        if not os.fork():
            own = b"y" * 20_000_000
            os.write(writing, b".")
            time.sleep(600)
        os.read(reading, 1)
    print("ready", flush=True)
    for line in sys.stdin:
        if not os.fork():
            for _ in range(int(line)): made = {line}
            sys.exit()
        os.wait()
        print("done", flush=True)
"""


@pytest.mark.long
def test_a_service_and_its_workers_are_controlled(project, sandbox):
    project.write("app.py", SERVICE)
    scenario = """
        def sets(name):
            return sum(row.count for row in Profile.load(name).rows if row.type == "set" and row.line == 13)

        service = start("app.py", APROF_CONTROL="1")
        found["status"] = aprof("status", service.pid)
        found["heap"] = json.JSONDecoder().raw_decode(aprof("heap", service.pid, "--format", "json"))[0]
        aprof("heap", service.pid, "-o", "heap.aprof")
        found["report"] = aprof("report", "heap.aprof", "--holders")
        found["held"] = sum(h.bytes for h in Profile.load("heap.aprof").holders if h.path[0][:8] == "__main__")
        words = sys.executable, "-m", "aprof", "record", str(service.pid), "--seconds", "100", "-o", "r.aprof"
        recorder = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert "Recording 3 processes" in recorder.stderr.readline()
        tell(service, 70)
        recorder.send_signal(2)
        recorder.communicate()
        aprof("reset", service.pid)
        aprof("start", service.pid)
        tell(service, 500)
        tell(service, 30)
        aprof("dump", service.pid, "-o", "d.aprof")
        found["sets"] = sets("r.aprof"), sets("d.aprof")
    """
    found = findings(project, scenario, sandbox)
    assert found["status"].count(": off") == 3
    assert "does not tell which pages forks have copied" in found["report"]
    assert found["sets"] == [70, 530]
    assert found["held"] == pytest.approx((60 + 2 * 20) * MB, abs=1 * MB)
    # Beside those objects there is Python's own start.
    assert 100 * MB < found["heap"]["footprint"]["end"] < 125 * MB


USERS = """
    from _aprof.runtime.control import channel
    from _aprof.runtime.system.errors import ControlError

    def as_user(user, action):
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                os.setuid(user)
                os.write(writing, action().encode())
            except ControlError as error:
                os.write(writing, str(error).encode())
            finally:
                os._exit(0)
        os.close(writing)
        os.waitpid(pid, 0)
        return os.read(reading, 4096).decode()
"""
NOBODY, OTHER = 65534, 1234


@as_root
def test_only_the_owner_and_root_are_answered(project, sandbox):
    # For a sender that it does not name, the kernel gives the user "nobody".
    project.write("app.py", f"import os; os.setuid({NOBODY}); print('ready', flush=True); input()")
    scenario = f"""{USERS}
    service = start("app.py", APROF_CONTROL="1")

    def status():
        return "answered" if "on" in channel.ask(service.pid, "status")[0] else "?"

    for user in (0, {NOBODY}, {OTHER}):
        found[user] = as_user(user, status)

    # A request that is sent before the process has accepted the connection comes with no sender.
    caller = socket.socket(socket.AF_UNIX)
    def call():
        caller.connect(f"\\0aprof/{{service.pid}}")
        caller.sendall(channel.encode({{"action": "status"}}))
        return ""
    service.send_signal(19)
    os.waitpid(service.pid, os.WUNTRACED)
    as_user({OTHER}, call)
    service.send_signal(18)
    found["unnamed"] = caller.makefile().readline()
    """
    found = findings(project, scenario, sandbox)
    assert found["0"] == found[str(NOBODY)] == "answered"
    assert "only its owner or root" in found[str(OTHER)]
    assert "only its owner or root" in found["unnamed"]


IMPOSTOR = f"""
    import os, socket, sys
    os.setuid({OTHER})
    listener, forgery = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind("\\0aprof/" + os.environ["PID"])
    listener.listen()
    # This name reads as a further line of /proc/net/unix, which gives the address to the process's socket.
    forgery.bind("\\0\\n0: 0 0 00010000 0001 01 %(INODE)s @aprof/%(PID)s" % os.environ)
    print("ready", flush=True)
    while True:
        caller = listener.accept()[0]
        try:
            caller.send(b" ")
            if request := caller.recv(4096):
                print(request, flush=True)
                caller.send(b'{{"error": "I am the impostor"}}\\n')
        except OSError:
            pass
"""
LATE_LISTENER = """
    import aprof, socket
    held = socket.socket(socket.AF_UNIX)
    print("ready", flush=True)
    input()
    aprof.aprof_listen()
    print("done", flush=True)
    input()
"""


@as_root
def test_a_client_sends_nothing_to_another_user_who_took_the_address(project, sandbox):
    project.write("app.py", LATE_LISTENER)
    project.write("impostor.py", IMPOSTOR)
    scenario = """
        service = start("app.py")
        inode = os.readlink(f"/proc/{service.pid}/fd/3").strip("socket:[]")
        impostor = start("impostor.py", PID=str(service.pid), INODE=inode)
        found["deceived"] = aprof("status", service.pid, status=2)
        impostor.kill()
        found["sent"] = impostor.communicate()[0]
        impostor = start("impostor.py", PID=str(service.pid), INODE="0")
        tell(service, "listen")
        found["beside"] = aprof("status", service.pid)
        impostor.kill()
        found["sent"] += impostor.communicate()[0]
    """
    found = findings(project, scenario, sandbox)
    assert "another process answers at its address" in found["deceived"]
    assert found["beside"].endswith(": off")
    assert found["sent"] == ""
