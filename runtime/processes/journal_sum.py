"""Adds up the journals of one process's runs. counting/journaling.py writes them."""

import os
from collections.abc import Collection
from typing import Any

from ..merge.roster import Gap
from ..merge.sums import Sum
from ..profile import Memory, Profile
from ..profile.notes import NO_FOOTPRINT
from ..readout.journal import Journal
from ..readout.journal_codes import DEPTH_LIMIT, Names
from ..readout.ledger import to_profile
from ..readout.memory_record import Record
from ..storage.layout import MALFORMED
from ..system import debug
from ..system.errors import AprofError
from .spool_reader import profile_in


def read(
    name: str, suffixes: Collection[str], names: Names, header: dict[str, Any], until_ns: int, pid: int = 0
) -> tuple[Profile, Gap | None]:
    """Returns what a process has counted, from the files that begin with `name`, and the gap in it, if any.

    A run lasts from a start of counting to a stop. One that has not stopped is taken to last `until_ns`.
    """
    parts = (suffix.partition(".") for suffix in suffixes)
    runs = [(int(run), kind) for run, _, kind in parts if run.isdecimal()]
    summed = max((run for run, kind in runs if kind == "aprof"), default=0)
    total, gap = Sum(), None
    try:
        if summed:
            total.append(profile_in(f"{name}.{summed}.aprof"))
    except (AprofError, OSError) as error:
        debug.log_swallowed(error)
        gap = Gap.DAMAGED
    for run in sorted({run for run, _ in runs if run > summed}):
        rows, log = f"{name}.{run}.rows", f"{name}.{run}.log"
        try:
            # The core makes room in the log last, so it is empty if there was none.
            if not os.path.getsize(log) and _is_blank(rows):
                gap = gap or Gap.NO_ROOM
                continue
            if f"{run}.rows" not in suffixes or f"{run}.log" not in suffixes:
                raise ValueError("half of the journal is missing")
            journal = Journal(rows, log, f"{name}.{run}.samples", names)
            if os.path.getsize(log) < journal.header.log_size:
                raise ValueError("the log is cut off")
            total.append(_profile_of(journal, header, until_ns, pid))
            gap = gap or (Gap.NO_ROOM if journal.header.is_cut_short else None)
        except (AprofError, OSError, *MALFORMED) as error:
            debug.log_swallowed(error)
            gap = Gap.DAMAGED
    return total.profile(), gap


def _is_blank(path: str) -> bool:
    with open(path, "rb") as stream:
        return not any(stream.read(8))


def _profile_of(journal: Any, header: dict[str, Any], until_ns: int, pid: int) -> Profile:
    started_ns, ended_ns = journal.header.started_ns, journal.header.ended_ns or until_ns
    ended_ns = max(ended_ns, started_ns) if started_ns else 0
    timing = {"started_ns": started_ns, "elapsed": (ended_ns - started_ns) / 1e9}
    timing["memory"] = (Memory(pid, started_ns, ended_ns, bool(Record.from_bytes(journal.memory).is_native)),)
    least, depth = divmod(journal.header.stack_depths, DEPTH_LIMIT)
    fields = {**header, **timing, "stack_depth": depth, "least_stack_depth": least, "pid": pid}
    profile = to_profile(journal, fields, journal.header.first_row > 0, labels_of=journal.labels.__getitem__)
    return profile if journal.has_footprint else profile.with_notes((*profile.notes, NO_FOOTPRINT))
