"""The two side tables of a code object: exception handlers, and source positions."""

import re
from collections.abc import Callable
from typing import NamedTuple

#: In both tables, only the first byte of an entry has its high bit set.
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
#: Set in each byte of a number but its last.
_MORE = 64
#: Forms of a position's entry, and the most code units that one covers, as in CPython's Objects/locations.md.
_ONE_LINE, _NO_COLUMNS, _LONG = 10, 13, 14
_MAX_UNITS = 8


class Handler(NamedTuple):
    start: int
    end: int
    target: int
    depth: int
    pushes_offset: int


def read_handlers(table: bytes) -> list[Handler]:
    numbers, value = [], 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & _MORE:
            numbers.append(value)
            value = 0
    entries = zip(*[iter(numbers)] * 4, strict=True)
    return [Handler(at, at + size, target, last >> 1, last & 1) for at, size, target, last in entries]


def move_handlers(original: bytes, moved: Callable[[int], int]) -> bytes:
    table = bytearray()
    for handler in read_handlers(original):
        first, start = len(table), moved(handler.start)
        last = handler.depth << 1 | handler.pushes_offset
        for number in (start, moved(handler.end) - start, moved(handler.target), last):
            table += bytes(number >> shift & 63 | _MORE for shift in (24, 18, 12, 6) if number >> shift)
            table.append(number & 63)
        table[first] |= 128
    return bytes(table)


def _continuation(entry: bytes, units: int) -> bytes:
    """Entries for `units` more code units at the position of `entry`, which has moved the line already."""
    form, rest = entry[0] >> 3 & 15, entry[1:]
    if _ONE_LINE <= form < _NO_COLUMNS:
        form = _ONE_LINE
    elif form in (_NO_COLUMNS, _LONG):
        line_change_size = next(index for index, byte in enumerate(rest, 1) if not byte & _MORE)
        rest = b"\0" + rest[line_change_size:]
    if units <= _MAX_UNITS:
        return bytes((128 | form << 3 | units - 1,)) + rest
    return _continuation(entry, _MAX_UNITS) + _continuation(entry, units - _MAX_UNITS)


def widen_positions(table: bytes, growth: list[tuple[int, int]]) -> bytes:
    """Adds entries for inserted code. `growth` has, in order, a code unit and how many share its position."""
    pieces = []
    pending = iter(growth)
    unit, added = next(pending)
    end = 0
    for entry in _ENTRY.findall(table):
        pieces.append(entry)
        end += (entry[0] & 7) + 1
        while unit < end:
            pieces.append(_continuation(entry, added))
            unit, added = next(pending, (1 << 32, 0))
    return b"".join(pieces)


def narrow_positions(table: bytes, growth: list[tuple[int, int]]) -> bytes:
    """Undoes `widen_positions`."""
    pieces = []
    end = surplus = done = 0
    for entry in _ENTRY.findall(table):
        units = (entry[0] & 7) + 1
        if surplus:
            surplus -= units
            continue
        pieces.append(entry)
        end += units
        while done < len(growth) and growth[done][0] < end:
            surplus += growth[done][1]
            done += 1
    return b"".join(pieces)
