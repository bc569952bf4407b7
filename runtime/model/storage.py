"""The profile file: a signature, a version, and zlib-compressed JSON with one array per column.

Files come from other machines, so reading checks every value and runs nothing.
docs/formats.md describes the layout.
"""

import json
import math
import zlib
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import ProfileFileError
from .kinds import PROFILE_KINDS, ROW_KINDS
from .notes import Note, note_fields
from .rows import VALUES, Pauses, Place, Row, Source
from .upgrades import VERSION, upgrade

if TYPE_CHECKING:
    from .profile import Profile

SIGNATURE = b"\x89aprof\r\n"
MAX_BYTES = 256 << 20  # of JSON, after decompression
MAX_STACK_DEPTH = 10_000
MAX_FRAMES = 50_000_000  # over all rows' stacks, which is what a report has to walk

_NONE = type(None)
_PLACE_TYPES: list[set[type]] = [
    {str},
    {str},
    {str},
    {int},
    {int},
    {int},
    {int, _NONE},
    {int},
    {int, _NONE},
    {int, _NONE},
    {str},
]
_SCALARS: dict[str, set[type]] = {
    "kind": {str},
    "command": {str},
    "python": {str},
    "started_ns": {int},
    "elapsed": {float, int},
    "processes": {int},
    "stack_depth": {int},
    "timeline_step_ns": {int},
    "heap_step": {int},
}
_PLAIN_COLUMNS: dict[str, set[type]] = {
    "type": {str},
    "kind": {str},
    "via": {str, _NONE},
    "importing": {bool},
    "thread": {str, _NONE},
    "temporary": {bool},
    **{name: {int} for name in Row._fields[VALUES]},
}
_T = TypeVar("_T")
_H = TypeVar("_H", bound=Hashable)


def _numbered(items: Iterable[_H], table: dict[_H, int]) -> list[int]:
    return [table.setdefault(item, len(table)) for item in items]


def _columns(records: Iterable[Sequence[Any]], names: Sequence[str]) -> dict[str, Sequence[Any]]:
    return dict(zip(names, list(zip(*records, strict=True)) or [()] * len(names), strict=True))


def encode(profile: "Profile") -> bytes:
    places: dict[Place, int] = {}
    stacks: dict[tuple[Place, ...], int] = {}
    labels: dict[Any, int] = {}
    rows = _columns(profile.rows, Row._fields)
    rows["place"] = _numbered(rows["place"], places)
    rows["stack"] = _numbered(rows["stack"], stacks)
    rows["labels"] = _numbered(rows["labels"], labels)
    document = {
        **{name: getattr(profile, name) for name in _SCALARS},
        "notes": profile.notes,
        "pauses": profile.pauses,
        "sources": {file: [source.checksum, dict(source.lines)] for file, source in profile.sources.items()},
        "stacks": [_numbered(stack, places) for stack in stacks],
        "labels": list(labels),
    }
    # Column by column, so that a thread that dumps a large profile lets the program's threads run.
    dump = json.JSONEncoder(separators=(",", ":")).encode
    tables = (
        f'"{title}":{{' + ",".join(f'"{name}":{dump(column)}' for name, column in table.items()) + "}"
        for title, table in (("rows", rows), ("places", _columns(places, Place._fields)))
    )
    text = f"{dump(document)[:-1]},{','.join(tables)}}}"
    return SIGNATURE + VERSION.to_bytes(2, "big") + zlib.compress(text.encode("ascii"), 3)


def _unpack(data: bytes, name: str) -> Any:
    header = len(SIGNATURE) + 2
    if not data:
        raise ProfileFileError(f"{name} is empty. Record it again with `-o`.")
    if not data.startswith(SIGNATURE[: len(data)]):
        raise ProfileFileError(
            f"{name} is not an aprof profile. Give a file saved with `-o` and no --format."
        )
    version = int.from_bytes(data[len(SIGNATURE) : header], "big")
    if version > VERSION:
        raise ProfileFileError(
            f"{name} has format version {version}, and this aprof reads up to {VERSION}. Upgrade aprof."
        )
    inflater = zlib.decompressobj()
    text = inflater.decompress(data[header:], MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ProfileFileError(
            f"{name} holds more than {MAX_BYTES >> 20} MiB, the limit. Record with a smaller --stack."
        )
    if not inflater.eof:
        raise ProfileFileError(f"{name} is cut off. Copy or record it again.")
    document = json.loads(text.decode("ascii"))
    upgrade(document, version)
    return document


def _checked(values: Any, types: set[type], length: int | None = None) -> list[Any]:
    if type(values) is not list or not set(map(type, values)) <= types or length not in (None, len(values)):
        raise ValueError("a value has the wrong type")
    return values


def _counts(values: Any, length: int | None = None, least: int = 0) -> list[int]:
    if _checked(values, {int}, length) and not least <= min(values) <= max(values) < 2**63:
        raise ValueError("a number is out of range")
    return values  # type: ignore[no-any-return]


def _looked_up(indexes: Any, table: Sequence[_T]) -> list[_T]:
    return list(map(table.__getitem__, _counts(indexes)))


def _series(column: Any) -> list[tuple[tuple[int, ...], ...]]:
    points = _checked(list(chain.from_iterable(_checked(column, {list}))), {list})
    _counts(list(chain.from_iterable(points)), least=-(2**63))
    if not set(map(len, points)) <= {3}:
        raise ValueError("a series is malformed")
    return [tuple(map(tuple, series)) for series in column] if points else [()] * len(column)


def _places(table: Any) -> list[Place]:
    columns = [_checked(table[name], types) for name, types in zip(Place._fields, _PLACE_TYPES, strict=True)]
    for column in columns[3:-1]:
        _counts([number for number in column if number is not None], least=-1)
    return list(map(partial(tuple.__new__, Place), zip(*columns, strict=True)))


def _rows(document: Any, name: str) -> tuple[Row, ...]:
    places = _places(document["places"])
    table = document["rows"]
    depths = list(map(len, _checked(document["stacks"], {list})))
    if max(depths, default=0) > MAX_STACK_DEPTH or sum(_looked_up(table["stack"], depths)) > MAX_FRAMES:
        raise ProfileFileError(
            f"{name} has a stack deeper than {MAX_STACK_DEPTH:,} frames, or more than {MAX_FRAMES:,} in all. "
            "Record with a smaller --stack."
        )
    stacks = [tuple(_looked_up(stack, places)) for stack in document["stacks"]]
    labels = [
        tuple(tuple(_checked(pair, {str}, 2)) for pair in _checked(pairs, {list}))
        for pairs in document["labels"]
    ]
    columns: dict[str, Any] = {
        column: _counts(table[column]) if types == {int} else _checked(table[column], types)
        for column, types in _PLAIN_COLUMNS.items()
    }
    if not set(columns["kind"]) <= ROW_KINDS.keys():
        raise ValueError("a row has an unknown kind")
    columns.update(
        place=_looked_up(table["place"], places),
        stack=_looked_up(table["stack"], stacks),
        labels=_looked_up(table["labels"], labels),
        timeline=_series(table["timeline"]),
        heap=_series(table["heap"]),
    )
    return tuple(
        map(partial(tuple.__new__, Row), zip(*(columns[column] for column in Row._fields), strict=True))
    )


def _source(checksum: Any, lines: Any) -> Source:
    texts = _checked(list(lines.values()), {str})
    return Source(_counts([checksum])[0], dict(zip(map(int, lines), texts, strict=True)))


def decode(data: bytes, name: str) -> dict[str, Any]:
    """The fields of a Profile. `name` is for error messages."""
    try:
        document = _unpack(data, name)
        fields = {key: _checked([document[key]], types)[0] for key, types in _SCALARS.items()}
        _counts([fields[key] for key, types in _SCALARS.items() if types == {int}])
        if fields["kind"] not in PROFILE_KINDS or not (
            math.isfinite(fields["elapsed"]) and 0 <= fields["elapsed"] < 9e9
        ):
            raise ValueError("its header is malformed")
        notes = [Note(*_checked(note, {str}, 3)) for note in _checked(document["notes"], {list})]
        return {
            **fields,
            "rows": _rows(document, name),
            **note_fields(notes),
            "pauses": tuple(Pauses(*_counts(pauses, 3)) for pauses in _checked(document["pauses"], {list})),
            "sources": {file: _source(*source) for file, source in document["sources"].items()},
        }
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        raise ProfileFileError(f"{name} is damaged ({error}). Copy or record it again.") from error
