"""Turns what the C core counted into a Profile, with a sentence for each thing it could not count."""

import opcode
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, cpython
from .labels import labels_of
from .model import OVERFLOW, Pauses, Place, Row, Series
from .profile import Profile

if TYPE_CHECKING:
    from ._core import Readout

_core.configure(Place, tuple(opcode.opname))

#: Notes that start with this mean that the totals are too low. Text reports always show them.
INCOMPLETE = "Incomplete: "
NO_PEAK = "Peaks and collector pauses belong to the outermost window, and this one was nested."
_ALWAYS = (
    "Memory that C libraries get from malloc, mmap or PyMem_RawMalloc is not counted, except NumPy's.",
    *cpython.UNCLOSED_RECYCLING,
)
_UNTYPED = {"buffer": "<buffer>", "growth": "<growth>"}
_PROBED_OPCODES = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE"})
#: What specialized instructions make in place or do without, and what tracing makes for itself,
#: by a row's cause.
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


class Clock(NamedTuple):
    """When a window opened."""

    started_ns: int
    monotonic: float

    @classmethod
    def now(cls) -> "Clock":
        return cls(_time_ns(), _monotonic())

    def header(self) -> dict[str, Any]:
        """The fields of a Profile whose window closes now."""
        return {
            "started_ns": self.started_ns,
            "elapsed": _monotonic() - self.monotonic,
            "command": " ".join(map(str, getattr(sys, "argv", ()))),
            "python": sys.version.split()[0],
        }


# Bound now, so that a program that mocks time does not change a profile's.
_time_ns, _monotonic = time.time_ns, time.monotonic


def _series_by_row(changes: Iterable[_core.SeriesChange], origin: int) -> dict[int, Series]:
    sums: defaultdict[int, dict[int, tuple[int, int, int]]] = defaultdict(dict)
    for change in changes:
        points = sums[change.row]
        _, amount, live = points.get(change.at, (0, 0, 0))
        points[change.at] = (origin + change.at, amount + change.amount, live + change.live_bytes)
    return {row: tuple(p for p in points.values() if p[1] or p[2]) for row, points in sums.items()}


def overflow_notes(rows: Iterable[Row]) -> list[str]:
    if any(row.stack and row.stack[-1].function == OVERFLOW for row in rows):
        return [f"There were too many distinct stacks to keep. The rest have {OVERFLOW} as their caller."]
    return []


def gaps(readout: "Readout") -> list[str]:
    notes = []
    if readout.displaced:
        notes.append(f"{INCOMPLETE}another tool removed the allocator hooks. Start that tool after aprof.")
    if readout.exhausted:
        notes.append(f"{INCOMPLETE}the profiler ran out of memory or rows, and stopped counting.")
    resizes, size = readout.unknown_resizes, readout.unknown_resize_bytes
    if resizes:
        notes.append(
            f"Blocks from before the start have no known size, so resizing {resizes:,} of them "
            f"counted all {size:,} bytes as growth."
        )
    return notes


def to_profile(readout: "Readout", header: dict[str, Any], nested: bool = False) -> Profile:
    timelines = _series_by_row(readout.timeline, header["started_ns"])
    heaps = _series_by_row(readout.heap, 0)
    rows = []
    unprobed = set()
    for row in readout.rows:
        place, kind = row.place, row.kind
        type_name = _UNTYPED.get(kind, row.type)
        temporary = (
            row.cause == "trace_function"
            or place.opcode == "RESUME"
            or (kind != "result" and type_name in _TEMPORARY_TYPES[row.cause])
        )
        peak_count, peak_bytes = (0, 0) if nested else (row.peak_count, row.peak_bytes)
        if row.count or row.bytes or row.live_count or peak_count:
            rows.append(
                Row(
                    place, type_name, kind, row.via or None, row.importing, row.stack, labels_of(row.label),
                    row.thread or None, temporary, row.count, row.bytes, row.live_count, row.live_bytes,
                    peak_count, peak_bytes, max(row.examined - row.collected, 0), row.collected, 0, 0, 0,
                    timelines.get(row.id, ()), heaps.get(row.id, ()),
                )
            )  # fmt: skip
        if not row.instrumented and place.opcode in _PROBED_OPCODES and not row.importing:
            unprobed.add(place.module or place.file)
    notes = [*gaps(readout), *overflow_notes(rows), *_ALWAYS, *([NO_PEAK] if nested else [])]
    if unprobed:
        notes.append(
            "Some code ran without probes, so its objects are `implicit` and their storage is `<buffer>`: "
            f"in {', '.join(sorted(unprobed))}."
        )
    return Profile(
        rows=tuple(rows),
        not_measured=tuple(notes),
        pauses=() if nested else tuple(Pauses(p.collections, p.total_ns, p.worst_ns) for p in readout.pauses),
        timeline_step_ns=readout.timeline_step_ns,
        heap_step=readout.heap_step,
        **header,
    )
