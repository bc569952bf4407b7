"""A row's changes over time."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Point = tuple[int, int, int]
#: Each point is (when, a figure, live bytes). See `Row.timeline` and `Row.heap`.
Series = Sequence[Point]


def points_in(numbers: Iterable[int]) -> Iterator[Point]:
    remaining = iter(numbers)
    return zip(remaining, remaining, remaining, strict=True)


class PackedSeries(Sequence[Point]):
    """Stands in for a tuple of points, in a sixth of the memory."""

    __slots__ = ("_numbers",)

    def __init__(self, numbers: "array[int]") -> None:
        self._numbers = numbers

    def __len__(self) -> int:
        return len(self._numbers) // 3

    def __iter__(self) -> Iterator[Point]:
        return points_in(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | PackedSeries) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))
