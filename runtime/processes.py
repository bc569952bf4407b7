"""Tells whether a process is still running, from /proc."""

from collections.abc import Iterator
from typing import NamedTuple

_MAX_ANCESTORS = 8


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat after the name, which can hold anything. Empty if there is no process."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stream:
            return stream.read(4096).rpartition(b")")[2].split()
    except OSError:
        return []


class Process(NamedTuple):
    pid: int
    #: In clock ticks since boot. It tells a process from a later one that got the same PID.
    started: int

    @classmethod
    def of(cls, pid: int) -> "Process":
        status = _status(pid)
        return cls(pid, int(status[19]) if status else -1)

    @property
    def is_running(self) -> bool:
        status = _status(self.pid)
        return bool(status) and status[0] not in (b"Z", b"X") and int(status[19]) == self.started


def is_heap_walker(pid: int) -> bool:
    """Whether it is a copy of a process that walks that process's heap. Such a copy has no exit signal."""
    return _status(pid)[35:36] == [b"0"]


def ancestors(pid: int) -> Iterator[int]:
    for _ in range(_MAX_ANCESTORS):
        if not (status := _status(pid)) or (pid := int(status[1])) <= 0:
            return
        yield pid
