"""Sorts the core's changes over time into a series for each row."""

from array import array
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING

from ..profile.series import PackedSeries, Series, points_in

if TYPE_CHECKING:
    from .. import _core

#: With more points than this in all, series stay packed. As tuples they would take some 150 bytes a point.
_MOST_TUPLES = 20_000


def series_by_row(
    changes: Collection["_core.SeriesChange"], origin: int, kept: int | None = None
) -> dict[int, Series]:
    """Returns each row's series, without the points at which nothing changed, except at the time `kept`.

    The changes must be in order of time.
    """
    by_row: defaultdict[int, array[int]] = defaultdict(partial(array, "q"))
    for change in changes:
        numbers, at, amount, live = by_row[change.row], origin + change.at, change.amount, change.live_bytes
        if numbers and numbers[-3] == at:
            amount, live = amount + numbers[-2], live + numbers[-1]
            del numbers[-3:]
        if amount or live or at == kept:
            numbers.extend((at, amount, live))
    if len(changes) > _MOST_TUPLES:
        return {row: PackedSeries(numbers) for row, numbers in by_row.items() if numbers}
    return {row: tuple(points_in(numbers)) for row, numbers in by_row.items()}
