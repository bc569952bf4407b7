"""The kinds of row and of profile, and the figures that each has."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple


class RowKind(NamedTuple):
    #: Whether the row's `count` is of objects, and so part of `total_count`. Otherwise it is of blocks.
    counts_objects: bool = True
    #: What stands in for the type where there is none.
    placeholder: str = ""
    is_estimate: bool = False
    #: Whether only a profile that counts native memory has such rows.
    is_native: bool = False


ROW_KINDS = {
    "result": RowKind(),
    "implicit": RowKind(),
    "buffer": RowKind(False, "<buffer>"),
    "growth": RowKind(False, "<growth>"),
    "native": RowKind(False, "<malloc>", is_native=True),
    "resident": RowKind(False, "<resident>", is_estimate=True, is_native=True),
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
    #: Reports rank by the first metric.
    metrics: tuple[Metric, ...]
    #: The attributes of `Row` that mean something, in the order in which JSON and CSV give them.
    columns: tuple[str, ...]
    #: Further attributes, which CSV gives last of all, so that released columns keep their positions.
    last_columns: tuple[str, ...] = ()

    @property
    def has_lifetimes(self) -> bool:
        """Whether rows have types, and say what stayed alive."""
        return _LIVE in self.metrics


PROFILE_KINDS = {
    "allocations": ProfileKind(
        (ALLOCATED, _LIVE),
        (
            "type", "kind", "count", "bytes", "live_count", "live_bytes", "peak_count", "peak_bytes",
            "survived", "collected", "via", "importing", "temporary", "thread",
        ),
        last_columns=(
            "library", "estimated", "package", "collected_bytes", "peak_resident", "import_chain", "sampled",
        ),
    ),
    # No file has this kind. Exports that draw stacks turn holders into such a profile.
    "holders": ProfileKind((_HELD,), ("type", "count", "bytes")),
    "samples": ProfileKind((_SAMPLED,), ("kind", "samples", "nanoseconds", "thread")),
    "calls": ProfileKind((_CALLED, ALLOCATED), ("kind", "calls", "nanoseconds", "count", "bytes")),
}  # fmt: skip
