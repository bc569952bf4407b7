"""What /proc says about processes and threads, and which signals a thread takes."""

import _signal  # type: ignore[import-not-found]
import contextlib
import os
import time
from collections import namedtuple
from collections.abc import Iterable, Iterator

#: Enough for a worker under a few wrappers and shells. Each costs a read of /proc.
_MAX_ANCESTORS = 8


def contents_of(path: str) -> bytes:
    """Returns one of the kernel's files, or nothing if it cannot be read, as when its process has gone."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as stream:
        return stream.read()
    return b""


def stat_fields(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat that follow the name, or none if there is no such process."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stream:
            return stream.read(4096).rpartition(b")")[2].split()
    except OSError:
        return []


class Process(namedtuple("Process", "pid started")):  # `typing` would slow every start with APROF_CONTROL=1
    __slots__ = ()
    pid: int
    #: In clock ticks since boot. It tells a process from a later one that got the same PID.
    started: int

    @classmethod
    def of(cls, pid: int) -> "Process":
        status = stat_fields(pid)
        return cls(pid, int(status[19]) if status else -1)

    @property
    def age(self) -> float:
        """In seconds."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.started / os.sysconf("SC_CLK_TCK")

    @property
    def is_running(self) -> bool:
        status = stat_fields(self.pid)
        return bool(status) and status[0] not in (b"Z", b"X") and int(status[19]) == self.started


def exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def has_thread(native_id: int) -> bool:
    return os.path.exists(f"/proc/self/task/{native_id}")


def block_signals(numbers: Iterable[int] | None = None) -> set[int]:
    """Has the calling thread block just these signals, or all. Returns those that it blocked before."""
    numbers = _signal.valid_signals() if numbers is None else numbers
    return set(_signal.pthread_sigmask(_signal.SIG_SETMASK, numbers))


def is_heap_walker(pid: int) -> bool:
    """Whether it is a copy of a process that walks that process's heap. Such a copy has no exit signal."""
    return stat_fields(pid)[35:36] == [b"0"]


def status_numbers(pid: int, key: bytes) -> list[int]:
    """Returns the numbers on one line of /proc/PID/status, or none if there is no such line or process."""
    lines = contents_of(f"/proc/{pid}/status").split(b"\n")
    return next((list(map(int, line.split()[1:])) for line in lines if line.startswith(key + b":")), [])


def own_pid_of(pid: int) -> int:
    """Returns the PID that a process has for itself, which differs if it is in a container."""
    return [pid, *status_numbers(pid, b"NSpid")][-1]


def generations(root: int) -> list[list[int]]:
    """Returns the root, its running children, theirs and so on, without heap walkers and this process."""
    children: dict[int, list[int]] = {}
    for pid in sorted(map(int, filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()))):
        if (status := stat_fields(pid)) and status[0] != b"Z" and pid != os.getpid():
            children.setdefault(int(status[1]), []).append(pid)
    found = [[root]]
    while following := [c for pid in found[-1] for c in children.pop(pid, ()) if not is_heap_walker(c)]:
        found.append(following)
    return found


def ancestors(pid: int) -> Iterator[int]:
    for _ in range(_MAX_ANCESTORS):
        if not (status := stat_fields(pid)) or (pid := int(status[1])) <= 0:
            return
        yield pid
