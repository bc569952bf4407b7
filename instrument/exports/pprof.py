"""pprof's gzipped protobuf. The field numbers are those of profile.proto in google/pprof."""

import gzip
from collections.abc import Iterable
from functools import cache
from operator import attrgetter

from ..reports.view import View
from ..runtime.model.caveats import caveats, sentence
from ..runtime.model.grouping import kind_of, metric_of
from ..runtime.model.naming import frame_name, printable
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from ..runtime.model.stacks import OncePerStack
from . import preamble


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


def _labels_of(row: Row) -> Iterable[tuple[str, str]]:
    own = {"type": row.type, "kind": row.type and row.kind, "via": row.via, "thread": row.thread}
    own |= {"importing": "true" * row.importing, "library": row.library, "estimated": "true" * row.estimated}
    labels = {key: value for key, value in own.items() if value}
    for key, value in row.labels:
        labels[f"label_{key}" if key in labels or key.startswith("pprof::") else key] = value
    return labels.items()


def _comments(profile: Profile, view: View) -> Iterable[str]:
    """pprof prints them above each report, except those that start with `#`."""
    said = caveats(profile.notes, "`pprof -comments`")
    yield from (*said, *preamble.balance(profile, view), *preamble.estimates(profile))
    for note in profile.notes:
        if sentence(note) not in said:
            yield f"# {sentence(note)}" if note.is_incomplete else note.text


def render(profile: Profile, view: View) -> bytes:
    strings, functions, locations = {"": 0}, dict[Place, int](), dict[Place, int]()

    def text(value: str) -> int:
        return strings.setdefault(printable(value), len(strings))

    label = cache(lambda pair: _nested(3, _numbers({1: text(pair[0]), 2: text(pair[1])})))
    location = cache(lambda place: _varint(locations.setdefault(place, len(locations) + 1)))
    callers = OncePerStack(lambda stack: b"".join(map(location, stack)))
    # In this order, allocations have the four types of Go's heap profile.
    types = [quantity for metric in kind_of(profile).metrics for quantity in (metric.tallies, metric.weighs)]
    values_of, weight = attrgetter(*(quantity.field for quantity in types)), metric_of(profile).weighs
    parts = [_nested(1, _numbers({1: text(q.pprof_type), 2: text(q.unit)})) for q in types]
    for row in profile.rows:
        values = values_of(row)
        stack = location(row.place) + callers(row.stack)
        labels = b"".join(map(label, _labels_of(row)))
        parts.append(_nested(2, _nested(1, stack) + _nested(2, b"".join(map(_varint, values))) + labels))
    # One mapping that claims its symbols, or pprof looks for a binary to get them from.
    parts.append(_nested(3, _numbers({1: 1, 3: 2**32, 5: text("python"), 7: 1, 8: 1, 9: 1})))
    for place, number in locations.items():
        function = functions.setdefault(place.whole_function(), len(functions) + 1)
        line = _nested(4, _numbers({1: function, 2: max(place.line, 0), 3: (place.column or 0) + 1}))
        parts.append(_nested(4, _numbers({1: number, 2: 1, 3: place.pc or 0}) + line))
    namesakes: dict[str, int] = {}
    for place in functions:
        namesakes[place.name] = namesakes.get(place.name, 0) + 1
    for place, number in functions.items():
        # pprof merges functions by name. Leaving system_name unset keeps its demangler off `<module>`.
        name = place.name if namesakes[place.name] == 1 else frame_name(place)
        parts.append(
            _nested(5, _numbers({1: number, 2: text(name), 4: text(place.file), 5: max(place.line, 0)}))
        )
    parts.append(
        _numbers({9: profile.started_ns, 10: int(profile.elapsed * 1e9), 12: 1, 14: text(weight.pprof_type)})
    )
    period = weight.pprof_type.removeprefix("alloc_"), weight.unit
    parts.append(_nested(11, _numbers({1: text(period[0]), 2: text(period[1])})))
    parts += [_numbers({13: text(comment)}) for comment in _comments(profile, view)]
    parts += (_nested(6, value.encode()) for value in strings)
    return gzip.compress(b"".join(parts), 3, mtime=0)
