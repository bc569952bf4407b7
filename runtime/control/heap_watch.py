"""Walks the heap again and again as the program runs, so that its growth can be told from its start-up."""

import operator
import os
import time
from _thread import RLock
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from .. import _core
from .._core import uninterrupted
from ..counting import lineage, walking
from ..counting.start_state import notes_on_kernel, resident_of
from ..counting.walking import BRIEF, FIRST_PROCESS, FULL, HASTY, Detail, PendingWalk, Room, RunningWalk
from ..platform import memory_limits
from ..profile import Code, Heap, Profile, Walk, replace
from ..profile.holders import WALKS_FOR_VERDICT
from ..readout.packed_walks import piece_of_problems
from ..system.errors import AprofError
from .background import background

#: Each walk is this much further into the run than the one before, so the later half always has six.
_STRIDE = 1.12
#: The schedule is looked at after each 1% of the run so far, within these limits.
_SHORTEST_TICK, _LONGEST_TICK = 0.002, 0.1
#: A busy program keeps the GIL for 5 ms each time that the background thread asks for it, which that thread
#: does several times between two timers. So until a run is this old, one timer goes on ticking for a while.
_YOUNG_SECONDS, _BURST_SECONDS = 3.0, 0.5
#: How long a reading of the available memory serves, while there is plenty: see `_room`.
_ROOM_READING_SECONDS = 5.0
#: Each walk that is kept holds memory, and a verdict needs only a few.
_MAX_WALKS = 32
#: A short job would end before a few walks could follow each other. So while a run is young, and is this much
#: further on than at its last walk, it is held up for that long at a time until the next walk can begin.
_LONGEST_STRIDE, _HOLD_MS = 1.3, 30
#: A program that is about to run out of memory is held up for this long at a time.
_URGENT_HOLD_MS = 1000


class WholeRun:
    """For a run of unknown length. Progress is CPU time, in which imports and waiting count for little."""

    #: Imports fill the heap once and for all, so they count for little. So does a process that only trickles.
    _IMPORT_WEIGHT, _WAITING_WEIGHT = 0.1, 0.02
    #: Below this share of a processor, and with no allocations, the time may be the profiler's own.
    _BUSY_SHARE = 0.2
    _GROWTH = 16_000
    #: The first walk, and the least step: even a job of a tenth of a second then has enough for a verdict.
    _FIRST_SECONDS, _LEAST_SECONDS = 0.01, 0.002

    def __init__(self) -> None:
        self._seconds, self._due = 0.0, self._FIRST_SECONDS
        self._last = (time.process_time(), time.monotonic(), *_core.count_work())
        self._own_seconds, self._largest = 0.0, 0
        self._began, self._due_at = time.monotonic(), time.monotonic() + 1

    def progress(self) -> int:
        return int(self._seconds * 1e9) + 1

    def is_due(self) -> bool:
        """Returns True once for each walk."""
        now = (time.process_time(), time.monotonic(), *_core.count_work())
        cpu, wall, blocks, imported, collecting_ns = map(operator.sub, now, self._last)
        # The thread is started afresh after each fork.
        own = time.thread_time()
        cpu -= own - self._own_seconds if own >= self._own_seconds else own
        self._last, self._own_seconds = now, own
        cpu -= max(collecting_ns, 0) / 1e9  # nothing grows during a collection, however long it takes
        if not _core.is_on() and (size := _core.read_size(False).footprint) > self._largest + self._GROWTH:
            self._largest, blocks = size, 1  # with counting off, only growth shows that it allocates
        # The profiler's own threads take a little time even while the program is idle.
        is_working = blocks > 0 or imported > 0 or cpu > self._BUSY_SHARE * wall
        passed = (max(cpu, 0) if is_working else 0) + (self._WAITING_WEIGHT * wall if blocks > 0 else 0)
        self._seconds += passed * (self._IMPORT_WEIGHT if imported > max(blocks, 0) else 1)
        # A process that mostly waits, as for its workers, is still walked now and then.
        if self._seconds < self._due and now[1] < self._due_at:
            return False
        self._due_at = now[1] + max(now[1] - self._began, 1)
        self._due = max(self._seconds * _STRIDE, self._seconds + self._LEAST_SECONDS)
        return True

    def is_wanted(self, progress: int) -> bool:
        """Returns whether a walk from then can still matter."""
        return 0.33 * self.progress() <= progress  # with a margin, since verdicts judge the later half


class FixedTime:
    """For a recording of a running process, which has no start-up. Progress is the blocks allocated."""

    #: So that the later half has six, as in a whole run.
    _WALKS = 12
    #: A kill or Ctrl-C can end a long recording early. So at first each step is only this share of the time
    #: so far, and at least this long.
    _EARLY_SHARE, _LEAST_SECONDS = 0.25, 1.0

    def __init__(self, seconds: float) -> None:
        self._longest_step, self._began = seconds / self._WALKS, time.monotonic()
        self._plan_next()
        self._start = _core.count_work()[0]

    def _plan_next(self) -> None:
        now = time.monotonic()
        early_step = max(self._EARLY_SHARE * (now - self._began), self._LEAST_SECONDS)
        self._due = now + min(early_step, self._longest_step)

    def progress(self) -> int:
        return max(_core.count_work()[0] - self._start, 0) + 1

    def is_due(self) -> bool:
        if time.monotonic() < self._due:
            return False
        self._plan_next()
        return True

    def is_wanted(self, progress: int) -> bool:
        return True


Schedule = WholeRun | FixedTime
#: Each function makes a piece of readout/packed_walks.py. Its key tells whether that has been handed over.
Pieces = dict[Hashable, Callable[[], bytes]]


class HeapWatch:
    """Without a schedule, it walks only when it is told to. Any thread may call it."""

    def __init__(
        self, schedule: Schedule | None = None, program: int = FIRST_PROCESS, is_urgent: bool = False
    ) -> None:
        """The processes that name the same `program`, by the PID of its first process, walk in turn.

        If it `is_urgent`, the program is held up while `is_busy` is polled, so that it cannot outrun a walk.
        """
        self._schedule, self._program, self._is_urgent = schedule, program, is_urgent
        self._walks: list[RunningWalk] = []
        self._wanted: PendingWalk | None = None
        self._problems: dict[str, None] = {}
        self._lock = RLock()
        self._began = self._room_read_at = time.monotonic()
        self._ceiling = 0  # the resident size at which the available memory would all be used
        self._is_due = True
        self._has_waited = False
        self._quiet_until = 0.0
        self._is_over = not schedule
        if schedule:
            self._tick()
            background.after(0, self._keep_ticking)

    def _keep_ticking(self) -> None:
        until = time.monotonic() + _BURST_SECONDS
        self._tick()
        while time.monotonic() < min(until, self._began + _YOUNG_SECONDS) and self._can_go_on():
            time.sleep(self._pause())
            self._tick()
        if not self._is_over:
            background.after(self._pause(), self._keep_ticking)

    def _can_go_on(self) -> bool:
        return isinstance(self._schedule, WholeRun) and not self._is_over and not background.is_pausing

    def _pause(self) -> float:
        return min(max((time.monotonic() - self._began) / 100, _SHORTEST_TICK), _LONGEST_TICK)

    @uninterrupted
    def _tick(self) -> None:
        with self._lock:
            if self._is_over or not self._schedule:
                return
            self._is_due |= self._schedule.is_due()
            # A large heap takes so long to walk that the later half of a run may not have enough.
            for old in self._walks[1:-WALKS_FOR_VERDICT]:
                is_spare = not self._schedule.is_wanted(old.outline.progress) or len(self._walks) > _MAX_WALKS
                if is_spare and old not in [one for one in self._walks if one.outline.is_at_peak][-2:]:
                    self._walks.remove(old)
            if self._is_due and self._is_outrunning_walks(self._schedule):
                _core.has_walker(self._program, _HOLD_MS)
            if self._is_walking:
                # The program's other processes look for their turn at least this often.
                others_turn = 2 * self._pause() if self._has_waited else 0
                self._quiet_until = max(self._quiet_until, time.monotonic() + others_turn)
            elif self._is_due and time.monotonic() >= self._quiet_until:
                self._try_to_walk(self._schedule.progress(), BRIEF)

    def _is_outrunning_walks(self, schedule: Schedule) -> bool:
        if not isinstance(schedule, WholeRun) or time.monotonic() > self._began + _YOUNG_SECONDS:
            return False
        return not self._walks or schedule.progress() > _LONGEST_STRIDE * self._walks[-1].outline.progress

    def _try_to_walk(self, progress: int, detail: Detail, is_queued: bool = False) -> None:
        if not is_queued and _core.has_walker(self._program):
            self._has_waited = True
            return
        needed = walking.memory_needed()
        try:
            room = Room(needed, self._room(needed))
            if begun := RunningWalk.begin(
                self._program, self._detail(detail), room, progress, False, is_queued
            ):
                self._keep(begun)
                self._is_due = False
        except AprofError as error:
            self._problems = {str(error): None}
            self._is_due = False

    def _detail(self, usual: Detail) -> Detail:
        return usual

    def _keep(self, begun: RunningWalk) -> None:
        self._walks.append(begun)

    def _room(self, wanted: int) -> int:
        """Returns the available memory. Reading it lets go of the GIL often, so an old reading may serve."""
        resident = resident_of(_core.read_size(False))
        is_recent = time.monotonic() < self._room_read_at + _ROOM_READING_SECONDS
        if not is_recent or 4 * wanted > self._ceiling - resident:
            self._ceiling, self._room_read_at = resident + memory_limits.available(), time.monotonic()
        return self._ceiling - resident

    def ask_for_walk(self, is_at_exit: bool = False) -> None:
        """Begins a walk, now or as `is_waiting` is polled. It puts off others, as `exec` may be next."""
        with self._lock:
            self._quiet_until = time.monotonic() + 3600
            detail = (
                BRIEF._replace(asks_malloc=True) if self._schedule else HASTY if self._is_urgent else FULL
            )
            progress = self._schedule.progress() if self._schedule else 0
            self._wanted = PendingWalk(self._program, self._detail(detail), progress, is_at_exit)
            self.is_waiting()

    def is_waiting(self) -> bool:
        """Tries to begin the walk that was asked for. True if it has yet to have its turn."""
        with self._lock:
            try:
                if self._wanted and (begun := self._wanted.try_to_begin()):
                    self._keep(begun)
                    self._wanted = None
            except AprofError as error:
                self._problems[str(error)] = self._wanted = None
            return bool(self._wanted)

    def walk_at_exit(self) -> None:
        """Returns when the walk has begun, or has failed to."""
        self.ask_for_walk(is_at_exit=True)
        while self.is_waiting():
            time.sleep(walking.POLL_SECONDS)

    @property
    def _is_walking(self) -> bool:
        return any(one.walker.is_running() for one in self._walks)

    @property
    def is_busy(self) -> bool:
        is_waiting = self.is_waiting()
        if self._is_urgent:
            _core.has_walker(self._program, _URGENT_HOLD_MS)
        return is_waiting or self._is_walking

    def wait(self) -> None:
        while self.is_busy:
            time.sleep(walking.POLL_SECONDS)
        self._quiet_until = min(self._quiet_until, time.monotonic() + 1)

    def read_finished(self) -> list[Walk]:
        """Returns the walks that are over. Each is read once, which takes about as long as a walk."""
        walks = []
        for one in list(self._walks):
            try:
                walks += [] if one.walker.is_running() else [one.read()]
            except AprofError as error:
                self._problems[str(error)] = None
        return walks

    def wait_for_walker(self) -> None:
        while self._is_walking:
            time.sleep(walking.POLL_SECONDS)

    def stop(self) -> None:
        """Begins no more walks."""
        self._is_over = True
        background.cancel(self._keep_ticking)

    def cancel(self) -> None:
        self.stop()
        self._wanted = None
        for one in self._walks:
            one.walker.cancel()

    @property
    def problem(self) -> str:
        return next(iter(self._problems), "")

    def _heap_of(self, walks: Sequence[Walk]) -> Heap:
        return Heap(os.getpid(), bool(self._schedule), tuple(walks), lineage.family())

    def _problem_texts(self) -> tuple[str, ...]:
        return tuple(f"In process {os.getpid()}, {text}" for text in list(self._problems))

    def pieces(self) -> Pieces:
        """Returns the walks that are over, and the reasons why others failed."""
        pieces: Pieces = {}
        for one in list(self._walks):
            try:
                if not one.walker.is_running():
                    one.check()
                    pieces[one.outline.at_ns] = partial(one.packed, self._heap_of([one.outline]))
            except AprofError as error:
                self._problems[str(error)] = None
        if texts := self._problem_texts():
            pieces[texts] = partial(piece_of_problems, texts)
        return pieces

    def added_to(self, profile: Profile) -> Profile:
        """Returns the profile with the walks that are over, and notes on those that failed."""
        walks = self.read_finished()
        # Without a schedule, the last walk replaces any that was taken in case the process would end.
        kept = walks if self._schedule else walks[-1:]
        walked = replace(profile, heaps=(self._heap_of(kept),) if kept else ())
        notes = map(Code.WALK_FAILED.note, self._problem_texts())
        return walked.with_notes((*notes, *profile.notes, *notes_on_kernel())).with_sources()
