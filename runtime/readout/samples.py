"""Gives exact rows their sampled callers. The core's ledger/sample_table.h has the layout that this reads.

A row is divided among the stacks that were sampled in it, in proportion to their weights. So the parts are
estimates, and still add up to the row exactly.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain, compress, count, repeat
from operator import add, attrgetter, sub
from typing import NamedTuple

from ..profile import Code, Columns, Note, Place, Stack
from ..profile.rows import SERIES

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
#: A peak's weights are bytes, so these counts also need the size of each sample's blocks.
_PEAK_COUNTS = ("peak_count", "peak_resident_count", "joint_resident_count")
#: Rows that agree in their place and these fields have the same callers to choose from.
_CONTEXT = ("via", "package", "labels", "thread", "import_chain")
_BYTES = attrgetter("bytes")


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
        key, below, most = (sample.node, sample.callees), sample.callees, self._depth
        if key not in self._callees:
            whole = self._stack(sample.node) if below else ()
            callees = (
                whole[:below] if below <= most else (whole[0], _OMITTED, *whole[below - most + 1 : below])
            )
            node = sample.node
            for _ in range(below + bool(node)):
                node = self._callers[node]
            self._callees[key] = self._stack(node)[: most - 1], callees
        return self._callees[key]

    def with_callers(
        self, rows: Columns, ids: Sequence[int], were_sampled: Sequence[int]
    ) -> tuple[list[Columns], list[bool]]:
        """Takes the core's id and flag for each row. Returns what `Columns.joined` takes to make their parts.

        The caller joins them, once it has let go of the rows. Some parts have no figures.
        """
        sampled_ids = {sample.row for sample in self._samples}
        positions = dict(compress(zip(ids, count(), strict=False), map(sampled_ids.__contains__, ids)))
        by_position = defaultdict[int, list[_Sample]](list)
        for sample in self._samples:
            if sample.row in positions:
                by_position[positions[sample.row]].append(sample)
        contexts = array(
            "q", map(hash, zip(map(id, rows.values("place")), *map(rows.values, _CONTEXT), strict=True))
        )
        usual: dict[object, _Sample] = {}
        for at, samples in by_position.items():
            best = max(samples, key=_BYTES) if len(samples) > 1 else samples[0]
            if best.bytes > usual.setdefault(contexts[at], best).bytes:
                usual[contexts[at]] = best
        stacks, callees, flags = list(rows["stack"]), list(rows["callees"]), [False] * len(rows)
        # The balance may have added a row, which the core does not have.
        for at, context, was_sampled in zip(count(), contexts, chain(were_sampled, repeat(0)), strict=False):
            if at in by_position:
                only = by_position[at][0] if len(by_position[at]) == 1 else None
            else:  # a row in which no sample fell has the callers of its line's other rows
                only = usual.get(context) if was_sampled else None
            if only:
                (stacks[at], callees[at]), flags[at] = self._frames_of(only), True
        shared = {at: samples for at, samples in by_position.items() if len(samples) > 1}
        parts = self._divided(rows.taken(list(shared)), list(shared.values()))
        is_kept = [at not in shared for at in range(len(rows) + len(parts))]
        rows = rows.changed(stack=stacks, callees=callees, sampled=flags)
        return [rows, parts], is_kept

    def _divided(self, rows: Columns, samples_of: list[list[_Sample]]) -> Columns:
        """Returns a row for each sample of these rows, with its part of their figures."""
        wholes = {name: rows[name] for name in _WEIGHTS if rows.has(name)}
        # What is in memory is divided apart from what is untouched, which must not exceed what is alive.
        if "untouched_bytes" in wholes:
            wholes["live_bytes"] = list(map(sub, wholes["live_bytes"], wholes["untouched_bytes"]))
        figures: dict[str, list[int]] = {name: [] for name in wholes}
        for at, samples in enumerate(samples_of):
            weights = dict(zip(_Sample._fields, zip(*samples, strict=True), strict=True))
            for name, column in wholes.items():
                whole = column[at]
                figures[name] += divided(whole, _weights_for(name, weights)) if whole else [0] * len(samples)
        if "untouched_bytes" in figures:
            figures["live_bytes"] = list(map(add, figures["live_bytes"], figures["untouched_bytes"]))
        frames = [self._frames_of(sample) for samples in samples_of for sample in samples]
        parts = rows.taken([at for at, samples in enumerate(samples_of) for _ in samples]).without(SERIES)
        parts = parts.changed(
            **figures,
            stack=[one[0] for one in frames],
            callees=[one[1] for one in frames],
            sampled=[True] * len(frames),
        )
        # A sample has no time, so a row's history stays whole, in a row with no callers.
        return Columns.joined([rows.without(wholes), parts])


def _weights_for(counter: str, weights: Mapping[str, Sequence[int]]) -> Sequence[int]:
    """Returns the first usable weights. With none, all goes to the sample that allocated the most."""
    sizes = weights["bytes"]
    for found in map(weights.__getitem__, _WEIGHTS[counter]):
        if max(found) > 0 <= min(found):
            if counter not in _PEAK_COUNTS:
                return found
            each = zip(found, weights["count"], sizes, strict=True)
            return [-(-at_peak * max(blocks, 1) // max(size, 1)) for at_peak, blocks, size in each]
    heaviest = sizes.index(max(sizes))
    return [at == heaviest for at in range(len(sizes))]
