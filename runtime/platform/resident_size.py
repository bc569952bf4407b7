"""Tells how much memory a process and its descendants have resident, or had since the last look."""

import contextlib
import os
import resource
from typing import NamedTuple

from .processes import contents_of, generations, is_heap_walker

#: Growth is measured from when the processes together were smaller by at least this factor.
_MARK_STEP = 1.1


def _numbers(path: str, *keys: bytes) -> list[int]:
    """Reads lines such as `VmRSS: 12 kB`, with sizes in bytes. All are 0 for a process that has gone."""
    found = dict.fromkeys(keys, 0)
    for key, _, value in (line.partition(b":") for line in contents_of(path).split(b"\n")):
        if key in found:
            found[key] = int(value.split()[0]) * (1024 if b"kB" in value else 1)
    return list(found.values())


def _family() -> list[int]:
    family = [os.getpid()]
    if not os.path.exists("/proc/thread-self/children"):  # so this kernel needs a search of all processes
        return [pid for generation in generations(os.getpid()) for pid in generation]
    for pid in family:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                family += map(int, contents_of(f"/proc/{pid}/task/{thread}/children").split())
    return list(dict.fromkeys(family))


def _largest_ended_child() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


class Reading(NamedTuple):
    """The resident memory of a process and its descendants, in bytes."""

    now: int
    #: Since the last reading.
    highest: int
    #: By PID: each one's size, and how much it has grown of late, at its highest.
    sizes: dict[int, int]
    growth: dict[int, int]


class ResidentWatch:
    def __init__(self) -> None:
        self._peaks: dict[int, int] = {}
        self._ended_peak: int | None = _largest_ended_child()
        #: What each process had to begin with. A fork has that from its parent.
        self._first_sizes: dict[int, int] = {}
        #: The sizes at earlier readings, each with a larger sum than the one before.
        self._marks: list[dict[int, int]] = []

    def note_walker(self) -> None:
        """The largest child that has ended may from now on be a walker, which is no part of the program."""
        self._ended_peak = None

    def _growth(self, sizes: dict[int, int], highest: dict[int, int]) -> dict[int, int]:
        total = sum(sizes.values())
        while self._marks and sum(self._marks[-1].values()) > total:
            self._marks.pop()
        earlier = [mark for mark in self._marks if sum(mark.values()) * _MARK_STEP <= total]
        if len(earlier) == len(self._marks):
            self._marks.append(sizes)
        before = self._first_sizes | (earlier[-1] if earlier else {})
        return {pid: size - before[pid] for pid, size in highest.items()}

    def read(self, limit: int) -> Reading:
        """A sum of up to `limit` may have a page once for each process that shares it."""
        everyone = _family()
        family = [pid for pid in everyone if pid == os.getpid() or not is_heap_walker(pid)]
        if len(family) < len(everyone):
            self.note_walker()
        found = {pid: _numbers(f"/proc/{pid}/status", b"VmRSS", b"VmHWM", b"PPid") for pid in family}
        # Between vfork and exec, a child shows its parent's memory as its own.
        apart = {pid: own for pid, own in found.items() if own[0] and found.get(own[2], [])[:2] != own[:2]}
        sizes = {pid: now for pid, (now, _, _) in apart.items()}
        self._first_sizes = {
            pid: self._first_sizes.get(pid, min(now, sizes.get(parent, 0)))
            for pid, (now, _, parent) in apart.items()
        }
        # The kernel's high-water marks show a spike that came and went, as in a C call that held the GIL.
        spikes = {pid: peak for pid, (_, peak, _) in apart.items() if peak > self._peaks.get(pid, 0)}
        self._peaks = {pid: peak for pid, (_, peak, _) in apart.items()}
        alone = max(spikes.values(), default=0)
        if self._ended_peak is not None and (ended := _largest_ended_child()) > self._ended_peak:
            alone, self._ended_peak = max(alone, ended), ended
        spike = max((peak - sizes[pid] for pid, peak in spikes.items()), default=0)
        together = sum(sizes.values())
        if together + spike > limit and len(sizes) > 1:
            # Forks share pages, which that sum has many times. Dividing them up is slow, so it is done last.
            shares = (_numbers(f"/proc/{pid}/smaps_rollup", b"Pss")[0] or now for pid, now in sizes.items())
            together = sum(shares)
        now = max([together, *sizes.values()])
        return Reading(now, max(now, together + spike, alone), sizes, self._growth(sizes, sizes | spikes))
