"""The program's file descriptors are its own, whatever it closes and reopens."""

import sys

import pytest
from support import count, wait_for

CONTROL = {"APROF_CONTROL": "1"}


def test_descriptors_get_the_numbers_that_they_get_in_plain_python(project):
    project.write("app.py", "import os; print([os.open(os.devnull, os.O_RDONLY) for _ in range(20)])")
    closing = ["sh", "-c", '"$@" <&-', "sh", sys.executable]
    plain = project.command(*closing, "app.py").stdout
    assert plain.startswith("[0, 3, 4")
    assert project.command(*closing, "app.py", env=CONTROL).stdout == plain
    assert project.command(*closing, "-m", "aprof", "--enable", "--control", "app.py").stdout == plain


TAKE_OVER = """
import os, sys
def take_over():
    "Puts a file of the program's at the number of each descriptor that it did not open."
    numbers = [n for n in map(int, os.listdir("/proc/self/fd")) if n > 2 and os.path.exists(f"/proc/self/fd/{n}")]
    data = os.open("data", os.O_RDWR | os.O_CREAT)
    os.write(data, b"payload"); os.lseek(data, 0, 0)
    for number in numbers: os.dup2(data, number)
    return numbers
def check(numbers):
    assert numbers
    assert {(os.readlink(f"/proc/self/fd/{n}"), os.lseek(n, 0, 1)) for n in numbers} == {(os.path.abspath("data"), 0)}
"""


def test_reused_numbers_are_never_read_written_or_closed(project):
    source = f"""{TAKE_OVER}
import atexit
numbers = take_over()
print("ready", flush=True); input()
if not os.fork():
    check(numbers); os._exit(0)
assert os.wait()[1] == 0
check(numbers)
"""
    project.write("app.py", source)
    process = project.start("-m", "aprof", "--enable", "--control", "app.py")
    assert process.stdout.readline() == "ready\n"
    wait_for(lambda: project.aprof("status", process.pid, status=None).stdout.endswith(": on\n"))
    stderr = process.communicate("\n")[1]
    assert (process.returncode, (project.path / "data").read_text()) == (0, "payload")
    assert "Allocated" in stderr


def test_a_daemon_that_closes_everything_can_still_be_reached(project):
    project.write(
        "app.py",
        "import os\ninput(); os.closerange(3, 4096); print('ready', flush=True); input()",
    )
    process = project.start("app.py", env=CONTROL)
    wait_for(lambda: project.aprof("status", process.pid, status=None).stdout)  # so its thread is waiting
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    # For a tenth of a second it has no channel.
    wait_for(lambda: project.aprof("start", process.pid, status=None).stdout == f"{process.pid}: on\n")
    assert process.communicate("\n")[1] == ""


REUSE_STDERR = "import os\nos.close(2)\nos.write(os.open('data', os.O_WRONLY | os.O_CREAT), b'payload')\n"


def test_the_report_goes_to_the_stderr_that_the_launcher_had(project):
    project.write("app.py", REUSE_STDERR + "made = {1}")
    assert "app.py:4" in project.aprof("--enable", "app.py").stderr
    assert (project.path / "data").read_text() == "payload"


def test_a_warning_is_not_written_into_a_file_that_took_stderrs_number(project):
    project.write("app.py", f"import aprof\n{REUSE_STDERR}with aprof.profiling(include=['missing']): pass")
    project.python("app.py")
    assert (project.path / "data").read_text() == "payload"


def test_a_daemon_does_not_keep_its_callers_pipe_open(project):
    project.write(
        "app.py",
        """
        import os, time
        if not os.fork():
            for number in range(3): os.dup2(os.open(os.devnull, os.O_RDWR), number)
            time.sleep(600)
        """,
    )
    assert "ran on" in project.start("-m", "aprof", "--enable", "app.py").communicate(timeout=60)[1]


@pytest.mark.parametrize("way", ["launcher", "variable", "call"])
def test_the_program_runs_when_the_channel_cannot_be_opened(project, way):
    project.write("app.py", "import aprof\n" + "aprof.aprof_listen()\n" * (way == "call") + "print({1})")
    words = ["-m", "aprof", "--enable", "--control", "-o", "out.aprof"] * (way == "launcher") + ["app.py"]
    # An audit hook stands in for a sandbox that forbids bind(). It has to be there before aprof.pth is read.
    starting = f"""
        import os, runpy, site, sys
        def forbid(event, arguments):
            if event == "socket.bind": raise PermissionError(1, "Operation not permitted")
        sys.addaudithook(forbid); site.main()
        words = {words}
        sys.argv = words[1:] if words[0] == "-m" else words
        runpy.run_module("aprof", run_name="__main__") if words[0] == "-m" else runpy.run_path("app.py")
        """
    done = project.python("-S", project.write("begin.py", starting), env=CONTROL if way == "variable" else {})
    assert (done.stdout, done.stderr.count("cannot open the control channel")) == ("{1}\n", 1)
    if way == "launcher":
        assert count(project.load(), "set", file=str(project.path / "app.py"), line=2) == 1
