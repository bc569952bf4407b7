"""Says what was allocated between two dumps, with no figure below zero.

A plain difference has such figures: sampled stacks divide each line afresh, a probe moves an object to
another row, the core evicts names, `reset` forgets everything, and a killed worker takes its counts with it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter

from ..analysis.grouping import sorted_into
from ..runtime.merge.parts import is_whole, parts_of
from ..runtime.profile import OVERFLOW, Profile, Row
from ..runtime.readout.samples import divided

#: What a pprof sample shows of a row.
_SHOWN = (
    "place", "type", "kind", "via", "importing", "labels", "thread", "library", "package",
    "stack", "callees", "sampled",
)  # fmt: skip
_shown_of, _exact_part_of = attrgetter(*_SHOWN), attrgetter(*_SHOWN[:-3])

#: A row without figures, and how one figure of it has changed.
_Change = tuple[Row, int]


def sample_of(row: Row) -> Row:
    """Returns the row without its figures, and without all else that pprof does not show."""
    return Row(**dict(zip(_SHOWN, _shown_of(row), strict=True)))


def _shares(
    amount: int, changes: list[_Change], keys: Sequence[Callable[[Row], Hashable]]
) -> Iterator[_Change]:
    """Divides an amount among the changes, grouped by each key in turn, in proportion to their rises."""
    if amount <= 0:
        return
    if not keys or len(changes) == 1:
        yield changes[0][0], amount
        return
    groups = list(sorted_into(changes, lambda change: keys[0](change[0])).values())
    rises = [max(sum(change for _, change in group), 0) for group in groups]
    for share, group in zip(divided(amount, rises), groups, strict=True):
        yield from _shares(share, group, keys[1:])


def _forgotten(before: Profile, after: Profile) -> Iterable[Row]:
    """Returns the rows of the processes that have been reset or killed since `before`.

    A process is known by when it began to count. In a container, its PID changes as it hands over its counts.
    """
    if any(part.processes > 1 for part in parts_of(after)):  # they may be in such a part
        return ()
    known = {part.started_ns for part in parts_of(after)}
    gone = (part for part in parts_of(before) if part.started_ns not in known)
    return (row for part in gone if is_whole(part) for row in part.rows)


def growth(before: Profile, after: Profile) -> list[Row]:
    """Returns rows whose `count` and `bytes` add up to what each instruction has allocated since."""
    changes = defaultdict[Row, list[int]](lambda: [0, 0])
    for sign, rows in ((1, after.rows), (-1, before.rows), (1, _forgotten(before, after))):
        for row in rows:
            figures = changes[sample_of(row)]
            figures[0] += sign * row.objects
            figures[1] += sign * row.bytes
    # A place that is gone has been evicted, and what it had is now under OVERFLOW.
    named = {row.place for row in after.rows if row.function != OVERFLOW}
    grown = defaultdict[Row, list[int]](lambda: [0, 0])
    for group in sorted_into(changes.items(), lambda one: one[0].place in named and one[0].place).values():
        for at in range(2):
            column = [(row, figures[at]) for row, figures in group if figures[at]]
            for row, share in _shares(sum(change for _, change in column), column, (_exact_part_of, id)):
                grown[row][at] = share
    return [row._replace(count=count, bytes=size) for row, (count, size) in grown.items()]
