"""Says why a process cannot be attached to, and what to do about it."""

import os
import shlex
import sys

from ..runtime.control.channel import NotListening
from ..runtime.platform.processes import Process, contents_of, status_numbers
from ..runtime.system.errors import ControlError
from . import ptrace

_CAP_SYS_PTRACE = 19
_YAMA = "/proc/sys/kernel/yama/ptrace_scope"
OPT_IN = "start it with APROF_CONTROL=1, which needs no attaching"
_DEBUG_CONTAINER = "`kubectl debug -it POD --target=CONTAINER --image=IMAGE --profile={}`"
_GRANT = (
    "With no restart: in Docker, use `docker exec --privileged -u root`, or root on the host; in Kubernetes, "
    f"{_DEBUG_CONTAINER.format('general')}. For next time, give the container `--cap-add SYS_PTRACE`, or add "
    "that to the capabilities in its securityContext."
)
ESCAPE_SECCOMP = (
    f"Run aprof as root on the host, or in Kubernetes with {_DEBUG_CONTAINER.format('sysadmin')}."
)


class CannotAttach(ControlError):
    def __init__(self, pid: int, reason: str) -> None:
        super().__init__(f"process {pid} cannot be attached to: {reason}")


class NotPython(NotListening):
    """The process is no Python program, or has gone. Its children may still be worth attaching to."""


def status_of(task: int | str) -> dict[str, str]:
    lines = contents_of(f"/proc/{task}/status").decode(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def same_command(pid: int, program: str = "aprof") -> str:
    """Returns the user's command, to be run with another `aprof` or other rights."""
    return shlex.join([program, *(sys.argv[1:] or ["heap", str(pid)])])


def tracer_of(pid: int) -> int:
    """Returns the thread that traces any of the process's, or 0."""
    threads = map(int, os.listdir(f"/proc/{pid}/task"))
    return max((tracer for thread in threads for tracer in status_numbers(thread, b"TracerPid")), default=0)


def traced(pid: int, tracer: int) -> CannotAttach:
    status = status_of(tracer)
    who = f"{status.get('Name', 'a debugger')} (process {status.get('Tgid', tracer)})"
    return CannotAttach(
        pid, f"{who} is tracing it, and a process can have only one debugger. Detach that first."
    )


def denied(pid: int) -> CannotAttach:
    """Returns the reason for EPERM or EACCES, going through the kernel's checks in their order."""
    own, its = status_of("self"), status_of(pid)
    rights = int(own.get("CapEff", "0"), 16)
    as_root = f"Run `sudo {same_command(pid, sys.argv[0] if os.access(sys.argv[0], os.X_OK) else 'aprof')}`. "
    remedy = (as_root if os.geteuid() else "") + _GRANT
    scope = int(contents_of(_YAMA) or 0)
    if ptrace.is_filtered():
        reason = (
            f"a seccomp filter forbids this command the ptrace call. {ESCAPE_SECCOMP} Docker's own filter "
            "allows it in a container that has `--cap-add SYS_PTRACE`."
        )
    elif scope == 3:
        reason = f"Yama forbids all tracing until the machine restarts ({_YAMA} is 3). Next time, {OPT_IN}."
    elif rights >> _CAP_SYS_PTRACE & 1:
        reason = (
            "this command has CAP_SYS_PTRACE, and yet is refused: by AppArmor or SELinux, which `dmesg` then "
            "shows, or because the process is outside this user namespace. Run aprof as root on the host."
        )
        if set(its.get("Uid", "").split()) != {str(os.geteuid())} and not rights & 0b10:  # CAP_DAC_OVERRIDE
            reason = (
                f"it is another user's, and this command has CAP_SYS_PTRACE but no CAP_DAC_OVERRIDE. {remedy}"
            )
    elif any(set(its.get(ids, "").split()) != set(own[ids].split()) for ids in ("Uid", "Gid")):
        reason = f"it runs as another user or group, and this command lacks CAP_SYS_PTRACE. {remedy}"
    elif int(its.get("CapPrm", "0"), 16) & ~rights or not _is_dumpable(pid):
        reason = f"it has or had other privileges, and this command lacks CAP_SYS_PTRACE. {remedy}"
    elif scope:
        allowed = "its ancestors and root" if scope == 1 else "root"
        reason = (
            f"Yama lets only {allowed} trace it ({_YAMA} is {scope}), and this command lacks CAP_SYS_PTRACE. "
        )
        reason += remedy
    else:
        reason = f"a security module such as AppArmor or SELinux refuses, which `dmesg` then shows. {remedy}"
    return CannotAttach(pid, reason)


def _is_dumpable(pid: int) -> bool:
    """Reading this link takes all that tracing does, except Yama's consent."""
    return os.access(f"/proc/{pid}/exe", os.F_OK)


def not_python(pid: int) -> NotPython:
    if not Process.of(pid).is_running:
        return NotPython(f"there is no process {pid}. Check the PID.")
    return NotPython(
        f"process {pid} ({status_of(pid).get('Name')}) is not Python, or is one that exports no C API. "
        "Check the PID: `pgrep -a python` lists candidates."
    )
