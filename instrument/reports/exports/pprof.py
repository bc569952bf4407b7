"""pprof's gzipped protobuf. The field numbers are those of profile.proto in google/pprof."""

import gzip
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2b
from operator import add, attrgetter, truediv
from typing import Any

from ...analysis.grouping import kind_of
from ...analysis.view import View
from ...runtime.merge import reducing
from ...runtime.merge.row_table import merged
from ...runtime.profile import ALLOCATED, OVERFLOW, Code, OncePerStack, Place, Profile, Row
from ...runtime.profile.kinds import Quantity
from ..caveats import caveats, sentence
from ..formatting import frame_name, printable
from . import preamble

#: Pyroscope's default limits. The bytes are counted before compression.
MAX_SAMPLES, MAX_BYTES = 16_000, 4 << 20
#: Every address has this bit and none above it, so it is neither 0, which means unknown, nor negative.
_ADDRESS_BIT = 1 << 62
_PC_MASK = 0xFFFFF

#: Sample types for `render`. These leave out the two that say what is in use.
ONLY_ALLOCATED = (ALLOCATED.tallies, ALLOCATED.weighs)
#: Those of Go's goroutine profile, and of its block and mutex profiles.
GOROUTINES = (Quantity("samples", "count", "Threads", "goroutine"),)
CONTENTIONS = (
    Quantity("samples", "count", "Waits", "contentions"),
    Quantity("nanoseconds", "nanoseconds", "ms", "delay"),
)


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _nested(field: int, payload: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(payload)) + payload


def _numbers(fields: dict[int, int]) -> bytes:
    return b"".join(_varint(field << 3) + _varint(value) for field, value in fields.items() if value)


def _address(place: Place) -> int:
    """Returns a hash of the place, whose last five hexadecimal digits are the PC, if there is one.

    Grafana Alloy tells samples apart by their addresses and labels alone, also from one profile to the next.
    """
    hashed = int.from_bytes(blake2b(ascii(tuple(place)).encode(), digest_size=8).digest()) % _ADDRESS_BIT
    return _ADDRESS_BIT | (hashed if place.pc is None else hashed & ~_PC_MASK | place.pc & _PC_MASK)


def labels_of(row: Row) -> Iterable[tuple[str, str]]:
    own = {"type": row.type, "kind": row.type and row.kind, "via": row.via, "thread": row.thread}
    own["sampled"] = "true" if row.sampled else None
    own |= {"importing": "true" if row.importing else None, "estimated": "true" if row.estimated else None}
    own |= {"library": row.library, "package": row.package}
    labels = {key: value for key, value in own.items() if value}
    for key, value in row.labels:
        while key in labels or key.startswith("pprof::"):
            key = f"label_{key}"
        labels[key] = value
    return labels.items()


def _comments(profile: Profile, view: View) -> Iterable[str]:
    """Yields the comments. pprof prints them above each report, except those that start with `#`."""
    said = caveats(profile.notes, "`pprof -comments`")
    yield from (*said, *preamble.sentences(profile, view))
    for note in profile.notes:
        if sentence(note) not in said:
            yield f"# {sentence(note)}" if note.is_incomplete else note.text


def _quantities(profile: Profile) -> list[Quantity]:
    """Returns the sample types, named as back ends expect: like Go's heap profile, or `cpu` or `wall`."""
    found = (quantity for metric in kind_of(profile).metrics for quantity in (metric.tallies, metric.weighs))
    return [q._replace(pprof_type=profile.clock or "wall") if q.pprof_type == "time" else q for q in found]


def _for_pprof(row: Row) -> Row:
    """Drops what pprof has no place for, so that rows which it cannot tell apart count as one sample."""
    has_more = row.temporary or row.timeline or row.heap or row.import_chain
    return row._replace(temporary=False, timeline=(), heap=(), import_chain=None) if has_more else row


def _ranked(profile: Profile, view: View, types: Sequence[Quantity]) -> list[Row]:
    """Sorts rows by the greatest share that each has of any figure, with imports last."""
    values_of = _reader_of(types)
    totals = [sum(column) or 1 for column in zip(*map(values_of, profile.rows), strict=True)]

    def rank(row: Row) -> tuple[bool, float]:
        return row.importing and not view.imports, -max(map(truediv, values_of(row), totals))

    return sorted(profile.rows, key=rank)


def _reader_of(types: Sequence[Quantity]) -> Callable[[Row], tuple[int, ...]]:
    read: Callable[[Row], Any] = attrgetter(*(quantity.field for quantity in types))
    return read if len(types) > 1 else lambda row: (read(row),)


def render(profile: Profile, view: View, types: Sequence[Quantity] = ()) -> bytes:
    """`types` are the sample types, in place of those of the profile's kind."""
    values_of = _reader_of(types := types or _quantities(profile))
    profile = replace(profile, rows=merged(_for_pprof(row) for row in profile.rows if any(values_of(row))))
    is_limited = view.top != 0
    data = b"" if is_limited and len(profile.rows) > MAX_SAMPLES else _encoded(profile, view, types)
    if is_limited and not 0 < len(data) <= MAX_BYTES:
        data = _reduced_to_fit(profile, view, types)
    return gzip.compress(data, 3, mtime=0)


def _reduced_to_fit(profile: Profile, view: View, types: Sequence[Quantity]) -> bytes:
    ranked, count = _ranked(profile, view, types), min(len(profile.rows), MAX_SAMPLES) * 15 // 16
    label_sets = len({row.labels for row in ranked})
    while True:
        whole = count * 3 // 4
        rows = reducing.reduced_rows(ranked, whole, count, profile.stack_depth, label_sets <= count // 16)
        note = Code.OVERFLOW.note(
            f"To fit pprof back ends, the {whole:,} heaviest of {len(ranked):,} samples are whole. The "
            f"rest have {OVERFLOW} for their callers. Totals are exact, and --top 0 keeps every sample."
        )
        data = _encoded(replace(profile, rows=rows).with_notes((*profile.notes, note)), view, types)
        excess = max(len(rows) / MAX_SAMPLES, len(data) / MAX_BYTES)
        if excess <= 1 or not count:
            return data
        count = int(count / excess * 0.9)


def _timing(profile: Profile) -> dict[int, int]:
    """Returns the time, which as in Go is the end. A running total has no duration, or it would be summed."""
    elapsed = int(profile.elapsed * 1e9)
    ended = max([profile.started_ns + elapsed, *(record.ended_ns for record in profile.memory)])
    is_span = not profile.is_cumulative and profile.kind != "holders"
    return {9: ended if profile.started_ns else 0, 10: elapsed if is_span else 0}


def _period(profile: Profile, types: Sequence[Quantity]) -> tuple[str, str, int]:
    """Returns the period's type, unit and length. Back ends name a series by the first two, as in Go."""
    if types in (GOROUTINES, CONTENTIONS):
        return types[0].pprof_type, types[0].unit, 1
    # Parca takes each sample of time to have lasted one period.
    samples = profile.columns.total("samples")
    length = profile.columns.total("nanoseconds") // samples if samples else 1
    return types[1].pprof_type.rpartition("_")[2], types[1].unit, length


def _encoded(profile: Profile, view: View, types: Sequence[Quantity]) -> bytes:
    strings, functions, locations = {"": 0}, dict[Place, int](), dict[Place, int]()

    def text(value: str) -> int:
        return strings.setdefault(printable(value), len(strings))

    label = cache(lambda pair: _nested(3, _numbers({1: text(pair[0]), 2: text(pair[1])})))
    location = cache(lambda place: _varint(locations.setdefault(place, len(locations) + 1)))
    callers = OncePerStack(lambda stack: b"".join(map(location, stack)))
    parts = [_nested(1, _numbers({1: text(q.pprof_type), 2: text(q.unit)})) for q in types]
    values_of, samples = _reader_of(types), dict[tuple[bytes, bytes], tuple[int, ...]]()
    for row in profile.rows:
        key = location(row.place) + callers(row.stack), b"".join(sorted(map(label, labels_of(row))))
        samples[key] = tuple(map(add, samples[key], values_of(row))) if key in samples else values_of(row)
    for (stack, labels), values in samples.items():
        parts.append(_nested(2, _nested(1, stack) + _nested(2, b"".join(map(_varint, values))) + labels))
    # The one mapping says that it has its symbols. Otherwise pprof would look for a binary to get them from.
    parts.append(_nested(3, _numbers({1: 1, 3: 2 * _ADDRESS_BIT, 5: text("python"), 7: 1, 8: 1, 9: 1})))
    for place, number in locations.items():
        function = functions.setdefault(place.whole_function(), len(functions) + 1)
        line = _nested(4, _numbers({1: function, 2: max(place.line, 0), 3: (place.column or 0) + 1}))
        parts.append(_nested(4, _numbers({1: number, 2: 1, 3: _address(place)}) + line))
    namesakes = Counter(place.name for place in functions)
    for place, number in functions.items():
        # pprof merges functions by name. Leaving system_name unset keeps its demangler off `<module>`.
        name = place.name if namesakes[place.name] == 1 else frame_name(place)
        fields = {1: number, 2: text(name), 4: text(place.file), 5: max(place.line, 0)}
        parts.append(_nested(5, _numbers(fields)))
    period_type, period_unit, period = _period(profile, types)
    default = types[0 if view.sort == "count" or len(types) == 1 else 1]
    parts.append(_numbers({**_timing(profile), 12: period, 14: text(default.pprof_type)}))
    parts.append(_nested(11, _numbers({1: text(period_type), 2: text(period_unit)})))
    parts += [_numbers({13: text(comment)}) for comment in _comments(profile, view)]
    parts += (_nested(6, value.encode()) for value in strings)
    return b"".join(parts)
