"""Writes the JSON of a profile file in small pieces.

The text is then never all in memory, and a thread that dumps a large profile lets the program's threads run.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from operator import attrgetter
from typing import Any

from ..profile.holders import Heap
from ..profile.kinds import ROW_KINDS
from ..profile.profile import Profile
from ..profile.rows import SERIES, Place, Row, Source
from ..profile.stacks import OncePerStack
from . import heap_storage, layout
from .pointer import Pointer

#: Items in one piece. Encoding a piece holds the GIL, so a piece of lists has fewer items.
_PIECE, _PIECE_OF_LISTS = 2048, 64
_dump = json.JSONEncoder(separators=(",", ":")).encode
_Check = Callable[[Any], object] | None


def _json(value: object, check: _Check) -> str:
    text = _dump(value)
    if check:
        check(json.loads(text))
    return text


def _array(items: Iterable[object], check: _Check = None, size: int = _PIECE) -> Iterator[str]:
    remaining, separator = iter(items), ""
    yield "["
    while piece := list(islice(remaining, size)):
        yield separator + _json(piece, check)[1:-1]
        separator = ","
    yield "]"


def _members(members: Iterable[tuple[str, Iterable[str]]]) -> Iterator[str]:
    for index, (name, pieces) in enumerate(members):
        yield f"{',' if index else ''}{_json(name, lambda key: layout.checked([key], {str}))}:"
        yield from pieces


def _object(members: Iterable[tuple[str, Iterable[str]]]) -> Iterator[str]:
    yield "{"
    yield from _members(members)
    yield "}"


def _source(source: Source) -> Iterator[str]:
    yield f"[{_json(source.checksum, lambda checksum: layout.source([checksum, {}]))},{{"
    remaining, separator = iter(source.lines.items()), ""
    while piece := dict(islice(remaining, _PIECE)):
        yield separator + _json(piece, lambda lines: layout.source([0, lines]))[1:-1]
        separator = ","
    yield "}]"


def opening(profile: Profile, pointer: Pointer | None = None) -> Iterator[str]:
    """Yields the start of the document: the header, notes, resident memory and source."""
    header = {name: getattr(profile, name) for name in (*layout.HEADER_FIELDS, "pauses")}
    sources = ((file, _source(source)) for file, source in profile.sources.items())
    if pointer:
        header = {"spool": pointer._asdict(), **header}
    yield _json(header, layout.header)[:-1] + ","
    notes, memory = (
        _array(profile.notes, layout.notes),
        _array(profile.memory, layout.memory, _PIECE_OF_LISTS),
    )
    yield from _members([("notes", notes), ("memory", memory), ("sources", _object(sources))])


def document(profile: Profile, pointer: Pointer | None = None) -> Iterator[str]:
    yield from opening(profile, pointer)
    yield ',"statistics":'
    yield from _array(profile.statistics, layout.statistics)
    if profile.parts:
        for index, part in enumerate(profile.parts):
            yield "," if index else ',"parts":['
            yield from document(part)
        yield "]"
    yield from _heaps(profile.heaps)
    yield from _rows_and_tables(profile.rows)


def _heaps(heaps: Sequence[Heap]) -> Iterator[str]:
    if heaps:
        document, origins = heap_storage.to_document(heaps)
        yield ',"heaps":{'
        yield from _members(
            (name, _array(items, size=1 if name == "processes" else _PIECE))
            for name, items in document.items()
        )
        yield from _rows_and_tables(origins)


def _rows_and_tables(rows: Sequence[Row]) -> Iterator[str]:
    """Yields the rows, and then the tables that they index, which fill up as the rows are written."""
    if not set(map(attrgetter("kind"), rows)) <= ROW_KINDS.keys():
        raise ValueError("a row has an unknown kind")
    if None in map(attrgetter("type"), rows):
        raise ValueError("a row has no type")
    tables = {name: defaultdict[Any, int](count().__next__) for name in layout.TABLE_OF.values()}
    stack_number = OncePerStack(tables["stacks"].__getitem__)

    def columns() -> Iterator[tuple[str, Iterator[str]]]:
        for name in Row._fields:
            values = map(attrgetter(name), rows)
            if name in layout.OPTIONAL_INDEXES and not any(map(attrgetter(name), rows)):
                continue
            elif name in ("stack", "callees"):
                yield name, _array(map(stack_number, values))
            elif name in layout.TABLE_OF:
                yield name, _array(map(tables[layout.TABLE_OF[name]].__getitem__, values))
            elif name in layout.FLAGS:
                yield name, _array(map(int, map(bool, values)))
            elif not any(map(attrgetter(name), rows)):
                continue
            elif name in SERIES:
                yield name, _array(values, layout.series, _PIECE_OF_LISTS)
            else:
                yield name, _array(values, layout.counts)

    places = tables["places"]
    place_columns = (
        (name, _array(map(attrgetter(name), places), partial(layout.place_column, name)))
        for name in Place._fields
    )
    yield ',"rows":'
    yield from _object(columns())
    yield ',"stacks":'
    stacks = (list(map(places.__getitem__, stack)) for stack in tables["stacks"])
    yield from _array(stacks, size=_PIECE_OF_LISTS)
    yield ',"places":'
    yield from _object(place_columns)
    yield ',"labels":'
    yield from _array(tables["labels"], layout.labels)
    yield ',"names":'
    yield from _array(tables["names"], layout.names)
    yield "}"
