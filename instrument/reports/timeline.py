"""`--timeline`: what was allocated, alive and resident, over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from rich.style import Style

from ..runtime.model.grouping import Group, fold_imports, grouped, has_estimate, limited, metric_of
from ..runtime.model.memory_sums import levels
from ..runtime.model.profile import Profile
from ..runtime.model.rows import KEY, LATER_KEY, Row
from .call_paths import expression_of
from .groups import Grouping
from .page import GOOD, MARK, NAME, Line, Page, Size, Word
from .view import View
from .words import native_name, site_words

SPARKLINE_WIDTH = 40
#: The most that the columns before a sparkline take.
_NUMBERS_WIDTH = 30
#: Without --top: this many groups, of those that have this share of the heaviest one.
_DEFAULT_GROUPS, _SMALLEST_SHARE = 8, 0.01
_GROUPS_BELOW_TABLE = 3


def sparkline(values: Sequence[int], unicode: bool) -> str:
    marks = "·▁▂▃▄▅▆▇█" if unicode else "_.:-=+*#@"
    highest = max(*values, 1)
    return "".join(marks[-(-max(value, 0) * 8 // highest)] for value in values)


def bucket_of(profile: Profile, at: int, count: int, end: int) -> int:
    """Which of `count` equal spans up to `end` a step belongs to, given when the step ended."""
    return min(max(at - profile.started_ns - 1, 0) * count // max(end - profile.started_ns, 1), count - 1)


def timeline_buckets(
    profile: Profile, rows: Iterable[Row], count: int, end: int
) -> tuple[list[int], list[int]]:
    """Bytes allocated in each of `count` equal spans up to `end`, and the most alive during each."""
    span = max(end - profile.started_ns, 1)
    allocated, changes = [0] * count, Counter[int]()
    for row in rows:
        for at, size, live in row.timeline:
            allocated[bucket_of(profile, at, count, end)] += size
            changes[at] += live
    alive, level, points = [], 0, sorted(changes.items(), reverse=True)
    for bucket in range(1, count + 1):
        passed = []
        while points and (points[-1][0] - profile.started_ns) * count <= bucket * span:
            level += points.pop()[1]
            passed.append(level)
        alive.append(max(passed, default=level))
    return allocated, alive


def resident_buckets(profile: Profile, count: int, end: int) -> list[int]:
    """The most that was resident in each of the same spans, over all processes. Empty if not recorded."""
    points = levels(profile.memory, profile.timeline_step_ns)
    span, most = max(end - profile.started_ns, 1), [0] * count
    for (since, size), (until, _) in pairwise(points):
        first, last = (
            min(max(at - profile.started_ns, 0) * count // span, count - 1) for at in (since, until - 1)
        )
        most[first : last + 1] = (max(size, known) for known in most[first : last + 1])
    return most if points else []


def timeline_extent(profile: Profile, most: int) -> tuple[int, int]:
    """How many buckets to draw, each a whole number of steps, and when the last ends."""
    ends = [row.timeline[-1][0] for row in profile.rows if row.timeline]
    ends += (record.timeline[-1][0] for record in profile.memory if record.timeline)
    last = max(ends, default=profile.started_ns)
    steps = max(-(-(last - profile.started_ns) // profile.timeline_step_ns), 1)
    per_bucket = -(-steps // most)
    count = -(-steps // per_bucket)
    return count, profile.started_ns + count * per_bucket * profile.timeline_step_ns


def _identity(row: Row) -> tuple[object, ...]:
    fields: tuple[object, ...] = row
    return fields[KEY] + fields[LATER_KEY]


def after_exits(profile: Profile) -> Profile:
    """What a process had alive is gone once it exits, though a sum's rows still count it as live."""
    ends = [max((record.ended_ns for record in part.memory), default=0) for part in profile.parts]
    drops = defaultdict[tuple[object, ...], list[tuple[int, int, int]]](list)
    parts = []
    for part, ended in zip(profile.parts, ends, strict=True):
        rows = []
        for row in part.rows:
            if row.timeline and row.live_bytes and 0 < ended < max(ends) - profile.timeline_step_ns:
                drop = max(ended, row.timeline[-1][0]) + profile.timeline_step_ns, 0, -row.live_bytes
                drops[_identity(row)].append(drop)
                row = row._replace(timeline=(*row.timeline, drop))
            rows.append(row)
        parts.append(replace(part, rows=tuple(rows)))
    if not drops:
        return profile
    rows = [
        row._replace(timeline=tuple(sorted((*row.timeline, *drops.get(_identity(row), ())))))
        for row in profile.rows
    ]
    return replace(profile, rows=tuple(rows), parts=tuple(parts))


def _heaviest(profile: Profile, view: View) -> list[tuple[list[Word], Sequence[Row]]]:
    top = view.top if view.top is not None else _DEFAULT_GROUPS if view.section else _GROUPS_BELOW_TABLE
    grouping = Grouping(profile, view.by) if view.by else None
    rows = fold_imports((grouping.profile if grouping else profile).rows, view.imports).shown
    key = grouping.key if grouping else lambda row: expression_of(row.place)
    groups: Sequence[Group[Any]] = limited(grouped(rows, key, metric_of(profile), view.sort), top)
    if view.top is None:
        groups = [group for group in groups if group.weight >= _SMALLEST_SHARE * groups[0].weight]
    if grouping:
        return [(grouping.words(group.key), group.rows) for group in groups]
    return [(site_words(profile, group.key, native_name(group.rows)), group.rows) for group in groups]


def write(page: Page, profile: Profile, view: View) -> None:
    profile = after_exits(profile)
    count, end = timeline_extent(profile, min(SPARKLINE_WIDTH, page.width - _NUMBERS_WIDTH))
    rows = fold_imports(profile.rows, view.imports).shown
    everything = [("all sites" + " but imports" * (len(rows) < len(profile.rows)), NAME)], rows

    def drawn(values: Sequence[int], style: Style) -> list[Word]:
        return [(sparkline(values, page.is_unicode), style)]

    lines = []
    if resident := resident_buckets(profile, count, end):
        lines += [
            Line(["", ""], [("sum of all processes" if profile.processes > 1 else "whole process", NAME)]),
            Line(["resident", Size(max(resident))], drawn(resident, GOOD)),
        ]
    for words, its_rows in (everything, *_heaviest(profile, view)):
        is_estimate = has_estimate(its_rows)
        allocated, alive = timeline_buckets(profile, its_rows, count, end)
        lines += [
            Line(["", ""], words),
            Line(["allocated", Size(sum(allocated), is_estimate)], drawn(allocated, MARK)),
            Line(["most live", Size(max(alive), is_estimate)], drawn(alive, GOOD)),
        ]
    page.table(["", "Bytes", f"Timeline, {(end - profile.started_ns) / count / 1e6:,.0f} ms a mark"], lines)
