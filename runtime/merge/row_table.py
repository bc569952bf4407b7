"""Adds up rows. Every sum of rows in aprof is made here."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from ..profile import OncePerStack, Row, Stack
from ..profile.rows import COUNTERS, JOINT_PEAK, KEY_FIELDS, OWN_PEAK, PEAK_FIELDS, SERIES, Series

#: A longer series is thinned, since no screen has more columns to draw it in.
MAX_POINTS = 1024
_COUNTERS, _SERIES = (tuple(map(Row._fields.index, names)) for names in (COUNTERS, SERIES))
_STACK = Row._fields.index("stack")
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
    for at in _COUNTERS:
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
    values = attrgetter(*fields)
    zeros: dict[str, Any] = dict.fromkeys(fields, 0)
    return (row._replace(**zeros) if any(values(row)) else row for row in rows)


def with_joint_peak(rows: Iterable[Row]) -> Iterator[Row]:
    """Puts a process's part in the peak of the whole program in place of its own peak."""
    own, joint = attrgetter(*OWN_PEAK), attrgetter(*JOINT_PEAK)
    for row in rows:
        figures: dict[str, Any] = dict(zip((*OWN_PEAK, *JOINT_PEAK), (*joint(row), 0, 0), strict=True))
        yield row._replace(**figures) if any(own(row)) or any(joint(row)) else row


def merged(rows: Iterable[Row]) -> tuple[Row, ...]:
    """Adds up the rows that have the same key."""
    listed = list(rows)
    return RowTable().plus(listed, len(listed)).rows


class RowTable:
    """Rows with distinct keys, in the order in which each key first came. A table never changes.

    Its index takes six bytes a row. A dict from keys to rows would be as large as the rows themselves, in a
    program that may have millions and whose memory is being measured: benchmarks/pss.py holds that limit.
    """

    def __init__(self) -> None:
        self.rows: tuple[Row, ...] = ()
        #: A hash table with linear probing. A slot has a row's position counted from 1, or 0 if it is free.
        self._slots = array("I")
        #: Equal stacks are made one object, whose id then stands in for its hash.
        self._stacks: dict[Stack, Stack] = {}

    def plus(self, added: Iterable[Row], count: int) -> "RowTable":
        """Returns a table that also has these rows, of which there are at most `count`."""
        table, rows = RowTable(), list(self.rows)
        table._stacks = dict(self._stacks)
        needed = 4 * (len(rows) + count) // 3 + 1
        if needed <= len(self._slots):
            table._slots = self._slots[:]
        else:
            table._slots = array("I", [0]) * (max(needed, 2 * len(self._slots)) | 1)
            for position, row in enumerate(rows, 1):
                table._slots[table._slot_of(row, rows)] = position
        shared = OncePerStack(lambda stack: table._stacks.setdefault(stack, stack))
        for row in added:
            if row.stack and (stack := shared(row.stack)) is not row.stack:
                row = tuple.__new__(Row, (*row[:_STACK], stack, *row[_STACK + 1 :]))
            if row.callees and (callees := shared(row.callees)) is not row.callees:
                row = row._replace(callees=callees)
            slot = table._slot_of(row, rows)
            if position := table._slots[slot]:
                rows[position - 1] = _added(rows[position - 1], row)
            else:
                rows.append(row)
                table._slots[slot] = len(rows)
        table.rows = tuple(rows)
        return table

    def with_values_of(self, rows: Iterable[Row]) -> "RowTable":
        """Returns a table of `rows`, which must have the same keys as this one's, in the same order."""
        table = RowTable()
        table.rows, table._slots, table._stacks = tuple(rows), self._slots, self._stacks
        return table

    def _slot_of(self, row: Any, rows: list[Row]) -> int:
        slots, key = self._slots, _key_without_stacks(row)
        slot = hash((key, id(row.stack), id(row.callees))) % len(slots)
        while position := slots[slot]:
            other = rows[position - 1]
            has_same_stacks = other.stack is row.stack and other.callees == row.callees
            if has_same_stacks and _key_without_stacks(other) == key:
                break
            slot = (slot + 1) % len(slots)
        return slot
