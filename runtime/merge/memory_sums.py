"""Adds up records of memory: over the windows of one process, and over processes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import attrgetter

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
    joint = max(windows, key=attrgetter("joint_footprint"))
    return windows[0]._replace(
        most_file_backed=max(window.most_file_backed for window in windows),
        earlier_peak=max(windows, key=attrgetter("peak.footprint")).earlier_peak,
        has_family=any(window.has_family for window in windows),
        joint_ns=joint.joint_ns,
        joint_footprint=joint.joint_footprint,
        joint=joint.joint,
        ended_ns=windows[-1].ended_ns,
        native=all(window.native for window in windows),
        peak=max((window.peak for window in windows), key=attrgetter("footprint")),
        end=windows[-1].end,
        timeline=thinned(tuple(sorted(point for window in windows for point in window.timeline))),
    )


def levels(records: Iterable[Memory], step_ns: int) -> list[tuple[int, int]]:
    """Returns the processes' footprint together, as (since when, bytes)."""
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
        start_footprint=sum(record.start_footprint for record in records),
        most_file_backed=max(record.most_file_backed for record in records),
        peak=total(record.in_peak for record in records),
        end=total(record.end for record in records),
        timeline=thinned(tuple((since + step_ns, size) for since, size in levels(records, step_ns)[:-1])),
        is_in_peak=all(record.is_in_peak for record in records),
        processes=sum(record.processes for record in records),
    )
