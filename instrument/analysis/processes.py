"""Tells the processes of a sum apart, and finds one that holds far more than the others."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..runtime.merge.parts import parts_of
from ..runtime.merge.sums import Sum
from ..runtime.profile import Balance, Profile, Row
from .grouping import split_imports

#: An outlier has this many times the bytes of a usual process, and this many bytes more. Workers differ by
#: less from the requests that each happened to get. Their whole sizes are much alike, so vary less.
_LIVE_MARGIN, _SIZE_MARGIN = (2, 100_000), (1.5, 20_000_000)


class ProcessPart(NamedTuple):
    """All that one process added to a sum, in however many windows."""

    name: str
    #: It is of several `processes` if the sum could not keep them apart.
    profile: Profile
    #: At the end of its last window, and at its own peak. All zeros if that is not known.
    end: Balance = Balance()
    peak: Balance = Balance()


def _joined(name: str, windows: list[Profile]) -> ProcessPart:
    profile, total = windows[0], Sum(keeps_parts=False)
    if len(windows) > 1:
        for window in sorted(windows, key=lambda window: window.started_ns):
            total.append(window)
        profile = total.profile()
    is_known = len(profile.memory) == 1 == profile.processes
    return ProcessPart(name, profile, *((profile.memory[0].end, profile.memory[0].peak) if is_known else ()))


def processes_of(profile: Profile) -> list[ProcessPart]:
    """Returns a part for each process that counted anything."""
    parts = parts_of(profile)
    has_hosts = len({part.host for part in parts if part.host}) > 1
    windows: defaultdict[tuple[str, str], list[Profile]] = defaultdict(list)
    for number, part in enumerate(parts, 1):
        if part.processes > 1:
            windows[f"{part.processes:,} processes, added up", str(number)].append(part)
        elif not part.pid:
            windows[f"profile {number}", ""].append(part)
        elif part.started_ns or part.rows:
            name = f"process {part.pid} on {part.host}" if has_hosts else f"process {part.pid}"
            windows[name, part.command].append(part)
    return [_joined(name, its_windows) for (name, _), its_windows in windows.items()]


def rows_by_process(profile: Profile) -> Sequence[Row]:
    """Returns each process's own rows, with `process` set. Each has its own peak, whenever that was."""
    if profile.rows and profile.rows[0].process:  # as the rows that stand for holders have
        return profile.rows
    return [row._replace(process=part.name) for part in processes_of(profile) for row in part.profile.rows]


class Outlier(NamedTuple):
    part: ProcessPart
    #: Whether the sizes are of live bytes. Otherwise they are of all memory but the pages of files.
    is_live: bool
    size: int
    #: The most that a usual process has.
    usual: int


def outlier(parts: Sequence[ProcessPart], with_imports: bool) -> Outlier | None:
    """Returns the largest process, if it is among a few that have far more than the next largest.

    A median would not do: an idle master or a worker that has just begun makes every busy one look large.
    """

    def live(part: ProcessPart) -> int:
        rows = split_imports(part.profile.rows, with_imports).shown
        return sum(row.live_bytes for row in rows if not row.estimated)

    singles = [part for part in parts if part.profile.processes == 1]
    for is_live, (ratio, margin) in ((True, _LIVE_MARGIN), (False, _SIZE_MARGIN)):
        sized = [(live(one) if is_live else one.end.footprint + one.end.borrowed, one) for one in singles]
        sized = [pair for pair in sized if is_live or pair[0]]
        sized.sort(key=lambda pair: -pair[0])
        for (larger, _), (usual, _) in list(pairwise(sized))[: max(1, len(sized) // 4)]:
            if larger >= max(usual * ratio, usual + margin):
                return Outlier(sized[0][1], is_live, sized[0][0], usual)
    return None
