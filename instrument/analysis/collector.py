"""Judges whether the garbage collector matters in any process, and why."""

from enum import Enum, auto
from typing import NamedTuple

from ..runtime.merge.parts import collecting_share
from ..runtime.profile import Profile, is_incomplete, statistics
from .grouping import total
from .processes import ProcessPart, processes_of

#: Tuning the collector is not worth it below this share of the time, or below a pause that users notice.
HARMLESS_SHARE, HARMLESS_PAUSE_NS = 0.05, 50_000_000
#: A heap counts as steady while it has this share of its most objects, since requests come and go on top.
_STEADY_SHARE = 0.8


class Outcome(Enum):
    MATTERS = auto()
    HARMLESS = auto()
    #: Part of the run was not counted.
    INCOMPLETE = auto()
    #: The sum has only an average, which one process may have had all of.
    ONLY_AVERAGE = auto()


class CollectorVerdict(NamedTuple):
    outcome: Outcome
    #: The process that suffered most, and whether there were others to choose from.
    worst: ProcessPart
    has_others: bool
    saw_full_collection: bool
    #: The causes, each in objects, or 0 if it is not one: a large heap that each full collection goes over
    #: again, cycles that only the collector freed, and objects that outlived a collection.
    steady_heap: int = 0
    cycles: int = 0
    survivors: int = 0
    #: How many of those survivors imports made.
    imported: int = 0


def paused_ns(profile: Profile) -> int:
    return total(profile.pauses, "total_ns")


def worst_ns(profile: Profile) -> int:
    return max((pauses.worst_ns for pauses in profile.pauses), default=0)


def percentiles(profile: Profile, generation: int | None = None) -> list[int | None]:
    """Returns the p50 and p99 of pauses, in nanoseconds, rounded up to two figures. None if not recorded."""
    prefix = statistics.PAUSE if generation is None else f"{statistics.PAUSE} {generation}"
    lengths = statistics.histogram(profile.statistics, prefix)
    pauses = profile.pauses if generation is None else [profile.pauses[generation]]
    if lengths.total() < sum(one.collections for one in pauses):  # a file of version 1 has no histogram
        return [None, None]
    worst = max((one.worst_ns for one in pauses), default=0)
    return [found and min(found, worst) for found in (statistics.quantile(lengths, p) for p in (50, 99))]


def _worst_process(found: list[ProcessPart]) -> ProcessPart:
    """Returns the process that suffered most. A brief helper's large share of next to no time is ignored."""
    most = max(paused_ns(part.profile) / max(part.profile.processes, 1) for part in found)
    busy = [part for part in found if paused_ns(part.profile) >= min(most / 10, HARMLESS_PAUSE_NS)]
    worst = max(busy, key=lambda part: collecting_share(part.profile))
    longest = max(found, key=lambda part: worst_ns(part.profile))
    is_harmless = collecting_share(worst.profile) <= HARMLESS_SHARE
    return longest if is_harmless and worst_ns(longest.profile) >= HARMLESS_PAUSE_NS else worst


def _saw_full_collection(profile: Profile) -> bool:
    has_pause = profile.pauses and profile.pauses[-1].collections
    return bool(has_pause or statistics.histogram(profile.statistics, statistics.HEAP))


def _steady_heap(profile: Profile) -> int:
    """Returns the heap's objects, if most of the cost is from going over that same heap again, or else 0."""
    sizes = statistics.histogram(profile.statistics, statistics.HEAP)
    if not sizes:
        return 0
    largest, full = max(sizes), profile.pauses[-1]
    is_incremental = sizes.total() > full.collections
    is_by_pause = collecting_share(profile) <= HARMLESS_SHARE and full.worst_ns == worst_ns(profile)
    if not (is_incremental or is_by_pause or 2 * full.total_ns >= paused_ns(profile)):
        return 0
    steady = {size: passes for size, passes in sizes.items() if size >= _STEADY_SHARE * largest}
    examined, examined_steady = (sum(size * n for size, n in one.items()) for one in (sizes, steady))
    is_level = sum(steady.values()) >= 3 and 2 * examined_steady >= examined
    was_there = 2 * sum(row.survived for row in profile.rows) < min(sizes)
    return largest if is_level or was_there else 0


def judge_collector(profile: Profile) -> CollectorVerdict:
    parts = processes_of(profile) or [ProcessPart("", profile)]
    worst = _worst_process(parts)
    own, share = worst.profile, collecting_share(worst.profile)
    matters = share > HARMLESS_SHARE or worst_ns(own) >= HARMLESS_PAUSE_NS
    if is_incomplete(profile.notes):
        outcome = Outcome.INCOMPLETE
    elif not matters and not profile.parts and share * own.processes > HARMLESS_SHARE:
        outcome = Outcome.ONLY_AVERAGE
    else:
        outcome = Outcome.MATTERS if matters else Outcome.HARMLESS
    saw_full = _saw_full_collection(own if matters else profile)
    verdict = CollectorVerdict(outcome, worst, len(parts) > 1, saw_full)
    if not matters:
        return verdict
    survived, heap = total(own.rows, "survived"), _steady_heap(own)
    collected = sum(row.collected for row in own.rows if row.counts_objects)
    if collected and (collected >= survived or (heap and collected >= heap)):
        return verdict._replace(steady_heap=heap, cycles=collected)
    imported = sum(row.survived for row in own.rows if row.importing)
    return verdict._replace(steady_heap=heap, survivors=0 if heap else survived, imported=imported)
