"""Turns what the C core counted into a Profile, with a sentence for each thing it could not count."""

import opcode
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core, cpython
from .labels import labels_of
from .model import KINDS, OVERFLOW, Pauses, Place, Row, Series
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


def _series_by_row(changes: Iterable[tuple[int, int, int, int]], origin: int) -> dict[int, Series]:
    sums: defaultdict[int, dict[int, tuple[int, int, int]]] = defaultdict(dict)
    for row, at, first, live in changes:
        _, first_before, live_before = sums[row].get(at, (0, 0, 0))
        sums[row][at] = (origin + at, first_before + first, live_before + live)
    return {row: tuple(p for p in points.values() if p[1] or p[2]) for row, points in sums.items()}


def overflow_notes(rows: Iterable[Row]) -> list[str]:
    if any(row.stack and row.stack[-1].function == OVERFLOW for row in rows):
        return [f"There were too many distinct stacks to keep. The rest have {OVERFLOW} as their caller."]
    return []


def gaps(readout: "Readout") -> list[str]:
    notes = []
    if readout["displaced"]:
        notes.append(f"{INCOMPLETE}another tool removed the allocator hooks. Start that tool after aprof.")
    if readout["exhausted"]:
        notes.append(f"{INCOMPLETE}the profiler ran out of memory or rows, and stopped counting.")
    resizes, size = readout["unknown_resizes"]
    if resizes:
        notes.append(
            f"Blocks from before the start have no known size, so resizing {resizes:,} of them "
            f"counted all {size:,} bytes as growth."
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
        kind = KINDS[kind_number]
        type_name = _UNTYPED.get(kind, type_name)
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
    notes = [*gaps(readout), *overflow_notes(rows), *_ALWAYS, *([NO_PEAK] if nested else [])]
    if unprobed:
        notes.append(
            "Some code ran without probes, so its objects are `implicit` and their storage is `<buffer>`: "
            f"in {', '.join(sorted(unprobed))}."
        )
    return Profile(
        rows=tuple(rows),
        not_measured=tuple(notes),
        pauses=() if nested else tuple(Pauses(*pauses) for pauses in readout["pauses"]),
        timeline_step_ns=readout["timeline"][0],
        heap_step=readout["heap"][0],
        **header,
    )
