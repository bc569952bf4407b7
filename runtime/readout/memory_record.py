"""The core's record of the process's size. The core's memory_record.h has its layout and its meanings."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

_POINTS = 256


class Measurements(NamedTuple):
    footprint: int = 0
    own: int = 0
    file_backed: int = 0
    borrowed: int = 0
    tables: int = 0
    shared: int = 0
    copied: int = 0
    counted: int = 0
    held: int = 0
    untouched_in_heaps: int = 0


class Record(NamedTuple):
    is_native: int = 0
    has_family: int = 0
    opened_ns: int = 0
    start_resident: int = 0
    start_footprint: int = 0
    most_file_backed: int = 0
    earlier_peak: int = 0
    joint_ns: int = 0
    joint_footprint: int = 0
    peak: Measurements = Measurements()
    end: Measurements = Measurements()
    joint: Measurements = Measurements()
    step_ns: int = 0
    points: Sequence[int] = ()
    is_coarse: int = 0

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record":
        """Reads the record at the start of `data`."""
        numbers = iter(_LAYOUT.unpack_from(data))
        first = [next(numbers) for _ in range(_FIRST_MOMENT)]
        moments = [Measurements._make(next(numbers) for _ in Measurements._fields) for _ in range(3)]
        step_ns, count, *points, is_coarse = numbers
        return cls._make([*first, *moments, step_ns, points[:count], is_coarse])

    @classmethod
    def from_version_2(cls, data: bytes) -> "Record":
        """Reads the record of such a journal. Its resident size stands in for the footprint."""
        is_native, start, *numbers = struct.unpack_from(f"={20 + _POINTS}q", data)

        def moment(resident: int, python: int, malloc: int, *rest: int) -> Measurements:
            *_, untouched, held, own = rest
            sizes = Measurements(max(resident - own, 0), own, tables=own, counted=python + malloc)
            return sizes._replace(held=held, untouched_in_heaps=untouched)

        step_ns, count, *points = numbers[16:]
        record = cls(is_native, start_resident=start, start_footprint=start, step_ns=step_ns)
        return record._replace(peak=moment(*numbers[:8]), end=moment(*numbers[8:16]), points=points[:count])

    def to_bytes(self) -> bytes:
        moments = (*self.peak, *self.end, *self.joint)
        numbers = (*self[:_FIRST_MOMENT], *moments, self.step_ns, len(self.points), *self.points)
        return _LAYOUT.pack(*numbers, *[0] * (_POINTS - len(self.points)), self.is_coarse)


_FIRST_MOMENT = Record._fields.index("peak")
_LAYOUT = struct.Struct(f"={_FIRST_MOMENT + 3 * len(Measurements._fields) + 2 + _POINTS + 1}q")
