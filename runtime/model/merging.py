"""Adds profiles up, one at a time, in memory that grows with distinct rows alone."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from operator import attrgetter

from ..errors import OptionError
from ..optional_core import unprofiled
from .holders import Heap, Walk
from .memory_sums import in_turn
from .notes import note_fields
from .parts import Parts, as_part, parts_of
from .profile import Profile
from .row_table import RowTable
from .rows import Pauses, Place, Row, Source
from .stacks import OncePerStack, Stack
from .statistics import summed


def _without_peaks(rows: Iterable[Row]) -> Iterator[Row]:
    return (
        row._replace(peak_count=0, peak_bytes=0) if row.peak_count or row.peak_bytes else row for row in rows
    )


class Sum:
    """A running sum of profiles. Code is matched by module and function, wherever it is installed.

    A row that needs no change is shared with the profile that it came from.
    """

    def __init__(self, keeps_parts: bool = True) -> None:
        self._parts = Parts(added_up) if keeps_parts else None
        self._header: Profile | None = None
        self._table = RowTable()
        self._files: dict[tuple[str, str], str] = {}
        self._sources: dict[str, Source] = {}
        self._peak_bytes = 0

    def add(self, profile: Profile) -> None:
        """Adds another process: peaks add up, and the elapsed time is the longer one."""
        rows = tuple(self._relocated(profile, profile.rows))
        self._header = self._add(profile, rows)
        if self._parts and profile.processes:
            for part in parts_of(profile):
                self._parts.add(as_part(part, self._relocated(profile, part.rows) if profile.parts else rows))

    def append(self, profile: Profile) -> None:
        """Adds a later window of the same process: time adds up, and the higher peak stands."""
        header = self._header or Profile()
        peak_bytes = sum(map(attrgetter("peak_bytes"), profile.rows))
        rows: Iterable[Row] = profile.rows
        if peak_bytes > self._peak_bytes:
            self._peak_bytes = peak_bytes
            self._table = self._table.with_values_of(_without_peaks(self._table.rows))
        else:
            rows = _without_peaks(rows)
        if profile.heap_step and header.pauses:
            # An incremental collector passes over the heap more often than it makes a full collection.
            noted = max((row.heap[-1][0] for row in self._table.rows if row.heap), default=0)
            earlier = max(header.pauses[-1].collections, noted)
            rows = (
                row._replace(heap=tuple((at + earlier, a, b) for at, a, b in row.heap)) if row.heap else row
                for row in rows
            )
        joined = self._add(profile, self._relocated(profile, rows))
        memory = (in_turn(joined.memory),) if joined.memory else ()
        self._header = replace(
            joined, elapsed=header.elapsed + profile.elapsed, processes=1, memory=memory, pid=profile.pid
        )

    def _add(self, profile: Profile, rows: Iterable[Row]) -> Profile:
        """Returns the header of the sum."""
        header = self._header
        if header and header.kind != profile.kind:
            raise OptionError(
                f"a profile of {header.kind} cannot be added to one of {profile.kind}. Report them apart."
            )
        self._table = self._table.plus(rows, len(profile.rows))
        if profile.heaps:
            profile = replace(profile, heaps=self._relocated_heaps(profile))
        return replace(profile, rows=(), sources={}, parts=()) if header is None else _joined(header, profile)

    def _relocated_heaps(self, profile: Profile) -> tuple[Heap, ...]:
        origins = list(profile.origins())
        moved = {
            old: new
            for old, new in zip(origins, self._relocated(profile, origins), strict=True)
            if old != new
        }

        def relocated(walk: Walk) -> Walk:
            holders = (h._replace(origin=moved[h.origin]) if h.origin in moved else h for h in walk.holders)
            return walk._replace(holders=tuple(holders))

        return tuple(h._replace(walks=tuple(map(relocated, h.walks))) if moved else h for h in profile.heaps)

    def _relocated(self, profile: Profile, rows: Iterable[Row]) -> Iterator[Row]:
        @cache
        def known_as(module: str, file: str) -> str:
            first_seen = self._files.setdefault((module, os.path.basename(file)), file)
            if source := profile.sources.get(file):
                known = self._sources.setdefault(first_seen, source)
                if known.checksum == source.checksum and not source.lines.keys() <= known.lines.keys():
                    self._sources[first_seen] = Source(known.checksum, {**known.lines, **source.lines})
            return first_seen

        def relocated(place: Place) -> Place:
            file = known_as(place[1], place[2])
            return place if file == place[2] else tuple.__new__(Place, (*place[:2], file, *place[3:]))

        relocated_caller = cache(relocated)

        @OncePerStack
        def relocated_stack(stack: Stack) -> Stack:
            moved = tuple(map(relocated_caller, stack))
            return stack if moved == stack else moved

        for row in rows:
            place, stack = relocated(row.place), row.stack and relocated_stack(row.stack)
            if stack is not row.stack:
                row = row._replace(stack=stack)
            if row.callees and (callees := relocated_stack(row.callees)) is not row.callees:
                row = row._replace(callees=callees)
            yield row if place is row.place else tuple.__new__(Row, (place, *row[1:]))

    def copy(self) -> "Sum":
        twin = Sum()
        vars(twin).update(vars(self), _files=dict(self._files), _sources=dict(self._sources))
        twin._parts = self._parts and self._parts.copy()
        return twin

    def profile(self) -> Profile:
        parts = self._parts.all() if self._parts else ()
        return replace(
            self._header or Profile(), rows=self._table.rows, sources=dict(self._sources), parts=parts
        )


def _joined(left: Profile, right: Profile) -> Profile:
    pauses = tuple(
        Pauses(a.collections + b.collections, a.total_ns + b.total_ns, max(a.worst_ns, b.worst_ns))
        for a, b in zip_longest(left.pauses, right.pauses, fillvalue=Pauses())
    )
    counted = [side for side in (left, right) if side.processes]
    return replace(
        left,
        **note_fields(left.notes + right.notes),
        python=left.python or right.python,
        started_ns=min(filter(None, (left.started_ns, right.started_ns)), default=0),
        elapsed=max(left.elapsed, right.elapsed),
        processes=left.processes + right.processes,
        stack_depth=max(left.stack_depth, right.stack_depth),
        host=counted[0].host if len({side.host for side in counted}) == 1 else "",
        pid=counted[0].pid if len(counted) == 1 else 0,
        is_cumulative=left.is_cumulative or right.is_cumulative,
        is_window=left.is_window or right.is_window,
        clock=counted[0].clock if len({side.clock for side in counted}) == 1 else "",
        statistics=summed(left.statistics + right.statistics) if right.statistics else left.statistics,
        pauses=pauses,
        memory=left.memory + right.memory,
        heaps=left.heaps + right.heaps,
        timeline_step_ns=max(left.timeline_step_ns, right.timeline_step_ns),
        heap_step=max(left.heap_step, right.heap_step),
    )


def added_up(profiles: Iterable[Profile]) -> Profile:
    """A sum that forgets which process had what."""
    total = Sum(keeps_parts=False)
    for profile in profiles:
        total.add(profile)
    return total.profile()


@unprofiled
def merge(profiles: Iterable[Profile]) -> Profile:
    """The sum of profiles from any number of processes or hosts."""
    total = Sum()
    for profile in profiles:
        total.add(profile)
    return total.profile()
