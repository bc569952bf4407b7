"""Adds up rows that have the same key, in six bytes a row beyond the rows themselves.

A dict from keys to rows would be as large as the rows are, and a profile can have millions.
"""

from array import array
from collections.abc import Iterable
from operator import add
from typing import Any

from .rows import KEY, LATER_KEY, VALUES, Row, Series
from .stacks import OncePerStack, Stack

MAX_POINTS = 1024
_STACK = Row._fields.index("stack")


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


def _added(left: Any, right: Any) -> Row:
    timeline = add_series(left.timeline, right.timeline) if right.timeline else left.timeline
    heap = add_series(left.heap, right.heap) if right.heap else left.heap
    values, collected = map(add, left[VALUES], right[VALUES]), left.collected_bytes + right.collected_bytes
    return tuple.__new__(Row, (*left[KEY], *values, timeline, heap, *left[LATER_KEY], collected))


class RowTable:
    """Rows with distinct keys, in the order in which each key first came. A table never changes."""

    def __init__(self) -> None:
        self.rows: tuple[Row, ...] = ()
        #: A hash table with linear probing. A slot has a row's position counted from 1, or 0 if it is free.
        self._slots = array("I")
        #: Equal stacks are made one object, whose id then stands in for its hash.
        self._stacks: dict[Stack, Stack] = {}

    def plus(self, added: Iterable[Row], count: int) -> "RowTable":
        """A table that also has these rows, of which there are at most `count`."""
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
        """The same keys in the same order, with other values."""
        table = RowTable()
        table.rows, table._slots, table._stacks = tuple(rows), self._slots, self._stacks
        return table

    def _slot_of(self, row: Any, rows: list[Row]) -> int:
        slots, key = self._slots, row[KEY]
        slot = hash((key[:_STACK], id(row.stack), key[_STACK + 1 :], row.library, id(row.callees))) % len(
            slots
        )
        while position := slots[slot]:
            other = rows[position - 1]
            if other.stack is row.stack and other[KEY] == key and other[LATER_KEY] == row[LATER_KEY]:
                break
            slot = (slot + 1) % len(slots)
        return slot
