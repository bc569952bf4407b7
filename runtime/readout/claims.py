"""Gives a block's whole history in the timeline to the row that it ended up in.

A block is charged as a buffer or an implicit object until a probe finds that it is part of a result.
If a step of the timeline has ended in between, the first row has the block's bytes in one step and minus as
many in a later one, where the result's row gains them.
"""

from collections import defaultdict
from itertools import accumulate

from ..profile import Columns, Place
from ..profile.series import Series

#: By time: bytes allocated, and the change in live bytes.
_Points = defaultdict[int, list[int]]


def _points(timeline: Series) -> _Points:
    return defaultdict(lambda: [0, 0], {at: [size, live] for at, size, live in timeline})


def _move_back(source: _Points, result: _Points, claimed_at: int, size: int) -> None:
    """Moves a claimed block's allocation from `source` to `result`, at the step in which it was made.

    That step is not recorded, so this takes the latest bytes of `source` that stayed alive until the claim.
    """
    times = sorted(at for at in source if at < claimed_at)
    levels = list(accumulate((source[at][1] for at in times), initial=0))
    kept = list(accumulate(reversed(levels), min))[::-1]
    others = max(levels[-1] - size, 0)
    for at, before, after in zip(times, kept, kept[1:], strict=False):
        part = min(max(after - max(before, others), 0), max(source[at][0], 0))
        for points, change in ((source, -part), (result, part)):
            points[at] = [value + change for value in points[at]]
            points[claimed_at] = [value - change for value in points[claimed_at]]


def with_claims_backdated(rows: Columns) -> Columns:
    """Returns the rows with mended timelines. Each row's totals, and each site's timeline, are unchanged."""
    timelines = list(rows["timeline"])
    sources = [at for at, timeline in enumerate(timelines) if any(size < 0 for _, size, _ in timeline)]
    places, stacks = rows["place"], rows["stack"]
    sites = {at: (places[at], id(stacks[at])) for at in sources}
    results_at: dict[tuple[Place, int], list[int]] = {site: [] for site in sites.values()}
    for at, kind in enumerate(rows["kind"]) if sources else ():
        if kind == "result" and (site := (places[at], id(stacks[at]))) in results_at:
            results_at[site].append(at)
    for number in sources:
        edited = {at: _points(timelines[at]) for at in (*results_at[sites[number]], number)}
        source = edited[number]
        for when in sorted(source):
            for result in edited.values():
                if result is not source and (size := min(-source[when][0], result[when][0])) > 0:
                    _move_back(source, result, when, size)
        for at, points in edited.items():
            changes = sorted(points.items())
            timelines[at] = tuple((when, size, live) for when, (size, live) in changes if size or live)
    return rows.changed(timeline=timelines)
