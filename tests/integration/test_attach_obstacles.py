"""Where attaching is impossible, the true reason is given, with what /proc tells, and nothing is harmed."""

import json
import os
import re
import shlex
import signal
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from services import with_descendants
from support import ROOT, as_root, need_tool, slow
from unprepared import evaluate, need_tracing, start

from _aprof.attach import obstacles, parcel, seccomp
from _aprof.attach.attachment import attach

pytestmark = pytest.mark.usefixtures(need_tracing.__name__)
KILL, EPERM, ALLOW = 0x8000_0000, 0x5_0001, 0x7FFF_0000
PTRACE, SOCKET, CLONE, CLONE3, REBOOT = 101, 41, 56, 435, 169


def code_to_filter(action, *numbers):
    """Returns an expression that installs a seccomp filter, which has this action for these calls."""
    tests = [(0x15, len(numbers) - at, 0, number) for at, number in enumerate(numbers)]
    steps = [(0x20, 0, 0, 0), *tests, (6, 0, 0, ALLOW), (6, 0, 0, action)]
    code = b"".join(struct.pack("HBBI", *step) for step in steps)
    return (
        f"(c := __import__('ctypes'), text := c.create_string_buffer({code!r}), libc := c.CDLL(None), "
        f"libc.prctl(38, 1, 0, 0, 0), libc.prctl(22, 2, (c.c_long * 2)({len(steps)}, c.addressof(text))))[-1]"
    )


def is_unharmed(process):
    return evaluate(process, "1 + 1") == "2" and process.communicate("") == ("", "")


def test_another_program_is_not_python(project):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        said = project.refuses(
            "heap", process.pid, saying=f"process {process.pid} (cat) is not Python"
        ).stderr
    assert re.search(rf"B  {process.pid}  cat\n", said)


@slow
def test_a_stopped_process_stays_stopped(project):
    process = start(project)
    process.send_signal(signal.SIGSTOP)
    project.refuses("heap", process.pid, saying=f"kill -CONT {process.pid}")
    assert "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text()
    process.send_signal(signal.SIGCONT)
    assert is_unharmed(process)


@slow
def test_a_debugger_is_named(project):
    process = start(project)
    seize = (
        f"import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, {process.pid}, 0, 0), flush=True); input()"
    )
    debugger = project.start("-c", seize)
    assert debugger.stdout.readline() == "0\n"
    project.refuses("record", process.pid, saying=f"(process {debugger.pid}) is tracing it")
    debugger.communicate("\n")
    assert is_unharmed(process)


@slow
def test_a_worker_that_is_out_of_reach_makes_the_report_incomplete(project):
    process = start(project)
    worker = int(evaluate(process, "begin_workers()[1].pid"))
    evaluate(process, "workers[1].send_signal(signal.SIGSTOP)")
    report = " ".join(project.aprof("heap", process.pid).stdout.split())
    assert re.search(
        rf"Incomplete: process {worker} \(footprint [\d.]+ MB, .*\) cannot be attached to", report
    )


@slow
@as_root
def test_without_sys_ptrace_each_workers_size_is_still_shown(project):
    process = start(project)
    evaluate(process, "(KEPT.append(b'x' * 40_000_000), begin_workers())")
    limited = (
        need_tool("setpriv"),
        "--bounding-set",
        "-sys_ptrace,-sys_admin,-perfmon",
        sys.executable,
        "-m",
        "aprof",
    )
    said = project.command(*limited, "heap", process.pid, status=2).stderr
    assert "lacks CAP_SYS_PTRACE" in said and "--cap-add SYS_PTRACE" in said and "kubectl debug" in said
    assert "at most" in said  # it may not read smaps either
    for pid in with_descendants(process.pid):
        anonymous = int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024
        shown = re.search(rf"<= ([\d.]+) MB .* {pid}  ", said)
        assert float(shown[1]) == pytest.approx(anonymous / 1e6, abs=0.2)


@slow
def test_seccomp_that_forbids_ptrace_is_named_and_shared_pages_are_told_apart(project):
    process = start(project)
    evaluate(process, "(KEPT.append(b'x' * 40_000_000), begin_workers())")
    client = f"import os, sys; {code_to_filter(EPERM, PTRACE)}; os.execv(sys.executable, sys.argv[1:])"
    said = project.python("-c", client, sys.executable, "-m", "aprof", "heap", process.pid, status=2).stderr
    assert "seccomp filter forbids this command the ptrace call" in said
    sizes = re.search(rf"([\d.]+) MB +[\d.]+ [kM]B +([\d.]+) MB +[\d.]+ MB  {process.pid}  ", said)
    assert 21 < float(sizes[1]) < 32 and 42 < float(sizes[2]) < 52  # it shares 42 MB and more with its fork


@pytest.mark.parametrize(
    ("scope", "reason"), [(1, "only its ancestors and root"), (2, "only root"), (3, "all")]
)
def test_yama_is_named(project, monkeypatch, scope, reason):
    """Yama's setting belongs to the machine, so this gives the diagnosis a file of its own."""
    process, status_of = start(project), obstacles.status_of
    monkeypatch.setattr(obstacles, "_YAMA", str(project.write("ptrace_scope", f"{scope}\n")))
    monkeypatch.setattr(obstacles, "status_of", lambda task: status_of(task) | {"CapEff": "0", "CapPrm": "0"})
    assert re.search(f"Yama (lets|forbids) {reason}", str(obstacles.denied(process.pid)))


@slow
@pytest.mark.parametrize(
    ("action", "calls", "reason"),
    [
        (KILL, [SOCKET], "would kill it for calling socket"),
        (EPERM, [CLONE, CLONE3], "seccomp filter forbids it to start a thread"),
        (EPERM, [SOCKET], "may not open a socket"),
        (KILL, [REBOOT], None),
    ],
)
def test_the_programs_own_seccomp_filter_is_heeded(project, action, calls, reason):
    own = obstacles.status_of("self")
    if own["Seccomp"] != "0" or not int(own["CapEff"], 16) >> 21 & 1:
        reason = "has a seccomp filter, which might kill it"  # only CAP_SYS_ADMIN can read it
    process = start(project)
    assert evaluate(process, code_to_filter(action, *calls)) == "0"
    problem = attach([process.pid])[process.pid]
    assert reason in str(problem) if reason else problem is None
    assert is_unharmed(process)


def test_a_filter_that_looks_at_arguments():
    """As systemd's and Docker's do: this kills for a `clone` without CLONE_THREAD."""
    steps = [
        (0x20, 0, 0, 0), (0x15, 0, 7, CLONE), (0x20, 0, 0, 16), (0x02, 0, 0, 3), (0x61, 0, 0, 3), (0x87, 0, 0, 0),
        (0x54, 0, 0, 0x10000), (0x25, 1, 0, 0), (6, 0, 0, KILL), (6, 0, 0, ALLOW),
    ]  # fmt: skip
    code = b"".join(struct.pack("HBBI", *step) for step in steps)
    assert seccomp.fatal_calls([code]) == ["clone"]
    assert seccomp.fatal_calls([code.replace(struct.pack("I", 0x10000), struct.pack("I", 0x400))]) == []


@slow
def test_an_audit_hook_may_refuse(project):
    process = start(project)
    evaluate(process, "sys.addaudithook(lambda event, _: event == 'marshal.loads' and 1 / 0)")
    project.refuses("heap", process.pid, saying="ZeroDivisionError")
    assert is_unharmed(process)


@slow
def test_a_process_at_its_memory_limit_is_not_pushed_over(cgroup, project):
    process = start(project, before=("sh", "-c", f'echo $$ > {cgroup}/cgroup.procs; exec "$@"', "-"))
    limit = int(Path(cgroup, "memory.limit_in_bytes").read_text())
    evaluate(process, f"KEPT.append(b'x' * {limit - 20_000_000})")
    project.refuses("heap", process.pid, saying="MB left under its memory limit")
    evaluate(process, "len(KEPT.pop())")
    assert "__main__.KEPT" in project.aprof("heap", process.pid).stdout
    assert is_unharmed(process)


@slow
@pytest.mark.parametrize("name", ["typing", "enum", "json", "select"])
def test_a_file_that_hides_a_standard_module_is_never_run(project, name):
    project.write(f"{name}.py", "print('ran', flush=True)")
    project.write(
        "app.py",
        "import sys\nprint('ready', flush=True)\nfor line in sys.stdin: print(eval(line), flush=True)",
    )
    process = start(project, "app.py")
    words = "-P", "-m", "aprof", "record", process.pid, "--seconds", "0.1"
    done = project.python(*words, status=None)
    is_refused = name in ("typing", "enum") and sys.version_info >= (3, 12)
    assert (done.returncode, f"its own `{name}` hides" in done.stderr) == (2 * is_refused, is_refused)
    assert is_unharmed(process)


def without_core(monkeypatch, pid):
    with monkeypatch.context() as patches:
        patches.setattr(parcel, "core_for", lambda version: None)
        patches.setattr(parcel, "for_python", parcel.for_python.__wrapped__)
        patches.setattr(sys, "argv", ["aprof", "heap", str(pid), "--top", "1"])
        return attach([pid])[pid]


@slow
def test_without_a_core_the_processs_own_aprof_is_used_or_a_command_is_given(project, monkeypatch):
    process = start(project)
    command = str(without_core(monkeypatch, process.pid)).split("`")[1]
    assert " -m venv " in command and command.endswith(f"/bin/aprof heap {process.pid} --top 1")
    assert evaluate(process, "[name for name in sys.modules if 'aprof' in name]") == "[]"
    evaluate(process, f"__import__('site').addsitedir({next(p for p in sys.path if 'site-packages' in p)!r})")
    assert without_core(monkeypatch, process.pid) is None


@pytest.mark.parametrize(
    ("origin", "installed"),
    [
        (None, "aprof==9.9"),
        ({"url": ROOT.as_uri()}, str(ROOT)),
        (
            {"url": "https://example.org/a", "vcs_info": {"vcs": "git", "commit_id": "1f"}},
            "git+https://example.org/a@1f",
        ),
        ({"url": "https://example.org/aprof-9.9.tar.gz"}, "https://example.org/aprof-9.9.tar.gz"),
        ({"url": "https://example.org/aprof-9.9-cp311-cp311-linux_x86_64.whl"}, "SOURCE"),
        ({"url": (ROOT / "deleted since").as_uri()}, "SOURCE"),
    ],
)
def test_the_command_installs_from_where_this_aprof_came(project, monkeypatch, origin, installed):
    """The checkout's metadata, which has no origin, comes first on the path."""
    for name in ("checkout/aprof.egg-info/PKG-INFO", "site/aprof-9.9.dist-info/METADATA"):
        project.write(name, "Name: aprof\nVersion: 9.9\n")
    if origin:
        project.write("site/aprof-9.9.dist-info/direct_url.json", json.dumps(origin))
    with monkeypatch.context() as patches:
        patches.setattr(sys, "path", [str(project.path / "checkout"), str(project.path / "site")])
        said = parcel.remedy(os.getpid(), parcel.Version(3, 13, 0, 0xF0), has_tried=False)
    assert shlex.split(said.split("`")[1].split(" && ")[1])[1:] == ["install", "-q", installed]
    assert ("where SOURCE is" in said) == (installed == "SOURCE")


@pytest.mark.installs
def test_the_command_that_is_given_works_with_no_restart(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.path))
    process = start(project)
    command = str(without_core(monkeypatch, process.pid)).split("`")[1]
    monkeypatch.undo()
    assert "__main__.KEPT" in project.command("sh", "-c", command).stdout
