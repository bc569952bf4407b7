"""Counts many short pieces of work, such as tests or calls, without starting the profiler for each."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import chain

from ..launch.process import switch
from ..runtime import _core
from ..runtime._core import uninterrupted
from ..runtime.counting.parameters import Parameters
from ..runtime.counting.patterns import Scope
from ..runtime.counting.switch import CHILDREN, Window
from ..runtime.profile import Note, Row
from ..runtime.readout import ledger as readout

#: Every row is looked at for each reading, so past this many the profiler is started afresh between two.
_MAX_ROWS = 100_000


class RowKey:
    """One of the core's rows, without figures. It is compared by identity, which is quick."""

    __slots__ = ("cause", "row")

    def __init__(self, row: Row, cause: str) -> None:
        self.row, self.cause = row, cause


@dataclass
class Reading:
    """What the core's rows gained between a meter's `begin` and `end`."""

    is_native: bool = False
    #: Whether it leaves out what a test runner allocates by itself.
    is_of_tests: bool = False
    #: The window that was opened for it alone, if it needed one.
    window: Window | None = None
    #: The number of the core's watch on its peak, or -1.
    watch: int = -1
    #: Each has a column of keys, one of counts and one of sizes. A key can come several times.
    pieces: list[tuple[list[RowKey], list[int], list[int]]] = field(default_factory=list)
    #: The most bytes of its blocks that were alive at once, if that was asked for and could be measured.
    peak: int | None = None
    notes: list[Note] = field(default_factory=list)

    def gains(self) -> Iterator[tuple[RowKey, int, int]]:
        return chain.from_iterable(zip(*columns, strict=True) for columns in self.pieces)

    def rows(self, without: Container[RowKey] = ()) -> list[Row]:
        """Returns a row for each key that gained anything, but for those in `without`."""
        # Not a RowTable, which hashes every field of a row and takes nearly twice as long. This runs for
        # each test, on thousands of rows.
        sums: dict[RowKey, tuple[int, int]] = {}
        for key, count, size in self.gains():
            before = sums.get(key, (0, 0))
            sums[key] = before[0] + count, before[1] + size
        return [
            key.row._replace(count=count, bytes=size)
            for key, (count, size) in sums.items()
            if (count or size) and key not in without and (self.is_native or not key.row.is_native)
        ]


class Meter:
    """A process has one, since taking the core's changes uses them up. Readings may nest and overlap."""

    def __init__(self) -> None:
        self._keys: dict[int, RowKey] = {}
        self._readings: list[Reading] = []
        self._held: Window | None = None
        self._is_stale = False

    @uninterrupted
    def hold(self, scope: Scope, native: bool) -> None:
        """Keeps the profiler on until `release`, so that readings begin quickly."""
        held = self._held
        is_wrong = held and (not held.scope.covers(scope) or held.recording.native != native)
        if (is_wrong or self._is_stale or len(self._keys) > _MAX_ROWS) and not self._readings:
            self.release()
        self._held = self._held or switch.open(scope, Parameters(native=native), is_private=True)

    @uninterrupted
    def release(self) -> None:
        held, self._held, self._is_stale = self._held, None, False
        if held:
            self._collect_gains()
            switch.close(held)
        if not switch.is_on:
            self._keys.clear()

    @uninterrupted
    def begin(
        self, scope: Scope, *, native: bool, peak: bool, imports: bool, of_tests: bool = False
    ) -> Reading:
        """Opens a reading. With `imports`, the blocks that imports make are part of its `peak`."""
        reading, held = Reading(native, of_tests), self._held
        self._collect_gains()
        adds_native = bool(held and native and not held.recording.native)
        if peak or not held or adds_native or not held.scope.covers(scope):
            reading.window = switch.open(scope, Parameters(native=native), is_private=True)
            # Native counting stays on until the profiler is off, and slows what does not need it.
            self._is_stale |= adds_native
            self._collect_gains()
        elif not self._readings:
            held.forget_children()
        if peak and reading.window:
            reading.watch = _core.watch_peak(reading.window.first_row, imports, native, of_tests)
        self._readings.append(reading)
        return reading

    @uninterrupted
    def end(self, reading: Reading, before_closing: Callable[[], None] = lambda: None) -> None:
        """Closes a reading. If it has its own window, `before_closing` runs while that scope is in force."""
        if reading.watch >= 0 and (peak := _core.end_peak_watch(reading.watch)) >= 0:
            reading.peak = peak
        self._collect_gains()
        self._readings = [other for other in self._readings if other is not reading]
        if (window := reading.window or self._held) and window.saw_children:
            reading.notes.append(CHILDREN)
        if reading.window:
            before_closing()
            switch.close(reading.window)

    def _collect_gains(self) -> None:
        """Adds what the core's rows have gained since the last call to each open reading."""
        readings = self._readings
        changes = _core.take_changes(bool(readings), not all(one.is_of_tests for one in readings))
        if not changes:
            return
        described, packed, is_displaced, is_exhausted = changes
        self._keys.update((row.id, RowKey(readout.without_figures(row), row.cause)) for row in described)
        self._is_stale |= is_displaced or is_exhausted
        numbers = memoryview(packed).cast("q").tolist()
        piece = list(map(self._keys.__getitem__, numbers[::3])), numbers[1::3], numbers[2::3]
        for reading in readings:
            reading.pieces.append(piece)
            if is_displaced:
                reading.notes.append(readout.HOOKS_REMOVED)
            if is_exhausted:
                reading.notes.append(readout.OUT_OF_MEMORY)


meter = Meter()
