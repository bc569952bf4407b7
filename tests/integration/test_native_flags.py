"""Which windows count native memory, for each way of asking."""

import pytest
from support import slow

from _aprof.runtime.control import channel

#: Prints `native` for the window of --enable or `aprof_start()`, a block, and blocks that say which.
PROGRAM = """
    from aprof import aprof_start, profiling
    from _aprof.launch.process import switch

    if not switch.is_on:
        aprof_start()
    with profiling(), profiling(native=True), profiling(native=False):
        print(*(int(window.recording.native) for window in switch._windows))
"""


@slow
@pytest.mark.parametrize(
    ("options", "variable", "setting", "expected"),
    [
        ("--enable", "", "", "1 1 1 0"),
        ("--enable --native", "0", "", "1 1 1 0"),
        ("--enable --no-native", "", "", "0 0 1 0"),
        ("--enable", "0", "native = true", "0 0 1 0"),
        ("--enable", "", "native = false", "0 0 1 0"),
        ("", "", "", "1 1 1 0"),
        ("--no-native", "", "", "0 0 1 0"),
    ],
)
def test_the_launcher(project, options, variable, setting, expected):
    project.write("pyproject.toml", f"[tool.aprof]\n{setting}")
    project.profile(PROGRAM, *options.split(), enable=False, env={"APROF_NATIVE": variable})
    assert project.last.stdout.strip() == expected


def test_a_spawned_worker_counts_as_its_parent_does(project):
    project.write("worker.py", PROGRAM)
    project.profile("import subprocess, sys; subprocess.run([sys.executable, 'worker.py'])", "--subprocesses")
    assert project.last.stdout.strip() == "1 1 1 0"


def test_control_requests(project):
    project.write(
        "app.py",
        """
        import sys
        from _aprof.launch.process import switch
        print("ready", flush=True)
        for line in sys.stdin:
            print([window.recording.native for window in switch._windows], flush=True)
        """,
    )
    service = project.start("-m", "instrument", "--control", "--native", "app.py")
    assert service.stdout.readline() == "ready\n"

    def windows():
        print(file=service.stdin, flush=True)
        return service.stdout.readline().strip()

    channel.ask(service.pid, "start")  # a request that does not name the option gets its default
    assert windows() == "[False]"
    project.aprof("start", service.pid, "--no-native")
    assert windows() == "[False]"
    project.aprof("start", service.pid)
    assert windows() == "[True]"
    project.aprof("start", service.pid, "--native")
    project.refuses("start", service.pid, "--no-native", saying="already counting native")
