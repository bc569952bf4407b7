"""`--by`, `--sort` and `--top` for the data formats."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from ..reports.groups import Grouping, is_by_name
from ..reports.view import View
from ..runtime.model.grouping import grouped, inclusive, metric_of
from ..runtime.model.profile import Profile
from ..runtime.model.rows import KEY, LATER_KEY, Place, Row
from ..runtime.model.stacks import OncePerStack

_OTHERS = Place("(beyond --top)")
_KEYS = tuple(
    name for name in Row._fields[KEY][1:] + Row._fields[LATER_KEY] if name not in ("stack", "callees")
)
_OBJECT_COUNTS = ("count", "live_count", "peak_count")
_SUMS = (
    "bytes",
    "live_bytes",
    "peak_bytes",
    "survived",
    "collected",
    "collected_bytes",
    "samples",
    "calls",
    "nanoseconds",
)


def _common_place(rows: Sequence[Row]) -> Place:
    places = {row.place for row in rows}
    places = places if len(places) == 1 else set(map(Place.whole_function, places))
    return places.pop() if len(places) == 1 else Place("")


def _summed(rows: Sequence[Row]) -> Row:
    """It keeps what all the rows have in common. Counts are of objects, unless there are only blocks."""
    counted = [row for row in rows if row.counts_objects] or rows
    common = {name: {getattr(row, name) for row in rows} for name in _KEYS}
    fields: dict[str, Any] = {name: values.pop() for name, values in common.items() if len(values) == 1}
    fields["kind"] = counted[0].kind
    fields |= {name: sum(getattr(row, name) for row in counted) for name in _OBJECT_COUNTS}
    fields |= {name: sum(getattr(row, name) for row in rows) for name in _SUMS}
    return Row(_common_place(rows), **fields)


def groups(profile: Profile, view: View) -> list[tuple[str, Row]]:
    """Names and sums, in the view's order. A group's estimates are summed apart from its exact figures."""
    grouping = Grouping(profile, view.by or "function")
    found = grouped(
        grouping.profile.rows, lambda row: (grouping.key(row), row.estimated), metric_of(profile), view.sort
    )
    return [(grouping.text(group.key[0]), _summed(group.rows)) for group in found[: view.top or None]]


def in_order(profile: Profile, view: View) -> list[Row]:
    metric = metric_of(profile)
    rows = sorted(profile.rows, key=metric.tally if view.sort == "count" else metric.weight, reverse=True)
    if view.sort == "stack":
        below = inclusive(rows, metric.weight)
        rows.sort(key=lambda row: below[row.place], reverse=True)
    return rows


def top_stacks(profile: Profile, view: View) -> Profile:
    """In the view's order. Past --top, rows are added up in one frame, so that the total stays exact."""
    if not view.top and view.sort == "bytes":
        return profile
    rows = in_order(profile, view)
    kept = rows[: view.top or None]
    others = grouped(rows[len(kept) :], lambda row: row.estimated, metric_of(profile))
    rest = (_summed(group.rows)._replace(place=_OTHERS) for group in others)
    return replace(profile, rows=(*kept, *rest))


def regrouped_stacks(profile: Profile, view: View) -> Profile:
    """For the formats that hold only stacks."""
    if view.by == "function":
        whole = cache(Place.whole_function)
        callers = OncePerStack(lambda stack: tuple(map(whole, stack)))
        rows = tuple(row._replace(place=whole(row.place), stack=callers(row.stack)) for row in profile.rows)
        return replace(profile, rows=rows)
    if not (view.by and is_by_name(view.by)):
        return profile
    grouping = Grouping(profile, view.by)
    under = OncePerStack(lambda stack: cache(lambda name: (*stack, Place(name))))
    rows = tuple(row._replace(stack=under(row.stack)(grouping.key(row))) for row in grouping.profile.rows)
    return replace(profile, rows=rows)
