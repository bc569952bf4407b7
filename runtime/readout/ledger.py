"""Turns what the C core counted into a Profile, with a note for each thing it could not count."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter, sub
from typing import TYPE_CHECKING, Any

from ..merge.row_table import merged_by_identity
from ..profile import OVERFLOW, ROW_KINDS, Code, Labels, Note, Pauses, Place, Profile, Row, Stack
from ..profile.rows import COUNTERS, PEAK_FIELDS
from ..profile.series import Series
from ..profile.stacks import places_in
from ..profile.statistics import Statistic, summed
from ..system import cpython
from ..system.optional_core import untrack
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
    "There were too many distinct stacks of native memory, or too many classes, functions or threads that are gone, to keep "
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
#: Each of these is copied from the core's field of the same name, so a new summed counter needs no code here.
_COPIED = tuple(name for name in COUNTERS if name not in ("survived", "samples", "calls", "nanoseconds"))
#: Rows are made a column at a time, from this many of the core's.
_PIECE = 2048


def overflow_notes(rows: Sequence[Row], places: Iterable[Place] = ()) -> list[Note]:
    """`places` are those of stacks that the rows do not have yet."""
    names = {name for field in ("type", "thread", "via") for name in map(attrgetter(field), rows)}
    names.update(map(attrgetter("function"), chain(places_in(rows), places)))
    return [_OVERFLOWED] if OVERFLOW in names else []


@lru_cache(maxsize=4096)
def _description(kind: str, type_text: str, cause: str, opcode: str) -> tuple[str, bool, str | None]:
    """Returns a row's `type`, `temporary` and `library`."""
    type_name = ROW_KINDS[kind].placeholder or type_text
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


class _RowMaker:
    """Turns the core's rows into a profile's, and collects what else they say."""

    def __init__(
        self, series: dict[str, dict[int, Series]], counters: Sequence[str], labels_of: LabelsOf
    ) -> None:
        self._series, self._counters, self._labels_of = series, counters, labels_of
        self._native = StackReader()
        self._callees: dict[tuple[str, int], tuple[Stack, Stack]] = {}
        self.rows: list[Row] = []
        self.ids = array("I")
        self.statistics: list[Statistic] = []
        self.unprobed: set[str] = set()

    def _with_native_frames(self, row: "_core.LedgerRow") -> Stack:
        key = row.type, id(row.callees)
        if key not in self._callees:
            self._callees[key] = self._native.stack_in(row.type) + row.callees, row.callees
        return self._callees[key][0]

    def add(self, piece: list["_core.LedgerRow"]) -> None:
        def column(name: str) -> list[Any]:
            return list(map(attrgetter(name), piece))

        self.statistics += (
            Statistic(row.type, self._labels_of(row.label), row.count)
            for row in piece
            if row.kind == "statistic"
        )
        self.unprobed.update(
            row.place.module or row.place.file
            for row in piece
            if not (row.instrumented or row.imports) and row.place.opcode in _PROBED_OPCODES
        )
        figures = attrgetter(*self._counters)
        if not (piece := [row for row in piece if any(figures(row)) and row.kind != "statistic"]):
            return
        columns: dict[str, Any] = {name: column(name) for name in ("place", "kind", "stack", *self._counters)}
        described = map(
            _description, columns["kind"], column("type"), column("cause"), column("place.opcode")
        )
        columns["type"], columns["temporary"], columns["library"] = zip(*described, strict=True)
        for name, given in (
            *((name, name) for name in ("via", "package", "thread")),
            ("import_chain", "imports"),
        ):
            columns[name] = [text or None for text in column(given)]
        columns["importing"] = map(bool, columns["import_chain"])
        columns["labels"] = map(self._labels_of, column("label"))
        columns["survived"] = map(max, map(sub, column("examined"), columns["collected"]), repeat(0))
        columns["callees"] = [self._with_native_frames(r) if r.kind == "native" else r.callees for r in piece]
        self.ids.extend(ids := column("id"))
        columns |= {name: map(by_row.get, ids, repeat(())) for name, by_row in self._series.items() if by_row}
        fields = (columns.get(name) or repeat(Row._field_defaults[name]) for name in Row._fields)
        # Tracked rows would set off garbage collections of the program's heap as they pile up.
        self.rows += map(untrack, map(tuple.__new__, repeat(Row), zip(*fields, strict=False)))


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
    series = {
        "timeline": series_by_row(readout.timeline, core_started_ns if nested else header["started_ns"]),
        # The last point is kept even if nothing changed: it shows for how many collections the heap was watched.
        "heap": series_by_row(readout.heap, 0, max((change.at for change in readout.heap), default=None)),
    }
    maker = _RowMaker(series, [name for name in _COPIED if not (nested and name in PEAK_FIELDS)], labels_of)
    remaining = iter(readout.rows)
    while piece := list(islice(remaining, _PIECE)):
        maker.add(piece)
    rows, (requested,) = maker.rows, header["memory"]
    record = Record.from_bytes(readout.memory)
    header["memory"] = (balanced_roughly(requested, rows) if nested else balanced(record, requested, rows),)
    overflows = overflow_notes(rows, readout.sampled_places.values())
    rows = with_claims_backdated(rows) if series["timeline"] else rows
    if samples := Samples(readout.samples, readout.sampled_places, header["stack_depth"]):
        rows = list(map(untrack, samples.with_callers(rows, chain(maker.ids, repeat(0)))))
    if record.is_native and not requested.native:  # only another window asked for native rows
        rows = [row for row in rows if not row.is_native]
    notes = [*gaps(readout), *overflows, *samples.notes, *_ALWAYS, *([_NESTED] if nested else [])]
    if not requested.native:
        notes.append(_NO_NATIVE)
    elif readout.missed_native:
        notes.append(_MISSED_NATIVE)
    if maker.unprobed:
        text = (
            "Some code ran without probes, the instructions that tie an object to its expression. Its "
            "totals are exact, but a list's or a dict's storage is listed apart, as <buffer>, and its "
            f"objects have the kind `implicit`. That code is in {', '.join(sorted(maker.unprobed))}."
        )
        notes.append(Code.NO_PROBES.note(text))
    return Profile(
        rows=tuple(merged_by_identity(rows)),
        notes=tuple(notes),
        pauses=() if nested else tuple(Pauses(p.collections, p.total_ns, p.worst_ns) for p in readout.pauses),
        statistics=summed(maker.statistics),
        timeline_step_ns=readout.timeline_step_ns,
        heap_step=readout.heap_step,
        **header,
    )
