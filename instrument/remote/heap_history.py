"""Keeps the walks that a client asks of a service round after round, in bounded room.

A walk lists tens of thousands of holders, and few of them ever change. So only each process's latest walk is
kept whole, to compare the next one with. Older ones keep just the holders that have changed at some time.
"""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

from ..analysis.grouping import sums_by_key, total
from ..analysis.series_judge import is_long_lived
from ..runtime.counting.children import python_command_of
from ..runtime.platform.processes import Process
from ..runtime.profile import OVERFLOW, Code, Heap, Holder, Path, Profile, Walk, replace
from ..runtime.profile.holders import OWN_GROUP, SMALL_GROUP, Life, Series
from ..runtime.system.errors import ControlError
from .process_tree import ProcessTree, cause_of

#: The most walks that are kept of a process, and of one that ended after a small part of the time.
_MOST_WALKS, _MOST_WALKS_OF_BRIEF = 24, 8
#: Thinning spares this many of the latest walks.
_RECENT_WALKS = 2
#: The holders that all running processes' walks may list together, and the most and fewest for one walk.
_RUNNING_HOLDERS, _MOST_IN_WALK, _FEWEST_IN_WALK = 150_000, 1500, 30
#: The most processes that are kept after their end, and the most holders in their walks.
_MOST_ENDED, _ENDED_HOLDERS = 256, 120_000
#: Of one that has ended, the holders that changed most are kept: about this many over all its walks.
_HOLDERS_OF_ENDED = 800
#: Growth in its later half counts this much more than other changes, since a leak is there.
_LATER_WEIGHT = 10
#: The processes of at least this many rounds are kept. If those are too many, the oldest go.
_FEWEST_SAMPLED = 8
#: Whatever the limits drop, this many are kept of those that ended last, and of those that grew most.
_RECENT_ENDED, _LARGEST_ENDED = 16, 4
#: A type is told apart if it has this share of the size from which a path is.
_TYPE_SHARE = 1 / 64
#: A process whose modules grow by this factor in one of its first rounds was still starting.
_STARTING_MODULES, _STARTING_WALKS = 1.05, 2

_Key = tuple[Path, str]


class Sighting(NamedTuple):
    """One process's walk in a round."""

    #: It tells the process from any other that has had its PID.
    key: str
    pid: int
    started_ns: int
    walk: Walk


def _without_spare_room(holder: Holder) -> Holder:
    """A list or a bytearray grows by an eighth at a time. Less what is not yet written, it grows evenly."""
    is_one_array = holder.count == 1 and holder.type in ("list", "bytearray", "array.array")
    if is_one_array and 0 < 8 * holder.untouched <= holder.bytes:
        return holder._replace(bytes=holder.bytes - holder.untouched, untouched=0)
    return holder


def _folded(holders: Iterable[Holder], floor: int) -> dict[_Key, Holder]:
    """Returns a holder for each path and type. A path with under `floor` bytes counts with its holder."""
    programs = (_without_spare_room(holder) for holder in holders if holder.path[0] != OWN_GROUP)
    holders = sorted(programs, key=attrgetter("bytes"), reverse=True)
    own, beyond = Counter[Path](), Counter[Path]()
    for holder in holders:
        own[holder.path] += holder.bytes
    for path, size in own.items():
        for length in range(1, len(path) + 1):
            beyond[path[:length]] += size

    def listed(path: Path) -> Path:
        while path[1:] and beyond[path] < floor:
            path = path[:-1]
        return path if beyond[path] >= floor or path[0].startswith("<") else (SMALL_GROUP,)

    paths, found = {path: listed(path) for path in own}, dict[_Key, Holder]()
    for one in holders:
        path = paths[one.path]
        key = path, one.type if one.bytes >= _TYPE_SHARE * floor or one.is_native else OVERFLOW
        if not (known := found.get(key)):
            also, others = (one.also, one.others) if path == one.path else ((), ())
            known = Holder(*key, one.sole_steps & (1 << len(path)) - 1, also, others=others)
        found[key] = known._replace(
            count=known.count + one.count,
            bytes=known.bytes + one.bytes,
            untouched=known.untouched + one.untouched,
        )
    return found


def _thinned(walks: list[Walk], most: int) -> list[Walk]:
    """Drops the walks that leave the shortest gaps. The first and the latest stay."""
    walks = list(walks)
    while len(walks) > most:
        spare = range(1, len(walks) - _RECENT_WALKS)
        del walks[min(spare, key=lambda at: walks[at + 1].at_ns - walks[at - 1].at_ns)]
    return walks


class _Running:
    """The walks of a process that has not ended."""

    def __init__(self, first: Sighting, round_number: int) -> None:
        self.pid, self._started_ns = first.pid, first.started_ns
        self.first_round = self.last_round = round_number
        #: The least size of a listed path. It is the same in all walks, or paths would seem to come and go.
        self._floor = 1
        #: What has been the same in every walk. The walks themselves list only the rest.
        self._unchanged: dict[_Key, Holder] = {}
        self._walks: list[Walk] = []

    def add(self, walk: Walk, round_number: int, most_holders: int) -> None:
        self.last_round = round_number
        is_young = 0 < len(self._walks) <= _STARTING_WALKS
        if is_young and walk.modules > _STARTING_MODULES * self._walks[-1].modules:
            self._walks, self.first_round = [], round_number
        if walk.smallest > self._floor:
            self._raise_floor(walk.smallest)
        age = max(walk.at_ns - self._started_ns, self._walks[-1].progress + 1 if self._walks else 1)
        self._append(walk._replace(progress=age, known_own=walk.profilers_bytes, counting_since_ns=0))
        self._walks = _thinned(self._walks, _MOST_WALKS)
        while max(len(one.holders) for one in self._walks) > most_holders and self._floor < walk.resident:
            self._raise_floor(2 * self._floor)

    def _append(self, walk: Walk) -> None:
        found = _folded(walk.holders, self._floor)
        if not self._walks:
            self._unchanged = found
        figures = attrgetter("count", "bytes", "untouched")
        moved = [
            k for k, old in self._unchanged.items() if k not in found or figures(found[k]) != figures(old)
        ]
        if earlier := tuple(map(self._unchanged.pop, moved)):
            self._walks = [one._replace(holders=one.holders + earlier) for one in self._walks]
        changed = tuple(holder for key, holder in found.items() if key not in self._unchanged)
        self._walks.append(walk._replace(holders=changed, smallest=self._floor))

    def _raise_floor(self, floor: int) -> None:
        walks, unchanged = self._walks, tuple(self._unchanged.values())
        self._floor, self._walks = floor, []
        for walk in walks:
            self._append(walk._replace(holders=walk.holders + unchanged))

    def shorten(self, most_walks: int) -> None:
        """Thins the walks of a process that has ended, and takes the smaller changes for none."""
        walks = _thinned(self._walks, most_walks)
        sizes = [sums_by_key(((h.path, h.type), h.bytes) for h in walk.holders) for walk in walks]

        def importance(key: _Key) -> int:
            own = [one[key] for one in sizes]
            return max(own) - min(own) + _LATER_WEIGHT * (own[-1] - own[(len(own) - 1) // 2])

        keys = dict.fromkeys(key for one in sizes for key in one)
        kept = set(nlargest(_HOLDERS_OF_ENDED // len(walks), keys, key=importance))
        self._unchanged |= {(h.path, h.type): h for h in walks[-1].holders if (h.path, h.type) not in kept}
        self._walks = [
            w._replace(holders=tuple(h for h in w.holders if (h.path, h.type) in kept)) for w in walks
        ]

    def life(self) -> Life:
        """Its walks also have the sum of what is unchanged in each container, so that its size is whole."""
        walks = self._walks
        paths = {holder.path for walk in walks for holder in walk.holders}
        containers = {path[:length] for path in paths for length in range(2, len(path) + 1)}
        counts, sizes = Counter[Path](), Counter[Path]()
        for holder in self._unchanged.values():
            path = holder.path
            while path and path not in containers:
                path = path[:-1]
            counts[path] += holder.count
            sizes[path] += holder.bytes
        rest = tuple(Holder(path, OVERFLOW, count=counts[path], bytes=sizes[path]) for path in sizes if path)
        heap = Heap(self.pid, True, tuple(walk._replace(holders=walk.holders + rest) for walk in walks))
        return Life(heap, self.first_round, self.last_round)


def _holders_in(lives: Iterable[Life]) -> int:
    return sum(len(walk.holders) for life in lives for walk in life.heap.walks)


def _growth(life: Life) -> int:
    """Over the later half of its walks."""
    walks = life.heap.walks
    return total(walks[-1].holders, "bytes") - total(walks[(len(walks) - 1) // 2].holders, "bytes")


class HeapHistory:
    """All that is kept of a service's rounds."""

    def __init__(self) -> None:
        self._series = Series()
        self._running: dict[str, _Running] = {}
        self._ended: list[Life] = []
        #: The processes that could not be walked in the last round, and the latest cause of a lasting gap.
        self._failing: set[int] = set()
        self._problem = ""
        self._latest = Profile()

    def has_failed(self, pid: int) -> bool:
        """Whether it is a Python process that the last round could not walk."""
        return pid in self._failing

    def add_answers(self, tree: ProcessTree) -> None:
        """Takes in what the processes answered to `heap`."""
        now, profile = time.time_ns(), tree.profile()
        if not profile.heaps:
            raise ControlError(f"no heap of process {tree.root} was walked.")
        sightings = []
        for heap in profile.heaps:
            process, walk = Process.of(heap.pid), heap.walks[-1]
            # One that has ended since its walk counts as newly started.
            started_ns = time.time_ns() - int(process.age * 1e9) if process.is_running else now
            sightings.append(Sighting(tree.replies[heap.pid]["key"], heap.pid, started_ns, walk))
        known = {one.pid for one in self._running.values()}
        absent = (item for item in tree.absent.items() if item[0] in known or python_command_of(item[0]))
        self.add(profile, sightings, {pid: cause_of(error, pid) for pid, error in absent})

    def add(self, profile: Profile, sightings: Sequence[Sighting], failures: Mapping[int, str]) -> None:
        """Takes in a round. `failures` has the cause for each process that was there and was not walked."""
        series, keys = self._series, {one.key for one in sightings}
        for key, process in list(self._running.items()):
            if process.pid in failures:
                process.last_round = series.rounds
            elif key not in keys:
                is_long = is_long_lived(process.life(), series)
                process.shorten(_MOST_WALKS if is_long else _MOST_WALKS_OF_BRIEF)
                self._ended.append(self._running.pop(key).life())
        new = [one for one in sightings if one.key not in self._running]
        self._running |= {one.key: _Running(one, series.rounds) for one in new}
        share = _RUNNING_HOLDERS // (2 * _MOST_WALKS * len(self._running))  # `life` adds about as many again
        for one in sightings:
            most_holders = min(max(share, _FEWEST_IN_WALK), _MOST_IN_WALK)
            self._running[one.key].add(one.walk, series.rounds, most_holders)
        # A worker that is starting or exiting fails once, which is no gap in what is seen of the service.
        lasting = self._failing & failures.keys()
        self._problem = next((f"process {pid} {failures[pid]}" for pid in lasting), self._problem)
        self._failing, self._latest = set(failures), profile
        self._series = series._replace(
            rounds=series.rounds + 1,
            started_ns=series.started_ns or min(one.walk.at_ns for one in sightings),
            processes=series.processes + len(new),
            missed=series.missed + len(lasting),
        )
        self._thin_ended()

    def _thin_ended(self) -> None:
        """Keeps the processes of ever fewer rounds, and all of each, so that they stand for the service."""
        while len(self._ended) > _MOST_ENDED or _holders_in(self._ended) > _ENDED_HOLDERS:
            series = self._series
            spared = (*self._ended[-_RECENT_ENDED:], *nlargest(_LARGEST_ENDED, self._ended, key=_growth))
            ids = set(map(id, spared))
            kept = [life for life in self._ended if id(life) in ids or series.sampled_rounds(life)]
            if len(kept) < len(self._ended):
                self._ended = kept
            elif 2 * _FEWEST_SAMPLED * series.stride <= series.rounds - series.sampled_from:
                self._series = series._replace(stride=2 * series.stride)
            elif series.sampled_from + series.stride < series.rounds:
                self._series = series._replace(sampled_from=series.sampled_from + series.stride)
            else:
                del self._ended[0]

    def profile(self) -> Profile:
        """Returns the last round's profile, with the series."""
        lives = (*self._ended, *(process.life() for process in self._running.values()))
        series, (first, *others) = self._series._replace(lives=lives), self._latest.heaps
        profile = replace(self._latest, heaps=(first._replace(series=series), *others))
        if not series.missed:
            return profile
        missed = f"Walks failed again and again: {series.missed:,} in {series.rounds:,} rounds."
        return profile.with_notes((*profile.notes, Code.WALK_FAILED.note(f"{missed} Last, {self._problem}")))
