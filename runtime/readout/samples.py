"""Gives exact rows their sampled callers. The core's ledger/sample_table.h has the layout that this reads.

A row is divided among the stacks that were sampled in it, in proportion to their weights. So the parts are
estimates, and still add up to the row exactly.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, repeat
from operator import attrgetter, itemgetter, sub
from typing import Any, NamedTuple

from ..profile import Code, Note, Place, Row, Stack
from ..profile.rows import COUNTERS, SERIES

_HEADER = struct.Struct("=6I")
_NODE_WORDS = 4
_SAMPLE = struct.Struct("=2I2H4x9q")
_OMITTED = Place("<frames omitted>")
_SAMPLED = Code.SAMPLED_STACKS.note(
    "Callers come from a sample of the bytes, and from every block of 64 kB or more. Each line's own figures "
    "are exact, and so are the callers of native memory."
)
_TOOK_OVER = Code.OVERFLOW.note(
    "There were too many distinct stacks to keep them all, so later callers come from a sample of the bytes. "
    "Each line's own figures are exact."
)


class _Header(NamedTuple):
    changes: int = 0
    node_count: int = 0
    node_room: int = 0
    stack_count: int = 0
    stack_room: int = 0
    took_over: int = 0

    @property
    def first_sample(self) -> int:
        return _HEADER.size + 4 * _NODE_WORDS * self.node_room


class _Sample(NamedTuple):
    row: int
    node: int
    depth: int
    #: How many of its frames are below the row's site.
    callees: int
    count: int  # type: ignore[assignment]
    bytes: int
    live_count: int
    live_bytes: int
    untouched_bytes: int
    peak: int
    heap_peak: int
    own_peak: int
    joint_peak: int


#: For each of a row's counters, the weights by which it is divided: the first that any of its samples has.
_WEIGHTS = {
    "count": ("count", "bytes"),
    "bytes": ("bytes",),
    "live_count": ("live_count", "live_bytes", "peak"),
    "live_bytes": ("live_bytes", "peak"),
    "untouched_bytes": ("untouched_bytes", "live_bytes"),
    "survived": ("live_count", "count"),
    "collected": ("count", "bytes"),
    "collected_bytes": ("bytes",),
    **dict.fromkeys(("peak_count", "peak_bytes"), ("heap_peak", "peak", "live_bytes")),
    **dict.fromkeys(("peak_resident_count", "peak_resident"), ("own_peak", "peak", "live_bytes")),
    **dict.fromkeys(("joint_resident_count", "joint_resident"), ("joint_peak", "own_peak", "peak")),
}
_RULES = [
    (Row._fields.index(counter), [_Sample._fields.index(name) for name in names])
    for counter, names in _WEIGHTS.items()
]
_STACK, _CALLEES, _FLAG = map(Row._fields.index, ("stack", "callees", "sampled"))
_NO_FIGURES: dict[str, Any] = dict.fromkeys(COUNTERS, 0)
_NO_SERIES: dict[str, Any] = dict.fromkeys(SERIES, ())
#: Rows that agree in these have the same callers to choose from.
_context_of = attrgetter("place", "via", "package", "labels", "thread", "import_chain")


def _header_of(table: bytes) -> _Header:
    return _Header(*_HEADER.unpack_from(table)) if table else _Header()


def _nodes_in(table: bytes) -> tuple[Sequence[int], Sequence[int]]:
    """Returns each node's caller, and each node's site."""
    words = memoryview(table)[_HEADER.size :][: 4 * _NODE_WORDS * _header_of(table).node_count].cast("I")
    return words[::_NODE_WORDS], words[1::_NODE_WORDS]


def _samples_in(table: bytes) -> list[_Sample]:
    header = _header_of(table)
    stored = memoryview(table)[header.first_sample :][: header.stack_count * _SAMPLE.size]
    return list(map(tuple.__new__, repeat(_Sample), _SAMPLE.iter_unpack(stored)))


def _with_samples(table: bytes, change: Callable[[_Sample], _Sample]) -> bytes:
    samples = (_SAMPLE.pack(*change(sample)) for sample in _samples_in(table))
    return b"".join((table[: _header_of(table).first_sample], *samples))


def usable_part(table: bytes, places: Mapping[int, Place], exported: Callable[[int], int]) -> bytes:
    """Makes a journal's table like a readout's. `exported` gives the row under which another one is shown.

    A process can stop at any instruction, so a sample whose frames are not all there loses its row.
    """
    callers, sites = _nodes_in(table)
    whole = {0}
    for node in range(1, len(callers)):
        if callers[node] in whole and sites[node] in places:
            whole.add(node)
    return _with_samples(table, lambda one: one._replace(row=exported(one.row) * (one.node in whole)))


def with_peak_at_end(table: bytes) -> bytes:
    return _with_samples(
        table, lambda one: one._replace(own_peak=max(one.live_bytes - one.untouched_bytes, 0))
    )


def divided(total: int, weights: Sequence[int]) -> list[int]:
    """Returns whole numbers in proportion to the weights, which add up to `total`."""
    whole = sum(weights)
    ends = [total * running // whole for running in accumulate(weights)]
    return list(map(sub, ends, [0, *ends]))


class Samples:
    """The sampled stacks of one readout. It is false if there are none."""

    def __init__(self, table: bytes, places: Mapping[int, Place], depth: int) -> None:
        """`depth` is the most frames that a stack may have."""
        self._callers, self._sites = _nodes_in(table)
        self._samples, self._places, self._depth = _samples_in(table), places, depth
        self._stacks: dict[int, Stack] = {0: ()}
        self._callees: dict[tuple[int, int], tuple[Stack, Stack]] = {}
        self.notes: list[Note] = [_TOOK_OVER if _header_of(table).took_over else _SAMPLED] if self else []

    def __bool__(self) -> bool:
        return bool(self._samples)

    def _stack(self, node: int) -> Stack:
        """A few of the outer parts are remembered too, since other stacks are likely to share them."""
        callers, stacks, unknown = self._callers, self._stacks, []
        while node not in stacks:
            unknown.append(node)
            node = callers[node]
        stack = (*map(self._places.__getitem__, map(self._sites.__getitem__, unknown)), *stacks[node])
        for at in {0, len(unknown) // 2} if unknown else ():
            stacks[unknown[at]] = stack[at:]
        return stack

    def frames_of(self, index: int) -> tuple[Stack, Stack]:
        """Returns the `stack` and the `callees` of one sample."""
        return self._frames_of(self._samples[index])

    def _frames_of(self, sample: _Sample) -> tuple[Stack, Stack]:
        key, count, most = (sample.node, sample.callees), sample.callees, self._depth
        if key not in self._callees:
            whole = self._stack(sample.node)
            callees = (
                whole[:count] if count <= most else (whole[0], _OMITTED, *whole[count - most + 1 : count])
            )
            self._callees[key] = whole[count + 1 : count + most], callees
        return self._callees[key]

    def with_callers(self, rows: Iterable[Row], ids: Iterable[int]) -> Iterator[Row]:
        """Yields the parts of the rows. `ids` has the core's id of each."""
        by_row = defaultdict[int, list[_Sample]](list)
        for sample in self._samples:
            by_row[sample.row].append(sample)
        by_row.pop(0, None)
        numbered = list(zip(rows, ids, strict=False))
        usual: dict[object, _Sample] = {}
        for row, number in numbered:
            if number in by_row:
                best = max(by_row[number], key=attrgetter("bytes"))
                if best.bytes >= usual.setdefault(_context_of(row), best).bytes:
                    usual[_context_of(row)] = best
        for row, number in numbered:
            if number in by_row:
                yield from self._parts(row, by_row[number])
            elif not (row.stack or row.callees or row.is_native) and _context_of(row) in usual:
                yield from self._parts(row, [usual[_context_of(row)]])
            else:
                yield row

    def _parts(self, row: Row, samples: list[_Sample]) -> Iterable[Row]:
        if len(samples) == 1:
            fields: list[Any] = list(row)
            fields[_STACK], fields[_CALLEES] = self._frames_of(samples[0])
            fields[_FLAG] = True
            return [tuple.__new__(Row, fields)]
        weights = list(zip(*samples, strict=True))
        heaviest = max(samples, key=attrgetter("bytes"))
        only_heaviest = [sample is heaviest for sample in samples]
        # What is in memory is divided apart from what is untouched, so that no part has more than all untouched.
        whole = row._replace(live_bytes=row.live_bytes - row.untouched_bytes, **_NO_SERIES)
        columns: list[Iterable[Any]] = list(map(repeat, whole))
        for counter, choices in _RULES:
            if whole[counter]:
                usable = (weights[at] for at in choices if max(weights[at]) > 0 <= min(weights[at]))
                columns[counter] = divided(whole[counter], next(usable, only_heaviest))  # type: ignore[arg-type]
        frames = list(map(self._frames_of, samples))
        columns[_STACK], columns[_CALLEES] = map(itemgetter(0), frames), map(itemgetter(1), frames)
        columns[_FLAG] = repeat(True)
        parts = list(map(tuple.__new__, repeat(Row), zip(*columns, strict=False)))
        if row.untouched_bytes:
            parts = [part._replace(live_bytes=part.live_bytes + part.untouched_bytes) for part in parts]
        # A sample has no time, so the row's history stays whole, in a part that has no callers.
        history = [row._replace(**_NO_FIGURES)] if row.timeline or row.heap else []
        return [*filter(_has_figures, parts), *history]


_figures_of = attrgetter(*_WEIGHTS)


def _has_figures(row: Row) -> bool:
    return any(_figures_of(row))
