"""`garbage`: cycles that nothing refers to, and that were waiting for the collector at the peak."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...analysis.grouping import sorted_into, total
from ...analysis.holders import other_holder
from ...reports.formatting import counted, size_text
from ...reports.sections.holder_words import path_text
from ...runtime.profile import Holder, Path
from ...runtime.profile.holders import CYCLE_GROUPS, FROZEN_GROUP, UNTRAVERSABLE_GROUP, under
from ..case import Case, room_of
from ..course import Curve
from ..proposal import Proposal
from ..wording import short_type

#: A walk that finds this share of the garbage's bytes still in use has seen it before it was dropped.
_IN_USE_SHARE = 0.25
_FEW_CYCLES = 2
_REMEDIES = {
    FROZEN_GROUP: "Frozen cycles are never freed. Call `gc.collect()` before `gc.freeze()`.",
    UNTRAVERSABLE_GROUP: "The collector cannot see this cycle. Clear that reference after each use.",
}


def _gain(case: Case, holders: Sequence[Holder], cycles: int) -> Curve:
    """Returns the garbage at each moment. There is none while the same objects are still in use."""
    course, size = case.course, total(holders, "bytes")
    gain = [alive * room_of(holders) / size for alive in course.beyond_others(holders)]
    if not course.knows(holders):
        return course.constant(room_of(holders))
    sites = {holder.origin.place for holder in holders if holder.origin}

    def in_use(some: Sequence[Holder]) -> int:
        return sum(
            h.bytes for h in some if h.origin and h.origin.place in sites and h.path[0] not in CYCLE_GROUPS
        )

    usual, last_ns = in_use(case.holders) / len(case.walks), max(walk.at_ns for walk in case.walks)
    for before, after in (pair for heap in case.profile.heaps for pair in pairwise(heap.walks)):
        has_garbage = total(under(before.holders, holders[0].path[:2]), "bytes") > _IN_USE_SHARE * size
        # One or two large structures may have been made, used and dropped between the walks.
        was_in_use = cycles <= _FEW_CYCLES or in_use(before.holders) - usual > _IN_USE_SHARE * size
        if not has_garbage and was_in_use and after.at_ns <= last_ns:
            start, end = course.moment_of(before.at_ns), course.moment_of(after.at_ns)
            gain[1:end] = [0.0] * len(gain[1:end]) if start <= end else gain[1:end]
    return gain


def _change(case: Case, start: Path, holders: Sequence[Holder]) -> str:
    if start[0] in _REMEDIES:
        return _REMEDIES[start[0]]
    name = start[1].strip()
    if library := case.library_of(name) if "." in name else "":
        return f"The cycle is inside {library}. Call `gc.collect()` after each use, or try a later release."
    if any(walk.is_collector_off for walk in case.walks):
        return (
            "The collector is off. Clear that reference when you are done with each, or call `gc.collect()`."
        )
    return (
        "Clear that reference when you are done with each, make it a `weakref`, or call `gc.collect()` then."
    )


def find(case: Case) -> Iterator[Proposal]:
    garbage = (holder for holder in case.holders if holder.path[0] in CYCLE_GROUPS and holder.path[1:])
    for start, holders in sorted_into(garbage, lambda holder: holder.path[:2]).items():
        if room_of(holders) < case.least / 2:
            continue
        name, firsts = short_type(start[1].strip()), [holder for holder in holders if holder.path == start]
        count = sum(holder.count for holder in firsts if holder.type == start[1].strip())
        cycle = other_holder(firsts, start) or other_holder(holders, start)
        closing = f": {name}{path_text(cycle[2:])} leads back to it" if cycle[2:] else ""
        if count <= _FEW_CYCLES and not any(under(walk.holders, start) for walk in case.running_walks):
            continue  # it was dropped as the program ended
        gain = _gain(case, holders, count)
        cycles = counted(max(round(count * gain[0] / room_of(holders)), 1), "cycle")
        yield Proposal(
            subject=name,
            path=start,
            place=case.place_of(firsts) or case.place_of(holders),
            evidence=f"{size_text(gain[0])} is garbage, in {cycles} through {name}{closing}.",
            change=_change(case, start, holders),
            gain=gain,
            estimated=any(holder.estimated for holder in holders),
            holders=holders,
            frees=[start],
        )
