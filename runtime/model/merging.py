"""Adds profiles up, one at a time, in memory that grows with distinct rows alone."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from operator import add
from typing import Any

from ..errors import OptionError
from ..optional_core import unprofiled
from .notes import note_fields
from .profile import Profile
from .rows import KEY, VALUES, Pauses, Place, Row, Series, Source

MAX_POINTS = 1024
_STACK = Row._fields.index("stack")
_PEAK = slice(
    Row._fields.index("peak_count") - VALUES.start, Row._fields.index("peak_bytes") - VALUES.start + 1
)


def add_series(left: Series, right: Series) -> Series:
    if not left or not right:
        return left or right
    step = 1
    points = sorted(left + right)
    while True:
        sums: dict[int, tuple[int, int, int]] = {}
        for when, first, live in points:
            _, first_before, live_before = sums.get(when // step, (0, 0, 0))
            sums[when // step] = (when, first_before + first, live_before + live)
        if len(sums) <= MAX_POINTS:
            return tuple(sums.values())
        step = max(2 * step, 2 * (points[-1][0] - points[0][0]) // MAX_POINTS)


class Sum:
    """A running sum of profiles. Code is matched by module and function, wherever it is installed."""

    def __init__(self) -> None:
        self._header: Profile | None = None
        self._values: dict[tuple[Any, ...], tuple[int, ...]] = {}
        self._series: dict[tuple[Any, ...], tuple[Series, Series]] = {}
        self._files: dict[tuple[str, str], str] = {}
        self._sources: dict[str, Source] = {}
        self._peak_bytes = 0

    def add(self, profile: Profile) -> None:
        """Adds another process: peaks add up, and the elapsed time is the longer one."""
        header = self._header
        if header and header.kind != profile.kind:
            raise OptionError(
                f"a profile of {header.kind} cannot be added to one of {profile.kind}. Report them apart."
            )
        self._add_rows(profile)
        self._header = replace(profile, rows=(), sources={}) if header is None else _joined(header, profile)

    def append(self, profile: Profile) -> None:
        """Adds a later window of the same process: time adds up, and the higher peak stands."""
        header = self._header or Profile()
        peak_bytes = sum(row.peak_bytes for row in profile.rows)
        rows = profile.rows
        if peak_bytes > self._peak_bytes:
            self._peak_bytes = peak_bytes
            self._values = {
                key: (*values[: _PEAK.start], 0, 0, *values[_PEAK.stop :])
                for key, values in self._values.items()
            }
        else:
            rows = tuple(row._replace(peak_count=0, peak_bytes=0) for row in rows)
        if profile.heap_step and header.pauses:
            # An incremental collector passes over the heap more often than it makes a full collection.
            noted = max((heap[-1][0] for _, heap in self._series.values() if heap), default=0)
            earlier = max(header.pauses[-1].collections, noted)
            rows = tuple(
                row._replace(heap=tuple((at + earlier, a, b) for at, a, b in row.heap)) for row in rows
            )
        self.add(replace(profile, rows=rows))
        assert self._header
        self._header = replace(self._header, elapsed=header.elapsed + profile.elapsed, processes=1)

    def _add_rows(self, profile: Profile) -> None:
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
        values = self._values
        for row in profile.rows:
            fields: tuple[Any, ...] = row
            stack = row.stack and tuple(map(relocated_caller, row.stack))
            key = (relocated(row.place), *fields[1:_STACK], stack, *fields[_STACK + 1 : KEY.stop])
            before = values.get(key)
            values[key] = fields[VALUES] if before is None else tuple(map(add, before, fields[VALUES]))
            if row.timeline or row.heap:
                timeline, heap = self._series.get(key, ((), ()))
                self._series[key] = add_series(timeline, row.timeline), add_series(heap, row.heap)

    def copy(self) -> "Sum":
        twin = Sum()
        vars(twin).update(
            {name: dict(value) if isinstance(value, dict) else value for name, value in vars(self).items()}
        )
        return twin

    def profile(self) -> Profile:
        no_series = ((), ())
        rows = (
            Row._make(key + values + self._series.get(key, no_series)) for key, values in self._values.items()
        )
        return replace(self._header or Profile(), rows=tuple(rows), sources=dict(self._sources))


def _joined(left: Profile, right: Profile) -> Profile:
    pauses = tuple(
        Pauses(a.collections + b.collections, a.total_ns + b.total_ns, max(a.worst_ns, b.worst_ns))
        for a, b in zip_longest(left.pauses, right.pauses, fillvalue=Pauses())
    )
    return replace(
        left,
        **note_fields(left.notes + right.notes),
        python=left.python or right.python,
        started_ns=min(filter(None, (left.started_ns, right.started_ns)), default=0),
        elapsed=max(left.elapsed, right.elapsed),
        processes=left.processes + right.processes,
        stack_depth=max(left.stack_depth, right.stack_depth),
        pauses=pauses,
        timeline_step_ns=max(left.timeline_step_ns, right.timeline_step_ns),
        heap_step=max(left.heap_step, right.heap_step),
    )


@unprofiled
def merge(profiles: Iterable[Profile]) -> Profile:
    """The sum of profiles from any number of processes or hosts."""
    total = Sum()
    for profile in profiles:
        total.add(profile)
    return total.profile()
