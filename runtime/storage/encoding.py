"""Writes the JSON of a profile file in small pieces.

The text is then never all in memory, and a thread that dumps a large profile lets the program's threads run.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count, islice
from operator import attrgetter
from typing import Any

from ..profile import Place, Profile, Row, Stack
from ..profile.columns import Columns, distinct_objects
from ..profile.rows import SERIES
from . import explanation_storage, heap_storage, layout
from .pointer import Pointer

#: Items in one piece. Encoding a piece holds the GIL, so a piece of lists has fewer items.
_PIECE, _PIECE_OF_LISTS = 2048, 64
_dump = json.JSONEncoder(separators=(",", ":")).encode
#: A function of layout.py. Each piece is read back through it, so nothing is written that cannot be read.
_Check = Callable[[Any], object] | None
#: The names of an object's members, each with the pieces of its value.
_Members = Iterator[tuple[str, Iterable[str]]]


def _json(value: object, check: _Check = None) -> str:
    text = _dump(value)
    if check:
        check(json.loads(text))
    return text


def _joined(brackets: str, values: Iterable[Iterable[str]]) -> Iterator[str]:
    yield brackets[0]
    for index, pieces in enumerate(values):
        yield from chain(",", pieces) if index else pieces
    yield brackets[1]


def _array(items: Iterable[object], check: _Check = None, size: int = _PIECE) -> Iterator[str]:
    remaining = iter(items)
    pieces = iter(lambda: list(islice(remaining, size)), [])
    return _joined("[]", ([_json(piece, check)[1:-1]] for piece in pieces))


def _nested(value: object) -> Iterable[str]:
    """Writes each innermost list in pieces, however deep it lies."""
    if type(value) is not list:
        return [_json(value)]
    return _joined("[]", map(_nested, value)) if list in map(type, value) else _array(value)


def _object(members: _Members) -> Iterator[str]:
    named = (chain([_json(layout.checked([name], {str})[0]), ":"], pieces) for name, pieces in members)
    return _joined("{}", named)


def _opening(profile: Profile) -> _Members:
    header = {name: getattr(profile, name) for name in (*layout.HEADER_FIELDS, "pauses")}
    _json(header, layout.header)
    yield from ((name, [_json(value)]) for name, value in header.items())
    yield "notes", _array(profile.notes, layout.notes)
    yield "memory", _array(profile.memory, layout.memory, _PIECE_OF_LISTS)
    sources = ((file, (source.checksum, dict(source.lines))) for file, source in profile.sources.items())
    yield "sources", _object((file, [_json(source, layout.source)]) for file, source in sources)


def size_without_rows(profile: Profile) -> int:
    """Returns the length of the header, the notes, the resident memory and the source."""
    return sum(map(len, _object(_opening(profile))))


def _members(profile: Profile, pointer: Pointer | None) -> _Members:
    if pointer:
        yield "spool", [_json(pointer._asdict())]
    yield from _opening(profile)
    yield "statistics", _array(profile.statistics, layout.statistics)
    if profile.explanation:
        yield "explanation", [_json(profile.explanation, explanation_storage.from_document)]
    if profile.parts:
        yield "parts", _joined("[]", map(document, profile.parts))
    if profile.heaps:
        heaps, origins = heap_storage.to_document(profile.heaps)
        arrays = ((name, (_nested if name == "processes" else _array)(heaps[name])) for name in heaps)
        yield "heaps", _object(chain(arrays, _rows_and_tables(Columns.of(origins))))
    yield from _rows_and_tables(profile.columns)


def document(profile: Profile, pointer: Pointer | None = None) -> Iterator[str]:
    return _object(_members(profile, pointer))


class _StackNumbers:
    """Numbers stacks by their places' numbers, which it finds by identity so as not to hash each frame."""

    def __init__(self, places: dict[Place, int], stacks: dict[tuple[int, ...], int]) -> None:
        self._places, self._stacks, self._by_id = places, stacks, dict[int, int]()

    def __call__(self, stack: Stack) -> int:
        try:
            return self._stacks[tuple(map(self._by_id.__getitem__, map(id, stack)))]
        except KeyError:
            self._by_id.update(zip(map(id, stack), map(self._places.__getitem__, stack), strict=True))
            return self(stack)


def _counts(values: Iterable[int]) -> Iterator[str]:
    """Counts are checked before they are written, which is quicker than reading them back."""
    remaining = iter(values)
    pieces = iter(lambda: list(islice(remaining, _PIECE)), [])
    return _joined("[]", ([_dump(layout.counts(piece))[1:-1]] for piece in pieces))


def _rows_and_tables(rows: Columns) -> _Members:
    """Yields the rows, and then the tables that they index, which fill up as the rows are written."""
    layout.check_rows(rows.values("kind"), rows.values("type"))
    tables = {name: defaultdict[Any, int](count().__next__) for name in layout.TABLE_OF.values()}
    stack_number = _StackNumbers(tables["places"], tables["stacks"])

    def columns() -> _Members:
        for name in Row._fields:
            values = rows.values(name)
            if name not in layout.REQUIRED and not rows.has(name):
                continue
            elif name in ("place", "stack", "callees"):
                number_of: Any = tables["places"].__getitem__ if name == "place" else stack_number
                objects = distinct_objects(values)
                numbers = dict(zip(objects, map(number_of, objects.values()), strict=True))
                yield name, _array(map(numbers.__getitem__, map(id, rows.values(name))))
            elif name in layout.TABLE_OF:
                yield name, _array(map(tables[layout.TABLE_OF[name]].__getitem__, values))
            elif name in layout.FLAGS:
                yield name, _array(map(int, map(bool, values)))
            elif name in SERIES:
                yield name, _array(map(tuple, values), layout.series, _PIECE_OF_LISTS)
            else:
                yield name, _counts(values)

    places = tables["places"]
    place_columns = (
        (name, _array(map(attrgetter(name), places), partial(layout.place_column, name)))
        for name in Place._fields
    )
    yield "rows", _object(columns())
    yield "stacks", _array(tables["stacks"], size=_PIECE_OF_LISTS)
    yield "places", _object(place_columns)
    yield "labels", _array(tables["labels"], layout.labels)
    yield "names", _array(tables["names"], layout.names)
