"""Switches the profiler. It is on while any window is open; `start` and `stop` hold one of them."""

import sys
import time
from collections.abc import Callable, Iterable
from functools import partial, reduce, wraps
from typing import Any, Protocol, TypeVar, cast

from .. import _core
from .._core import Readout, uninterrupted
from ..merge.sums import Sum
from ..profile.notes import Code, Note
from ..profile.profile import Profile
from ..readout.journal import packed_depths
from ..system.errors import AprofError
from . import children, lifecycle, resident, scope
from .clock import Clock
from .journaling import Journals
from .ledger import to_profile
from .lifecycle import After, Arguments, Exit, InChild, InParent
from .patterns import Scope
from .recording import Recording

DEFAULT_SCOPE = Scope()
DEFAULT_RECORDING = Recording()
_F = TypeVar("_F", bound=Callable[..., None])

CHILDREN = Code.OTHER_PROCESSES.note(
    "The program ran other Python processes, which are not in this profile. "
    "The one that `aprof --enable` gives at exit includes them."
)
_BUSY = Code.OTHER_INCOMPLETE.note("a finalizer asked for this profile while the profiler was switching.")


class Window:
    def __init__(self, wanted: Scope, recording: Recording) -> None:
        self.scope = wanted
        self.recording = recording
        self.clock = Clock.now()
        #: The fewest frames that the core has recorded while this window was open.
        self.least_depth = recording.stack_depth
        #: Nonzero if the profiler was already on.
        self.first_row = 0
        #: Opened for a client of the control channel, and whether its counts are for that client alone.
        self.is_remote = self.is_private = False
        self.multiprocessing = children.Multiprocessing.now()
        self.has_started_child = False
        #: Set as it closes. A function, so that a caller who wants no profile does not pay for one.
        self.result: Callable[[], Profile] | None = None

    @property
    def depths(self) -> tuple[int, int]:
        """Its profile's `stack_depth` and `least_stack_depth`."""
        most = self.recording.stack_depth
        return most, self.least_depth if self.least_depth < most else 0

    def forget_children(self) -> None:
        self.multiprocessing, self.has_started_child = children.Multiprocessing.now(), False

    @property
    def saw_children(self) -> bool:
        return self.has_started_child or self.multiprocessing.has_had_children_since()


class Preparer(Protocol):
    """What gives code its probes. That takes the rewriter, which this package may not import."""

    def prepare(self, wanted: Scope, is_on: bool, is_remote: bool) -> Scope:
        """Gets code ready for the scope, and may widen it. A client checks its own patterns."""

    def notes(self, is_on: bool) -> Iterable[Note]:
        """On the code that it could not get ready."""


def _transition(method: _F) -> _F:
    """Makes a method of `Switch` one step: no thread, signal handler, finalizer or fork sees it half done.

    A finalizer can still get in if another thread collects meanwhile. What it asks for is done afterwards.
    """

    @wraps(method)
    def queue(switch: "Switch", *arguments: object) -> None:
        lifecycle.notice_fork()
        with lifecycle.lock:
            switch.steps.append(lambda: method(switch, *arguments))
            if len(switch.steps) == 1:
                try:
                    for step in switch.steps:
                        step()
                finally:
                    switch.steps.clear()

    return cast(_F, uninterrupted(queue))


class Switch:
    """A process has one. Any thread may call it, and so may signal handlers, finalizers and fork hooks."""

    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._scope = DEFAULT_SCOPE
        self._recording = DEFAULT_RECORDING
        #: For a window that does not say. Only --no-native changes it.
        self.native_by_default = True
        self.was_ever_on = False
        #: Called after each start whose counts a snapshot will have.
        self._after_start: Callable[[], None] = lambda: None
        #: The transition that is under way, and those that wait for it.
        self.steps: list[Callable[[], None]] = []
        self._windows: list[Window] = []
        self._manual: Window | None = None
        self._run = Window(self._scope, self._recording)  # from the core's start to its stop
        self._since_reset = self._run
        self._saw_children = False
        self._earlier = Sum()
        self._unsummed: list[tuple[Readout, dict[str, Any], bool]] = []
        self._journals: Journals | None = None
        lifecycle.at(Exit.STOP_COUNTING, self.close_all)
        lifecycle.at(InChild.COUNT_FROM_ZERO, self._restart_after_fork)
        lifecycle.at(InParent.NOTE_CHILD, self._after_fork)
        scope.apply(DEFAULT_SCOPE)

    def set_defaults(self, wanted: Scope, recording: Recording) -> None:
        """The launcher's options. Every window has at least these, but it may leave out native memory."""
        self._scope, self._recording = wanted, recording._replace(native=False)
        self.native_by_default = recording.native

    @property
    def is_on(self) -> bool:
        return bool(self._windows)

    @property
    def recording_for_child(self) -> Recording | None:
        """What a child that starts now is to count. It leaves out clients' recordings, which they end."""
        own = [window for window in self._windows if not window.is_remote]
        if not own:
            return None
        lasting = [self._manual] if self._manual in own else own
        return self._recording._replace(native=any(window and window.recording.native for window in lasting))

    @property
    def started(self) -> tuple[Scope, Recording] | None:
        """What `start` has asked for, until `stop`."""
        manual = self._manual
        return (manual.scope, manual.recording) if manual else None

    @property
    def is_counting_native(self) -> bool:
        """Whether `start` asked for that."""
        return bool(self._manual and self._manual.recording.native)

    def why_not_kept(self, wanted: Recording) -> str | None:
        """Why a window that opens now would lack a series that it asks for. Those begin with the core."""
        kept = self._run.recording if self.is_on else wanted
        if wanted.timeline not in (0, kept.timeline):
            lack = f"with steps of {kept.timeline:g} ms" if kept.timeline else "without a timeline"
            return f"counting is already on, {lack}. Stop it first, or ask for this timeline from the start."
        if wanted.heap_at_gc and not kept.heap_at_gc:
            return "counting is already on, without the heap's history. Stop it first, or ask from the start."
        return None

    @uninterrupted
    def open(
        self,
        wanted: Scope = DEFAULT_SCOPE,
        recording: Recording = DEFAULT_RECORDING,
        *,
        is_remote: bool = False,
        is_private: bool = False,
    ) -> Window:
        window = self._prepared(wanted, recording, is_remote)
        window.is_remote, window.is_private = is_remote, is_private and not self._journals
        self._open_in_turn(window)
        if not window.is_private:
            self._after_start()
        return window

    @uninterrupted
    def read(self, window: Window) -> Profile:
        """What the window has counted so far, or had when it closed."""
        found: list[Callable[[], Profile]] = []
        self._read_in_turn(window, found)
        return found[0]() if found else Profile().with_notes([_BUSY])

    @uninterrupted
    def start(
        self,
        wanted: Scope = DEFAULT_SCOPE,
        recording: Recording = DEFAULT_RECORDING,
        *,
        is_remote: bool = False,
    ) -> None:
        manual = self._manual
        if manual:
            wanted, recording = manual.scope.widened(wanted), manual.recording.widened(recording)
            if (wanted, recording) == (manual.scope, manual.recording):
                return
        self._replace_manual(self._prepared(wanted, recording, is_remote))
        self._after_start()

    def call_after_each_start(self, callback: Callable[[], None]) -> None:
        self._after_start = callback

    def stop(self) -> None:
        self._replace_manual(None)

    @_transition
    def reset(self) -> None:
        if self._windows == [self._manual]:  # starting afresh also gives the core's memory back
            self._stop_core(keeps_counts=False)
            self._start_core(self._windows[0].recording)
            self._windows[0].first_row = 0
        elif self._windows:
            self._since_reset = Window(self._run.scope, self._run.recording)
            self._since_reset.first_row = _core.open_window()
            self._since_reset.is_private = all(window.is_private for window in self._windows)
        self._earlier, self._unsummed, self._saw_children = Sum(), [], False
        self._apply()
        if self._journals:
            self._journals.discard(keep_current=self.is_on)

    @uninterrupted
    def snapshot(self) -> Profile:
        """Everything counted since the last reset."""
        found: list[Callable[[], Profile]] = []
        self._snapshot_in_turn(found)
        return found[0]() if found else Profile().with_notes([_BUSY])

    @_transition
    def close_all(self) -> None:
        self._manual = None
        for window in reversed(self._windows):
            self._close(window)

    @_transition
    def keep_journals(self, journals: Journals) -> None:
        self._journals = journals
        if self.was_ever_on and (finished := self._all_finished()).started_ns:
            journals.begin_with(finished)
        if self._windows:
            journals.begin_run()
            self._apply()

    def _prepared(self, wanted: Scope, recording: Recording, is_remote: bool) -> Window:
        """Not a transition, since preparing imports modules, and an import may be waiting to switch."""
        lifecycle.notice_fork()
        return Window(
            self._preparer.prepare(self._scope.widened(wanted), self.is_on, is_remote),
            self._recording.widened(recording),
        )

    def _open(self, window: Window) -> None:
        if sys.is_finalizing():
            raise AprofError("the profiler cannot start while Python is shutting down.")
        if self._windows:
            window.first_row = _core.open_window()
            if self._since_reset.is_private and not window.is_private:
                self._since_reset = Window(self._run.scope, self._run.recording)
                self._since_reset.first_row = window.first_row
        else:
            self._start_core(window.recording)
            self._since_reset.is_private = window.is_private
        self.was_ever_on |= not window.is_private
        self._windows.append(window)
        self._apply()
        window.clock = Clock.now()

    def _close(self, window: Window) -> None:
        if window not in self._windows:  # closed at exit
            return
        self._windows.remove(window)
        header = self._header(window)
        if self._windows or window.first_row:
            readout = _core.read_ledger(window.first_row)
        if not self._windows:
            whole = self._stop_core()
            readout = readout if window.first_row else whole
        elif not self._since_reset.is_private and all(other.is_private for other in self._windows):
            self._keep_for_snapshots()
        self._apply()
        window.result = partial(self._finished, readout, header, bool(window.first_row), window.saw_children)

    def _keep_for_snapshots(self) -> None:
        """What is counted from now on is only for clients."""
        kept = self._since_reset
        if readout := _core.read_ledger(kept.first_row):
            self._unsummed.append((readout, self._header(kept), bool(kept.first_row)))
        self._saw_children |= kept.saw_children
        self._since_reset = Window(self._run.scope, self._run.recording)
        self._since_reset.is_private = True

    _open_in_turn, close = _transition(_open), _transition(_close)

    @_transition
    def _replace_manual(self, window: Window | None) -> None:
        if window:
            self._open(window)
        manual, self._manual = self._manual, window
        if manual:
            self._close(manual)
        self._apply()

    @_transition
    def _read_in_turn(self, window: Window, found: list[Callable[[], Profile]]) -> None:
        found.append(
            window.result
            or partial(
                self._finished,
                _core.read_ledger(window.first_row),
                self._header(window),
                bool(window.first_row),
                window.saw_children,
            )
        )

    @_transition
    def _snapshot_in_turn(self, found: list[Callable[[], Profile]]) -> None:
        self._sum_finished_runs()
        total, window = self._earlier.copy(), self._since_reset
        readout, header = _core.read_ledger(window.first_row), self._header(window)
        saw_children = self._saw_children or (self.is_on and window.saw_children)

        def finish() -> Profile:
            if readout and not window.is_private:
                total.append(to_profile(readout, header, bool(window.first_row)))
            return self._with_notes(total.profile(), saw_children)

        found.append(finish)

    @_transition
    def _restart_after_fork(self) -> None:
        """The child counts from zero: what came before the fork is the parent's."""
        self._earlier, self._unsummed, self._journals, self._saw_children = Sum(), [], None, False
        if self._windows:
            self._stop_core(keeps_counts=False)
            self._saw_children = False
            self._start_core(self._run.recording)
            self._since_reset.is_private = all(window.is_private for window in self._windows)
            for window in self._windows:
                window.first_row, window.clock = 0, Clock.now()
                window.forget_children()
            self._apply()

    def _note_child(self) -> None:
        for window in (*self._windows, self._since_reset) if self._windows else ():
            window.has_started_child = True

    def _after_fork(self) -> None:
        if not lifecycle.is_forking_to_exec():
            self._note_child()

    def _watch_for_children(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        if not children.python_command(function, arguments):
            return arguments, None
        return arguments, lambda result: None if result is None else self._note_child()

    def _header(self, window: Window) -> dict[str, Any]:
        return window.clock.header(window.recording.native) | {
            "stack_depth": window.depths[0],
            "least_stack_depth": window.depths[1],
            "core_started_ns": self._run.clock.started_ns,
        }

    def _finished(
        self, readout: Readout | None, header: dict[str, Any], nested: bool, saw_children: bool
    ) -> Profile:
        total = Sum(keeps_parts=False)  # windows inside this one have split its rows
        if readout:
            total.add(to_profile(readout, header, nested))
        return self._with_notes(total.profile(), saw_children)

    def _with_notes(self, profile: Profile, saw_children: bool) -> Profile:
        notes = (*[CHILDREN] * saw_children, *self._preparer.notes(self.is_on), *profile.notes)
        return profile.with_notes(notes).with_sources()

    def _apply(self) -> None:
        scope.apply(reduce(Scope.widened, (window.scope for window in self._windows), self._scope))
        if self._windows:
            wanted = reduce(Recording.widened, (window.recording for window in self._windows))
            _core.set_detail(wanted.stack_depth - 1, wanted.threads)
            if wanted.native:
                _core.count_native()
                resident.let_watcher_step_aside()
            # A block's native counting is its own, and does not change the totals of a snapshot.
            lasting = wanted._replace(timeline=0, heap_at_gc=False, native=self.is_counting_native)
            for window in (self._run, self._since_reset):
                window.recording = window.recording.widened(lasting)
                window.least_depth = min(window.least_depth, wanted.stack_depth)
            self._describe_journal()

    def _describe_journal(self, ended_ns: int = 0) -> None:
        window = self._since_reset
        _core.describe_journal(
            window.first_row, packed_depths(*window.depths), window.clock.started_ns, ended_ns
        )

    def _start_core(self, recording: Recording) -> None:
        self._run = self._since_reset = Window(self._scope, recording)
        depth, threads, timeline, heap_at_gc, _ = recording
        if not _core.start(depth - 1, threads, int(timeline * 1e6), heap_at_gc):
            raise AprofError(
                "this Python's internals differ from those that aprof was built against. "
                "Reinstall aprof from source with this interpreter."
            )
        if recording.native:  # before the journal, whose file is the profiler's own memory
            _core.count_native()
        lifecycle.mark_imports(True)
        lifecycle.watch_calls(children.SPAWNS, self._watch_for_children)
        if self._journals:
            self._journals.begin_run()

    def _stop_core(self, keeps_counts: bool = True) -> Readout | None:
        window = self._since_reset
        counted = _core.read_ledger(window.first_row) if window.first_row and keeps_counts else None
        self._describe_journal(time.time_ns())
        self._saw_children |= window.saw_children
        whole = _core.stop(keeps_counts)
        lifecycle.mark_imports(False)
        resident.forget_watcher()
        lifecycle.unwatch_calls(self._watch_for_children)
        self._sum_finished_runs()
        if (readout := counted or whole) and not window.is_private:
            self._unsummed.append((readout, self._header(window), bool(window.first_row)))
        if self._journals:
            self._journals.after_run(self._all_finished)
        return whole

    def _all_finished(self) -> Profile:
        self._sum_finished_runs()
        return self._earlier.profile()

    def _sum_finished_runs(self) -> None:
        while self._unsummed:
            self._earlier.append(to_profile(*self._unsummed.pop(0)))


class Allocations:
    """A window, as a measurement."""

    def __init__(self, switch: Switch, wanted: Scope, recording: Recording, **flags: bool) -> None:
        self._switch, self._window = switch, switch.open(wanted, recording, **flags)

    def read(self) -> Profile:
        return self._switch.read(self._window)

    def finish(self) -> Profile:
        self._switch.close(self._window)
        return self.read()
