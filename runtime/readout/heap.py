"""Turns what the walker found into holders, with the counted memory that it did not come across."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..profile import ROW_KINDS, Holder, Labels, Row, Walk, type_and_library
from ..profile.holders import BUFFER_GROUP, summed
from .memory_record import Record

if TYPE_CHECKING:
    from .. import _core


def _origin(row: "_core.LedgerRow", labels: Labels) -> Row:
    """Returns where a holder's objects were made. Only a native origin has a type: holders have their own."""
    origin = Row(
        row.place,
        "",
        "result",
        row.via or None,
        row.importing,
        row.stack,
        labels,
        row.thread or None,
        package=row.package or None,
    )
    if not ROW_KINDS[row.kind].is_native:
        return origin
    library = row.type if row.kind == "native" else None
    return origin._replace(type=ROW_KINDS[row.kind].placeholder, kind=row.kind, library=library)


def to_walk(readout: "_core.HeapReadout", outline: Walk, labels_of: Callable[[int], Labels]) -> Walk:
    found = Counter[int]()
    for entry in readout.entries:
        found[entry.row] += entry.bytes
    origins: dict[int, Row] = {}
    holders = []
    for row in readout.ledger.rows if readout.ledger else ():
        if row.live_bytes or row.id in found:
            origin = origins[row.id] = _origin(row, labels_of(row.label))
            if (rest := row.live_bytes - found[row.id]) > 0:
                group = origin.type or BUFFER_GROUP
                holders.append(Holder((group,), type_and_library(origin) or group, 1, (), origin, 0, rest))
    names: dict[str, str] = {}
    holders += (
        Holder(
            e.path,
            names.setdefault(e.type, e.type),
            e.sole_steps,
            e.also,
            origins.get(e.row),
            e.count,
            e.bytes,
        )
        for e in readout.entries
    )
    own = Record.from_bytes(readout.ledger.memory).end.own if readout.ledger else 0
    return outline._replace(own=max(own, 0), smallest=readout.smallest, holders=summed(holders))
