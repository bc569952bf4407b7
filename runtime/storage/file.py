"""The profile file: a signature, a version, and zlib-compressed JSON with one array per column.

Files come from other machines, so reading checks every value and runs nothing. The limits on their size are
here, for the reader and the writer alike; layout.py says what each part may hold.
"""

import io
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from ..merge import reducing
from ..profile import Code, Columns, Place, Profile, Row, replace
from ..profile.rows import SERIES
from ..system.errors import ProfileFileError
from ..system.files import PROFILE_SIGNATURE, StrPath
from . import encoding, explanation_storage, heap_storage, layout
from .pointer import POINTER_BYTES, Pointer
from .upgrades import VERSION, upgrade

SIGNATURE = PROFILE_SIGNATURE
#: These limits keep a damaged or hostile file from exhausting the reader's memory.
MAX_BYTES = 256 << 20  # of JSON, after decompression
MAX_ROWS = 1 << 22  # as many as the core counts
MAX_STACK_DEPTH = 10_000
MAX_FRAMES = 50_000_000  # over the distinct stacks
MAX_MEMORY_RECORDS = 4096
MAX_STATISTICS = 1 << 16
MAX_PARTS = 4096
MAX_MEMORY_POINTS = 1 << 19  # over the timelines of all records

_POINTER_OPENING = '{"spool":'
_PIECE_BYTES = 1 << 12
#: Each call of zlib lets go of the GIL, which a busy program takes 5 ms to return. So it gets this much.
_BATCH_BYTES = 1 << 15
_T = TypeVar("_T")


def encode(profile: Profile, pointer: Pointer | None = None) -> bytes:
    """Returns the file's contents. It drops detail past a limit, and refuses an unreadable value."""
    try:
        profile, *parts = map(_with_stacks_that_fit, map(_with_possible_time, (profile, *profile.parts)))
        profile = replace(profile, parts=tuple(parts))
        profile = reducing.with_fewer_processes(profile, MAX_MEMORY_RECORDS)
        profile = reducing.with_coarser_memory(profile, MAX_MEMORY_POINTS)
        room = heap_storage.MAX_HOLDERS - heap_storage.holders_in_series(profile.heaps)
        profile = reducing.with_fewer_holders(profile, max(room, 0))
        profile = reducing.with_fewer_statistics(profile, MAX_STATISTICS)
        if encoding.size_without_rows(profile) > MAX_BYTES // 2:
            profile = reducing.with_less_text(profile)
        kept = len(profile.columns)
        data = _packed(profile, pointer)
        if data is None and profile.parts:
            profile = replace(profile, parts=tuple(map(reducing.in_outline, profile.parts)))
            data = _packed(profile, pointer)
        while data is None and kept:
            kept = min(kept // 2, MAX_ROWS * 3 // 4)
            data = _packed(reducing.with_fewer_rows(profile, kept), pointer)
        if data is None:
            raise ValueError("it is too large, even without its rows")
    except layout.MALFORMED as error:
        remedy = "Check the values that it was built or merged from."
        raise ProfileFileError(f"this profile cannot be saved ({error}). {remedy}") from error
    return data


def _with_possible_time(profile: Profile) -> Profile:
    """Zeroes an impossible elapsed time. A program that replaces the clock must not lose its counts."""
    if 0 <= profile.elapsed < layout.MAX_SECONDS:
        return profile
    note = Code.OTHER.note(f"The clock gave an elapsed time of {profile.elapsed} s, which is stored as 0.")
    return replace(profile, elapsed=0.0).with_notes((*profile.notes, note))


def _with_stacks_that_fit(profile: Profile) -> Profile:
    stacks = profile.columns.stacks("stack")
    frames = (
        MAX_FRAMES - 1 - sum(map(len, profile.columns.stacks("callees")))
    )  # reduced rows share one further frame
    if max(map(len, stacks), default=0) <= MAX_STACK_DEPTH and sum(map(len, stacks)) <= frames:
        return profile
    depth = min(reducing.depth_that_fits(map(len, set(stacks)), frames), MAX_STACK_DEPTH)
    return reducing.with_short_stacks(profile, max(depth, 1), "because a file holds no more.")


def _packed(profile: Profile, pointer: Pointer | None) -> bytes | None:
    """Returns the compressed file, or None if the reader would find it too large."""
    if len(profile.columns) > MAX_ROWS:
        return None
    packed, deflater, size = io.BytesIO(), zlib.compressobj(1), 0
    packed.write(SIGNATURE + VERSION.to_bytes(2, "big"))
    waiting = bytearray()
    for piece in encoding.document(profile, pointer):
        size += len(piece)
        if size > MAX_BYTES:
            return None
        waiting += piece.encode("ascii")
        if len(waiting) > _BATCH_BYTES:
            packed.write(deflater.compress(waiting))
            waiting.clear()
    packed.write(deflater.compress(waiting) + deflater.flush())
    return packed.getvalue()


def pointer_in(data: bytes) -> Pointer | None:
    """Returns the pointer of an unfinished run. The first `POINTER_BYTES` of the file are enough."""
    packed = data[len(SIGNATURE) + 2 : POINTER_BYTES] if data.startswith(SIGNATURE) else b""
    try:
        text = zlib.decompressobj().decompress(packed, POINTER_BYTES).decode("ascii")
        if not text.startswith(_POINTER_OPENING):
            return None
        found = json.JSONDecoder().raw_decode(text, len(_POINTER_OPENING))[0]
        pointer = Pointer._make(found[key] for key in Pointer._fields)
        is_path = b"\0" not in os.fsencode(pointer.directory)
    except (*layout.MALFORMED, zlib.error):
        return None
    return pointer if is_path and tuple(map(type, pointer)) == (str, int, bool) else None


def _inflated_size(packed: memoryview, name: str) -> int:
    """Measures the JSON without keeping it, so that refusing a huge file takes no memory."""
    inflater, size = zlib.decompressobj(), 0
    for start in range(0, len(packed), _PIECE_BYTES):
        size += len(inflater.decompress(packed[start : start + _PIECE_BYTES]))
        if size > MAX_BYTES:
            raise _too_large(name, f"holds more than {MAX_BYTES >> 20} MiB")
        if inflater.eof:
            return size
    raise ProfileFileError(f"{name} is cut off. Copy or record it again.")


def _too_large(name: str, problem: str) -> ProfileFileError:
    return ProfileFileError(f"{name} {problem}, the limit. Record it again with this version of aprof.")


def _unpack(data: bytes, name: str) -> Any:
    header = len(SIGNATURE) + 2
    if not data:
        raise ProfileFileError(f"{name} is empty. Record it again with `-o`.")
    if not data.startswith(SIGNATURE[: len(data)]):
        remedy = "Give a file saved with `-o` and no --format."
        raise ProfileFileError(f"{name} is not an aprof profile. {remedy}")
    version = int.from_bytes(data[len(SIGNATURE) : header], "big")
    if version > VERSION:
        problem = f"has format version {version}, and this aprof reads up to {VERSION}"
        raise ProfileFileError(f"{name} {problem}. Upgrade aprof.")
    packed = memoryview(data)[header:]
    document = json.loads(zlib.decompress(packed, bufsize=_inflated_size(packed, name)).decode("ascii"))
    upgrade(document, version)
    return document


def _looked_up(indexes: Any, table: Sequence[_T], length: int | None = None) -> Iterator[_T]:
    return map(table.__getitem__, layout.counts(indexes, length))


def _places(table: Any) -> list[Place]:
    columns = [layout.place_column(name, table[name]) for name in Place._fields]
    return list(map(partial(tuple.__new__, Place), zip(*columns, strict=True)))


def _rows(document: Any, name: str) -> Columns:
    stored = document["rows"]
    length = len(stored["place"])
    if length > MAX_ROWS:
        raise _too_large(name, f"has more than {MAX_ROWS:,} rows")
    depths = list(map(len, layout.checked(document["stacks"], {list})))
    if max(depths, default=0) > MAX_STACK_DEPTH or sum(depths) > MAX_FRAMES:
        problem = f"has a stack deeper than {MAX_STACK_DEPTH:,} frames, or more than {MAX_FRAMES:,} in all"
        raise _too_large(name, problem)
    places = _places(document["places"])
    tables: dict[str, Sequence[Any]] = {
        "places": places,
        "stacks": [tuple(_looked_up(stack, places)) for stack in document["stacks"]],
        "labels": layout.labels(document["labels"]),
        "names": layout.names(document["names"]),
    }
    layout.check_rows(*(_looked_up(stored[field], tables["names"]) for field in ("kind", "type")))

    def column(field: str) -> Sequence[Any]:
        if field in layout.TABLE_OF:
            return list(_looked_up(stored[field], tables[layout.TABLE_OF[field]], length))
        if field in layout.FLAGS:
            return list(_looked_up(stored[field], (False, True), length))
        values = stored[field]
        return (
            layout.series(layout.checked(values, {list}, length))
            if field in SERIES
            else layout.counts(values, length)
        )

    return Columns(
        length, {field: column(field) for field in Row._fields if field in layout.REQUIRED or field in stored}
    )


def _fields(document: Any, name: str) -> dict[str, Any]:
    heaps, explanation = document.get("heaps"), document.get("explanation")
    return {
        **layout.header(document),
        "notes": tuple(layout.notes(document["notes"])),
        "memory": tuple(layout.memory(document["memory"])),
        "statistics": tuple(layout.statistics(document["statistics"])),
        "rows": _rows(document, name),
        "heaps": heap_storage.from_document(heaps, _rows(heaps, name).rows()) if heaps else (),
        "explanation": explanation_storage.from_document(explanation) if explanation else None,
        "sources": {file: layout.source(source) for file, source in document["sources"].items()},
    }


def decode(data: bytes, name: str) -> Profile:
    """Checks every value, and returns the profile. An error message calls the data by `name`."""
    try:
        document = _unpack(data, name)
        if len(parts := layout.checked(document.get("parts", []), {dict})) > MAX_PARTS:
            raise _too_large(name, f"lists more than {MAX_PARTS:,} processes")
        return Profile(**_fields(document, name), parts=tuple(Profile(**_fields(p, name)) for p in parts))
    except (*layout.MALFORMED, zlib.error) as error:
        raise ProfileFileError(f"{name} is damaged ({error}). Copy or record it again.") from error


def read(path: StrPath) -> bytes:
    """Returns the file's contents, or only their start if it is not a profile."""
    try:
        with open(path, "rb") as stream:
            if (data := stream.read(len(SIGNATURE))) != SIGNATURE:
                return data
            # One read(MAX_BYTES) would allocate that many bytes, however short the file is.
            pieces = iter(partial(stream.read, _PIECE_BYTES), b"")
            return data + b"".join(islice(pieces, MAX_BYTES // _PIECE_BYTES))
    except OSError as error:
        raise ProfileFileError(f"cannot read {os.fspath(path)}: {error.strerror}. Check the path.") from error
