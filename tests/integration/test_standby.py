"""With APROF_CONTROL=1, a process loads most of aprof only once something needs it."""

import os
import shutil
from pathlib import Path

import pytest
from support import count

from _aprof.runtime import _core
from _aprof.runtime.control import channel

CONTROL = {"APROF_CONTROL": "1"}
SERVICE = """
import os, subprocess, sys
def make():
    for _ in range(7): made = {1}
def is_loaded():
    return "_aprof.runtime.profile.profile" in sys.modules
for line in sys.stdin:
    print(eval(line), flush=True)
"""


def begin(project, before="", **variables):
    project.write("app.py", before + SERVICE)
    process = project.start("app.py", env=CONTROL | variables)

    def evaluate(expression):
        print(expression, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    assert evaluate("is_loaded()") == "False"
    return process.pid, evaluate


def sets_counted(project, pid, evaluate):
    project.aprof("start", pid, "--include", project.path)
    evaluate("make()")
    project.aprof("dump", pid, "-o", "out.aprof")
    return count(project.load(), "set", function="make")


def test_a_child_loads_the_rest_only_if_its_parent_is_counting(project):
    pid, evaluate = begin(project)
    child = "subprocess.check_output([sys.executable, 'app.py'], input=b'is_loaded()')"
    assert evaluate(f"{child}, is_loaded()") == r"(b'False\n', False)"
    assert sets_counted(project, pid, evaluate) == 7
    assert evaluate(child) == r"b'True\n'"


def test_the_debug_log_loads_nothing_more(project):
    pid, _ = begin(project, APROF_DEBUG="log.txt")
    assert f"aprof[{pid}] " in (project.path / "log.txt").read_text()


def test_the_program_may_import_aprof_itself(project):
    pid, evaluate = begin(project)
    evaluate("__import__('aprof').aprof_start()")
    assert channel.ask(pid, "status")[0]["on"]


def test_what_the_program_replaced_meanwhile_is_not_called(project):
    replace = "import json, time\njson.loads = json.dumps = time.monotonic = None"
    assert sets_counted(project, *begin(project, replace)) == 7


def test_workers_get_the_rest_from_their_parent(project):
    _, evaluate = begin(project)
    assert evaluate("os.waitpid(os.fork() or os._exit(not is_loaded()), 0)[1]") == "0"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can confine itself")
@pytest.mark.parametrize("call", ["os.setuid(65534)", "os.chroot('.')"])
def test_the_rest_is_loaded_before_it_goes_out_of_reach(project, call):
    pid, evaluate = begin(project)
    assert evaluate(f"{call}, is_loaded()") == "(None, True)"
    assert channel.ask(pid, "status")[0]["on"] is False


def test_two_installations_are_never_mixed(project):
    copy = shutil.copytree(
        Path(_core.__file__).parents[1], project.path / "site/_aprof", ignore=shutil.ignore_patterns("page")
    )
    pid, evaluate = begin(project, PYTHONPATH=str(copy.parent))
    os.utime(copy / "runtime" / Path(_core.__file__).name)
    project.refuses("start", pid, saying="installed again after the process started")
    assert evaluate("is_loaded()") == "False"


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can confine itself")
def test_a_confined_process_says_what_it_cannot_do_or_know(project):
    pid, evaluate = begin(project)
    evaluate("os.chroot('.')")
    project.refuses("start", pid, saying="can no longer read aprof's files")
    assert "a footprint of unknown size" in project.aprof("heap", pid).stdout
