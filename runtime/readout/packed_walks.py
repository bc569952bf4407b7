"""Walks that are handed over one by one, so that they outlast a process that is killed.

Making holders of a walk takes megabytes, which would show as the program's growth. So a *piece* has the
walker's own tables, and its reader makes the holders. A piece is a length, and that many compressed bytes: a
line of JSON, and the parts whose sizes it gives. One that is cut off, as by a kill, is as if never written.
"""

import io
import json
import struct
import zlib
from collections import namedtuple
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from ..profile import Code, Heap, Path, Profile, Row, Walk, replace
from ..profile.holders import MAX_OTHER_PATHS, MAX_STEPS
from ..storage.file import MAX_BYTES, decode, encode
from ..storage.layout import MALFORMED
from ..system.errors import AprofError
from .heap import Ledger, clues_in, walk_from

if TYPE_CHECKING:
    from .. import _core

_LENGTH_BYTES = 4
#: `ResultLink` and `ResultEntry` of core/heap/result.h.
_LINK, _ENTRY = struct.Struct("=2I"), struct.Struct("=7I4x7q")
_Entry = namedtuple(
    "_Entry",
    "path sole_steps also type stack sample row count bytes sample_weight shared swept untouched pinned",
)


def _piece(facts: dict[str, Any], parts: Sequence[bytes | memoryview] = ()) -> bytes:
    deflater = zlib.compressobj(1, wbits=12, memLevel=5)  # which then needs an eighth of its usual memory
    line = json.dumps({**facts, "sizes": list(map(len, parts))}).encode() + b"\n"
    data = b"".join([*map(deflater.compress, filter(None, (line, *parts))), deflater.flush()])
    return len(data).to_bytes(_LENGTH_BYTES) + data


def piece_of_walk(heap: Heap, tables: "_core._WalkTables", ledger: Ledger, was_swept: bool) -> bytes:
    """`heap` has one walk, without what the walker found."""
    smallest, malloc_heaps, _, parts = tables
    rows = (*ledger.origins.values(), *map(Row, ledger.sampled_places.values()))
    facts = {
        "heap": heap._replace(walks=())._asdict(),
        "walk": heap.walks[0]._replace(smallest=smallest)._asdict(),
        "malloc_heaps": malloc_heaps,
        "was_swept": was_swept,
        "origins": list(ledger.origins),
        "sampled_places": list(ledger.sampled_places),
    }
    return _piece(facts, [*parts, ledger.samples, encode(Profile(rows=rows)) if rows else b""])


def piece_of_problems(texts: Sequence[str]) -> bytes:
    """Says why walks failed. It replaces any such piece before it."""
    return _piece({"problems": list(texts)})


def _unpacked(pieces: bytes) -> Iterator[tuple[dict[str, Any], list[bytes]]]:
    end = 0
    while (start := end + _LENGTH_BYTES) < len(pieces):
        end = start + int.from_bytes(pieces[end:start])
        if end <= len(pieces):
            inflater = zlib.decompressobj()
            stream = io.BytesIO(inflater.decompress(pieces[start:end], MAX_BYTES))
            if not inflater.eof:
                raise ValueError("a piece is too large, or is not whole")
            facts = dict(json.loads(stream.readline()))
            yield facts, [stream.read(size) for size in facts["sizes"]]


def _linked(table: bytes, item: Any, longest: int) -> list[tuple[Any, ...]]:
    """Each link is an earlier one and one more item. The first is empty."""
    found: list[tuple[Any, ...]] = [()]
    for earlier, last in _LINK.iter_unpack(table[_LINK.size :]):
        if len(found[earlier]) >= longest:
            raise ValueError("a path is too long")
        found.append((*found[earlier], item(last)))
    return found


def _entries(path_links: bytes, set_links: bytes, entries: bytes, texts: bytes) -> list[Any]:
    text = cache(lambda start: texts[start : texts.index(0, start)].decode(errors="backslashreplace"))
    paths: list[Path] = _linked(path_links, text, MAX_STEPS)
    sets = _linked(set_links, paths.__getitem__, MAX_OTHER_PATHS + 1)
    return [
        _Entry(paths[path], sole_steps, sets[also], text(name), text(stack), *figures)
        for path, sole_steps, also, name, stack, *figures in _ENTRY.iter_unpack(entries)
    ]


def _walk(facts: dict[str, Any], parts: Sequence[bytes]) -> Walk:
    *tables, clues, samples, stored_rows = parts
    rows = iter(decode(stored_rows, "a walk").rows if stored_rows else ())
    origins = {number: next(rows) for number in facts["origins"]}
    places = {number: row.place for number, row in zip(facts["sampled_places"], rows, strict=True)}
    ledger, outline = Ledger(origins, samples, places), Walk(**facts["walk"])._replace(clues=clues_in(clues))
    return walk_from(_entries(*tables), ledger, facts["malloc_heaps"], outline, facts["was_swept"])


def with_walks(profile: Profile, pieces: bytes) -> Profile:
    """Returns one process's profile with the walks in these pieces, or with a note if they are damaged."""
    heaps, problems, walks = tuple[Heap, ...](), [], {}
    try:
        for facts, parts in _unpacked(pieces):
            if "problems" in facts:
                problems = list(map(str, facts["problems"]))
                continue
            heap, walk = Heap(**facts["heap"]), _walk(facts, parts)
            walks[walk.at_ns] = walk
            if not heap.is_watched:
                walks = {max(walks): walks[max(walks)]}
            heaps = (heap._replace(walks=tuple(walks[at_ns] for at_ns in sorted(walks))),)
    except (AprofError, StopIteration, struct.error, zlib.error, *MALFORMED):
        heaps, problems = (), ["A process's walks of its heap are damaged. Restore them, or record again."]
    notes = map(Code.WALK_FAILED.note, problems)
    return replace(profile, heaps=heaps).with_notes((*notes, *profile.notes))
