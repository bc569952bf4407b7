"""Turns what the walker found into holders, with the counted memory that it did not come across."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ..profile import Clue, Holder, Labels, Path, Place, Row, Walk, type_and_library
from ..profile.holders import BUFFER_GROUP, HEADERS_TYPE, MALLOC_GROUP, RESIDENT_GROUP, summed
from ..storage.file import MAX_STACK_DEPTH
from .ledger import LabelsOf, without_figures
from .native_frames import StackReader
from .samples import Samples, divided

if TYPE_CHECKING:
    from .. import _core

#: Every lock has a few bytes from malloc. A path needs this many before they are worth making it an estimate.
_LEAST_ESTIMATE = 32_000
_LEAST_HEADERS = 100_000
_FIGURES = ("count", "bytes", "shared", "swept", "untouched", "pinned")


def _origin(row: "_core.LedgerRow", labels: Labels, stacks: StackReader) -> Row:
    """Returns where a holder's objects were made. Only a native origin has a type: holders have their own."""
    origin = without_figures(row)
    typed: dict[str, Any] = (
        {"callees": stacks.stack_in(row.type)} if origin.is_native else {"type": "", "kind": "result"}
    )
    return origin._replace(
        stack=row.stack,
        labels=labels,
        thread=row.thread or None,
        temporary=False,
        live_bytes=max(row.live_bytes, 0),
        untouched_bytes=max(row.untouched_bytes, 0),
        **typed,
    )


def _holder(entry: "_core.HeapEntry", origin: Row | None, stacks: StackReader, was_swept: bool) -> Holder:
    name = entry.type
    if origin and name == RESIDENT_GROUP:  # the origin is that of what refers to the buffer
        origin = origin._replace(type=name, kind="resident", library=None, callees=())
    elif origin and name == MALLOC_GROUP:
        name = type_and_library(origin)
    elif origin and entry.stack:
        origin = origin._replace(callees=stacks.stack_in(entry.stack))
    pages = entry.shared, entry.swept * was_swept, entry.untouched, entry.pinned
    also, others = entry.also[0] if entry.also else (), entry.also[1:]
    return Holder(entry.path, name, entry.sole_steps, also, origin, entry.count, entry.bytes, *pages, others)


def _with_callers(
    held: Sequence[Holder], entries: Sequence["_core.HeapEntry"], samples: Samples
) -> Iterator[Holder]:
    """Divides the holders that differ only in their sample among the sampled stacks, by their weights."""
    alike = defaultdict[object, list[tuple[Holder, "_core.HeapEntry"]]](list)
    for holder, entry in zip(held, entries, strict=True):
        alike[entry.path, entry.sole_steps, entry.also, entry.type, entry.row, entry.stack].append(
            (holder, entry)
        )
    for pairs in alike.values():
        whole = summed(holder for holder, _ in pairs)[0] if pairs[1:] else pairs[0][0]
        sampled = [entry for _, entry in pairs if entry.sample and entry.sample_weight]
        if not (sampled and whole.origin):
            yield whole
            continue
        weights = [entry.sample_weight for entry in sampled]
        figures = {name: divided(getattr(whole, name), weights) for name in _FIGURES}
        for at, entry in enumerate(sampled):
            origin = whole.origin._replace(stack=samples.frames_of(entry.sample - 1)[0], sampled=True)
            part: dict[str, Any] = {name: values[at] for name, values in figures.items()}
            yield whole._replace(origin=origin, **part)


def _without_trifles(holders: Sequence[Holder]) -> list[Holder]:
    """Leaves out estimates and malloc's headers where they are too small to matter."""
    estimates, headers = Counter[Path](), Counter[Path]()
    for holder in holders:
        if holder.estimated:
            estimates[holder.path] += holder.bytes
        if holder.type == HEADERS_TYPE:
            headers[holder.path] += holder.bytes
    return [
        holder
        for holder in holders
        if (not holder.estimated or estimates[holder.path] >= _LEAST_ESTIMATE)
        and (holder.type != HEADERS_TYPE or headers[holder.path] >= _LEAST_HEADERS)
    ]


def _without_owned(unowned: Sequence[Holder], held: Sequence[Holder]) -> Iterator[Holder]:
    """Takes the buffers that have an owner out of the lines' estimates, first out of their own lines'."""
    owned = Counter[object]()
    for holder in held:
        if holder.type == RESIDENT_GROUP and holder.origin:
            owned[holder.origin.place] += holder.bytes
    left = []
    for holder in unowned:
        place = holder.origin and holder.origin.place
        taken = min(holder.bytes, owned[place]) if holder.estimated else 0
        owned[place] -= taken
        left.append(holder._replace(bytes=holder.bytes - taken))
    # An allocator that reuses its memory gives one line what an earlier one made the process grow for.
    estimated = sum(holder.bytes for holder in left if holder.estimated)
    share = max(1 - owned.total() / estimated, 0) if estimated else 0
    for holder in left:
        if size := round(holder.bytes * share) if holder.estimated else holder.bytes:
            yield holder._replace(bytes=size, untouched=min(holder.untouched, size))


def clues_in(lines: bytes) -> tuple[Clue, ...]:
    """Reads what core/waste/clues.c wrote."""
    return tuple(Clue.from_json(json.loads(line.decode(errors="replace"))) for line in lines.splitlines())


class Ledger(NamedTuple):
    """What was counted when a walk began."""

    #: By the id of the core's row: its origin, with its live bytes and how many of those are untouched.
    origins: dict[int, Row]
    samples: bytes
    sampled_places: dict[int, Place]

    @classmethod
    def of(cls, readout: "_core.Readout | None", labels_of: LabelsOf) -> "Ledger":
        if not readout:
            return cls({}, b"", {})
        stacks = StackReader()
        origins = {row.id: _origin(row, labels_of(row.label), stacks) for row in readout.rows}
        return cls(origins, readout.samples, readout.sampled_places)


def walk_from(
    entries: list["_core.HeapEntry"], ledger: Ledger, malloc: Sequence[int], outline: Walk, was_swept: bool
) -> Walk:
    """Converts the entries, and empties their list, so that there is no third copy as holders are summed.

    `was_swept` says whether a full collection has run since the process was forked.
    """
    found, found_untouched = Counter[int](), Counter[int]()
    for entry in entries:
        found[entry.row] += entry.bytes * (entry.type not in (RESIDENT_GROUP, HEADERS_TYPE))
        found_untouched[entry.row] += entry.untouched
    origins: dict[int, Row] = {}
    unowned, stacks = [], StackReader()
    for number, row in ledger.origins.items():
        if not (row.live_bytes or number in found):
            continue
        origin = origins[number] = row._replace(live_bytes=0, untouched_bytes=0)
        if (rest := row.live_bytes - found[number]) > 0:
            group = origin.type or BUFFER_GROUP
            holder = Holder((group,), type_and_library(origin) or group, 1, (), origin, 0, rest)
            untouched = min(max(row.untouched_bytes - found_untouched[number], 0), rest)
            unowned.append(holder._replace(untouched=untouched))
    held = [_holder(entry, origins.get(entry.row), stacks, was_swept) for entry in entries]
    if ledger.samples:
        samples = Samples(ledger.samples, ledger.sampled_places, MAX_STACK_DEPTH)
        held = list(_with_callers(held, entries, samples))
    entries.clear()
    held = _without_trifles(held)
    arenas, trimmable, scattered, at_ends = malloc
    walk = outline._replace(holders=summed([*_without_owned(unowned, held), *held]))
    return walk._replace(malloc_arenas=arenas, trimmable=trimmable, scattered=scattered, at_ends=at_ends)
