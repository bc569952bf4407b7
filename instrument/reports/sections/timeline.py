"""`--timeline`: what was allocated, alive and resident, over time."""

from collections.abc import Sequence
from typing import Any

from ...analysis.dimensions import dimension
from ...analysis.grouping import Group, grouped, has_estimate, limited, metric_of, split_imports
from ...analysis.sites import expression_of
from ...analysis.timeline import after_exits, footprint_buckets, timeline_buckets, timeline_extent
from ...analysis.view import View
from ...runtime.profile import Profile, Row
from ..terminal import TextWriter
from ..writer import GOOD, MARK, NAME, Line, Size, Word
from .words import group_words, native_name, site_words

#: A sparkline and the columns before it fit 80 columns.
SPARKLINE_WIDTH = 40
#: The most that the columns before a sparkline take.
_NUMBERS_WIDTH = 30
#: Without --top, this many groups fit a screen. One with less than this share of the heaviest would be flat.
_DEFAULT_GROUPS, _SMALLEST_SHARE = 8, 0.01
_GROUPS_BELOW_TABLE = 3


def sparkline(values: Sequence[int], unicode: bool) -> str:
    marks = "·▁▂▃▄▅▆▇█" if unicode else "_.:-=+*#@"
    highest = max(*values, 1)
    return "".join(marks[-(-max(value, 0) * 8 // highest)] for value in values)


def _heaviest(profile: Profile, view: View) -> list[tuple[list[Word], Sequence[Row]]]:
    by = dimension(view.by)
    rows = split_imports(by.rows_of(profile), view.imports).shown
    key = by.key if view.by else lambda row: expression_of(row.place)
    groups: Sequence[Group[Any]] = grouped(rows, key, metric_of(profile), view.sort)
    groups = limited(groups, view.top, _DEFAULT_GROUPS if view.section else _GROUPS_BELOW_TABLE)
    if view.top is None:
        groups = [group for group in groups if group.weight >= _SMALLEST_SHARE * groups[0].weight]
    if view.by:
        return [(group_words(profile, group.key), group.rows) for group in groups]
    return [(site_words(profile, group.key, native_name(group.rows)), group.rows) for group in groups]


def write(out: TextWriter, profile: Profile, view: View) -> None:
    profile = after_exits(profile)
    count, end = timeline_extent(profile, min(SPARKLINE_WIDTH, out.width - _NUMBERS_WIDTH))
    rows = split_imports(profile.rows, view.imports).shown
    everything = [("all sites but imports" if len(rows) < len(profile.rows) else "all sites", NAME)], rows

    def drawn(values: Sequence[int], style: str) -> list[Word]:
        return [(sparkline(values, out.is_unicode), style)]

    lines = []
    if resident := footprint_buckets(profile, count, end):
        lines += [
            Line(["", ""], [("all processes" if profile.processes > 1 else "whole process", NAME)]),
            Line(["footprint", Size(max(resident))], drawn(resident, GOOD)),
        ]
    for words, its_rows in (everything, *_heaviest(profile, view)):
        is_estimate = has_estimate(its_rows)
        allocated, alive = timeline_buckets(profile, its_rows, count, end)
        lines += [
            Line(["", ""], words),
            Line(["allocated", Size(sum(allocated), is_estimate)], drawn(allocated, MARK)),
            Line(["most live", Size(max(alive), is_estimate)], drawn(alive, GOOD)),
        ]
    bar_ms = (end - profile.started_ns) / count / 1e6
    out.table(["", "Bytes", f"Timeline, {bar_ms:,.0f} ms for each bar"], lines)
