"""`--dump-at` and APROF_DUMP_AT save the holders of the process that grew."""

import os
import signal
import sys

import pytest
from services import free_port, get, script, start_program, wait_for_port
from support import count, need_module, slow, wait_for

from _aprof.runtime.control import channel
from instrument import AprofError, Profile

MAKE = """
import os, sys, time
def make(number):
    for _ in range(number): made = {number}
"""
#: `grow` passes 100 MB, and then waits for the dump to have been written.
GROW = """
import glob, multiprocessing, os, subprocess, sys, time
ROWS = []
def grow():
    print(os.getpid(), flush=True)
    ROWS.append(b"x" * 120_000_000)
    for _ in range(3000): glob.glob("*-dump-*") or time.sleep(0.01)
"""
STARTS = {
    "itself": "grow()",
    "fork": "os.wait() if os.fork() else (grow(), os._exit(0))",
    "spawn": "one = multiprocessing.get_context('spawn').Process(target=grow); one.start(); one.join()",
    "subprocess": "grow() if sys.argv[1:] else subprocess.run([sys.executable, 'app.py', '-'], env=os.environ)",
    "daemon": "os.fork() and os._exit(0); os.setsid(); os.fork() and os._exit(0); os.wait() if os.fork() else grow()",
}


def made(profile):
    return count(profile, "set", function="make", kind="result")


def dumps(project):
    return list(project.path.glob("*-dump-*.aprof"))


def dump_of(project):
    (path,) = project.path.glob("out-dump-*.aprof")
    assert project.last.stderr.count(str(path)) == 1
    return Profile.load(path)


def test_dump_at_sees_a_spike_inside_one_call(project):
    """The thread never gets the GIL while the block is alive."""
    project.profile("import sys; sys.setswitchinterval(100)\nlen(b'x' * 120_000_000)", "--dump-at", "100M")
    assert count(dump_of(project), field="peak_bytes", line=2) // 10**6 == 120


@slow
def test_dump_at_adds_processes_up_and_counts_shared_pages_once(project):
    source = f"""{MAKE}import glob
shared = b"x" * 60_000_000
first = os.fork()
time.sleep(0.3); assert not glob.glob("out-dump*"); time.sleep(0.1)
own = b"x" * 30_000_000
for _ in range(2000): glob.glob("out-dump*") or time.sleep(0.01)
make(1); first and os.wait()
"""
    assert made(project.profile(source, "--dump-at", "140M")) == 2
    assert (made(dump_of(project)), dump_of(project).processes) == (0, 2)


@slow
@pytest.mark.parametrize(
    ("start", "words"),
    [
        ("fork", ()),
        ("fork", ("--enable", "--dump-at", "100M")),
        *((start, ()) for start in ("itself", "spawn", "subprocess", "daemon")),
        *((start, ("--dump-at", "100M")) for start in ("spawn", "daemon")),
    ],
)
def test_the_process_that_grew_is_walked_and_named(project, start, words):
    project.write("app.py", f"{GROW}if __name__ == '__main__': {STARTS[start]}")
    if words:
        done = project.aprof(*words, "-o", "out.aprof", "app.py")
    else:
        done = project.python("app.py", env={"APROF_DUMP_AT": "100M"})
    (path,) = dumps(project)
    profile, pid = Profile.load(path), int(done.stdout)
    assert (profile.heaps[0].pid, profile.retained_by("__main__.ROWS[*]")) == (pid, 120_000_033)
    assert done.stderr.splitlines() == [done.stderr.strip()] and str(path) in done.stderr
    report = " ".join(project.aprof("report", path).stdout.split())
    assert report.startswith("Holders") and f"Process {pid}" in report and "__main__.ROWS" in report


@slow
def test_a_dump_says_that_it_leaves_out_the_idle_processes(project):
    idle = "[os.fork() or (os.close(to_idle), os.read(orders, 1), os._exit(0)) for _ in range(2)]"
    project.write("app.py", f"{GROW}orders, to_idle = os.pipe(); {idle}; grow()")
    project.python("app.py", env={"APROF_DUMP_AT": "120M"})
    report = " ".join(project.aprof("report", *dumps(project)).stdout.split())
    assert "The footprint and the holders are of 1 of the 3 processes." in report


def test_the_variable_alone_opens_no_channel_and_leaves_nothing_below_the_size(project):
    project.write(
        "app.py", "import os\nos.wait() if os.fork() else (print(os.getpid(), flush=True), input())"
    )
    process = project.start("app.py", env={"APROF_DUMP_AT": "5G", "TMPDIR": str(project.path)})
    worker = int(process.stdout.readline())
    for pid in (process.pid, worker):
        with pytest.raises(AprofError, match="APROF_CONTROL=1"):
            channel.ask(pid, "heap", dump="")
    assert os.listdir(project.path) == ["app.py"]
    assert process.communicate("\n") == ("", "") and os.listdir(project.path) == ["app.py"]


def test_a_size_that_is_not_valid_spares_the_program(project):
    done = project.python("-c", "print('ran')", env={"APROF_DUMP_AT": "much"})
    assert done.stdout == "ran\n" and "APROF_DUMP_AT is not valid" in done.stderr


@slow
@pytest.mark.parametrize("server", ["gunicorn", "uvicorn"])
def test_a_servers_worker(project, server):
    need_module(server)
    project.write(
        "web.py",
        """
        import os
        ROWS = []
        def answer(path):
            ROWS.extend([b"x" * 300_000_000] if path == "/grow" else [])
            return b"%d" % os.getpid()
        def wsgi(environ, begin): begin("200 OK", []); return [answer(environ["PATH_INFO"])]
        async def asgi(scope, receive, send):
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": answer(scope["path"])})
        """,
    )
    port = free_port()
    words = {
        "gunicorn": f"--preload --workers 1 --max-requests 3 --bind 127.0.0.1:{port} web:wsgi",
        "uvicorn": f"--workers 2 --lifespan off --port {port} web:asgi",
    }[server]
    start_program(
        project, script(server), *words.split(), env={"APROF_CONTROL": "1", "APROF_DUMP_AT": "280M"}
    )
    wait_for_port(port)
    for path in ("/", "/", "/", "/grow"):  # gunicorn's first worker has gone by the last
        worker = int(get(f"http://127.0.0.1:{port}{path}")[1])
    profile = Profile.load(*wait_for(lambda: dumps(project)))
    assert (profile.heaps[0].pid, profile.retained_by("web.ROWS[*]")) == (worker, 300_000_033)


@slow
@pytest.mark.parametrize(("size", "most"), [("90%", 280), ("5G", 900), ("90%", 200)])
def test_a_cgroup_that_leaves_no_room_for_a_walk_at_the_limit(project, cgroup, size, most):
    """The worker stops just short of the cgroup's limit, or is killed at it, or stays well below."""
    source = f"""
        import os, time
        from _aprof.runtime._core import has_walker
        ROWS, first = [], os.getpid()
        if os.fork(): print(os.wait()[1]); raise SystemExit
        while int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") < {most}e6:
            ROWS.append([str(n) for n in range(16_000)])
            time.sleep(0.005)
            while has_walker(first): time.sleep(0.005)
        time.sleep(1)
        """
    project.write("app.py", source)
    enter = f"echo $$ > {cgroup}/cgroup.procs; APROF_DUMP_AT={size} exec {sys.executable} app.py"
    status = int(project.command("sh", "-c", enter).stdout)
    assert status == (signal.SIGKILL if most == 900 else 0)
    with open(f"{cgroup}/memory.oom_control") as stream:
        assert f"oom_kill {int(most == 900)}" in stream.read()  # so no walker was killed either
    assert len(dumps(project)) == (most != 200)
    for path in dumps(project):
        # A walk may find the list on the running code's stack too, where dropping the name frees nothing.
        assert Profile.load(path).retained_by("__main__.ROWS[*]") > 75_000_000
        assert "from earlier" in " ".join(project.aprof("report", path).stdout.split())
