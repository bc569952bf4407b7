"""A program's footprint at one moment, with each page once, and what it was made of."""

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.merge.memory_sums import total
from ..runtime.profile import PROFILE_KINDS, Balance, Code, Memory, Note, Profile, Walk
from .kept_memory import kept_by_allocators

MB = 1_000_000
#: A part is pointed out from this size and this share of the whole. Less would change nobody's mind.
_LARGE_BYTES, _LARGE_SHARE = 20 * MB, 0.2
#: The processes' own figures and their joint footprint are read apart, so they may differ by this much.
_NOISE, _NOISE_SHARE = 2 * MB, 0.02


def _count(records: Sequence[Memory]) -> int:
    return sum(record.processes for record in records)


def is_large(part: int, whole: int) -> bool:
    return part >= max(_LARGE_BYTES, _LARGE_SHARE * whole)


def counts_native(profile: Profile) -> bool:
    """Whether every process counted native memory, all the time that it counted."""
    return _count(profile.memory) >= max(profile.processes, 1) and all(r.native for r in profile.memory)


def _counted_by_none(sizes: Sequence[Balance | Walk], is_one_moment: bool) -> int:
    """Returns the pages that processes borrow, and that none of them counts.

    Their maker is not in the profile, or has copied or freed them. Only sizes of one moment show the latter.
    """
    lent = sum(max(size.shared - size.borrowed, 0) if is_one_moment else size.footprint for size in sizes)
    return max(max((size.borrowed for size in sizes), default=0) - lent, 0)


def _sum_of(balances: Sequence[Balance], is_one_moment: bool) -> Balance:
    whole = total(balances)
    return whole._replace(before=whole.before + _counted_by_none(balances, is_one_moment))


def _at_peak(records: Sequence[Memory]) -> Balance:
    whole = _sum_of([record.in_peak for record in records], is_one_moment=False)
    # The joint footprint also has the pages that a worker has copied without yet having noticed.
    joint = {record.joint_ns: record.joint_footprint for record in records if record.is_joint}
    seen = sum(record.joint.footprint for record in records if record.is_joint and record.joint_ns)
    rest = max(sum(joint.values()) - seen, 0)
    if whole.borrowed and rest > max(_NOISE, _NOISE_SHARE * whole.footprint):
        return whole._replace(copied=whole.copied + rest)
    return whole._replace(kept=whole.kept + rest)


def _at_end(profile: Profile) -> Balance:
    whole = _sum_of([record.end for record in profile.memory], profile.is_window or profile.is_cumulative)
    # A walk also finds what allocators keep of the memory from before the start.
    walks = [heap.walks[-1] for heap in profile.heaps if not heap.walks[-1].is_at_peak]
    found = min(max(sum(map(kept_by_allocators, walks)) - whole.kept, 0), whole.before)
    return whole._replace(before=whole.before - found, kept=whole.kept + found)


class Moment(NamedTuple):
    """The footprint at the peak or at the end, over the processes that have a part in it."""

    records: list[Memory]
    balance: Balance
    processes: int
    #: Processes that were not running at the peak, and those whose memory was not recorded.
    at_other_times: int
    unknown: int

    @property
    def is_joint(self) -> bool:
        """Whether the processes' peak was measured together, so that it is not a sum of their own."""
        moments = {record.joint_ns if record.is_joint else 0 for record in self.records}
        return len(moments) == 1 and 0 not in moments

    @property
    def ran_apart(self) -> bool:
        """Whether one process had ended before another began."""
        return max(r.started_ns for r in self.records) > min(r.ended_ns for r in self.records)

    @property
    def ran_together(self) -> bool:
        """False also if a record stands for several processes, since it does not say when each ran."""
        return not self.ran_apart and self.processes == len(self.records)


def moment(profile: Profile, measure: str) -> Moment:
    """Returns the moment of the "peak", or for any other measure the end."""
    records = [record for record in profile.memory if record.is_in_peak or measure != "peak"]
    balance = _at_peak(records) if measure == "peak" else _at_end(profile)
    count, recorded = _count(records), _count(profile.memory)
    return Moment(records, balance, count, recorded - count, max(profile.processes - recorded, 0))


def footprint_when_walked(profile: Profile) -> int:
    """Returns the footprint of the processes at their last walks."""
    walks = [heap.walks[-1] for heap in profile.heaps]
    is_one_moment = not any(walk.is_at_exit or walk.is_at_peak for walk in walks)
    return sum(walk.footprint for walk in walks) + _counted_by_none(walks, is_one_moment)


class Footprint(NamedTuple):
    """A program's footprint in bytes. What is None was not recorded."""

    start: int | None
    peak: int | None
    end: int | None
    #: The most that stood beside it in pages of files. Forks map the same files, so it is one process's.
    file_backed: int | None


def footprint_of(profile: Profile) -> Footprint:
    if not any(record.end.resident for record in profile.memory):
        files = max((heap.walks[-1].file_backed for heap in profile.heaps), default=None)
        return Footprint(None, None, footprint_when_walked(profile) or None, files)
    peak, end = (moment(profile, measure).balance for measure in ("peak", "live"))
    first = min(profile.memory, key=lambda record: record.started_ns)
    # A launched program begins as one process, and a recording with all that are there.
    start = sum(r.start_footprint for r in profile.memory if r is first or not r.has_family)
    return Footprint(start, peak.footprint, end.footprint, max(r.most_file_backed for r in profile.memory))


def unexplained(profile: Profile) -> list[Note]:
    """Returns a warning, if native memory was not counted and much of the growth is in no row."""
    if not PROFILE_KINDS[profile.kind].has_lifetimes:
        return []
    without_native = [record for record in profile.memory if not record.native]
    together = [record for record in without_native if record.is_in_peak]
    start = sum(record.start_footprint for record in together)
    cases = [(total(record.in_peak for record in together), start, _count(together), "peak")]
    cases += ((r.peak, r.start_footprint, r.processes, "peak") for r in without_native)
    cases += ((r.end, r.start_footprint, r.processes, "end") for r in without_native)
    large = [(b.other, n, when) for b, start, n, when in cases if is_large(b.other, b.footprint - start)]
    if not large:
        return []
    size, count, when = max(large)
    if count > 1:
        where = f"the {when}s of {count:,} processes"
    else:
        where = f"one process's {when}" if profile.processes > 1 else f"the {when}"
    text = (
        f"~{size / MB:,.0f} MB of the footprint is unexplained at {where}: C libraries' memory was not "
        "counted. Record with --native, or native=True, to see which lines took it."
    )
    return [Code.UNEXPLAINED_MEMORY.note(text)]
