"""Arranges rows for the data formats, as `--by`, `--sort`, `--top` and `--holders` ask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any

from ...analysis.dimensions import dimension
from ...analysis.grouping import grouped, inclusive, metric_of, total
from ...analysis.holders import selected_holders
from ...analysis.view import View
from ...runtime.merge.row_table import merged, summed_into
from ...runtime.profile import Holder, OncePerStack, Path, Place, Profile, Row
from ...runtime.profile.holders import BLOCK_GROUPS
from ...runtime.profile.rows import KEY_FIELDS
from ..sections.words import group_words

_OTHERS = Place("(beyond --top)")
_PLAIN_KEYS = tuple(name for name in KEY_FIELDS if name not in ("place", "stack", "callees"))
#: These formats draw a graph with one node for each name, so a holder's step is named by its whole path.
_GRAPHS = ("pprof", "callgrind")


def _summed(rows: Sequence[Row]) -> Row:
    """Returns one row with what the rows have in common. Its counts are of objects, unless there are none."""
    if len(rows) == 1:  # as most sites have, and far quicker
        return rows[0]._replace(stack=(), callees=(), timeline=(), heap=())
    places = {row.place for row in rows}
    places = places if len(places) == 1 else set(map(Place.whole_function, places))
    common = {name: set(map(attrgetter(name), rows)) for name in _PLAIN_KEYS}
    fields: dict[str, Any] = {name: values.pop() for name, values in common.items() if len(values) == 1}
    counted = [row for row in rows if row.counts_objects] or rows
    fields |= {
        name: total(counted, name) for name in ("count", "live_count", "peak_count", "peak_resident_count")
    }
    row = summed_into(Row(places.pop() if len(places) == 1 else Place("")), rows)
    fields |= {"kind": max(counted, key=attrgetter("bytes")).kind, "timeline": (), "heap": ()}
    return row._replace(**fields)


def groups(profile: Profile, view: View) -> list[tuple[str, Row]]:
    """Returns each group's name and sum, in the view's order. Its estimates are summed apart."""
    by = dimension(view.by)
    rows = by.rows_of(profile)
    found = grouped(rows, lambda row: (by.key(row), row.estimated), metric_of(profile), view.sort)
    return [
        ("  ".join(text for text, _ in group_words(profile, group.key[0]) if text), _summed(group.rows))
        for group in found[: view.top or None]
    ]


def in_order(profile: Profile, view: View) -> list[Row]:
    metric = metric_of(profile)
    rows = sorted(profile.rows, key=metric.tally if view.sort == "count" else metric.weight, reverse=True)
    if view.sort == "stack":
        below = inclusive(rows, metric.weight)
        rows.sort(key=lambda row: below[row.place], reverse=True)
    return rows


def _holders_as_stacks(profile: Profile, view: View) -> Profile:
    """Makes each step of a holder's path a frame. Memory without a holder ends in the line that made it."""

    @cache
    def frames(path: Path) -> tuple[Place, ...]:
        place = Place("".join(path) if view.format in _GRAPHS else path[-1].strip())
        return (place, *(frames(path[:-1]) if path[1:] else ()))

    def row_of(holder: Holder) -> Row:
        origin, stack = holder.origin or Row(Place("")), frames(holder.path)
        row = Row(stack[0], holder.type, stack=stack[1:], labels=origin.labels, thread=origin.thread)
        if holder.path[0] in BLOCK_GROUPS:
            row = row._replace(place=origin.place, stack=stack)
        if origin.is_native:
            row = row._replace(type=origin.type, kind=origin.kind, library=origin.library)
        return row._replace(count=holder.count, bytes=holder.bytes)

    rows = merged(map(row_of, selected_holders(profile, view)))
    return replace(profile, kind="holders", rows=rows, timeline_step_ns=0)


def as_stacks(profile: Profile, view: View) -> Profile:
    """Returns the rows for a format that holds only stacks. A group's name becomes the outermost frame.

    The rows past --top are added up in one frame, so that the total stays exact.
    """
    by = dimension(view.by)
    if view.section == "holders":
        profile = _holders_as_stacks(profile, view)
    elif view.by == "function":
        whole = cache(Place.whole_function)
        callers = OncePerStack(lambda stack: tuple(map(whole, stack)))
        rows = [row._replace(place=whole(row.place), stack=callers(row.stack)) for row in profile.rows]
        profile = replace(profile, rows=tuple(rows))
    elif not by.is_place:
        under = OncePerStack(lambda stack: cache(lambda name: (*stack, Place(name))))
        rows = [row._replace(stack=under(row.stack)(by.key(row))) for row in by.rows_of(profile)]
        profile = replace(profile, rows=tuple(rows))
    if not view.top and view.sort == "bytes":
        return profile
    rows = in_order(profile, view)
    kept = rows[: view.top or None]
    others = grouped(rows[len(kept) :], lambda row: row.estimated, metric_of(profile))
    return replace(profile, rows=(*kept, *(_summed(group.rows)._replace(place=_OTHERS) for group in others)))
