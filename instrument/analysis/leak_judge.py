"""Judges a process's walks: what keeps growing, and whether its footprint agrees.

Only the later half of a run is judged, since start-up is over and caches have filled by then.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from ..runtime.profile import Heap, Holder, Path, Walk
from ..runtime.profile import holders as groups
from ..runtime.profile.holders import GARBAGE_GROUP, OVERHEAD, OWN_GROUP, WALKS_FOR_VERDICT
from .grouping import sums_by_key
from .growth import Cause, History, cause_finder, changes, histories, with_stable_paths
from .leak_findings import LeakFinding, Share, one_for_each_cause

#: Less growth than this over the later half is noise: one request in flight, or one table that resized.
LEAST_GROWTH = 16_000
#: A footprint moves by this much with no cause in the program: Python takes its arenas a MiB at a time.
RESIDENT_NOISE = 2_000_000
#: It takes this many rises to tell a trend from a coincidence.
LEAST_STEPS = 3
#: A process that does less than this share of another's work is no reason to doubt that one's verdict.
MINOR_SHARE = 0.1
#: Containers that take room to spare as they grow. Filling that room is growth, unlike filling an array.
_GROWING_TYPES = ("list", "dict", "set", "str", "bytes", "bytearray", "array.array", "<growth>")
#: An array can gain a page of this size between the reading of the footprint and the walk.
_HUGE_PAGE = 2 << 20
#: While counting, growth is the program's only if at least this share of it was seen to be allocated.
_COUNTED_SHARE = 0.1
#: Cleaning up is brief, so only the last two walks, or those in this last share of the time, can be of it.
_SHUTDOWN_SHARE = 0.1
#: Walks are planned about a tenth of the run apart. A gap of this share means that one had to be skipped.
_LONG_GAP = 0.15
#: Two walks with less than this share of the progress between them saw an idle program, and count as one.
_IDLE_SHARE = 1 / 200
#: A leak never gives much back. A fall of this share of the growth shows a buffer that fills and empties,
#: and growth in a few large steps is believed only if it all but never falls.
LARGEST_FALL, _LARGEST_FALL_OF_STAIRCASE = 1 / 5, 1 / 50
#: A step is a rise if it has this share of an even step's growth, so that a stray object is not one.
_LEAST_RISE = 1 / 10
#: Growth is steady if this share of the steps are rises. Requests come unevenly, so some steps are flat.
RISING_SHARE = 0.6
#: Growth in the two halves of a run is taken for the same trend if their rates are within this factor.
SAME_RATE = 3


class Verdict(NamedTuple):
    """The verdict on one process. Sizes are growth over the whole time, or its `later` half."""

    findings: list[LeakFinding]
    #: What grew and then stopped, or grew for too short a time to tell.
    stopped: list[LeakFinding]
    recent: list[LeakFinding]
    garbage: list[Holder]
    is_too_short: bool
    seconds: float = 0
    later_seconds: float = 0
    footprint: int = 0
    resident: int = 0
    imports: int = 0
    #: The parts of the footprint's growth that are no new memory: copies of shared pages, and arrays filled.
    later_copied: int = 0
    later_filled: int = 0
    #: The rest of it, the holders' growth, and the part of the first that the second does not explain.
    later_resident: int = 0
    later_held: int = 0
    later_unexplained: int = 0
    is_resident_rising: bool = False
    #: For a process with too few walks: its progress after start-up, and its growth since, less imports.
    work: int = 0
    unjudged_growth: int = 0


def is_steady(sizes: Sequence[int], progress: Sequence[int], least: int, earlier_growth: int = 0) -> bool:
    """Whether a size rose from some walk on, in step with the program's progress, and had not stopped."""
    total = sizes[-1] - sizes[0]
    steps = [after - before for before, after in pairwise(sizes)]
    if total < least or min(steps) < -LARGEST_FALL * total:
        return False
    spans = [after - before for before, after in pairwise(progress)]
    rises = [at for at, step in enumerate(steps) if step > _LEAST_RISE * total * spans[at] / sum(spans)]
    # A table that doubles, or a batch now and then, leaves flat steps in between as well as at the end.
    pause = max((after - before - 1 for before, after in pairwise(rises)), default=0)
    if len(steps) - 1 - rises[-1] > pause:
        return False
    if len(rises) >= max(LEAST_STEPS, RISING_SHARE * (len(steps) - rises[0])):
        return True
    is_staircase = pause > 0 and min(steps) >= -_LARGEST_FALL_OF_STAIRCASE * total
    rose_earlier = total / SAME_RATE <= earlier_growth <= SAME_RATE * total
    return is_staircase and len(rises) + rose_earlier >= LEAST_STEPS


def is_one_container(cause: Cause, earlier: Sequence[Holder], later: Sequence[Holder]) -> bool:
    """Whether what no Python object holds grew in size, but hardly in number.

    Without counting, only that tells a container of a running call from lost references.
    """
    first, last = (sum(h.count for h in holders if len(h.path) == 2) for holders in (earlier, later))
    return cause.path[0] in (groups.UNREFERENCED_GROUP, groups.C_CODE_GROUP) and last - first < LEAST_STEPS


def _held_bytes(walk: Walk) -> int:
    return sum(holder.bytes for holder in walk.holders if holder.path[0] != OWN_GROUP)


def _bytes_by_path(walk: Walk) -> Counter[Path]:
    return sums_by_key((h.path, h.bytes) for h in walk.holders if h.path[0] not in (OWN_GROUP, GARBAGE_GROUP))


def _before_shutdown(heap: Heap) -> list[Walk]:
    """Returns the walks from before the program began to clean up.

    Cleaning up frees what had grown, or hands it to other holders, as cancelling asyncio's tasks does. In the
    last walks, that would make a leak look as if it had stopped.
    """
    running = [walk for walk in heap.walks if not walk.is_at_exit] or [heap.walks[0]]
    if not heap.walks[-1].is_at_exit:
        return running
    by_path = list(map(_bytes_by_path, running))
    held = [sizes.total() for sizes in by_path]
    ending = heap.walks[-1].at_ns - _SHUTDOWN_SHARE * (heap.walks[-1].at_ns - running[0].at_ns)
    for end in range(LEAST_STEPS + 2, len(running)):
        last = held[end - LEAST_STEPS - 1 : end]
        was_rising = last == sorted(last) and last[0] + LEAST_GROWTH < last[-1]
        is_late = end >= len(running) - 2 or running[end].at_ns > ending
        still_held = ((by_path[end - 1] & sizes).total() for sizes in by_path[end:])
        if was_rising and is_late and max(still_held) < last[-2]:
            return running[:end]
    return running


def _later_walks(heap: Heap, ready_ns: int) -> list[Walk]:
    """Returns the walks that are judged: those of the later half of the work that came after `ready_ns`."""
    running = [walk for walk in _before_shutdown(heap) if walk.at_ns >= ready_ns] or [heap.walks[-1]]
    distinct = [running[-1]]
    for walk in reversed(running[:-1]):
        if distinct[0].progress - walk.progress > _IDLE_SHARE * running[-1].progress:
            distinct.insert(0, walk)
    later = [walk for walk in distinct if 2 * walk.progress >= running[-1].progress]
    after_start = [walk for walk in distinct if walk is not running[0]]
    later = max(later, after_start[-WALKS_FOR_VERDICT:], key=len)
    return [running[0], running[-1]] if ready_ns and len(later) <= LEAST_STEPS else later


def _progress_before(heap: Heap, time_ns: int) -> int:
    return max((walk.progress for walk in heap.walks if walk.at_ns < time_ns), default=0)


def _end_of_startup(heap: Heap, others: Sequence[Heap], is_launched: bool) -> int:
    """Returns when a launched program's first process left the work to others, or 0 if it did not.

    Loading is most of what such a master ever does, so what it loaded until then would look like a leak.
    """
    first, last = heap.walks[0], heap.walks[-1]
    workers = [other.walks for other in others if first.at_ns < other.walks[0].at_ns < last.at_ns]
    work = [walks[-1].progress for walks in workers]
    begun = (walks[0].at_ns for walks in workers if walks[-1].progress >= MINOR_SHARE * max(work))
    ready_ns = min(begun, default=0)
    return (
        ready_ns
        if (is_launched or last.is_at_exit) and 2 * sum(work) > _progress_before(heap, ready_ns)
        else 0
    )


def _filled(first: Walk, later: Walk) -> int:
    """Returns how much was written meanwhile to blocks that had been allocated before."""
    before, after = (
        sum(holder.untouched for holder in walk.holders if holder.type not in _GROWING_TYPES)
        for walk in (first, later)
    )
    freed = max(_held_bytes(first) - _held_bytes(later), 0)
    return max(before - after - freed, 0)


def new_memory(first: Walk, later: Walk) -> int:
    """Returns the growth of the footprint, less the pages that were copied or filled."""
    copied = max(first.inherited - later.inherited, 0)
    growth = later.footprint - first.footprint
    filled = _filled(first, later)
    return growth - min(copied + filled + min(filled, _HUGE_PAGE), max(growth, 0))


def _imported_bytes(walk: Walk) -> int:
    return sum(holder.bytes for holder in walk.holders if holder.origin and holder.origin.importing)


class _Judge:
    """Judges one heap by its first walk, those of the later half, and its last. Some may be the same."""

    def __init__(self, heap: Heap, least: int, ready_ns: int) -> None:
        later = _later_walks(heap, ready_ns)
        self._pid, self._has_startup = heap.pid, bool(ready_ns)
        self._work = heap.walks[-1].progress - (later[0].progress if ready_ns and len(later) == 2 else 0)
        self._cause_of = cache(cause_finder(later[0], later[-1]))
        self._walks = with_stable_paths([heap.walks[0], *later, heap.walks[-1]], later[-1], self._cause_of)
        self._later = later = self._walks[1:-1]
        self._least = least
        self._is_collector_off = all(walk.is_collector_off for walk in later)
        self._progress = [walk.progress for walk in later]
        #: The share of the run that came after the last judged walk.
        self._unwalked_share = 1 - later[-1].progress / max(heap.walks[-1].progress, 1)
        self._is_too_short = len(later) <= LEAST_STEPS or self._unwalked_share > 0.5
        self._resident = [new_memory(later[0], walk) for walk in later]
        self._is_resident_rising = self._is_steady(self._resident, RESIDENT_NOISE)
        # Imports are start-up, however late they come, unless they go on and on.
        self._counts_imports = self._is_steady(list(map(_imported_bytes, later)), RESIDENT_NOISE)
        # A program can also do all its work under an import, as a script does that another file imports.
        new_modules = sum(after.modules != before.modules for before, after in pairwise(later))
        self._is_importing = 2 * new_modules >= len(later) - 1
        windows = {walk.counting_since_ns for walk in self._walks[:-1]}
        self._is_counted = len(windows) == 1 and 0 not in windows
        #: The index of the walk at which the figures end: the one at exit, or the one before it.
        self._end = -1

    def _is_steady(self, sizes: Sequence[int], least: int) -> bool:
        return not self._is_too_short and is_steady(sizes, self._progress, least)

    def _keeps_growing(self, cause: Cause, history: History) -> bool:
        least = RESIDENT_NOISE if _only_estimates_grew(history) else self._least
        earlier = history.sizes[1] - history.sizes[0]
        if self._is_too_short or _later_growth(history) < least:
            return not self._is_too_short and self._gains_at_every_walk(cause, history)
        # The last walk can show that a flat step just before it was only a pause.
        to_exit = [*self._progress, self._walks[-1].progress]
        if to_exit[-1] > to_exit[-2] and is_steady(history.sizes[1:], to_exit, least, earlier):
            return True
        # After a long gap with no walk, it can also show that the growth had stopped.
        last_step = abs(history.sizes[-1] - history.sizes[-2])
        has_stopped = self._unwalked_share > _LONG_GAP and last_step < least
        return not has_stopped and is_steady(history.sizes[1:-1], self._progress, least, earlier)

    def _gains_at_every_walk(self, cause: Cause, history: History) -> bool:
        """Whether it gained objects each time, however few. Noise falls as often as it rises."""
        is_distinct = cause.path[0] != groups.SMALL_GROUP and not _only_estimates_grew(history)
        has_enough = self._least == LEAST_GROWTH and len(self._later) >= WALKS_FOR_VERDICT
        return is_distinct and has_enough and all(a < b for a, b in pairwise(history.sizes[1:-1]))

    def _is_programs(self, history: History) -> bool:
        """False for growth that was not counted although counting was on, as with aprof's objects."""
        before, after = (sum(h.bytes for h in history.holders[at] if h.origin) for at in (0, -2))
        growth = history.sizes[-2] - history.sizes[0]
        return not self._is_counted or after - before >= _COUNTED_SHARE * growth

    def _can_leak(self, holder: Holder, with_imports: bool = False) -> bool:
        is_import = holder.origin is not None and holder.origin.importing and not self._counts_imports
        is_import &= not with_imports
        will_go = holder.path[0] == GARBAGE_GROUP and not self._is_collector_off
        return holder.path[0] not in (OWN_GROUP, groups.INTERPRETER_GROUP) and not is_import and not will_go

    def _growing(self) -> dict[Cause, History]:
        can_leak = partial(self._can_leak, with_imports=not self._is_importing)
        found = histories(self._walks, self._cause_of, can_leak)
        found = {cause: history for cause, history in found.items() if self._is_programs(history)}
        growing = {cause: history for cause, history in found.items() if self._keeps_growing(cause, history)}
        # A block that doubles looks flat between doublings, while resident memory rises as it fills. So a
        # holder that never shrinks and has no more objects is blamed for a notable part of such a rise.
        explained = OVERHEAD * sum(map(_later_growth, growing.values()))
        unexplained = self._resident[-1] - self._resident[0] - explained
        if self._is_resident_rising and unexplained > RESIDENT_NOISE:
            for cause, history in found.items():
                never_falls = history.sizes[:-1] == sorted(history.sizes[:-1])
                objects = [sum(holder.count for holder in history.holders[index]) for index in (1, -2)]
                if never_falls and objects[0] == objects[1] and _later_growth(history) > unexplained / 5:
                    growing[cause] = history
        return growing

    def _finding(self, cause: Cause, history: History) -> LeakFinding:
        later, early = _later_growth(history), history.sizes[1] - history.sizes[0]
        before, since = self._progress[0], self._progress[-1] - self._progress[0]
        was_as_fast = 0 <= early * since <= SAME_RATE * later * before
        grown = changes(history.holders[0 if was_as_fast else 1], history.holders[self._end])
        rate = later / max(self._later[-1].at_ns - self._later[0].at_ns, 1) * 1e9
        is_one = is_one_container(cause, history.holders[1], history.holders[-2])
        size, shares = history.sizes[self._end], [Share(self._pid)]
        return LeakFinding(cause, grown, rate, size, _was_freed(history), is_one, shares)

    def _others(self, explained: Collection[Cause]) -> tuple[list[LeakFinding], list[LeakFinding]]:
        """Returns the large growth that was not steady: what has stopped, and what may just have begun."""
        found = histories(
            self._walks,
            cause_finder(self._walks[0], self._walks[self._end]),
            lambda holder: self._can_leak(holder) and self._cause_of(holder) not in explained,
        )
        stopped, recent = list[LeakFinding](), list[LeakFinding]()
        for cause, history in found.items():
            sizes = history.sizes[: len(history.sizes) + self._end + 1]
            is_large = sizes[-1] - sizes[0] >= RESIDENT_NOISE / 2
            if is_large and cause.path != (groups.SMALL_GROUP,) and self._is_programs(history):
                # Growth is recent if the last two steps rose by far more than the size had varied before.
                before = sizes[1:-3]
                if self._has_startup and self._is_too_short:
                    is_new = sizes[-1] - sizes[1] > RESIDENT_NOISE / 2
                elif self._is_too_short or not before:
                    is_new = True
                else:
                    is_new = sizes[-1] - sizes[-3] > max(RESIDENT_NOISE / 2, 4 * (max(before) - min(before)))
                grown = changes(history.holders[0], history.holders[self._end])
                (recent if is_new else stopped).append(
                    LeakFinding(cause, grown, size=sizes[-1], shares=[Share(self._pid)])
                )
        return one_for_each_cause(stopped), one_for_each_cause(recent)

    def verdict(self) -> Verdict:
        growing = self._growing()
        # What a function kept in its locals is gone at exit. The figures then end at the walk before.
        before_exit, at_exit = map(_held_bytes, self._walks[-2:])
        if any(map(_was_freed, growing.values())) or at_exit < before_exit / 2:
            self._end = -2
        findings = one_for_each_cause([self._finding(*item) for item in growing.items()])
        first, last, later = self._walks[0], self._walks[self._end], self._later
        held = list(map(_held_bytes, later))
        garbage = ([h for h in walk.holders if h.path[0] == GARBAGE_GROUP] for walk in (first, last))
        later_resident = self._resident[-1] - self._resident[0]
        since = later[0] if self._has_startup else first
        leaked_in_imports = sum(
            h.bytes for one in findings for h in one.holders if h.origin and h.origin.importing
        )
        imports = _imported_bytes(last) - _imported_bytes(first) - leaked_in_imports
        copied = later[0].inherited - later[-1].inherited if later[-1].is_fork else 0
        return Verdict(
            findings,
            *self._others(growing),
            [] if self._is_collector_off else changes(*garbage),
            self._is_too_short,
            (last.at_ns - first.at_ns) / 1e9,
            (later[-1].at_ns - later[0].at_ns) / 1e9,
            last.footprint - first.footprint,
            last.resident - first.resident,
            0 if self._counts_imports else imports,
            max(min(copied, later[-1].footprint - later[0].footprint), 0),
            _filled(later[0], later[-1]),
            later_resident,
            held[-1] - held[0],
            int(later_resident - OVERHEAD * (max(held) - held[0])),
            self._is_resident_rising,
            self._work,
            last.footprint - since.footprint - (_imported_bytes(last) - _imported_bytes(since)),
        )


def _later_growth(history: History) -> int:
    return history.sizes[-2] - history.sizes[1]


def _only_estimates_grew(history: History) -> bool:
    before, after = (
        sum(h.bytes for h in history.holders[at] if not h.estimated and h.type != groups.HEADERS_TYPE)
        for at in (1, -2)
    )
    return after <= before and any(holder.estimated for holder in history.holders[-2])


def _was_freed(history: History) -> bool:
    """Whether a good part of the growth was gone by the walk at exit."""
    return history.sizes[-1] < history.sizes[-2] - _later_growth(history) / 4


def judge(heap: Heap, least: int = LEAST_GROWTH, ready_ns: int = 0) -> Verdict:
    return _Judge(heap, least, ready_ns).verdict()


def judge_program(heaps: Sequence[Heap], is_launched: bool = False) -> list[Verdict]:
    """Returns a verdict on each of a program's processes. A walk at exit also shows that it `is_launched`."""
    leader = min(heaps, key=lambda heap: heap.walks[0].at_ns, default=None)
    ready_ns = _end_of_startup(leader, heaps, is_launched) if leader else 0
    return [judge(heap, ready_ns=ready_ns if heap is leader else 0) for heap in heaps]
