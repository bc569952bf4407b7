"""Turns what the walker found into holders, with the counted memory that it did not come across."""

from collections import Counter
from typing import TYPE_CHECKING

from ..profile import Holder, Labels, Row, Walk, type_and_library
from ..profile.holders import BUFFER_GROUP, summed
from .ledger import LabelsOf, without_figures

if TYPE_CHECKING:
    from .. import _core


def _origin(row: "_core.LedgerRow", labels: Labels) -> Row:
    """Returns where a holder's objects were made. Only a native origin has a type: holders have their own."""
    origin = without_figures(row)
    origin = origin._replace(stack=row.stack, labels=labels, thread=row.thread or None, temporary=False)
    return origin if origin.is_native else origin._replace(type="", kind="result")


def to_walk(readout: "_core.HeapReadout", outline: Walk, was_swept: bool, labels_of: LabelsOf) -> Walk:
    """`was_swept` says whether a full collection has run since the process was forked."""
    found, found_untouched = Counter[int](), Counter[int]()
    for entry in readout.entries:
        found[entry.row] += entry.bytes
        found_untouched[entry.row] += entry.untouched
    origins: dict[int, Row] = {}
    holders = []
    for row in readout.ledger.rows if readout.ledger else ():
        if row.live_bytes or row.id in found:
            origin = origins[row.id] = _origin(row, labels_of(row.label))
            if (rest := row.live_bytes - found[row.id]) > 0:
                group = origin.type or BUFFER_GROUP
                holder = Holder((group,), type_and_library(origin) or group, 1, (), origin, 0, rest)
                untouched = min(max(row.untouched_bytes - found_untouched[row.id], 0), rest)
                holders.append(holder._replace(untouched=untouched))
    names: dict[str, str] = {}
    for e in readout.entries:
        name, pages = names.setdefault(e.type, e.type), (e.shared, e.swept * was_swept, e.untouched, e.pinned)
        holders.append(
            Holder(e.path, name, e.sole_steps, e.also, origins.get(e.row), e.count, e.bytes, *pages)
        )
    arenas, trimmable, scattered, at_ends = readout.malloc_heaps
    walk = outline._replace(smallest=readout.smallest, holders=summed(holders))
    return walk._replace(malloc_arenas=arenas, trimmable=trimmable, scattered=scattered, at_ends=at_ends)
