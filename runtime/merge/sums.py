"""Adds profiles up, one at a time, in memory that grows with distinct rows alone."""

from collections.abc import Iterable
from itertools import zip_longest

from ..profile import Code, Columns, Pauses, Profile, replace
from ..profile.rows import HEAP_PEAK, JOINT_PEAK, OWN_PEAK, PEAK_FIELDS
from ..profile.statistics import summed
from ..system.errors import OptionError
from ..system.optional_core import unprofiled
from .memory_sums import in_turn
from .parts import Parts, as_part, parts_of
from .row_table import RowTable, with_joint_peak
from .source_files import SourceFiles

SEVERAL_WINDOWS = Code.SEVERAL_WINDOWS.note(
    "Counting was switched on more than once, and each time began afresh. So live bytes add up what was "
    "alive at each stop, even if it was freed later, and the peak is that of one time alone."
)


def least_stack_depth(profile: Profile) -> int:
    """A stack of this many frames, or more, may have been cut short."""
    return profile.least_stack_depth or profile.stack_depth


def why_not_comparable(left: Profile, right: Profile) -> str | None:
    """Names what the two profiles measure if that differs, since they then have no sum or difference."""
    if left.kind != right.kind:
        return f"a profile of {left.kind} and one of {right.kind}"
    if left.clock and right.clock and left.clock != right.clock:
        return "samples of CPU time (--cpu) and samples of wall-clock time"
    return None


def _heights_of(window: Profile) -> dict[tuple[str, str], int]:
    """Returns, by the rows' fields for each of a window's peaks, the figure by which windows are compared."""
    return {
        HEAP_PEAK: window.columns.total("peak_bytes"),
        OWN_PEAK: sum(record.peak.footprint for record in window.memory),
        JOINT_PEAK: sum(record.joint_footprint for record in window.memory),
    }


class Sum:
    """A running sum of profiles."""

    def __init__(self, keeps_parts: bool = True) -> None:
        self._parts = Parts(added_up) if keeps_parts else None
        self._header: Profile | None = None
        self._table = RowTable()
        self._files = SourceFiles()
        #: For windows of one process: by each peak's fields, how high the one is that the rows have.
        self._heights: dict[tuple[str, str], int] = {}

    def add(self, profile: Profile, is_in_peak: bool = True) -> None:
        """Adds another process: peaks add up, and the elapsed time is the longer one.

        A process that was not running at the joint peak adds nothing to it, and keeps its own in its part.
        """
        relocation = self._files.relocation(profile)
        rows = relocation.columns(profile.columns)
        if not is_in_peak:
            profile = replace(profile, memory=tuple(m._replace(is_in_peak=False) for m in profile.memory))
        is_joint = not profile.parts and any(record.is_joint for record in profile.memory)
        in_sum = rows.without(PEAK_FIELDS) if not is_in_peak else with_joint_peak(rows) if is_joint else rows
        self._header = self._add(profile, in_sum)
        if self._parts and profile.processes:
            for part in parts_of(profile):
                own = relocation.columns(part.columns) if profile.parts else rows
                self._parts.add(as_part(part, own))

    def append(self, profile: Profile) -> None:
        """Adds a later window of the same process: time adds up, and the higher peak stands.

        The window's rows must have distinct keys.
        """
        header = self._header or Profile()
        rows = profile.columns
        if rows and any(self._table.figures("live_bytes")):
            profile = profile.with_notes((*profile.notes, SEVERAL_WINDOWS))
        for fields, height in _heights_of(profile).items():
            if height > self._heights.get(fields, -1):
                self._heights = self._heights | {fields: height}
                self._table.clear_figures(fields)
            else:
                rows = rows.without(fields)
        if profile.heap_step and header.pauses:
            # The later window counts collections from zero, so its points move past the earlier ones.
            noted = max((heap[-1][0] for heap in self._table.figures("heap") if heap), default=0)
            start = max(header.pauses[-1].collections, noted)
            rows = rows.changed(
                heap=[tuple((at + start, a, b) for at, a, b in heap) for heap in rows.values("heap")]
            )
        if profile.sources:
            rows = self._files.relocation(profile, is_same_process=True).columns(rows)
        joined = self._add(profile, rows, are_distinct=True)
        memory = (in_turn(joined.memory),) if joined.memory else ()
        elapsed = header.elapsed + profile.elapsed
        self._header = replace(joined, elapsed=elapsed, processes=1, memory=memory, pid=profile.pid)

    def _add(self, profile: Profile, rows: Columns, are_distinct: bool = False) -> Profile:
        """Adds the rows to the table, and returns the header of the sum."""
        header = self._header
        if header and (mismatch := why_not_comparable(header, profile)):
            raise OptionError(f"{mismatch} cannot be added up. Report them apart.")
        depths = [least_stack_depth(header)] if header and self._table else []
        depths += [least_stack_depth(profile)] if rows else []
        if are_distinct and not header:
            self._table = RowTable(rows)
        else:
            self._table.add(rows)
        heaps = profile.heaps and self._files.relocation(profile).heaps(profile.heaps)
        profile = replace(profile, rows=(), sources={}, parts=(), heaps=heaps, explanation=None)
        joined = _joined(header, profile) if header else profile
        least = min(depths, default=joined.stack_depth)
        return replace(joined, least_stack_depth=least if least < joined.stack_depth else 0)

    def copy(self) -> "Sum":
        twin = Sum()
        vars(twin).update(vars(self), _files=self._files.copy(), _table=self._table.copy())
        twin._parts = self._parts and self._parts.copy()
        return twin

    def profile(self) -> Profile:
        header, parts = self._header or Profile(), self._parts.all() if self._parts else ()
        return replace(header, rows=self._table.columns(), sources=dict(self._files.sources), parts=parts)


def _joined(left: Profile, right: Profile) -> Profile:
    pauses = tuple(
        Pauses(a.collections + b.collections, a.total_ns + b.total_ns, max(a.worst_ns, b.worst_ns))
        for a, b in zip_longest(left.pauses, right.pauses, fillvalue=Pauses())
    )
    counted = [side for side in (left, right) if side.processes]
    return replace(
        left.with_notes(left.notes + right.notes),
        python=left.python or right.python,
        started_ns=min(filter(None, (left.started_ns, right.started_ns)), default=0),
        elapsed=max(left.elapsed, right.elapsed),
        processes=left.processes + right.processes,
        stack_depth=max(left.stack_depth, right.stack_depth),
        host=counted[0].host if len({side.host for side in counted}) == 1 else "",
        pid=counted[0].pid if len(counted) == 1 else 0,
        is_cumulative=left.is_cumulative or right.is_cumulative,
        is_window=left.is_window or right.is_window,
        clock=left.clock or right.clock,
        statistics=summed(left.statistics + right.statistics) if right.statistics else left.statistics,
        pauses=pauses,
        memory=left.memory + right.memory,
        heaps=left.heaps + right.heaps,
        timeline_step_ns=max(left.timeline_step_ns, right.timeline_step_ns),
        heap_step=max(left.heap_step, right.heap_step),
    )


def added_up(profiles: Iterable[Profile]) -> Profile:
    """Returns their sum, which does not know what each process added."""
    total = Sum(keeps_parts=False)
    for profile in profiles:
        total.add(profile)
    return total.profile()


@unprofiled
def merge(profiles: Iterable[Profile]) -> Profile:
    """Returns the sum of profiles from any number of processes or hosts."""
    total, commands = Sum(), set()
    for profile in profiles:
        total.add(profile)
        commands |= {profile.command} - {""}
    # A sum of different programs is named after none of them. Its parts keep their own commands.
    return replace(total.profile(), command=commands.pop() if len(commands) == 1 else "")
