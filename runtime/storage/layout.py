"""The parts of the profile file, and what each may hold. docs/formats.md describes them.

The reader turns decoded JSON into a profile's parts with these functions. The writer passes what it writes
through the same ones, so the two cannot disagree. They raise one of `MALFORMED`.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from ..profile import PROFILE_KINDS, ROW_KINDS, Balance, Labels, Memory, Note, Pauses, Place, Source
from ..profile.statistics import Statistic

MAX_SECONDS = 9e9  # in nanoseconds, this still fits 64 bits
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

_NONE = type(None)
_TEXTS = ("kind", "command", "python", "host", "clock")
_COUNTS = ("processes", "stack_depth", "timeline_step_ns", "heap_step", "pid", "least_stack_depth")
HEADER_FIELDS = (*_TEXTS, *_COUNTS, "started_ns", "elapsed", "is_cumulative", "is_window")

#: A row's fields that are indexes, and the table that each is an index into.
TABLE_OF = {
    "place": "places",
    "stack": "stacks",
    "callees": "stacks",
    "labels": "labels",
    **dict.fromkeys(
        ("type", "kind", "via", "thread", "library", "package", "process", "import_chain"), "names"
    ),
}
#: The columns that are not indexes are flags, series or counts.
FLAGS = ("importing", "temporary", "sampled")
#: Any other column is left out of the file if no row has anything in it.
REQUIRED = {*TABLE_OF, *FLAGS} - {"package", "callees", "process", "import_chain", "sampled"}


def checked(values: Any, types: set[type], length: int | None = None) -> list[Any]:
    if type(values) is not list or not set(map(type, values)) <= types or length not in (None, len(values)):
        raise ValueError("a value has the wrong type")
    return values


def counts(values: Any, length: int | None = None, least: int = 0) -> list[int]:
    if checked(values, {int}, length) and not least <= min(values) <= max(values) < 2**63:
        raise ValueError("a number is out of range")
    return values  # type: ignore[no-any-return]


def _integers(values: Any) -> list[int]:
    return counts(values, least=-(2**63))


def header(document: Any) -> dict[str, Any]:
    document = {"least_stack_depth": 0, **document}  # a file may leave it out
    checked([document["is_cumulative"], document["is_window"]], {bool})
    checked([document[name] for name in _TEXTS], {str})
    counts([document[name] for name in _COUNTS])
    _integers([document["started_ns"]])
    if document["kind"] not in PROFILE_KINDS:
        raise ValueError("it is of an unknown kind")
    if not 0 <= checked([document["elapsed"]], {int, float})[0] < MAX_SECONDS:
        raise ValueError("its elapsed time is out of range")
    pauses = tuple(Pauses(*counts(pauses, 3)) for pauses in checked(document["pauses"], {list}))
    return {**{name: document[name] for name in HEADER_FIELDS}, "pauses": pauses}


def notes(items: Any) -> list[Note]:
    return [Note(*checked(note, {str}, 3)) for note in checked(items, {list})]


def memory(items: Any) -> list[Memory]:
    return [_memory_of_process(*item) for item in checked(items, {list})]


def _memory_of_process(*values: Any) -> Memory:
    record = Memory._make(values)
    counts([record.pid, record.start, record.start_footprint, record.most_file_backed])
    counts([record.earlier_peak, record.joint_footprint])
    counts([record.processes], least=1)
    _integers([record.started_ns, record.ended_ns, record.joint_ns])
    checked([record.native, record.is_in_peak, record.has_family, record.is_joint], {bool})
    points: list[Any] = checked(record.timeline, {list})
    _integers([when for when, _ in points])
    counts([size for _, size in points])
    peak, end, joint = (Balance._make(counts(parts)) for parts in (record.peak, record.end, record.joint))
    return record._replace(peak=peak, end=end, joint=joint, timeline=tuple(map(tuple, points)))


def source(item: Any) -> Source:
    checksum, lines = item
    texts = checked(list(lines.values()), {str})
    return Source(counts([checksum])[0], dict(zip(map(int, lines), texts, strict=True)))


def names(items: Any) -> list[str | None]:
    return checked(items, {str, _NONE})


def labels(items: Any) -> list[Labels]:
    return [
        tuple(tuple(checked(pair, {str}, 2)) for pair in checked(pairs, {list}))
        for pairs in checked(items, {list})
    ]


def statistics(items: Any) -> list[Statistic]:
    return [
        Statistic(checked([name], {str})[0], labels([pairs])[0], counts([value])[0])
        for name, pairs, value in checked(items, {list})
    ]


def check_rows(kinds: Iterable[str | None], types: Iterable[str | None]) -> None:
    if not set(kinds) <= ROW_KINDS.keys():
        raise ValueError("a row has an unknown kind")
    if None in types:
        raise ValueError("a row has no type")


def series(column: Any) -> list[tuple[tuple[int, ...], ...]]:
    points = checked(list(chain.from_iterable(checked(column, {list}))), {list})
    _integers(list(chain.from_iterable(points)))
    if not set(map(len, points)) <= {3}:
        raise ValueError("a series is malformed")
    return [tuple(map(tuple, changes)) for changes in column]


def place_column(name: str, column: Any) -> list[Any]:
    default = Place._field_defaults.get(name, "")
    if default == "":
        return checked(column, {str})
    checked(column, {int, type(default)})
    counts([number for number in column if number is not None], least=-(2**31))
    return column  # type: ignore[no-any-return]
