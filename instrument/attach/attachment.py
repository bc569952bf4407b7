"""Takes each of some processes from "did not opt in" to "listens", or says why that cannot be."""

import contextlib
import errno
import os
import time
from collections.abc import Collection, Iterator

from ..bootstrap import arrival, delivered
from ..runtime.platform import memory_limits
from ..runtime.platform.processes import Process, contents_of, stat_fields, status_numbers
from ..runtime.system import debug
from ..runtime.system.errors import AprofError
from . import mailbox, obstacles, parcel
from .diversion import Diversion
from .mailbox import Mailbox
from .memory import Library, Memory
from .obstacles import OPT_IN, CannotAttach, NotPython
from .parcel import Version

_POLL_SECONDS = 0.001
#: A process that is younger may be starting Python, or be between a fork and an exec.
_LEAST_AGE = 0.3
#: How long to look for a thread at a safe place: before asking Python to start ours, and at most.
_PATIENT_SECONDS, _SEARCH_SECONDS = 0.5, 5.0
#: How long the stub may take to run, and the thread to load aprof. That needs the GIL many times.
_STUB_SECONDS, _LOAD_SECONDS = 5.0, 30.0
_ATTEMPTS = 4
#: So many processes load aprof at once. Each takes this much memory, and the program must be able to go on.
_AT_ONCE, _BYTES_EACH, _SPARE_BYTES = 4, 15_000_000, 10_000_000
#: The new thread waits only briefly for its parcel, so for this long the client does nothing else.
_PROMPT_SECONDS = 0.1
_SUPPORTED = range(11, 16)

#: A piece of work that is waiting for something whenever it yields, so that several can go on at once.
Steps = Iterator[None]


class _TryAgain(Exception):
    """Its argument is the error to raise if there is to be no further try."""


def _pause(seconds: float) -> Steps:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        yield


def _has_begun(pid: int) -> bool:
    """Whether a process is past its start. The child of a fork does not sleep before Python is fit to use."""
    fields = stat_fields(pid)
    if len(fields) < 13:
        return True
    ticks, size = int(fields[11]) + int(fields[12]), contents_of(f"/proc/{pid}/statm")
    is_vfork = ticks < 100 and size == contents_of(f"/proc/{int(fields[1])}/statm")
    has_run = ticks >= 2 or (fields[0] != b"R" and not is_vfork)
    return has_run and not (is_vfork and fields[0] == b"R") and Process.of(pid).age > _LEAST_AGE


def _version_of(memory: Memory, python: Library) -> Version:
    address = python.symbol("Py_Version")
    version = address and Version(*memory.unpack("I", address)[0].to_bytes(4))
    if not version or version.minor not in _SUPPORTED:
        found = f"Python {version}" if version else "a Python before 3.11"
    elif python.symbol("_Py_DecRefShared"):
        found = "a free-threaded Python"
    else:
        return version
    raise CannotAttach(memory.pid, f"it runs {found}, and aprof needs CPython 3.11 to 3.15 with the GIL.")


def _check_room(pid: int, needed: int) -> None:
    """Refuses if loading aprof could be what brings the OOM killer."""
    room = memory_limits.available(groups=memory_limits.limited_groups(member=f"/proc/{pid}"))
    if room < needed:
        raise CannotAttach(
            pid,
            f"it has {room // 10**6} MB left under its memory limit, and aprof needs {needed // 10**6} "
            "MB there. Raise the limit, as `docker update --memory` does with no restart.",
        )


def _divert(diversion: Diversion, pid: int) -> Iterator[Mailbox | None]:
    """Yields None until a thread has been diverted, and then the mailbox."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < _SEARCH_SECONDS:
        if obstacles.status_of(pid).get("State", "").startswith("T"):
            raise CannotAttach(pid, f"it is stopped. Let it go on with `kill -CONT {pid}`.")
        try:
            yield diversion.attempt(waited > _PATIENT_SECONDS)
        except PermissionError:
            # Another aprof may be tracing it for a moment, and a thread that is ending refuses too.
            if waited > _PATIENT_SECONDS / 2:
                tracer = obstacles.tracer_of(pid)
                raise obstacles.traced(pid, tracer) if tracer else obstacles.denied(pid) from None
        yield from _pause(0.005)
    raise CannotAttach(
        pid, "none of its threads could be stopped. They may be frozen, or waiting for a disk."
    )


def _await_thread(box: Mailbox, pid: int, version: Version) -> Steps:
    """Gives the new thread its parcel, and waits for the outcome."""
    began, state = time.monotonic(), 0
    while not (state and box.is_over):
        if state or time.monotonic() > began + _PROMPT_SECONDS:
            yield
        else:
            time.sleep(0.0002)
        try:
            state = box["state"]
        except OSError:
            if state or time.monotonic() > began + _STUB_SECONDS or not Process.of(pid).is_running:
                raise
        if state and not box["parcel"]:
            box.deliver(*parcel.for_python(version))
        if time.monotonic() > began + _LOAD_SECONDS:
            raise CannotAttach(
                pid,
                f"it let no other thread run for {_LOAD_SECONDS:.0f} s. It may be in a C call that holds the "
                "GIL, or be uWSGI without --enable-threads. Try again: aprof loads when it gets its turn.",
            )


def _check_outcome(box: Mailbox, pid: int, version: Version) -> None:
    error, (outcome, _, detail) = box["error"], box.reply().partition(" ")
    if error == mailbox.NOT_RUNNING:
        raise _TryAgain(
            NotPython(f"process {pid} has Python loaded, but that has not started, or has ended.")
        )
    if error == errno.EAGAIN:
        raise CannotAttach(
            pid, "it may start no more threads. Raise `ulimit -u`, or its container's limit on PIDs."
        )
    if error:
        cause = (
            "its seccomp filter forbids it" if status_numbers(pid, b"Seccomp") != [0] else "it is not allowed"
        )
        raise CannotAttach(pid, f"{cause} to start a thread ({os.strerror(error)}).")
    if outcome == delivered.NO_CORE:
        why = f"this aprof's core does not fit it ({detail})" if detail else "this aprof has no core for that"
        remedy = parcel.remedy(pid, version, has_tried=bool(detail))
        raise CannotAttach(pid, f"it runs Python {version}.{version.micro}, and {why}. {remedy}")
    if outcome == delivered.HIDDEN:
        remedy = f"Next time, rename that, or {OPT_IN}."
        raise CannotAttach(pid, f"its own `{detail}` hides a standard module, and would be run. {remedy}")
    if outcome == delivered.TOO_OLD:
        raise CannotAttach(
            pid, f"it has imported an older aprof, which allows none. Upgrade that, or {OPT_IN}."
        )
    if outcome == arrival.FAILED:
        raise CannotAttach(
            pid, f"loading aprof in it failed, with {detail.rstrip('.')}. The program is unharmed."
        )
    if outcome != arrival.LISTENING:
        reason = f"it did not run aprof's code, which an audit hook may forbid. Next time, {OPT_IN}."
        raise _TryAgain(CannotAttach(pid, reason))


def _attempt(memory: Memory, room_needed: int) -> Steps:
    pid, libraries = memory.pid, memory.libraries()
    if not (python := next((one for one in libraries if one.symbol("Py_IsInitialized")), None)):
        raise obstacles.not_python(pid)
    if not mailbox.STUB:
        raise CannotAttach(pid, f"aprof attaches only on x86-64 so far. Next time, {OPT_IN}.")
    version = _version_of(memory, python)
    _check_room(pid, room_needed)
    parcel.for_python(version)  # now, since the thread does not wait long for it
    # A thread that an earlier command started may still be waiting for the GIL.
    earlier = (box for box in Mailbox.all_in(memory) if box["has_thread"] and not box.is_over)
    if not (box := next(earlier, None)):
        for box in _divert(Diversion(memory, libraries, python, parcel.first_text()), pid):
            if box:
                break
            yield
    assert box
    yield from _await_thread(box, pid, version)
    _check_outcome(box, pid, version)


def _attach(pid: int, room_needed: int) -> Steps:
    for _ in range(_ATTEMPTS):
        deadline = time.monotonic() + _SEARCH_SECONDS
        while not _has_begun(pid) and time.monotonic() < deadline:
            yield
        try:
            with contextlib.closing(Memory(pid)) as memory:
                yield from _attempt(memory, room_needed)
                return
        except _TryAgain as again:
            problem: AprofError = again.args[0]
        except OSError as error:
            debug.log_swallowed(error)
            if not Process.of(pid).is_running or not contents_of(f"/proc/{pid}/cmdline"):
                raise obstacles.not_python(pid) from None
            if isinstance(error, PermissionError):
                if (mappings := contents_of(f"/proc/{pid}/maps")) and b"python" not in mappings:
                    raise obstacles.not_python(pid) from None
                raise obstacles.denied(pid) from None
            if error.errno == errno.EINVAL:
                reason = f"this kernel, like older gVisor, forbids writing its memory. Next time, {OPT_IN}."
                raise CannotAttach(pid, reason) from None
            problem = CannotAttach(
                pid, f"reading or writing it failed ({error}). It may be short of address space."
            )
        yield from _pause(_LEAST_AGE)
    raise problem


def attach(pids: Collection[int]) -> dict[int, AprofError | None]:
    """Attaches to the processes side by side. Returns for each None, or why it does not listen."""
    outcomes: dict[int, AprofError | None] = {}
    room_needed = _SPARE_BYTES + _BYTES_EACH * min(len(pids), _AT_ONCE)
    under_way = {pid: _attach(pid, room_needed) for pid in pids}
    while under_way:
        for pid, steps in list(under_way.items())[:_AT_ONCE]:
            try:
                next(steps)
            except (StopIteration, CannotAttach, NotPython) as end:
                outcomes[pid] = end if isinstance(end, AprofError) else None
                del under_way[pid]
        time.sleep(_POLL_SECONDS)
    return outcomes
