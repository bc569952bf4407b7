"""Processes in other namespaces, and names that are taken."""

import json
import os
import shlex
import socket
import subprocess
import sys

import pytest
from services import CONTROL, Recording, with_descendants
from support import as_root, count, need_tool

from _aprof.runtime.platform import sockets

APP = """
import sys
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(int(line)): made = {line}
    print("made", flush=True)
"""
PID_NAMESPACE = "--pid", "--fork", "--mount-proc"


def contained(project, *flags):
    """The `unshare` process, and the PID that the program has outside."""
    if subprocess.run([need_tool("unshare"), *flags, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow unshare {' '.join(flags)}")
    project.write("app.py", APP)
    words = [need_tool("unshare"), *flags, sys.executable, "app.py"]
    process = project.start("-c", f"import os; os.execve({words[0]!r}, {words}, os.environ | {CONTROL})")
    assert process.stdout.readline() == "ready\n"
    return process, with_descendants(process.pid)[-1]


def make(process, number):
    print(number, file=process.stdin, flush=True)
    assert process.stdout.readline() == "made\n"


def sets(project):
    return count(project.load(), "set", line=4)


@pytest.mark.slow
@as_root
def test_two_containers_that_share_a_network_are_each_controlled(project):
    pod = [contained(project, *PID_NAMESPACE) for _ in range(2)]
    for number, (_, pid) in enumerate(pod, 3):
        with Recording(project, pid, "start"):
            for process, _ in pod:
                make(process, number)
        assert (sets(project), project.load().pid) == (number, pid)
        project.aprof("stop", pid)
    for _, pid in pod:  # and from inside, where both are process 1
        inside = need_tool("nsenter"), "--target", pid, "--pid", "--mount", sys.executable, "-m", "aprof"
        rows = json.loads(project.command(*inside, "dump", "1", "--format", "json").stdout)["rows"]
        assert sum(row["count"] for row in rows if row["type"] == "set") == 3 + (pid == pod[1][1])
    assert [process.communicate("")[1] for process, _ in pod] == ["", ""]


@as_root
@pytest.mark.parametrize("flags", [["--net"], ["--net", "--user", "--map-root-user"]])
def test_root_reaches_another_network_namespace(project, flags):
    process, pid = contained(project, *flags, *PID_NAMESPACE)
    with Recording(project, pid, "record"):
        make(process, 5)
    assert sets(project) == 5


def test_the_owner_of_a_rootless_container_reaches_it(project):
    process, pid = contained(project, "--user", "--map-root-user", "--net", *PID_NAMESPACE)
    without_rights = () if os.geteuid() else (need_tool("setpriv"), "--bounding-set", "-sys_admin")
    aprof = *without_rights, sys.executable, "-m", "aprof"
    project.command(*aprof, "start", pid)
    make(process, 5)
    project.command(*aprof, "dump", pid, "-o", "out.aprof")
    assert sets(project) == 5


@as_root
def test_whoever_cannot_enter_is_told_why_and_what_works(project):
    _, pid = contained(project, "--net", *PID_NAMESPACE)
    without_rights = need_tool("setpriv"), "--bounding-set", "-sys_admin"
    said = project.command(*without_rights, sys.executable, "-m", "aprof", "start", pid, status=2).stderr
    assert "another network namespace" in said and "no control channel" not in said
    advice = shlex.split(said.split("`")[1])
    inside = need_tool("nsenter"), "--target", pid, "--net", "--pid", "--mount"
    assert project.command(*inside, sys.executable, "-m", *advice).stdout == "1: on\n"


def test_taking_the_name_first_blocks_nothing(project):
    project.write("app.py", APP)
    waiting = f"import os, sys; input(); os.execve(sys.executable, [sys.executable, 'app.py'], os.environ | {CONTROL})"
    process = project.start("-c", waiting)
    with socket.socket(socket.AF_UNIX) as squatter:
        squatter.bind(sockets.address_of(process.pid))
        squatter.listen(0)  # and never accepts, so that its queue fills
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "ready\n"
        with Recording(project, process.pid, "start"):
            make(process, 2)
    assert sets(project) == 2
    assert process.communicate("")[1] == ""
