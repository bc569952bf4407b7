"""Turns what the C core counted into a Profile, with a note for each thing it could not count."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress, count, repeat
from operator import and_, attrgetter, itemgetter, mul, not_, or_, sub
from typing import TYPE_CHECKING, Any

from ..merge.row_table import summed_once_each
from ..profile import OVERFLOW, ROW_KINDS, Code, Columns, Labels, Note, Pauses, Place, Profile, Row, Stack
from ..profile.notes import ROUGH_FOOTPRINT
from ..profile.rows import COUNTERS, PEAK_FIELDS, SERIES
from ..profile.statistics import Statistic, summed
from ..system import cpython
from .balancing import balanced, balanced_roughly
from .claims import with_claims_backdated
from .memory_record import Record
from .native_frames import StackReader, library_in
from .samples import Samples
from .series import series_by_row

if TYPE_CHECKING:
    from .. import _core

#: Gives the labels that an id in the core's rows stands for.
LabelsOf = Callable[[int], Labels]

_ALWAYS = tuple(map(Code.RECYCLED_OBJECTS.note, cpython.UNCLOSED_RECYCLING))
_NO_NATIVE = Code.NATIVE_MEMORY.note(
    "Memory that C libraries get from malloc, mmap or PyMem_RawMalloc is not counted, except NumPy's. "
    "It is counted unless --no-native, or native=False, is given."
)
_MISSED_NATIVE = Code.HOOKS_REMOVED.note(
    "some calls of malloc were not seen: another tool replaced the hooks, or they could not be put in, as "
    "in a library that is loaded with RTLD_DEEPBIND and without RTLD_NOW. Start such a tool before aprof and "
    "stop it after, or load such a library with RTLD_NOW."
)
HOOKS_REMOVED = Code.HOOKS_REMOVED.note(
    "another tool removed the allocator hooks. Start that tool after aprof."
)
OUT_OF_MEMORY = Code.OUT_OF_MEMORY.note("the profiler ran out of memory or rows, and stopped counting.")
_NESTED = Code.NESTED_WINDOW.note(
    "Peaks and collector pauses belong to the outermost window, and this one was nested."
)
_OVERFLOWED = Code.OVERFLOW.note(
    "Stacks were too many or too deep, or too many classes, functions or threads are gone, to keep them all. "
    f"The rest read {OVERFLOW}, and totals are exact."
)
_PROBED_OPCODES = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE"})
#: The types that the interpreter stops making once it has specialized the code, or makes only for tracing.
#: They are listed by the row's cause, which is the sort of instruction that made them.
_ANYWHERE = {
    "StopIteration", "builtin_function_or_method", "builtin_method", "frame", "list_iterator", "method",
    "method-wrapper", "range_iterator", "slice", "str_ascii_iterator", "super", "tuple_iterator",
}  # fmt: skip
_TEMPORARY_TYPES = {
    "call": _ANYWHERE | {"tuple"},
    "operator": _ANYWHERE | {"float", "int", "str", "<growth>"},
    "other": _ANYWHERE | {"int"},
    "display": _ANYWHERE | {"int"},
}
#: Rows with these causes were made by a debugger or a coverage tool, or by the interpreter for one.
TOOL_CAUSES = ("trace_function", "resume")
#: Each of these is copied from the core's field of the same name, so a new summed counter needs no code here.
_COPIED = tuple(name for name in COUNTERS if name not in ("survived", "samples", "calls", "nanoseconds"))
#: The core's rows are unpacked this many at a time, so that other threads can run in between.
_PIECE = 2048


def overflow_notes(rows: Columns, places: Iterable[Place] = ()) -> list[Note]:
    """`places` are those of stacks that the rows do not have yet."""
    functions = map(
        attrgetter("function"), chain(rows.values("place"), *rows.stacks("stack", "callees"), places)
    )
    has_overflow = OVERFLOW in chain(*map(rows.values, ("type", "thread", "via")), functions)
    return [_OVERFLOWED] if has_overflow else []


@lru_cache(maxsize=4096)
def _description(kind: str, type_text: str, cause: str, opcode: str) -> tuple[str, bool, str | None]:
    """Returns a row's `type`, `temporary` and `library`."""
    type_name = (kind in ROW_KINDS and ROW_KINDS[kind].placeholder) or type_text
    is_tools = cause in TOOL_CAUSES or opcode == "RESUME"
    is_temporary = is_tools or (kind != "result" and type_name in _TEMPORARY_TYPES[cause])
    return type_name, is_temporary, library_in(type_text) if kind == "native" else None


def without_figures(row: "_core.LedgerRow") -> Row:
    """Returns the core's row with only its site and type: no counters, callers, labels or thread."""
    type_name, temporary, library = _description(row.kind, row.type, row.cause, row.place.opcode)
    return Row(
        row.place, type_name, row.kind, row.via or None, bool(row.imports), temporary=temporary,
        library=library, package=row.package or None, import_chain=row.imports or None,
    )  # fmt: skip


def _unpacked(rows: "_core._LedgerRows") -> dict[str, list[Any]]:
    """Returns the core's rows as a list for each of their fields. Those that are all zeros share one list."""
    columns: defaultdict[str, list[Any]] = defaultdict(list)
    length = 0
    for piece in rows.pieces(_PIECE):
        for name, column in piece.items():
            if type(column[0]) is not int or any(column):
                columns[name] += chain(repeat(0, length - len(columns[name])), column)
        length += len(piece["id"])
    for values in columns.values():
        values += repeat(0, length - len(values))
    zeros = [0] * length
    return defaultdict(lambda: zeros, columns)


def _with_native_frames(given: dict[str, list[Any]]) -> list[Stack]:
    callees, reader, joined = list(given["callees"]), StackReader(), dict[tuple[str, int], Stack]()
    for at in compress(count(), map("native".__eq__, given["kind"])):
        text, inner = given["type"][at], callees[at]
        callees[at] = joined.get((text, id(inner))) or joined.setdefault(
            (text, id(inner)), reader.stack_in(text) + inner
        )
    return callees


def _columns(given: dict[str, list[Any]], counters: Sequence[str], labels_of: LabelsOf) -> Columns:
    """Returns the profile's fields for the core's, other than the series."""
    columns = {name: given[name] for name in ("place", "kind", "stack", *counters)}
    opcodes = map(attrgetter("opcode"), given["place"])
    described = list(map(_description, given["kind"], given["type"], given["cause"], opcodes))
    for at, name in enumerate(("type", "temporary", "library")):
        columns[name] = list(map(itemgetter(at), described))
    for name, source in {
        "via": "via",
        "package": "package",
        "thread": "thread",
        "import_chain": "imports",
    }.items():
        columns[name] = [text or None for text in given[source]]
    columns["importing"] = list(map(bool, given["imports"]))
    columns["labels"] = list(map(labels_of, given["label"]))
    columns["survived"] = [n if n > 0 else 0 for n in map(sub, given["examined"], given["collected"])]
    columns["callees"] = _with_native_frames(given)
    is_needed = {"place", "kind", "type"}.__contains__
    return Columns(len(given["id"]), {name: c for name, c in columns.items() if is_needed(name) or any(c)})


def _has_any(rows: Columns, fields: Iterable[str]) -> Iterator[bool]:
    """Yields for each row whether it has something in any of these fields."""
    return map(any, zip(repeat(0, len(rows)), *map(rows.values, filter(rows.has, fields)), strict=True))


def _statistics(given: dict[str, list[Any]], labels_of: LabelsOf) -> Iterator[Statistic]:
    for at in compress(count(), map("statistic".__eq__, given["kind"])):
        yield Statistic(given["type"][at], labels_of(given["label"][at]), given["count"][at])


def _unprobed_modules(given: dict[str, list[Any]]) -> set[str]:
    places = compress(given["place"], map(not_, map(or_, given["instrumented"], map(bool, given["imports"]))))
    return {place.module or place.file for place in places if place.opcode in _PROBED_OPCODES}


def gaps(readout: "_core.Readout") -> list[Note]:
    notes = []
    if readout.displaced:
        notes.append(HOOKS_REMOVED)
    if readout.exhausted:
        notes.append(OUT_OF_MEMORY)
    if resizes := readout.unknown_resizes:
        effect = f"resizing {resizes:,} of them counted all {readout.unknown_resize_bytes:,} bytes as growth"
        text = f"Blocks from before the start have no known size, so {effect}."
        notes.append(Code.UNKNOWN_SIZES.note(text))
    return notes


def to_profile(
    readout: "_core.Readout", header: dict[str, Any], nested: bool = False, *, labels_of: LabelsOf
) -> Profile:
    header = dict(header)
    # The core's times are from its own start, which is earlier than a nested window's.
    core_started_ns = header.pop("core_started_ns", header["started_ns"])
    timelines = series_by_row(readout.timeline, core_started_ns if nested else header["started_ns"])
    # The last point is kept even if nothing changed: it shows how many collections the heap was watched for.
    heaps = series_by_row(readout.heap, 0, max((change.at for change in readout.heap), default=None))
    given = _unpacked(readout.rows)
    statistics, unprobed = summed(list(_statistics(given, labels_of))), _unprobed_modules(given)
    counters = [name for name in _COPIED if not (nested and name in PEAK_FIELDS)]
    rows, (requested,) = _columns(given, counters, labels_of), header["memory"]
    ids = list(map(mul, given["id"], _has_any(rows, counters)))  # a row with no figures has no history either
    were_sampled = given["sampled"]
    del given
    for name, by_row in (("timeline", timelines), ("heap", heaps)):
        rows = rows.changed(**{name: list(map(by_row.get, ids, repeat(())))}) if by_row else rows
        by_row.clear()
    record = Record.from_bytes(readout.memory)
    memory, rows = (balanced_roughly(requested, rows), rows) if nested else balanced(record, requested, rows)
    header["memory"] = (memory,)
    overflows = overflow_notes(rows, readout.sampled_places.values())
    rows = with_claims_backdated(rows) if rows.has("timeline") else rows
    samples = Samples(readout.samples, readout.sampled_places, header["stack_depth"])
    sampling_notes = samples.notes
    if samples:
        parts, is_kept = samples.with_callers(rows, ids, were_sampled)
        del rows, samples
        rows = Columns.joined(parts, is_kept, consumes=True)
    # Another window may have asked for native rows that this one did not.
    kinds = {name for name, kind in ROW_KINDS.items() if requested.native or not kind.is_native}
    has_figures = _has_any(rows, (*COUNTERS, *SERIES))
    rows = summed_once_each(rows, list(map(and_, has_figures, map(kinds.__contains__, rows.values("kind")))))
    notes = [*gaps(readout), *overflows, *sampling_notes, *_ALWAYS, *([_NESTED] if nested else [])]
    if record.is_coarse:
        notes.append(ROUGH_FOOTPRINT)
    if not requested.native:
        notes.append(_NO_NATIVE)
    elif readout.missed_native:
        notes.append(_MISSED_NATIVE)
    if unprobed:
        text = (
            "Some code ran without probes, the instructions that tie an object to its expression. Its "
            "totals are exact, but a list's or a dict's storage is listed apart, as <buffer>, and its "
            f"objects have the kind `implicit`. That code is in {', '.join(sorted(unprobed))}."
        )
        notes.append(Code.NO_PROBES.note(text))
    return Profile(
        rows=rows,
        notes=tuple(notes),
        pauses=() if nested else tuple(Pauses(p.collections, p.total_ns, p.worst_ns) for p in readout.pauses),
        statistics=statistics,
        timeline_step_ns=readout.timeline_step_ns,
        heap_step=readout.heap_step,
        **header,
    )
