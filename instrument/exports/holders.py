"""Holders as a table of their own, and as the rows that a flame graph is drawn from."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from operator import attrgetter

from ..reports import holders as report
from ..reports.selection import holder_filter
from ..reports.view import View
from ..runtime.model.grouping import limited
from ..runtime.model.holders import BLOCK_GROUPS, Holder, Path
from ..runtime.model.naming import percent
from ..runtime.model.profile import Profile
from ..runtime.model.row_table import RowTable
from ..runtime.model.rows import Place, Row

#: These draw a graph, with one node for each name. So a step is named by its whole path.
_GRAPHS = ("pprof", "callgrind")


def selected(profile: Profile, view: View) -> list[Holder]:
    order = attrgetter("count" if view.sort == "count" else "bytes")
    return sorted(filter(holder_filter(view), profile.holders), key=order, reverse=True)


def as_stacks(profile: Profile, view: View) -> Profile:
    """Each step is a frame. What has no holder has the line that made it as its last."""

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

    holders = selected(profile, view)
    rows = RowTable().plus(map(row_of, holders), len(holders)).rows
    return replace(profile, kind="holders", rows=rows, timeline_step_ns=0)


def summary(profile: Profile, view: View) -> Iterator[list[str]]:
    """As `model.summary` gives it."""
    whole = report.Entry((), selected(profile, view))
    yield ["%", "Bytes", "Count", "Holder"]
    for entry in limited(report.entries(whole.holders, view.sort), view.top):
        mark = "~" * any(holder.estimated for holder in entry.holders)
        yield [
            percent(entry.bytes, whole.bytes),
            f"{mark}{entry.bytes:,}",
            f"{entry.count:,}",
            "".join(entry.path),
        ]
    yield [
        "",
        "~" * any(h.estimated for h in whole.holders) + f"{whole.bytes:,}",
        f"{whole.count:,}",
        "total",
    ]
