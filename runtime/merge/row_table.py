"""Adds up rows. Every sum of rows in aprof is made here."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, islice, repeat
from operator import add, eq, itemgetter
from typing import Any

from ..profile import Row, Stack
from ..profile.columns import Column, Columns, distinct_objects
from ..profile.rows import COUNTERS, JOINT_PEAK, KEY_FIELDS, OWN_PEAK, SERIES
from ..profile.series import Series

#: A longer series is thinned, since no screen has more columns to draw it in.
MAX_POINTS = 1024
_COUNTERS, _SERIES = (tuple(map(Row._fields.index, names)) for names in (COUNTERS, SERIES))
_STACKS = ("stack", "callees")


def add_series(*parts: Series) -> Series:
    filled = list(filter(None, parts))
    if len(filled) < 2:
        return filled[0] if filled else ()
    step = 1
    points = sorted(point for part in filled for point in part)
    while True:
        sums: dict[int, tuple[int, int, int]] = {}
        for when, first, live in points:
            _, first_before, live_before = sums.get(when // step, (0, 0, 0))
            sums[when // step] = (when, first_before + first, live_before + live)
        if len(sums) <= MAX_POINTS:
            return tuple(sums.values())
        step = max(2 * step, 2 * (points[-1][0] - points[0][0]) // MAX_POINTS)


def summed_into(key: Row, rows: Sequence[Row]) -> Row:
    """Returns `key` with the summed counters and series of `rows` in place of its own."""
    fields: list[Any] = list(key)
    for at in _COUNTERS:
        fields[at] = sum(map(itemgetter(at), rows))
    for at in _SERIES:
        fields[at] = add_series(*map(itemgetter(at), rows))
    return tuple.__new__(Row, fields)


def with_joint_peak(rows: Columns) -> Columns:
    """Puts a process's part in the peak of the whole program in place of its own peak."""
    return rows.changed(**dict(zip(OWN_PEAK, map(rows.__getitem__, JOINT_PEAK), strict=True))).without(
        JOINT_PEAK
    )


def merged(rows: Iterable[Row]) -> tuple[Row, ...]:
    """Adds up the rows that have the same key."""
    table = RowTable()
    table.add(Columns.of(rows))
    return table.columns().rows()


def summed_once_each(rows: Columns, is_wanted: list[bool]) -> Columns:
    """A leaner `merged` for the wanted rows of one readout, in which equal stacks are the same objects.

    Few of those share a key, so only the rows whose keys have the same hash go through a table. It consumes
    `rows`, so that they are never in memory twice.
    """
    keys = zip(
        *(map(id, rows.values(n)) if n in _STACKS else rows.values(n) for n in KEY_FIELDS), strict=True
    )
    hashes = array("q", compress(map(hash, keys), is_wanted))
    in_order = sorted(hashes)
    repeated = set(compress(in_order, map(eq, in_order, islice(in_order, 1, None))))
    del in_order
    positions = compress(count(), is_wanted)
    table, suspects = RowTable(), list(compress(positions, map(repeated.__contains__, hashes)))
    table.add(rows.taken(suspects))
    for position in suspects:
        is_wanted[position] = False
    return Columns.joined([rows, table.columns()], is_wanted + [True] * len(table), consumes=True)


class RowTable:
    """A running sum of rows, with each key once, in the order in which the keys first came."""

    def __init__(self, distinct: Columns | None = None) -> None:
        """It begins with rows whose keys are `distinct`, and indexes those only when more are added."""
        self._unindexed = distinct
        self._positions: dict[tuple[Any, ...], int] = {}
        self._figures: dict[str, list[Any]] = {}
        #: Equal stacks are made one object, whose id then stands for it in keys.
        self._stacks: dict[Stack, Stack] = {}

    def __len__(self) -> int:
        return len(self._unindexed or self._positions)

    def copy(self) -> "RowTable":
        return RowTable(self.columns())

    def _stack_ids(self, column: Column) -> Iterator[int]:
        ids = {
            key: id(self._stacks.setdefault(stack, stack)) for key, stack in distinct_objects(column).items()
        }
        return map(ids.__getitem__, map(id, column))

    def add(self, rows: Columns) -> None:
        if unindexed := self._unindexed:
            self._unindexed = None
            self.add(unindexed)
        fields = (
            self._stack_ids(rows[name]) if name in _STACKS else rows.values(name) for name in KEY_FIELDS
        )
        known = self._positions
        positions = list(map(known.setdefault, zip(*fields, strict=True), iter(known.__len__, -1)))
        for name in (*COUNTERS, *SERIES):
            if name in self._figures or rows.has(name):
                sums, column = self._figures.setdefault(name, []), rows[name]
                sums += repeat(Row._field_defaults[name], len(known) - len(sums))
                plus: Any = add_series if name in SERIES else add
                for position, value in compress(zip(positions, column, strict=True), column):
                    sums[position] = plus(sums[position], value) if sums[position] else value

    def clear_figures(self, names: Sequence[str]) -> None:
        self._unindexed = self._unindexed and self._unindexed.without(names)
        self._figures = {name: sums for name, sums in self._figures.items() if name not in names}

    def figures(self, name: str) -> Iterable[Any]:
        """Returns the sums of one counter or series."""
        return self._unindexed.values(name) if self._unindexed else self._figures.get(name, ())

    def columns(self) -> Columns:
        if self._unindexed or not self._positions:
            return self._unindexed or Columns()
        given = {name: list(map(itemgetter(at), self._positions)) for at, name in enumerate(KEY_FIELDS)}
        stacks = distinct_objects(self._stacks)
        given |= {name: list(map(stacks.__getitem__, given[name])) for name in _STACKS}
        return Columns(len(self), given | {name: list(sums) for name, sums in self._figures.items()})
