"""Reports on what stays alive, and when: growth from one collection to the next, and the timeline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

from ..runtime.model.caveats import has_unexplained_memory, is_incomplete
from ..runtime.model.grouping import fold_imports, grouped, has_estimate, limited, metric_of
from ..runtime.model.memory_sums import levels
from ..runtime.model.naming import type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .breakdowns import native_name, site_words
from .page import ALERT, GOOD, MARK, NAME, PLAIN, Line, Page
from .view import View

MIN_COLLECTIONS = 4
#: A leak grows in at least this share of the steps in the later half of a run, and in its last quarter.
STEADY_SHARE = 0.6
SPARKLINE_WIDTH = 40


class Leak(NamedTuple):
    place: Place
    type: str
    #: Live bytes after each noted collection.
    sizes: list[int]
    objects_gained: int
    is_estimate: bool = False

    @property
    def growth(self) -> int:
        """Over the later half, by which time caches have filled."""
        return self.sizes[-1] - self.sizes[(len(self.sizes) - 1) // 2]


def _site_and_type(row: Row) -> tuple[Place, str]:
    return row.place, type_name(row)


def _heap_steps(profile: Profile) -> int:
    """Merged workers each count their own collections, so the longest history sets the length."""
    noted = max((row.heap[-1][0] for row in profile.rows if row.heap), default=0)
    counted = profile.pauses[-1].collections // max(profile.processes, 1) if profile.pauses else 0
    return -(-max(noted, counted) // profile.heap_step)


def find_leaks(profile: Profile) -> list[Leak]:
    steps = _heap_steps(profile)
    width = profile.heap_step * -(-steps // 1024) if steps else 1  # bounds the work for any file
    steps = -(-steps * profile.heap_step // width)
    middle = (steps - 1) // 2
    leaks = []
    for group in grouped((row for row in profile.rows if row.heap), _site_and_type, metric_of(profile)):
        changes, gained = [0] * steps, 0
        for at, objects, size in (point for row in group.rows for point in row.heap):
            step = min(max(at - 1, 0) // width, steps - 1)
            changes[step] += size
            gained += objects if step > middle else 0
        leak = Leak(*group.key, list(accumulate(changes)), gained, group.rows[0].estimated)
        later = leak.sizes[middle:]
        rises = sum(after > before for before, after in pairwise(later))
        still_rising = later[-1] > later[(len(later) - 1) // 2]
        if leak.growth > 0 and still_rising and rises >= STEADY_SHARE * (len(later) - 1):
            leaks.append(leak)
    return sorted(leaks, key=attrgetter("growth"), reverse=True)


def sparkline(values: Sequence[int], unicode: bool) -> str:
    marks = "·▁▂▃▄▅▆▇█" if unicode else "_.:-=+*#@"
    highest = max(*values, 1)
    return "".join(marks[-(-max(value, 0) * 8 // highest)] for value in values)


def leaks(page: Page, profile: Profile, view: View) -> None:
    page.blank()
    if _heap_steps(profile) < MIN_COLLECTIONS:
        page.paragraph(
            f"Telling a leak from a cache takes {MIN_COLLECTIONS} full collections, and this profile has "
            f"{_heap_steps(profile)}. Too short to tell: record it with --leaks, which needs none.",
            ALERT,
        )
        return
    found = find_leaks(profile)
    if not found and (is_incomplete(profile.notes) or has_unexplained_memory(profile.notes)):
        page.paragraph("The part that was counted shows no steady growth. The rest may have a leak.", ALERT)
        return
    if not found:
        page.paragraph(
            "No site keeps growing from one full collection to the next. That does not rule out a leak: "
            "record with --leaks, which also finds holders and checks resident memory.",
            PLAIN,
        )
        return
    page.paragraph("Sites whose live bytes kept growing through the later half of the run:", PLAIN)
    lines = [
        Line(
            [f"~{leak.growth:+,}", "", f"~{leak.sizes[-1]:,}"]
            if leak.is_estimate
            else [f"{leak.growth:+,}", f"{leak.objects_gained:+,}", f"{leak.sizes[-1]:,}"],
            [
                *site_words(profile, leak.place, leak.type),
                (sparkline(leak.sizes[:: -(-len(leak.sizes) // SPARKLINE_WIDTH)], page.is_unicode), MARK),
            ],
        )
        for leak in limited(found, view.top)
    ]
    page.table(["Growth", "Objects", "Live bytes", "Site"], lines)


def timeline_buckets(
    profile: Profile, rows: Iterable[Row], count: int, end: int
) -> tuple[list[int], list[int]]:
    """Bytes allocated in each of `count` equal spans up to `end`, and the most alive during each."""
    span = max(end - profile.started_ns, 1)
    allocated, changes = [0] * count, Counter[int]()
    for row in rows:
        for at, size, live in row.timeline:
            allocated[min(max(at - profile.started_ns - 1, 0) * count // span, count - 1)] += size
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


def timeline(page: Page, profile: Profile, view: View) -> None:
    count, end = timeline_extent(profile, SPARKLINE_WIDTH)
    rows = fold_imports(profile.rows, view.imports).shown
    groups = grouped(rows, attrgetter("place"), metric_of(profile))
    shown = [
        ([("all sites" + " but imports" * (len(rows) < len(profile.rows)), NAME)], rows),
        *((site_words(profile, g.key, native_name(g.rows)), g.rows) for g in limited(groups, view.top)[:8]),
    ]
    lines = []
    if resident := resident_buckets(profile, count, end):
        lines += [
            Line(["", ""], [("sum of all processes" if profile.processes > 1 else "whole process", NAME)]),
            Line(["resident", f"{max(resident):,}"], [(sparkline(resident, page.is_unicode), GOOD)]),
        ]
    for words, its_rows in shown:
        mark = "~" * has_estimate(its_rows)
        allocated, alive = timeline_buckets(profile, its_rows, count, end)
        lines += [
            Line(["", ""], words),
            Line(["allocated", f"{mark}{sum(allocated):,}"], [(sparkline(allocated, page.is_unicode), MARK)]),
            Line(["most live", f"{mark}{max(alive):,}"], [(sparkline(alive, page.is_unicode), GOOD)]),
        ]
    page.table(["", "Bytes", f"Timeline, {(end - profile.started_ns) / count / 1e6:,.0f} ms a mark"], lines)
