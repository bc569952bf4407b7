"""Sums timelines into equal spans of time, for drawing."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from ..runtime.merge.memory_sums import levels
from ..runtime.profile import Profile, Row
from ..runtime.profile.rows import key_of


def bucket_of(profile: Profile, at: int, count: int, end: int) -> int:
    """Returns which of `count` equal spans up to `end` a step belongs to, given when the step ended."""
    return min(max(at - profile.started_ns - 1, 0) * count // max(end - profile.started_ns, 1), count - 1)


def timeline_buckets(
    profile: Profile, rows: Iterable[Row], count: int, end: int
) -> tuple[list[int], list[int]]:
    """Returns the bytes allocated in each of `count` equal spans up to `end`, and the most alive in each."""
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


def footprint_buckets(profile: Profile, count: int, end: int) -> list[int]:
    """Returns the processes' highest footprint in each span, or [] if that was not recorded."""
    points = levels(profile.memory, profile.timeline_step_ns)
    most = [0] * count
    for (since, size), (until, _) in pairwise(points):
        first, last = (bucket_of(profile, at, count, end) for at in (since + 1, until))
        most[first : last + 1] = (max(size, known) for known in most[first : last + 1])
    return most if points else []


def timeline_extent(profile: Profile, most: int) -> tuple[int, int]:
    """Returns how many spans to draw, each a whole number of steps, and when the last one ends."""
    ends = [row.timeline[-1][0] for row in profile.rows if row.timeline]
    ends += (record.timeline[-1][0] for record in profile.memory if record.timeline)
    last = max(ends, default=profile.started_ns)
    steps = max(-(-(last - profile.started_ns) // profile.timeline_step_ns), 1)
    per_bucket = -(-steps // most)
    count = -(-steps // per_bucket)
    return count, profile.started_ns + count * per_bucket * profile.timeline_step_ns


def after_exits(profile: Profile) -> Profile:
    """Ends each process's timelines with a drop at its exit, so that its live bytes do not seem to stay."""
    ends = [max((record.ended_ns for record in part.memory), default=0) for part in profile.parts]
    drops = defaultdict[tuple[object, ...], list[tuple[int, int, int]]](list)
    parts, last_step = [], max(ends, default=0) - profile.timeline_step_ns
    for part, ended in zip(profile.parts, ends, strict=True):
        rows = []
        for row in part.rows:
            if row.timeline and row.live_bytes and 0 < ended < last_step:
                drop = max(ended, row.timeline[-1][0]) + profile.timeline_step_ns, 0, -row.live_bytes
                drops[key_of(row)].append(drop)
                row = row._replace(timeline=(*row.timeline, drop))
            rows.append(row)
        parts.append(replace(part, rows=tuple(rows)))
    if not drops:
        return profile
    rows = [r._replace(timeline=tuple(sorted((*r.timeline, *drops[key_of(r)])))) for r in profile.rows]
    return replace(profile, rows=tuple(rows), parts=tuple(parts))
