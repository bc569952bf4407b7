"""What one call allocates: the result of `measure()`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any, NamedTuple, Self

from ..reports.formatting import printable
from ..runtime.profile import Row, type_and_library


class Range(int):
    """A figure for one call. As a number it is the median over the calls, and as text their range."""

    least: int
    most: int

    def __new__(cls, *values: int) -> Self:
        self = super().__new__(cls, median_low(values))
        self.least, self.most = min(values), max(values)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Range, (self.least, int(self), self.most)

    def __repr__(self) -> str:
        return f"{self.least:,} to {self.most:,}" if self.most > self.least else f"{self.least:,}"

    def to_document(self) -> dict[str, int]:
        return {"least": self.least, "median": int(self), "most": self.most}


class TypeFigures(NamedTuple):
    #: Of objects, or for `<buffer>`, `<growth>` and `<malloc>`, of blocks.
    count: Range  # type: ignore[assignment]
    bytes: Range


class _Types(dict[str, TypeFigures]):
    def __missing__(self, name: str) -> TypeFigures:
        return TypeFigures(Range(0), Range(0))


@dataclass(frozen=True)
class Measurement:
    """What one call allocates. Each figure is an `int`, the median, that also has `least` and `most`."""

    objects: Range
    bytes: Range
    #: The most of the call's own bytes that were alive at once.
    peak: Range
    #: By name, with the most bytes first. A type that was not made gives zeros.
    types: Mapping[str, TypeFigures]
    #: Taken with the profiler off. None if something else was keeping it on.
    seconds: float | None
    #: How many calls were counted.
    calls: int
    #: Sentences on what the figures lack.
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, calls: Sequence[Sequence[Row]], peaks: Sequence[int], seconds: float | None, notes: Sequence[str]
    ) -> Self:
        figures = defaultdict[str, tuple[list[int], list[int]]](lambda: ([0] * len(calls), [0] * len(calls)))
        for number, rows in enumerate(calls):
            for row in rows:
                counts, sizes = figures[type_and_library(row)]
                counts[number] += row.count
                sizes[number] += row.bytes
        types = _Types()
        for name, (counts, sizes) in sorted(figures.items(), key=lambda item: -sum(item[1][1])):
            if any(sizes):
                types[name] = TypeFigures(Range(*counts), Range(*sizes))
        objects = Range(*(sum(row.objects for row in rows) for rows in calls))
        size = Range(*(sum(row.bytes for row in rows) for rows in calls))
        return cls(objects, size, Range(*peaks), types, seconds, len(calls), tuple(notes))

    def to_document(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name).to_document() for name in ("objects", "bytes", "peak")},
            "types": {
                name: {"count": count.to_document(), "bytes": size.to_document()}
                for name, (count, size) in self.types.items()
            },
            "seconds": self.seconds,
            "calls": self.calls,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        time = "" if self.seconds is None else f", {duration_text(self.seconds)}"
        lines = [f"Per call: {self.objects!r} objects, {self.bytes!r} bytes, peak {self.peak!r} bytes{time}"]
        for name, (count, size) in self.types.items():
            lines.append(f"{count!r:>16} {size!r:>16} B  {printable(name)}")
        return "\n".join((*lines, *self.notes))


def duration_text(seconds: float) -> str:
    units = ("ns", 1e9), ("us", 1e6), ("ms", 1e3)
    unit, scale = next((pair for pair in units if seconds * pair[1] < 999.5), ("s", 1))
    return f"{seconds * scale:,.{0 if seconds * scale >= 99.95 else 1}f} {unit}"
