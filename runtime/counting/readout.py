"""Turns what the C core counted into a Profile, with a note for each thing it could not count."""

import opcode
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .. import _core, cpython
from ..model.kinds import ROW_KINDS
from ..model.notes import Code, Note, note_fields
from ..model.profile import Profile
from ..model.rows import OVERFLOW, Pauses, Place, Row, Series
from .labels import labels_of

if TYPE_CHECKING:
    from .._core import Readout

_core.configure(Place, tuple(opcode.opname))

_ALWAYS = (
    Code.NATIVE_MEMORY.note(
        "Memory that C libraries get from malloc, mmap or PyMem_RawMalloc is not counted, except NumPy's."
    ),
    *map(Code.RECYCLED_OBJECTS.note, cpython.UNCLOSED_RECYCLING),
)
_NESTED = Code.NESTED_WINDOW.note(
    "Peaks and collector pauses belong to the outermost window, and this one was nested."
)
_PROBED_OPCODES = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE"})
#: What specialized instructions make in place or do without, and what tracing makes for itself,
#: by the Cause in core/codes.h.
_ANYWHERE = {
    "StopIteration", "builtin_function_or_method", "builtin_method", "frame", "list_iterator", "method",
    "method-wrapper", "range_iterator", "slice", "str_ascii_iterator", "super", "tuple_iterator",
}  # fmt: skip
_BY_TRACE_FUNCTION = 4
_TEMPORARY_TYPES = (
    _ANYWHERE | {"tuple"},
    _ANYWHERE | {"float", "int", "str", "<growth>"},
    _ANYWHERE | {"int"},
    _ANYWHERE | {"int"},
)


def _series_by_row(changes: Iterable[tuple[int, int, int, int]], origin: int) -> dict[int, Series]:
    sums: defaultdict[int, dict[int, tuple[int, int, int]]] = defaultdict(dict)
    for row, at, first, live in changes:
        _, first_before, live_before = sums[row].get(at, (0, 0, 0))
        sums[row][at] = (origin + at, first_before + first, live_before + live)
    return {row: tuple(p for p in points.values() if p[1] or p[2]) for row, points in sums.items()}


def overflow_notes(rows: Iterable[Row]) -> list[Note]:
    if any(row.stack and row.stack[-1].function == OVERFLOW for row in rows):
        return [
            Code.OVERFLOW.note(
                f"There were too many distinct stacks to keep. The rest have {OVERFLOW} as their caller."
            )
        ]
    return []


def gaps(readout: "Readout") -> list[Note]:
    notes = []
    if readout["displaced"]:
        notes.append(
            Code.HOOKS_REMOVED.note("another tool removed the allocator hooks. Start that tool after aprof.")
        )
    if readout["exhausted"]:
        notes.append(Code.OUT_OF_MEMORY.note("the profiler ran out of memory or rows, and stopped counting."))
    resizes, size = readout["unknown_resizes"]
    if resizes:
        notes.append(
            Code.UNKNOWN_SIZES.note(
                f"Blocks from before the start have no known size, so resizing {resizes:,} of them "
                f"counted all {size:,} bytes as growth."
            )
        )
    return notes


def to_profile(readout: "Readout", header: dict[str, Any], nested: bool = False) -> Profile:
    timelines = _series_by_row(readout["timeline"][1], header["started_ns"])
    heaps = _series_by_row(readout["heap"][1], 0)
    rows = []
    unprobed = set()
    for (
        number, place, type_name, kind_number, via, importing, stack, label, thread, cause, instrumented,
        count, size, live_count, live_bytes, peak_count, peak_bytes, examined, collected,
    ) in readout["rows"]:  # fmt: skip
        kind = list(ROW_KINDS)[kind_number]
        type_name = ROW_KINDS[kind].placeholder or type_name
        temporary = (
            cause == _BY_TRACE_FUNCTION
            or place.opcode == "RESUME"
            or (kind != "result" and type_name in _TEMPORARY_TYPES[cause])
        )
        if nested:
            peak_count = peak_bytes = 0
        timeline, heap = timelines.get(number, ()), heaps.get(number, ())
        if count or size or live_count or peak_count:
            rows.append(
                Row(
                    place, type_name, kind, via or None, importing, stack, labels_of(label), thread or None,
                    temporary, count, size, live_count, live_bytes, peak_count, peak_bytes,
                    max(examined - collected, 0), collected, 0, 0, 0, timeline, heap,
                )
            )  # fmt: skip
        if not instrumented and place.opcode in _PROBED_OPCODES and not importing:
            unprobed.add(place.module or place.file)
    notes = [*gaps(readout), *overflow_notes(rows), *_ALWAYS, *([_NESTED] if nested else [])]
    if unprobed:
        notes.append(
            Code.NO_PROBES.note(
                "Some code ran without probes, so its objects are `implicit` and their storage is "
                f"`<buffer>`: in {', '.join(sorted(unprobed))}."
            )
        )
    return Profile(
        rows=tuple(rows),
        **note_fields(notes),
        pauses=() if nested else tuple(Pauses(*pauses) for pauses in readout["pauses"]),
        timeline_step_ns=readout["timeline"][0],
        heap_step=readout["heap"][0],
        **header,
    )
