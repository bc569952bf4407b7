"""The peak of many processes: only those that were alive together can have held memory together."""

from collections.abc import Mapping
from typing import NamedTuple

from ..profile.profile import Profile

_NEVER = 2**63


class Span(NamedTuple):
    """When a process was measured, and the most that it held."""

    started_ns: int
    ended_ns: int
    peak_bytes: int

    @classmethod
    def of(cls, profile: Profile, has_known_end: bool = True) -> "Span":
        """Without a known end, a process may have held its memory beside any that started later."""
        starts = [memory.started_ns for memory in profile.memory if memory.started_ns]
        ends = [memory.ended_ns for memory in profile.memory]
        ended_ns = max([profile.started_ns + round(profile.elapsed * 1e9), *ends])
        peak_bytes = sum(row.peak_bytes for row in profile.rows)
        return cls(min([profile.started_ns, *starts]), ended_ns if has_known_end else _NEVER, peak_bytes)


def outside_peak(spans: Mapping[str, Span]) -> set[str]:
    """Those that were not alive at the moment when the peaks of the living had the largest sum."""
    starts = [(span.started_ns, False, span.peak_bytes) for span in spans.values()]
    ends = [(span.ended_ns, True, -span.peak_bytes) for span in spans.values()]
    held, most, moment = 0, -1, 0
    for at, is_end, change in sorted(starts + ends):
        held += change
        if not is_end and held >= most:
            most, moment = held, at
    return {name for name, span in spans.items() if not span.started_ns <= moment <= span.ended_ns}
