"""Turns the core's record of resident memory into a `Memory`. The core's memory_record.h has its layout."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ..profile import ROW_KINDS, Balance, Memory, Row

LAYOUT = struct.Struct("=276q")
#: A nested window does not measure what allocators add by rounding up, so it allows a quarter for that.
_OVERHEAD = 1.25


class Measurements(NamedTuple):
    resident: int
    python: int
    malloc: int
    untouched_python: int
    untouched_malloc: int
    untouched_elsewhere: int
    held: int
    own: int

    def balance(self, before: int, native: bool) -> Balance:
        python = max(self.python - self.untouched_python, 0)
        malloc = max(self.malloc - self.untouched_malloc, 0)
        # If the blocks add up to more than the allocators have resident, the excess has not been touched.
        # `held` is negative if the allocators have given back memory from before the start.
        hidden = min(max(python + malloc - self.held, 0), self.untouched_elsewhere, python + malloc)
        share = hidden * python // max(python + malloc, 1)
        python, malloc = python - share, malloc - (hidden - share)
        untouched = self.python - python
        if not native:
            return Balance.fitted(self.resident, before, python, 0, self.held - malloc, self.own, untouched)
        untouched += self.malloc - malloc
        return Balance.fitted(self.resident, before, python, malloc, self.held, self.own, untouched)


class Record(NamedTuple):
    is_native: int
    start: int
    peak: Measurements
    end: Measurements
    step_ns: int
    points: Sequence[int]

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record":
        numbers, size = LAYOUT.unpack(data), len(Measurements._fields)
        peak, end = (Measurements(*numbers[at : at + size]) for at in (2, 2 + size))
        step_ns, count, *points = numbers[2 + 2 * size :]
        return cls(numbers[0], numbers[1], peak, end, step_ns, points[:count])

    def to_bytes(self) -> bytes:
        numbers = (*self[:2], *self.peak, *self.end, self.step_ns, len(self.points), *self.points)
        return LAYOUT.pack(*numbers, *[0] * (LAYOUT.size // 8 - len(numbers)))

    def memory(self, outline: Memory) -> Memory:
        """Fills in `outline`, which has the process, the times, and whether native memory was asked for."""
        peak, end = (moment.balance(self.start, outline.native) for moment in (self.peak, self.end))
        points = ((outline.started_ns + n * self.step_ns, size) for n, size in enumerate(self.points, 1))
        return outline._replace(start=self.start, peak=peak, end=end, timeline=tuple(points))


def memory_of_nested(outline: Memory, rows: Sequence[Row]) -> Memory:
    """Works out a nested window's balance from its rows, since the core measures only the outermost one."""

    def balance(resident: int, field: str) -> Balance:
        malloc = sum(getattr(row, field) for row in rows if row.kind == "native")
        python = sum(getattr(row, field) for row in rows if not ROW_KINDS[row.kind].is_native)
        growth = max(resident - outline.start, 0)
        python, malloc = min(python, growth), min(malloc, max(growth - python, 0))
        return Balance.fitted(resident, outline.start, python, malloc, int((python + malloc) * _OVERHEAD), 0)

    # No more can have been live at the peak than was allocated in all.
    peak, end = balance(outline.peak.resident, "bytes"), balance(outline.end.resident, "live_bytes")
    return outline._replace(peak=peak, end=end)
