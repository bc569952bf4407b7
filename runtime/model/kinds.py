"""What each kind of row and of profile means. Reports and exports look it up here, and nowhere else."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple


class RowKind(NamedTuple):
    #: Whether the row's `count` is of objects, and so part of `total_count`. Otherwise it is of blocks.
    counts_objects: bool = True
    #: What stands in for the type where there is none, and a sentence on it for reports.
    placeholder: str = ""
    explanation: str = ""
    is_estimate: bool = False
    #: Whether only a profile that counts native memory has such rows.
    is_native: bool = False


ROW_KINDS = {
    "result": RowKind(),
    "implicit": RowKind(),
    "buffer": RowKind(
        False, "<buffer>", "is memory that is not an object, such as a dict's table or scratch space."
    ),
    "growth": RowKind(False, "<growth>", "is what resizing added to a block, as when a list is appended to."),
    "native": RowKind(False, "<malloc>", "is what a C library got from malloc or new.", is_native=True),
    "resident": RowKind(
        False,
        "<resident>",
        "is growth of resident memory that no counted block explains, as from mmap or a library's allocator.",
        is_estimate=True,
        is_native=True,
    ),
    "sample": RowKind(),
    "call": RowKind(),
}


class Quantity(NamedTuple):
    """A number that rows have, with its name in each place that shows it."""

    #: The attribute of `Row`.
    field: str
    unit: str
    title: str
    pprof_type: str
    #: None if Callgrind files leave it out.
    callgrind_event: str | None = None


class Metric(NamedTuple):
    """Two numbers that go together: a weight, such as bytes, and a tally of the events behind it."""

    weighs: Quantity
    tallies: Quantity

    @property
    def weight(self) -> Callable[[Any], int]:
        return attrgetter(self.weighs.field)

    @property
    def tally(self) -> Callable[[Any], int]:
        return attrgetter(self.tallies.field)

    @property
    def is_memory(self) -> bool:
        return self.weighs.unit == "bytes"

    def show(self, weight: int, sign: str = "", is_estimate: bool = False) -> str:
        figure = f"{weight:{sign},}" if self.is_memory else f"{weight / 1e6:{sign},.1f}"
        return "~" * is_estimate + figure


ALLOCATED = Metric(
    Quantity("bytes", "bytes", "Bytes", "alloc_space", "Bytes"),
    Quantity("objects", "count", "Count", "alloc_objects", "Count"),
)
_LIVE = Metric(
    Quantity("live_bytes", "bytes", "Live", "inuse_space", "LiveBytes"),
    Quantity("live_objects", "count", "Live count", "inuse_objects"),
)
_HELD = Metric(
    Quantity("bytes", "bytes", "Bytes", "inuse_space", "Bytes"),
    Quantity("objects", "count", "Count", "inuse_objects", "Count"),
)
_TIME = Quantity("nanoseconds", "nanoseconds", "ms", "time", "Nanoseconds")
_SAMPLED = Metric(_TIME, Quantity("samples", "count", "Samples", "samples", "Samples"))
_CALLED = Metric(_TIME, Quantity("calls", "count", "Calls", "calls"))


class ProfileKind(NamedTuple):
    #: The first word of a report.
    heading: str
    #: Reports rank by the first.
    metrics: tuple[Metric, ...]
    #: The attributes of `Row` that mean something, in the order in which JSON and CSV give them.
    columns: tuple[str, ...]
    #: Likewise, but CSV gives these last of all: released columns keep their positions.
    last_columns: tuple[str, ...] = ()

    @property
    def has_lifetimes(self) -> bool:
        """Whether rows have types, and say what stayed alive."""
        return _LIVE in self.metrics


PROFILE_KINDS = {
    "allocations": ProfileKind(
        "Allocated",
        (ALLOCATED, _LIVE),
        (
            "type", "kind", "count", "bytes", "live_count", "live_bytes", "peak_count", "peak_bytes",
            "survived", "collected", "via", "importing", "temporary", "thread",
        ),
        ("library", "estimated", "package", "collected_bytes"),
    ),
    # Never stored: it is how holders look to an export.
    "holders": ProfileKind("Held", (_HELD,), ("type", "count", "bytes")),
    "samples": ProfileKind("Sampled", (_SAMPLED,), ("kind", "samples", "nanoseconds", "thread")),
    "calls": ProfileKind("Traced", (_CALLED, ALLOCATED), ("kind", "calls", "nanoseconds", "count", "bytes")),
}  # fmt: skip
