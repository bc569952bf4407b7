"""What each process added to a sum, so that reports can still tell the processes apart.

A part is a Profile without source, heap walks or notes of its own. Parts take bounded room: the processes
that hold the most keep all their rows, and the others an outline with exact totals.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import nlargest

from ..profile import Code, Columns, Profile, replace
from ..profile.rows import PEAK_FIELDS
from .reducing import in_outline

#: These bound a sum's size, however many workers a server has been through. The rows are of all whole parts.
MAX_ROWS, MAX_PARTS = 50_000, 1024


def as_part(profile: Profile, rows: Columns) -> Profile:
    memory = tuple(record._replace(timeline=()) for record in profile.memory[:MAX_PARTS])
    notes = tuple(note for note in profile.notes if note.code == Code.OUTLINE)
    return replace(profile, rows=rows, sources={}, heaps=(), parts=(), memory=memory, notes=notes)


def is_whole(part: Profile) -> bool:
    return not part.has_note(Code.OUTLINE)


def is_in_peak(part: Profile) -> bool:
    """Whether its own peak is part of the sum's."""
    return all(record.is_in_peak for record in part.memory)


def parts_of(profile: Profile) -> Sequence[Profile]:
    return profile.parts or (profile,)


def collecting_share(profile: Profile) -> float:
    """Returns the share of its time that a process spent collecting garbage, or the average of several."""
    paused = sum(pauses.total_ns for pauses in profile.pauses) / 1e9
    return paused / (profile.elapsed * profile.processes) if profile.elapsed and profile.processes else 0.0


def _size(part: Profile) -> tuple[int, int]:
    rows = part.columns
    return rows.total("live_bytes"), rows.total("bytes") + rows.total("nanoseconds")


def _peak(part: Profile) -> int:
    return part.columns.total("peak_resident")


class Parts:
    def __init__(self, add_up: Callable[[Iterable[Profile]], Profile]) -> None:
        self._add_up = add_up
        self._whole: list[tuple[tuple[int, int], Profile]] = []
        self._whole_rows = 0
        self._outlines: list[Profile] = []

    def add(self, part: Profile) -> None:
        self._whole.append((_size(part), part))
        self._whole_rows += len(part.columns)
        while self._whole_rows > MAX_ROWS or len(self._whole) > MAX_PARTS // 4:
            _, lightest = self._whole.pop(min(range(len(self._whole)), key=lambda i: self._whole[i][0]))
            self._whole_rows -= len(lightest.columns)
            self._outlines.append(in_outline(lightest))
        if len(self._outlines) > MAX_PARTS * 3 // 4:
            self._add_up_the_ordinary()

    def _add_up_the_ordinary(self) -> None:
        """Leaves one part for all the outlines that are neither large, at any time, nor busy collecting."""
        singles = [part for part in self._outlines if part.processes == 1]
        leaders = (nlargest(MAX_PARTS // 6, singles, key=key) for key in (_size, _peak, collecting_share))
        notable = {id(part): part for parts in leaders for part in parts}
        # Peaks from different times have no sum, so that part gets only their share of the joint peak.
        others = self._add_up(
            part if is_in_peak(part) else replace(part, rows=part.columns.without(PEAK_FIELDS))
            for part in self._outlines
            if id(part) not in notable
        )
        self._outlines = [*notable.values(), in_outline(as_part(replace(others, memory=()), others.columns))]

    def copy(self) -> "Parts":
        twin = Parts(self._add_up)
        vars(twin).update(vars(self), _whole=list(self._whole), _outlines=list(self._outlines))
        return twin

    def all(self) -> tuple[Profile, ...]:
        """Returns the parts, or none if there is only one, since the sum itself is then that part."""
        parts = (*(part for _, part in self._whole), *self._outlines)
        return parts if len(parts) > 1 else ()
