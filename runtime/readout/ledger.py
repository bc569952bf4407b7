"""Turns what the C core counted into a Profile, with a note for each thing it could not count."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..profile import OVERFLOW, ROW_KINDS, Code, Labels, Note, Pauses, Place, Profile, Row
from ..profile.rows import PEAK_FIELDS, Series
from ..profile.statistics import Statistic, summed
from ..system import cpython
from ..system.optional_core import untrack
from .balancing import balanced, balanced_roughly
from .claims import with_claims_backdated
from .memory_record import Record
from .native_frames import StackReader, library_in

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
    "There were too many distinct stacks, or too many classes, functions or threads that are gone, to keep "
    f"them all. The rest read {OVERFLOW}, and totals are exact."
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
#: The fields at the end of a Row, with their defaults. Each is copied from the core's field of the same name,
#: if there is one, so a new summed counter needs no code here.
_LAST_FIELDS: list[tuple[str, Any]] = [
    (name, Row._field_defaults[name]) for name in Row._fields[Row._fields.index("callees") + 1 :]
]


def _series_by_row(
    changes: Iterable["_core.SeriesChange"], origin: int, kept: int | None = None
) -> dict[int, Series]:
    """Returns each row's series, without the points at which nothing changed, except at the time `kept`."""
    sums: defaultdict[int, dict[int, tuple[int, int, int]]] = defaultdict(dict)
    for change in changes:
        points = sums[change.row]
        _, amount, live = points.get(change.at, (0, 0, 0))
        points[change.at] = (origin + change.at, amount + change.amount, live + change.live_bytes)
    return {
        row: tuple(p for p in points.values() if p[1] or p[2] or p[0] == kept) for row, points in sums.items()
    }


def overflow_notes(rows: Iterable[Row]) -> list[Note]:
    nowhere = Place(OVERFLOW)
    for row in rows:
        names = row.type, row.thread, row.via, row.function
        if OVERFLOW in names or nowhere in row.stack or nowhere in row.callees:
            return [_OVERFLOWED]
    return []


def _is_temporary(row: "_core.LedgerRow", type_name: str) -> bool:
    if row.cause in TOOL_CAUSES or row.place.opcode == "RESUME":
        return True
    return row.kind != "result" and type_name in _TEMPORARY_TYPES[row.cause]


def without_figures(row: "_core.LedgerRow") -> Row:
    """Returns the core's row with only its site and type: no counters, callers, labels or thread."""
    type_name = ROW_KINDS[row.kind].placeholder or row.type
    return Row(
        row.place, type_name, row.kind, row.via or None, bool(row.imports), import_chain=row.imports or None,
        temporary=_is_temporary(row, type_name), package=row.package or None,
        library=library_in(row.type) if row.kind == "native" else None,
    )  # fmt: skip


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
    timelines = _series_by_row(readout.timeline, core_started_ns if nested else header["started_ns"])
    # The last point is kept even if nothing changed: it shows how many collections the heap was watched for.
    heaps = _series_by_row(readout.heap, 0, max((change.at for change in readout.heap), default=None))
    (requested,) = header["memory"]
    rows, statistics = [], []
    unprobed, stacks = set(), StackReader()
    for row in readout.rows:
        place, kind = row.place, row.kind
        if kind == "statistic":
            statistics.append(Statistic(row.type, labels_of(row.label), row.count))
            continue
        type_name = ROW_KINDS[kind].placeholder or row.type
        temporary = _is_temporary(row, type_name)
        peak_count, peak_bytes = (0, 0) if nested else (row.peak_count, row.peak_bytes)
        last = [
            default if nested and name in PEAK_FIELDS else getattr(row, name, default)
            for name, default in _LAST_FIELDS
        ]
        if row.count or row.bytes or row.live_count or peak_count or any(last):
            library, callees = None, row.callees
            if kind == "native":
                library, callees = library_in(row.type), stacks.stack_in(row.type) + callees
            made = Row(
                place, type_name, kind, row.via or None, bool(row.imports), row.stack, labels_of(row.label),
                row.thread or None, temporary, row.count, row.bytes, row.live_count, row.live_bytes,
                peak_count, peak_bytes, max(row.examined - row.collected, 0), row.collected, 0, 0, 0,
                timelines.get(row.id, ()), heaps.get(row.id, ()), library,
                row.package or None, callees, *last[:-1], row.imports or None,
            )  # fmt: skip
            # Tracked rows would set off garbage collections of the program's heap as they pile up.
            rows.append(untrack(made))
        if not row.instrumented and place.opcode in _PROBED_OPCODES and not row.imports:
            unprobed.add(place.module or place.file)
    record = Record.from_bytes(readout.memory)
    header["memory"] = (balanced_roughly(requested, rows) if nested else balanced(record, requested, rows),)
    if record.is_native and not requested.native:  # only another window asked for native rows
        rows = [row for row in rows if not row.is_native]
    notes = [*gaps(readout), *overflow_notes(rows), *_ALWAYS, *([_NESTED] if nested else [])]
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
        rows=tuple(with_claims_backdated(rows) if timelines else rows),
        notes=tuple(notes),
        pauses=() if nested else tuple(Pauses(p.collections, p.total_ns, p.worst_ns) for p in readout.pauses),
        statistics=summed(statistics),
        timeline_step_ns=readout.timeline_step_ns,
        heap_step=readout.heap_step,
        **header,
    )
