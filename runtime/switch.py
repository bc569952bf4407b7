"""Switches the profiler. It is on while any window is open; `start` and `stop` hold one of them."""

import _frozen_importlib
import atexit
import os
import sys
from _thread import RLock
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from . import _core, scope
from .errors import AprofError
from .merging import Sum
from .profile import Profile
from .readout import Clock, to_profile
from .recording import Recording
from .scope import Scope

if TYPE_CHECKING:
    from ._core import Readout

DEFAULT_SCOPE = Scope()
DEFAULT_RECORDING = Recording()
_importlib: Any = _frozen_importlib


class Window:
    def __init__(self, wanted: Scope, recording: Recording) -> None:
        self.scope = wanted
        self.recording = recording
        self.clock = Clock.now()
        #: Nonzero if the profiler was already on.
        self.first_row = 0


class Switch:
    """The one instance is `switch`. Callers are `unprofiled`; any thread may call."""

    def __init__(self) -> None:
        #: What every window has at least. The launcher sets them.
        self.scope = DEFAULT_SCOPE
        self.recording = DEFAULT_RECORDING
        #: Gets code ready for the scope, and may widen it. `instrument` sets it.
        self.prepare: Callable[[Scope], Scope] = lambda wanted: wanted
        #: Each returns more sentences for `not_measured`.
        self.note_sources: list[Callable[[], Iterable[str]]] = []
        self.was_ever_on = False
        self._lock = RLock()
        self._windows: list[Window] = []
        self._manual: Window | None = None
        self._run = Window(self.scope, self.recording)  # from the core's start to its stop
        self._since_reset = self._run
        self._earlier = Sum()
        self._unsummed: list[tuple[Readout, dict[str, Any], bool]] = []

    @property
    def is_on(self) -> bool:
        return bool(self._windows)

    def open(self, wanted: Scope = DEFAULT_SCOPE, recording: Recording = DEFAULT_RECORDING) -> Window:
        # Outside the lock, since preparing imports modules, and an import may be waiting to switch.
        window = Window(self.prepare(self.scope.widened(wanted)), self.recording.widened(recording))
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

    def restart_after_fork(self) -> None:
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

    def _finished(self, readout: "Readout | None", header: dict[str, Any], nested: bool) -> Profile:
        total = Sum()  # windows inside this one have split its rows
        if readout:
            total.add(to_profile(readout, header, nested))
        return self._with_notes(total.profile())

    def _with_notes(self, profile: Profile) -> Profile:
        notes = tuple(note for source in self.note_sources for note in source())
        return replace(profile, not_measured=notes + profile.not_measured).with_sources()

    def _apply(self) -> None:
        scope.apply(reduce(Scope.widened, (window.scope for window in self._windows), self.scope))
        if self._windows:
            wanted = reduce(Recording.widened, (window.recording for window in self._windows))
            _core.set_detail(wanted.stack_depth - 1, wanted.threads)
            for window in (self._run, self._since_reset):
                window.recording = window.recording.widened(wanted._replace(timeline=0, heap_at_gc=False))

    def _start_core(self, recording: Recording) -> None:
        self._run = self._since_reset = Window(self.scope, recording)
        depth, threads, timeline, heap_at_gc = recording
        if not _core.start(depth - 1, threads, int(timeline * 1e6), heap_at_gc):
            raise AprofError(
                "this Python's internals differ from those that aprof was built against. "
                "Reinstall aprof from source with this interpreter."
            )
        # Every import, by statement or by function, passes through here.
        _importlib._find_and_load = _core.importing(_importlib._find_and_load)

    def _stop_core(self) -> "Readout | None":
        window = self._since_reset
        counted = _core.read_ledger(window.first_row) if window.first_row else None
        whole = _core.stop()
        wrapper = _importlib._find_and_load
        if isinstance(wrapper, _core.Wrapper):  # unless another tool has wrapped it in turn
            _importlib._find_and_load = wrapper.__wrapped__
        self._sum_finished_runs()
        if readout := counted or whole:
            self._unsummed.append((readout, self._header(window), bool(window.first_row)))
        return whole

    def _sum_finished_runs(self) -> None:
        while self._unsummed:
            self._earlier.append(to_profile(*self._unsummed.pop(0)))


switch = Switch()
_close_at_exit = _core.unprofiled(switch.close_all)
atexit.register(_close_at_exit)
os.register_at_fork(after_in_child=_core.unprofiled(switch.restart_after_fork))
scope.apply(DEFAULT_SCOPE)
