"""Pure functions from a profile to a profile, or to sums."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from instrument.reports.view import View
from runtime.errors import OptionError
from runtime.model import Place, Row
from runtime.profile import Profile
from runtime.readout import NO_PEAK

#: How the note starts when filters leave nothing.
NO_MATCH = "None of the profile's "
_K = TypeVar("_K", bound=Hashable)


class Metric(NamedTuple):
    """The two numbers that a kind of profile is about: a weight, and a tally of events."""

    weight_field: str
    tally_field: str
    weight_title: str
    tally_title: str
    unit: str

    @property
    def weight(self) -> Callable[[Row], int]:
        return attrgetter(self.weight_field)

    @property
    def tally(self) -> Callable[[Row], int]:
        return attrgetter(self.tally_field)

    def show(self, weight: int, sign: str = "") -> str:
        return f"{weight:{sign},}" if self.unit == "bytes" else f"{weight / 1e6:{sign},.1f}"


_METRICS = {
    "allocations": Metric("bytes", "objects", "Bytes", "Count", "bytes"),
    "samples": Metric("nanoseconds", "samples", "ms", "Samples", "nanoseconds"),
    "calls": Metric("nanoseconds", "calls", "ms", "Calls", "nanoseconds"),
}


def metric_of(profile: Profile) -> Metric:
    return _METRICS[profile.kind]


def _matcher(patterns: Iterable[str], prefix: bool = False) -> Callable[[str], bool]:
    """Exact names or globs. With `prefix`, a package's name also matches its submodules."""

    @cache
    def matches(name: str) -> bool:
        return any(
            name == p or fnmatchcase(name, p) or (prefix and name.startswith(f"{p}.")) for p in patterns
        )

    return matches


def _filters(view: View) -> list[Callable[[Row], bool]]:
    module, function = _matcher(view.module, prefix=True), _matcher(view.function)
    kind, thread = _matcher(view.type), _matcher(view.thread)
    label = _matcher([pattern if "=" in pattern else f"{pattern}=*" for pattern in view.label])
    tests: list[tuple[tuple[str, ...], Callable[[Row], bool]]] = [
        (view.module, lambda row: module(row.module)),
        (
            view.function,
            lambda row: any(map(function, (row.function, row.place.name, _last_part(row.function)))),
        ),
        (view.type, lambda row: kind(row.type) or kind(_last_part(row.type))),
        (view.label, lambda row: any(label(f"{key}={value}") for key, value in row.labels)),
        (view.thread, lambda row: thread(row.thread or "")),
    ]
    return [test for patterns, test in tests if patterns]


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _check_recorded(profile: Profile, view: View) -> None:
    needs_allocations = (
        view.measure != "allocated" or view.section in ("leaks", "gc", "timeline") or view.by == "type"
    )
    missing = {
        f"this is a profile of {profile.kind}, and that view needs allocations. Record with --enable.": (
            needs_allocations and profile.kind != "allocations"
        ),
        "this profile does not keep threads apart. Record it with --threads.": (
            (view.thread or view.by == "thread")
            and profile.rows
            and not any(row.thread for row in profile.rows)
        ),
        "this profile has no stacks. Record it with --stack N.": (
            (view.sort == "stack" or view.section == "tree") and profile.stack_depth == 1 and profile.rows
        ),
        "this profile has no heap history. Record it with --heap-at-gc.": (
            view.section == "leaks" and not profile.heap_step
        ),
        "this profile has no timeline. Record it with --timeline MS.": (
            view.section == "timeline" and not profile.timeline_step_ns
        ),
        f"{NO_PEAK} Record while the profiler is otherwise off.": (
            (view.measure == "peak" or view.section == "gc") and NO_PEAK in profile.not_measured
        ),
    }
    for problem, applies in missing.items():
        if applies:
            raise OptionError(problem)


def select(profile: Profile, view: View) -> Profile:
    """Applies a view's filters, and puts its measure into each row's `count` and `bytes`."""
    _check_recorded(profile, view)
    rows: Iterable[Row] = profile.rows
    for test in _filters(view):
        rows = filter(test, rows)
    if view.measure != "allocated":
        values = attrgetter(f"{view.measure}_count", f"{view.measure}_bytes")
        rows = (row._replace(count=values(row)[0], bytes=values(row)[1]) for row in rows if any(values(row)))
    selected = replace(profile, rows=tuple(rows))
    if profile.rows and not selected.rows and _filters(view):
        note = f"{NO_MATCH}{len(profile.rows):,} rows matches the filters."
        selected = replace(selected, not_measured=(note, *profile.not_measured))
    return selected if view.source else selected.without_sources()


@dataclass(slots=True)
class Group(Generic[_K]):
    key: _K
    weight: int = 0
    tally: int = 0
    rows: list[Row] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(map(attrgetter(name), self.rows))


def grouped(
    rows: Iterable[Row], key: Callable[[Row], _K], metric: Metric, sort: str = "bytes"
) -> list[Group[_K]]:
    """Heaviest first."""
    groups: dict[_K, Group[_K]] = {}
    weight, tally = metric.weight, metric.tally
    for row in rows:
        name = key(row)
        group = groups.get(name) or groups.setdefault(name, Group(name))
        group.weight += weight(row)
        group.tally += tally(row)
        group.rows.append(row)
    order = attrgetter("tally", "weight") if sort == "count" else attrgetter("weight", "tally")
    return sorted(groups.values(), key=order, reverse=True)


def function_of(row: Row) -> Place:
    return row.place.whole_function()


def inclusive(
    rows: Iterable[Row], value: Callable[[Row], int], key: Callable[[Place], Place] = lambda place: place
) -> dict[Place, int]:
    """The value at and below each place. Recursion counts a place once per stack."""
    by_stack: defaultdict[tuple[Place, tuple[Place, ...]], int] = defaultdict(int)
    for row in rows:
        by_stack[row.place, row.stack] += value(row)
    key = cache(key)
    sums: defaultdict[Place, int] = defaultdict(int)
    for (place, stack), amount in by_stack.items():
        for frame in {key(place), *map(key, stack)}:
            sums[frame] += amount
    return sums


@dataclass(slots=True)
class Node:
    """A call tree, callers above callees. Its values include its descendants'."""

    place: Place
    weight: int = 0
    own_tally: int = 0
    children: dict[Place, "Node"] = field(default_factory=dict)


def call_tree(rows: Iterable[Row], metric: Metric) -> Node:
    root = Node(Place("all"))
    whole = cache(Place.whole_function)
    for group in grouped(rows, lambda row: (row.place, *row.stack), metric):
        node = root
        node.weight += group.weight
        for function in map(whole, reversed(group.key)):
            node = node.children.get(function) or node.children.setdefault(function, Node(function))
            node.weight += group.weight
        node.own_tally += group.tally
    return root
