"""Adds up records of resident memory: over the windows of one process, and over processes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from ..profile import Balance, Memory
from .row_table import MAX_POINTS

Timeline = tuple[tuple[int, int], ...]


def total(balances: Iterable[Balance]) -> Balance:
    return Balance(*map(sum, zip(*balances, strict=True)))


def thinned(timeline: Timeline, most: int = MAX_POINTS) -> Timeline:
    """Joins adjacent points until `most` are left. Each keeps its highest size, so no spike is lost."""
    if len(timeline) <= most:
        return timeline
    width = -(-len(timeline) // most)
    pieces = (timeline[start : start + width] for start in range(0, len(timeline), width))
    return tuple((piece[-1][0], max(size for _, size in piece)) for piece in pieces)


def in_turn(windows: Sequence[Memory]) -> Memory:
    """Joins the records of one process's windows, which come oldest first."""
    return windows[0]._replace(
        ended_ns=windows[-1].ended_ns,
        native=all(window.native for window in windows),
        peak=max((window.peak for window in windows), key=lambda peak: peak.resident),
        end=windows[-1].end,
        timeline=thinned(tuple(sorted(point for window in windows for point in window.timeline))),
    )


def levels(records: Iterable[Memory], step_ns: int) -> list[tuple[int, int]]:
    """Returns what the processes had resident together, as (since when, bytes)."""
    changes = Counter[int]()
    for record in records:
        level = 0
        for step_end, size in record.timeline:
            changes[min(max(step_end - step_ns, record.started_ns), record.ended_ns - 1)] += size - level
            level = size
        if level:
            changes[record.ended_ns] -= level
    times = sorted(changes)
    return list(zip(times, accumulate(map(changes.__getitem__, times)), strict=True))


def side_by_side(records: Sequence[Memory], step_ns: int) -> Memory:
    """Adds up the records of several processes."""
    return Memory(
        started_ns=min(record.started_ns for record in records),
        ended_ns=max(record.ended_ns for record in records),
        native=all(record.native for record in records),
        start=sum(record.start for record in records),
        peak=total(record.peak for record in records),
        end=total(record.end for record in records),
        timeline=thinned(tuple((since + step_ns, size) for since, size in levels(records, step_ns)[:-1])),
        is_in_peak=all(record.is_in_peak for record in records),
        processes=sum(record.processes for record in records),
    )
