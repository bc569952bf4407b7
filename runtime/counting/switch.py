"""Switches the profiler. It is on while any window is open; `start` and `stop` hold one of them."""

import sys
from _thread import RLock
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, Protocol

from .. import _core
from .._core import Readout
from ..errors import AprofError
from ..model.merging import Sum
from ..model.notes import Note
from ..model.profile import Profile
from . import lifecycle, scope
from .clock import Clock
from .lifecycle import Exit, InChild
from .patterns import Scope
from .readout import to_profile
from .recording import Recording

DEFAULT_SCOPE = Scope()
DEFAULT_RECORDING = Recording()


class Window:
    def __init__(self, wanted: Scope, recording: Recording) -> None:
        self.scope = wanted
        self.recording = recording
        self.clock = Clock.now()
        #: Nonzero if the profiler was already on.
        self.first_row = 0


class Preparer(Protocol):
    """What gives code its probes. That takes the rewriter, which this package may not import."""

    def prepare(self, wanted: Scope, is_on: bool) -> Scope:
        """Gets code ready for the scope, and may widen it."""

    def notes(self, is_on: bool) -> Iterable[Note]:
        """On the code that it could not get ready."""


class Switch:
    """A process has one. Callers are `unprofiled`; any thread may call."""

    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._scope = DEFAULT_SCOPE
        self._recording = DEFAULT_RECORDING
        self.was_ever_on = False
        self._lock = RLock()
        self._windows: list[Window] = []
        self._manual: Window | None = None
        self._run = Window(self._scope, self._recording)  # from the core's start to its stop
        self._since_reset = self._run
        self._earlier = Sum()
        self._unsummed: list[tuple[Readout, dict[str, Any], bool]] = []
        lifecycle.at(Exit.STOP_COUNTING, self.close_all)
        lifecycle.at(InChild.COUNT_FROM_ZERO, self._restart_after_fork)
        scope.apply(DEFAULT_SCOPE)

    def set_minimum(self, wanted: Scope, recording: Recording) -> None:
        """What every window has at least: the launcher's options."""
        self._scope, self._recording = wanted, recording

    @property
    def is_on(self) -> bool:
        return bool(self._windows)

    def open(self, wanted: Scope = DEFAULT_SCOPE, recording: Recording = DEFAULT_RECORDING) -> Window:
        # Outside the lock, since preparing imports modules, and an import may be waiting to switch.
        window = Window(
            self._preparer.prepare(self._scope.widened(wanted), self.is_on),
            self._recording.widened(recording),
        )
        with self._lock:
            if sys.is_finalizing():
                raise AprofError("the profiler cannot start while Python is shutting down.")
            if self._windows:
                window.first_row = _core.open_window()
            else:
                self._start_core(window.recording)
            self.was_ever_on = True
            self._windows.append(window)
            self._apply()
            window.clock = Clock.now()
            return window

    def close(self, window: Window) -> Callable[[], Profile]:
        """Returns a function, so that a caller who wants no profile does not pay for one."""
        with self._lock:
            if window not in self._windows:  # closed at exit
                return Profile
            self._windows.remove(window)
            header = self._header(window)
            if self._windows or window.first_row:
                readout = _core.read_ledger(window.first_row)
            if not self._windows:
                whole = self._stop_core()
                readout = readout if window.first_row else whole
            self._apply()
        return lambda: self._finished(readout, header, bool(window.first_row))

    def read(self, window: Window) -> Profile:
        with self._lock:
            readout = _core.read_ledger(window.first_row)
        return self._finished(readout, self._header(window), bool(window.first_row))

    def start(self, wanted: Scope = DEFAULT_SCOPE, recording: Recording = DEFAULT_RECORDING) -> None:
        manual = self._manual
        if manual:
            wanted, recording = manual.scope.widened(wanted), manual.recording.widened(recording)
            if (wanted, recording) == (manual.scope, manual.recording):
                return
        window = self.open(wanted, recording)
        with self._lock:
            manual, self._manual = self._manual, window
            if manual:
                self.close(manual)

    def stop(self) -> None:
        with self._lock:
            manual, self._manual = self._manual, None
            if manual:
                self.close(manual)

    def reset(self) -> None:
        with self._lock:
            if self._windows == [self._manual]:  # starting afresh also gives the core's memory back
                self._stop_core()
                self._start_core(self._windows[0].recording)
                self._windows[0].first_row = 0
            elif self._windows:
                self._since_reset = Window(self._run.scope, self._run.recording)
                self._since_reset.first_row = _core.open_window()
            self._earlier, self._unsummed = Sum(), []

    def snapshot(self) -> Profile:
        """Everything counted since the last reset."""
        with self._lock:
            self._sum_finished_runs()
            total = self._earlier.copy()
            window = self._since_reset
            readout = _core.read_ledger(window.first_row)
            header = self._header(window)
        if readout:
            total.append(to_profile(readout, header, bool(window.first_row)))
        return self._with_notes(total.profile())

    def _restart_after_fork(self) -> None:
        """The child counts from zero: what came before the fork is the parent's."""
        self._lock = RLock()
        self._earlier, self._unsummed = Sum(), []
        if self._windows:
            self._stop_core()
            self._unsummed = []
            self._start_core(self._run.recording)
            for window in self._windows:
                window.first_row, window.clock = 0, Clock.now()
            self._apply()

    def close_all(self) -> None:
        with self._lock:
            self._manual = None
            for window in reversed(self._windows):
                self.close(window)

    def _header(self, window: Window) -> dict[str, Any]:
        return {**window.clock.header(), "stack_depth": window.recording.stack_depth}

    def _finished(self, readout: Readout | None, header: dict[str, Any], nested: bool) -> Profile:
        total = Sum()  # windows inside this one have split its rows
        if readout:
            total.add(to_profile(readout, header, nested))
        return self._with_notes(total.profile())

    def _with_notes(self, profile: Profile) -> Profile:
        return profile.with_notes((*self._preparer.notes(self.is_on), *profile.notes)).with_sources()

    def _apply(self) -> None:
        scope.apply(reduce(Scope.widened, (window.scope for window in self._windows), self._scope))
        if self._windows:
            wanted = reduce(Recording.widened, (window.recording for window in self._windows))
            _core.set_detail(wanted.stack_depth - 1, wanted.threads)
            for window in (self._run, self._since_reset):
                window.recording = window.recording.widened(wanted._replace(timeline=0, heap_at_gc=False))

    def _start_core(self, recording: Recording) -> None:
        self._run = self._since_reset = Window(self._scope, recording)
        depth, threads, timeline, heap_at_gc = recording
        if not _core.start(depth - 1, threads, int(timeline * 1e6), heap_at_gc):
            raise AprofError(
                "this Python's internals differ from those that aprof was built against. "
                "Reinstall aprof from source with this interpreter."
            )
        lifecycle.mark_imports(True)

    def _stop_core(self) -> Readout | None:
        window = self._since_reset
        counted = _core.read_ledger(window.first_row) if window.first_row else None
        whole = _core.stop()
        lifecycle.mark_imports(False)
        self._sum_finished_runs()
        if readout := counted or whole:
            self._unsummed.append((readout, self._header(window), bool(window.first_row)))
        return whole

    def _sum_finished_runs(self) -> None:
        while self._unsummed:
            self._earlier.append(to_profile(*self._unsummed.pop(0)))


class Allocations:
    """A window, as a measurement."""

    def __init__(self, switch: Switch, wanted: Scope, recording: Recording) -> None:
        self._switch, self._window = switch, switch.open(wanted, recording)

    def read(self) -> Profile:
        return self._switch.read(self._window)

    def finish(self) -> Profile:
        return self._switch.close(self._window)()
