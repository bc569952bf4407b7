"""What a profile's resident memory was made of, and how far the rows explain it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.merge.memory_sums import total
from ..runtime.profile import PROFILE_KINDS, Balance, Code, Memory, Note, Profile

MB = 1_000_000
#: A part is pointed out from this size and this share of the whole. Less would change nobody's mind.
_LARGE_BYTES, _LARGE_SHARE = 20 * MB, 0.2
#: The rows and the balance are measured apart, so at one moment they may still differ by this size and share.
_SLACK_BYTES, _SLACK_SHARE = 5 * MB, 0.07


def _count(records: Sequence[Memory]) -> int:
    return sum(record.processes for record in records)


def is_large(part: int, whole: int) -> bool:
    return part >= max(_LARGE_BYTES, _LARGE_SHARE * whole)


def counts_native(profile: Profile) -> bool:
    """Whether every process counted native memory, all the time that it counted."""
    return _count(profile.memory) >= max(profile.processes, 1) and all(r.native for r in profile.memory)


class Moment(NamedTuple):
    """Resident memory at the peak or at the end, over the processes that have a part in it."""

    records: list[Memory]
    balance: Balance
    processes: int
    #: Processes that were not running at the peak, and those whose memory was not recorded.
    at_other_times: int
    unknown: int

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
    balance = total(record.peak if measure == "peak" else record.end for record in records)
    count, recorded = _count(records), _count(profile.memory)
    return Moment(records, balance, count, recorded - count, max(profile.processes - recorded, 0))


def peaks_differ(profile: Profile, balance: Balance) -> bool:
    """Whether counted bytes peaked at another time than resident memory, as untouched or kept pages cause."""
    malloc = sum(row.peak_bytes for row in profile.rows if row.kind == "native")
    python = sum(row.peak_bytes for row in profile.rows if not row.is_native)
    missing = max(balance.python - python, 0) + max(balance.malloc - malloc, 0)
    extra = python + malloc - balance.python - balance.malloc - balance.untouched
    return bool(python + malloc) and max(missing, extra) > max(_SLACK_BYTES, _SLACK_SHARE * (python + malloc))


def unexplained(profile: Profile) -> list[Note]:
    """Returns a warning, if native memory was not counted and much of the growth is in no row."""
    if not PROFILE_KINDS[profile.kind].has_lifetimes:
        return []
    without_native = [record for record in profile.memory if not record.native]
    together = [record for record in without_native if record.is_in_peak]
    cases = [(total(r.peak for r in together), sum(r.start for r in together), _count(together), "peak")]
    cases += ((r.peak, r.start, r.processes, "peak") for r in without_native)
    cases += ((r.end, r.start, r.processes, "end") for r in without_native)
    large = [(b.other, n, when) for b, start, n, when in cases if is_large(b.other, b.resident - start)]
    if not large:
        return []
    size, count, when = max(large)
    if count > 1:
        where = f"the {when}s of {count:,} processes"
    else:
        where = f"one process's {when}" if profile.processes > 1 else f"the {when}"
    text = (
        f"~{size / MB:,.0f} MB of resident memory is unexplained at {where}: C libraries' memory was not "
        "counted. Record with --native, or native=True, to see which lines took it."
    )
    return [Code.UNEXPLAINED_MEMORY.note(text)]
