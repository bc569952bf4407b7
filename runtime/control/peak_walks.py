"""Walks the heap as the footprint climbs, so that one walk shows who held the memory at its peak."""

import time

from .. import _core
from .._core import uninterrupted
from ..counting.walking import BRIEF, FIRST_PROCESS, FULL, Detail, RunningWalk
from ..profile.holders import WALKS_FOR_VERDICT
from .background import background
from .heap_watch import HeapWatch, Schedule

_TICK_SECONDS = 0.005
#: A walk replaces the last one once the program is this many times as large. That bounds the number of walks
#: while it grows. When it has stopped growing, the smaller step is enough.
_STEP_WHILE_GROWING, _STEP_AT_REST = 1.1, 1.02
#: Each copy of the process costs the program time, so these are the steps while a series is walking anyway.
_STEPS_WHILE_WALKING = 1.25, 1.04
#: A series can do without its running walk if another was made after this share of the run.
_RECENT_SHARE = 0.55
#: In a series, a program is at rest once it has not grown for this share of the run.
_REST_SHARE = 0.01
#: A change of less than this is no growth, and a footprint within this of the highest is still at its peak.
_NOISE = 1_000_000
#: A program that has allocated this much since a walk was still building something at that walk.
_LEAST_REMAINDER = 10_000
#: With less available memory than this many times its footprint, a program's next walk may be refused.
_AMPLE_ROOM = 3
#: A walk of a smaller footprint takes a few hundredths of a second.
_SMALL_PROGRAM = 25_000_000


class PeakWalks(HeapWatch):
    """Keeps the newest walk near the peak, and the last one before it that succeeded in case that fails.

    With a schedule it also keeps a series, for a verdict on leaks. A walk which that needs is not given up
    as the program grows: a copy of the process waits behind it, and that is replaced instead.
    """

    def __init__(
        self, program: int = FIRST_PROCESS, schedule: Schedule | None = None, seeks_waste: bool = False
    ) -> None:
        self._at_peak = (BRIEF._replace(asks_malloc=True) if schedule else FULL)._replace(
            seeks_waste=seeks_waste
        )
        self._highest = self._last_footprint = 0
        self._grew_at = time.monotonic()
        #: The footprint at the newest walk near the peak, and how much of it the rows explained.
        self._walked = 0, 0
        #: Whether that walk was set off by growth, so that the data may not have been in its variable yet.
        self._was_growing = False
        #: Walkers that were cancelled, until they have ended.
        self._ending: list[RunningWalk] = []
        super().__init__(schedule, program)
        self._is_over = False
        background.after(_TICK_SECONDS, self._keep_watching_peak)

    def _keep_watching_peak(self) -> None:
        self._walk_if_near_peak()
        if not self._is_over:
            background.after(_TICK_SECONDS, self._keep_watching_peak)

    def _is_nearer_peak(self, size: _core.Size, step: float) -> bool:
        """Whether this moment shows the peak better than the newest walk does."""
        self._highest = max(self._highest, size.footprint)
        footprint, explained = (max(walked * step, walked + _NOISE) for walked in self._walked)
        is_at_highest = size.footprint * _STEP_AT_REST + _NOISE >= self._highest
        return size.footprint > footprint or (is_at_highest and size.explained > explained)

    def _step(self, size: _core.Size) -> float:
        now = time.monotonic()
        self._grew_at = now if size.footprint > self._last_footprint else self._grew_at
        self._last_footprint = size.footprint
        is_at_rest = now > self._grew_at + _REST_SHARE * (now - self._began) * bool(self._schedule)
        if self._schedule and self._is_walking:
            return _STEPS_WHILE_WALKING[is_at_rest]
        return _STEP_AT_REST if is_at_rest else _STEP_WHILE_GROWING

    @uninterrupted
    def _walk_if_near_peak(self) -> None:
        with self._lock:
            self._ending = [one for one in self._ending if one.walker.is_running()]
            size = _core.read_size(False)
            step = self._step(size)
            if self._is_over or self._wanted or not self._is_nearer_peak(size, step):
                return
            # A program that outruns each walk until it runs out of memory would be left with none.
            if self._is_walking and self._room(size.footprint) < _AMPLE_ROOM * size.footprint:
                return
            # While a walker exists, the pages that other processes share cannot be told from its own.
            is_queued = self._is_walking and not size.shared and not self._has_enough_for_verdict()
            if not is_queued:
                self._drop(self._running())
            count, waiting = len(self._walks), self._running()[1:]
            self._try_to_walk(self._schedule.progress() if self._schedule else 0, FULL, is_queued)
            if len(self._walks) > count:
                self._drop(waiting, must_end=False)
            elif self._problems:
                self._walked = size.footprint, size.explained
            if not self._schedule:
                del self._walks[:-2]

    def _tick(self) -> None:
        """A series is ticked for a while at a time, during which no other timer runs."""
        self._walk_if_near_peak()
        super()._tick()

    def _is_best_so_far(self, size: _core.Size) -> bool:
        footprint, explained = self._walked
        has_finished = size.footprint + _NOISE > footprint and size.explained > explained + _LEAST_REMAINDER
        return not self._walks or self._is_nearer_peak(size, 1) or (self._was_growing and has_finished)

    def _detail(self, usual: Detail) -> Detail:
        """A walk of the series serves the peak too if it is the nearest so far, and so may the last."""
        if usual.asks_malloc or self._is_best_so_far(_core.read_size(False)):
            return self._at_peak
        # `explain` tells from the series whether freed memory stays unused.
        return usual._replace(asks_malloc=self._at_peak.seeks_waste)

    def _keep(self, begun: RunningWalk) -> None:
        if not self._schedule or (begun.detail == self._at_peak and self._is_best_so_far(begun.size)):
            self._was_growing = self._is_nearer_peak(begun.size, 1)
            self._walked = begun.size.footprint, begun.size.explained
            begun.outline = begun.outline._replace(is_at_peak=True)
        super()._keep(begun)

    def _is_outrunning_walks(self, schedule: Schedule) -> bool:
        """Only a small program is held up for a walk, since a large one would be for long."""
        return self._highest < _SMALL_PROGRAM and super()._is_outrunning_walks(schedule)

    def _running(self) -> list[RunningWalk]:
        """Returns the walk that is under way, and then the one that waits for it."""
        return [one for one in self._walks if one.walker.is_running()]

    def _drop(self, walks: list[RunningWalk], must_end: bool = True) -> None:
        """Letting go of a walker waits for its end, which the program need not do for a queued one."""
        for one in walks:
            one.walker.cancel()
            self._walks.remove(one)
        self._ending = [] if must_end else self._ending + walks

    def _has_enough_for_verdict(self) -> bool:
        finished = [one.outline.progress for one in self._walks if not one.walker.is_running()]
        return not self._schedule or (
            len(finished) > WALKS_FOR_VERDICT and finished[-1] >= _RECENT_SHARE * self._schedule.progress()
        )

    def ask_for_walk(self, is_at_exit: bool = False) -> None:
        """Without a series, it walks only if the program has not been larger."""
        with self._lock:
            if self._is_nearer_peak(_core.read_size(False), _STEP_AT_REST) or not self._walks:
                running = self._running()
                self._drop(running if self._has_enough_for_verdict() else running[:-1])
            elif not self._schedule:
                return
            elif self._has_enough_for_verdict():
                running = self._running()
                nearest = [one for one in running if one.outline.is_at_peak][-1:]
                self._drop([one for one in running if one not in nearest])
            super().ask_for_walk(is_at_exit)
