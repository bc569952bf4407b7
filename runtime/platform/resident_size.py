"""Tells how much memory a process and its descendants have resident, or had since the last look."""

import contextlib
import os
import resource

from .processes import contents_of, generations, is_heap_walker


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


class ResidentWatch:
    def __init__(self) -> None:
        self._peaks: dict[int, int] = {}
        self._ended_peak = _largest_ended_child()

    def beyond(self, limit: int) -> int | None:
        """Returns the size, if it is past the limit or has been since the last call."""
        family = (pid for pid in _family() if pid == os.getpid() or not is_heap_walker(pid))
        found = {pid: _numbers(f"/proc/{pid}/status", b"VmRSS", b"VmHWM", b"PPid") for pid in family}
        # Between vfork and exec, a child shows its parent's memory as its own.
        sizes = {pid: own for pid, (*own, parent) in found.items() if found.get(parent, [])[:2] != own}
        # The kernel's high-water marks show a spike that came and went, as in a C call that held the GIL.
        spikes = [(peak - now, peak) for pid, (now, peak) in sizes.items() if peak > self._peaks.get(pid, 0)]
        self._peaks = {pid: peak for pid, (_, peak) in sizes.items()}
        before, self._ended_peak = self._ended_peak, _largest_ended_child()
        alone = max([self._ended_peak if self._ended_peak > before else 0, *(peak for _, peak in spikes)])
        spike = max((height for height, _ in spikes), default=0)
        together = sum(now for now, _ in sizes.values())
        if together + spike > limit and len(sizes) > 1:
            # Forks share pages, which that sum has many times. Dividing them up is slow, so it is done last.
            shares = {pid: _numbers(f"/proc/{pid}/smaps_rollup", b"Pss")[0] for pid in sizes}
            together = sum(shares[pid] or now for pid, (now, _) in sizes.items())
        size = max(together + spike, alone)
        return size if size > limit else None
