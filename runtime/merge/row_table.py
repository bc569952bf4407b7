"""Adds up rows. Every sum of rows in aprof is made here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from operator import attrgetter, itemgetter
from typing import Any

from ..profile import OncePerStack, Row, Stack
from ..profile.rows import COUNTERS, JOINT_PEAK, KEY_FIELDS, OWN_PEAK, PEAK_FIELDS, SERIES
from ..profile.series import Series

#: A longer series is thinned, since no screen has more columns to draw it in.
MAX_POINTS = 1024
_COUNTERS, _SERIES = (tuple(map(Row._fields.index, names)) for names in (COUNTERS, SERIES))
_counters_of = itemgetter(*_COUNTERS)
_STACKS = tuple(map(Row._fields.index, ("stack", "callees")))
#: Rows are added this many at a time, so that changed copies of them are never all in memory.
_PIECE = 2048
_key_without_stacks = itemgetter(*(Row._fields.index(n) for n in KEY_FIELDS if n not in ("stack", "callees")))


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


def _added(left: Row, right: Any) -> Row:
    fields: list[Any] = list(left)
    for at in compress(_COUNTERS, _counters_of(right)):
        fields[at] += right[at]
    for at in _SERIES:
        if right[at]:
            fields[at] = add_series(fields[at], right[at])
    return tuple.__new__(Row, fields)


def summed_into(key: Row, rows: Sequence[Row]) -> Row:
    """Returns `key` with the summed counters and series of `rows` in place of its own."""
    fields: list[Any] = list(key)
    for at in _COUNTERS:
        fields[at] = sum(map(itemgetter(at), rows))
    for at in _SERIES:
        fields[at] = add_series(*map(itemgetter(at), rows))
    return tuple.__new__(Row, fields)


def without_peaks(rows: Iterable[Row], fields: Sequence[str] = PEAK_FIELDS) -> Iterator[Row]:
    return _with_figures(rows, dict.fromkeys(fields))


def with_joint_peak(rows: Iterable[Row]) -> Iterator[Row]:
    """Puts a process's part in the peak of the whole program in place of its own peak."""
    return _with_figures(rows, dict(zip(OWN_PEAK, JOINT_PEAK, strict=True)) | dict.fromkeys(JOINT_PEAK))


def _with_figures(rows: Iterable[Row], sources: Mapping[str, str | None]) -> Iterator[Row]:
    """Gives each of some counters the value of another of them, or 0 for None."""
    changing, zero = attrgetter(*sources), len(Row._fields)
    names = (sources.get(name, name) for name in Row._fields)
    rearranged = itemgetter(*(Row._fields.index(name) if name else zero for name in names))
    return (tuple.__new__(Row, rearranged((*row, 0))) if any(changing(row)) else row for row in rows)


def merged(rows: Iterable[Row]) -> tuple[Row, ...]:
    """Adds up the rows that have the same key."""
    return RowTable().plus(rows).rows


def _hashes(rows: Sequence[Row]) -> Iterator[int]:
    """Hashes the keys a column at a time. Stacks count by their identity."""
    stacks = (map(id, map(itemgetter(at), rows)) for at in _STACKS)
    return map(hash, zip(map(_key_without_stacks, rows), *stacks, strict=True))


def _add_rows(rows: list[Row], positions: dict[int, int], added: Sequence[Row]) -> None:
    """Adds to `rows`, whose `positions` are by the hash of each key, or by a later number if that is taken."""
    for row, slot in zip(added, _hashes(added), strict=True):
        while (position := positions.setdefault(slot, len(rows))) < len(rows):
            other = rows[position]
            if other.stack is row.stack and other.callees is row.callees:
                if _key_without_stacks(other) == _key_without_stacks(row):
                    rows[position] = _added(other, row)
                    break
            slot += 1
        else:
            rows.append(row)


def merged_by_identity(rows: Sequence[Row]) -> list[Row]:
    """A quicker `merged`, for rows whose equal stacks are the same objects, as those of one readout are."""
    sums: list[Row] = []
    _add_rows(sums, {}, rows)
    return sums


class RowTable:
    """Rows with distinct keys, in the order in which each key first came. A table never changes."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        """The rows must have distinct keys. They are indexed only once more are added."""
        self.rows = tuple(rows)
        self._positions: dict[int, int] = {}
        #: Equal stacks are made one object, whose id then stands in for its hash.
        self._stacks: dict[Stack, Stack] = {}

    def plus(self, added: Iterable[Row]) -> "RowTable":
        """Returns a table that also has these rows."""
        table = RowTable()
        table._positions, table._stacks = dict(self._positions), dict(self._stacks)
        rows = list(self.rows) if self._positions else []
        remaining = iter(added) if self._positions else chain(self.rows, added)
        shared = OncePerStack(lambda stack: table._stacks.setdefault(stack, stack))

        def with_shared_stacks(row: Row) -> Row:
            stack, callees = shared(row.stack), shared(row.callees)
            is_same = stack is row.stack and callees is row.callees
            return row if is_same else row._replace(stack=stack, callees=callees)

        while piece := list(islice(remaining, _PIECE)):
            piece = [with_shared_stacks(row) if row.stack or row.callees else row for row in piece]
            _add_rows(rows, table._positions, piece)
        table.rows = tuple(rows)
        return table

    def with_values_of(self, rows: Iterable[Row]) -> "RowTable":
        """Returns a table of `rows`, which must have the same keys as this one's, in the same order."""
        table = RowTable(rows)
        table._positions, table._stacks = self._positions, self._stacks
        return table
