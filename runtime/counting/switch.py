"""Switches counting on and off.

A *window* is one request to count, such as a `profiling()` block. The core runs while any window is open,
and windows may nest and overlap. `start` and `stop` open and close one particular window, the manual one.
Beside each window's own counts, the switch keeps the *totals* since the last reset, which `snapshot` returns.
"""

import sys
import time
from collections.abc import Callable, Iterable
from functools import partial, reduce, wraps
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from .. import _core
from .._core import Readout, uninterrupted
from ..merge.sums import Sum
from ..profile import Code, Note, Profile
from ..readout.journal_codes import packed_depths
from ..system import debug
from ..system.errors import AprofError
from . import children, lifecycle, scope
from .journaling import Journals
from .lifecycle import After, Arguments, BeforeFork, Exit, InChild, InParent
from .own_ledger import to_profile
from .parameters import Parameters
from .patterns import Scope
from .start_state import StartState

DEFAULT_SCOPE = Scope()
DEFAULTS = Parameters()
_F = TypeVar("_F", bound=Callable[..., object])

CHILDREN = Code.OTHER_PROCESSES.note(
    "The program ran other Python processes, which are not in this profile. "
    "The one that `aprof --enable` gives at exit includes them."
)
_BUSY = Code.OTHER_INCOMPLETE.note("a finalizer asked for this profile while the profiler was switching.")

# The thread that watches resident memory, in core/native/, must keep out of the program's way.
lifecycle.at(BeforeFork.PAUSE_THREADS, partial(_core.allow_watcher, False))
lifecycle.at(InParent.RESUME_THREADS, partial(_core.allow_watcher, True))
lifecycle.at(InChild.RELEASE_LOCK, _core.spare_thread)


def _pause_watcher(function: str, arguments: Arguments) -> tuple[Arguments, After]:
    """Has that thread end for a call that the kernel refuses to a process with two threads."""
    _core.allow_watcher(False)
    return arguments, lambda result: _core.allow_watcher(True)


class _Counts(NamedTuple):
    """What the core counted for a window. Making a Profile of it is slow, and waits until one is wanted."""

    readout: Readout | None
    header: dict[str, Any]
    is_nested: bool
    saw_children: bool

    def profiles(self) -> list[Profile]:
        return [to_profile(self.readout, self.header, self.is_nested)] if self.readout else []


class Window:
    def __init__(self, wanted: Scope, recording: Parameters) -> None:
        self.scope = wanted
        self.recording = recording
        self.clock = StartState.now()
        #: Each number of frames that the core has recorded while this window was open.
        self.seen_depths: set[int] = set()
        #: The core's rows from this one on are the window's. It is 0 unless the core was already running.
        self.first_row = 0
        #: Whether a client of the control channel opened it.
        self.is_remote = False
        #: Whether its counts are for its opener alone, and so stay out of the totals.
        self.is_private = False
        #: Set as it closes.
        self.final_counts: _Counts | None = None
        self.forget_children()

    @property
    def depths(self) -> tuple[int, int]:
        """Its profile's `stack_depth` and `least_stack_depth`."""
        depths = self.seen_depths or {self.recording.frames}
        return max(depths), min(depths) if len(depths) > 1 else 0

    def forget_children(self) -> None:
        self._multiprocessing, self.has_started_child = children.Multiprocessing.now(), False

    @property
    def saw_children(self) -> bool:
        return self.has_started_child or self._multiprocessing.has_had_children_since()


class Preparer(Protocol):
    """What gives code its probes. That takes the rewriter, which this package may not import."""

    def prepare(self, wanted: Scope, is_on: bool, is_remote: bool) -> Scope:
        """Gives probes to the code in the scope. Returns the scope to use, which may be wider."""

    def notes(self, is_on: bool) -> Iterable[Note]:
        """Returns notes on the code that got no probes, and on patterns that matched nothing."""


def _atomic(method: _F) -> _F:
    """Makes a method of `Switch` one step: no thread, signal handler, finalizer or fork sees it half done.

    The lock is re-entrant, so a finalizer can still call in from the middle of a step. Its call returns None
    at once, and is carried out when that step is over.
    """

    @wraps(method)
    def run_or_defer(switch: "Switch", *arguments: object) -> object:
        lifecycle.notice_fork()
        with lifecycle.lock:
            queue, results = switch._queued_steps, []
            queue.append(partial(method, switch, *arguments))
            if len(queue) > 1:
                return None
            try:
                while queue:
                    results.append(queue[0]())
                    del queue[0]
            finally:
                queue.clear()
            return results[0]

    return cast(_F, uninterrupted(run_or_defer))


class Switch:
    """A process has one. Any thread may call it, and so may signal handlers, finalizers and fork hooks."""

    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._default_scope, self._defaults = DEFAULT_SCOPE, DEFAULTS
        #: Whether any window but a private one has opened.
        self.was_ever_on = False
        #: Called whenever a window that is not private has opened.
        self._after_start: Callable[[], None] = lambda: None
        #: The atomic step that is under way, and those that finalizers have asked for meanwhile.
        self._queued_steps: list[Callable[[], object]] = []
        self._windows: list[Window] = []
        self._manual: Window | None = None
        #: Spans the core's current run, from its start to its stop.
        self._core_run = Window(DEFAULT_SCOPE, DEFAULTS)
        #: The totals have three parts: a sum, finished runs that it lacks so far, and this run's share.
        self._summed = Sum()
        self._unsummed: list[_Counts] = []
        self._since_reset = self._core_run
        self._saw_children = False
        self._journals: Journals | None = None
        lifecycle.at(Exit.STOP_COUNTING, self.close_all)
        lifecycle.at(InChild.COUNT_FROM_ZERO, self._restart_after_fork)
        lifecycle.at(InParent.NOTE_CHILD, self._note_forked_child)
        scope.apply(DEFAULT_SCOPE)

    def set_defaults(self, wanted: Scope, recording: Parameters) -> None:
        """Sets the launcher's options. Every window has at least these, but may leave out native memory."""
        self._default_scope, self._defaults = wanted, recording

    def call_after_each_start(self, callback: Callable[[], None]) -> None:
        self._after_start = callback

    @property
    def is_on(self) -> bool:
        return bool(self._windows)

    @property
    def native_by_default(self) -> bool:
        """Whether to count native memory where the user does not say. Only --no-native makes it false."""
        return self._defaults.native

    @property
    def recording_for_child(self) -> Parameters | None:
        """What a child that starts now is to count. Clients' windows are left out: clients end those."""
        own = [window for window in self._windows if not window.is_remote]
        lasting = [window for window in own if window is self._manual] or own
        return self._defaults._replace(native=any(one.recording.native for one in lasting)) if own else None

    @property
    def started(self) -> tuple[Scope, Parameters] | None:
        """What `start` has asked for, until `stop`."""
        return (manual.scope, manual.recording) if (manual := self._manual) else None

    @property
    def is_counting_native(self) -> bool:
        """Whether `start` asked for native memory."""
        return bool(self._manual and self._manual.recording.native)

    def why_not_kept(self, wanted: Parameters) -> str | None:
        """Returns why a new window would lack its timeline or heap history, which begin with the core."""
        kept = self._core_run.recording if self.is_on else wanted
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
        recording: Parameters = DEFAULTS,
        *,
        is_remote: bool = False,
        is_private: bool = False,
    ) -> Window:
        """Opens a window. None is private while there are journals, since those hold every row."""
        window = self._new_window(wanted, recording, is_remote)
        window.is_remote, window.is_private = is_remote, is_private and not self._journals
        self._open_atomically(window)
        if not window.is_private:
            self._after_start()
        return window

    @uninterrupted
    def read(self, window: Window) -> Profile:
        """Returns what the window has counted so far, or had when it closed."""
        if not (counts := self._read_window(window)):
            return Profile().with_notes([_BUSY])
        profile = next(iter(counts.profiles()), Profile())
        return self._with_notes(profile, counts.saw_children)

    @uninterrupted
    def start(
        self, wanted: Scope = DEFAULT_SCOPE, recording: Parameters = DEFAULTS, *, is_remote: bool = False
    ) -> None:
        """Opens the manual window, or widens it if it is open."""
        if manual := self._manual:
            wanted, recording = manual.scope.widened(wanted), manual.recording.widened(recording)
            if (wanted, recording) == (manual.scope, manual.recording):
                return
        self._replace_manual(self._new_window(wanted, recording, is_remote))
        self._after_start()

    def stop(self) -> None:
        self._replace_manual(None)

    @_atomic
    def reset(self) -> None:
        """Empties the totals. Windows other than the manual one keep their own counts."""
        if self._windows == [self._manual]:  # starting afresh also gives the core's memory back
            self._stop_core(keeps_counts=False)
            self._start_core(self._windows[0].recording)
            self._windows[0].first_row = 0
        elif self._windows:
            self._begin_totals_at(_core.open_window())
        self._summed, self._unsummed, self._saw_children = Sum(), [], False
        self._configure_core()
        if self._journals:
            self._journals.discard(keep_current=self.is_on)

    @uninterrupted
    def snapshot(self) -> Profile:
        """Returns everything that was counted since the last reset."""
        if not (found := self._read_totals()):
            return Profile().with_notes([_BUSY])
        total, current = found
        for profile in current.profiles():
            total.append(profile)
        return self._with_notes(total.profile(), current.saw_children)

    @_atomic
    def close_all(self) -> None:
        self._manual = None
        for window in reversed(self._windows):
            self._close(window)

    @_atomic
    def keep_journals(self, journals: Journals) -> None:
        """Writes the totals to these journals from now on, beginning with what has been counted already."""
        self._journals = journals
        if self.was_ever_on and (finished := self._finished_runs().profile()).started_ns:
            journals.begin_with(finished)
        if self._windows:
            journals.begin_run()
            self._configure_core()

    def _new_window(self, wanted: Scope, recording: Parameters, is_remote: bool) -> Window:
        """Not atomic: preparing imports modules, and a thread that is importing may be waiting to switch."""
        lifecycle.notice_fork()
        prepared = self._preparer.prepare(self._default_scope.widened(wanted), self.is_on, is_remote)
        return Window(prepared, self._defaults.widened(recording)._replace(native=recording.native))

    def _open(self, window: Window) -> None:
        if sys.is_finalizing():
            raise AprofError("the profiler cannot start while Python is shutting down.")
        if self._windows:
            window.first_row = _core.open_window()
        else:
            self._start_core(window.recording)
            self._since_reset.is_private = window.is_private
        self._windows.append(window)
        if self._since_reset.is_private and not window.is_private:
            self._begin_totals_at(window.first_row)
        self.was_ever_on |= not window.is_private
        self._configure_core()
        window.clock = StartState.now()

    def _close(self, window: Window) -> None:
        if window not in self._windows:  # it was closed at exit
            return
        self._windows.remove(window)
        # Stopping the core reads all its rows, so the window that has them all is not read twice.
        has_all_rows = not self._windows and not window.first_row
        counts = self._counts(window, with_rows=not has_all_rows)
        if not self._windows:
            whole = self._stop_core()
            counts = counts._replace(readout=whole) if has_all_rows else counts
        elif self._are_all_private() and not self._since_reset.is_private:
            self._add_to_totals(self._counts(self._since_reset))
            self._begin_totals_at(0)  # they begin again with the next window that is not private
        self._configure_core()
        window.final_counts = counts

    _open_atomically, close = _atomic(_open), _atomic(_close)

    @_atomic
    def _replace_manual(self, window: Window | None) -> None:
        if window:  # opened first, so that the core does not stop in between
            self._open(window)
        manual, self._manual = self._manual, window
        if manual:
            self._close(manual)
        self._configure_core()

    @_atomic
    def _read_window(self, window: Window) -> _Counts | None:
        return window.final_counts or self._counts(window)

    @_atomic
    def _read_totals(self) -> tuple[Sum, _Counts] | None:
        """Returns the sum of the finished runs, and this run's share of the totals."""
        total = self._finished_runs().copy()
        current = self._counts(self._since_reset, with_rows=not self._since_reset.is_private)
        saw_children = self._saw_children or (self.is_on and current.saw_children)
        return total, current._replace(saw_children=saw_children)

    @_atomic
    def _restart_after_fork(self) -> None:
        """Makes the child count from zero: what came before the fork is the parent's."""
        self._summed, self._unsummed, self._journals = Sum(), [], None
        if self._windows:
            self._stop_core(keeps_counts=False)
            self._start_core(self._core_run.recording)
            self._since_reset.is_private = self._are_all_private()
            for window in self._windows:
                window.first_row, window.clock = 0, StartState.now()
                window.forget_children()
            self._configure_core()
        self._saw_children = False

    def _are_all_private(self) -> bool:
        return all(window.is_private for window in self._windows)

    def _begin_totals_at(self, first_row: int) -> None:
        """Leaves the rows before this one out of this run's share of the totals."""
        self._since_reset = Window(self._core_run.scope, self._core_run.recording)
        self._since_reset.first_row, self._since_reset.is_private = first_row, self._are_all_private()

    def _add_to_totals(self, counts: _Counts) -> None:
        self._unsummed.append(counts)
        self._saw_children |= counts.saw_children

    def _finished_runs(self) -> Sum:
        while self._unsummed:
            for profile in self._unsummed.pop(0).profiles():
                self._summed.append(profile)
        return self._summed

    def _counts(self, window: Window, with_rows: bool = True) -> _Counts:
        header = window.clock.header(window.recording.native)
        header["stack_depth"], header["least_stack_depth"] = window.depths
        header["core_started_ns"] = self._core_run.clock.started_ns
        readout = _core.read_ledger(window.first_row) if with_rows else None
        return _Counts(readout, header, bool(window.first_row), window.saw_children)

    def _with_notes(self, profile: Profile, saw_children: bool) -> Profile:
        notes = [*self._preparer.notes(self.is_on), *profile.notes]
        return profile.with_notes([CHILDREN, *notes] if saw_children else notes).with_sources()

    def _note_child(self) -> None:
        for window in (*self._windows, self._since_reset) if self._windows else ():
            window.has_started_child = True

    def _note_forked_child(self) -> None:
        if not lifecycle.is_forking_to_exec():
            self._note_child()

    def _note_spawned_child(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        if not children.python_command(function, arguments):
            return arguments, None
        return arguments, lambda result: None if result is None else self._note_child()

    def _configure_core(self) -> None:
        """Has the core record all that any open window asks for."""
        scope.apply(reduce(Scope.widened, (window.scope for window in self._windows), self._default_scope))
        if self._windows:
            wanted = reduce(Parameters.widened, (window.recording for window in self._windows))
            _core.set_detail(wanted.detail)
            if wanted.native:
                _core.count_native()
                lifecycle.unwatch_calls(_pause_watcher)  # so that it is never there twice
                lifecycle.watch_calls(lifecycle.NEED_ONE_THREAD, _pause_watcher)
            # A block's native counting is its own, and does not change the totals of a snapshot.
            lasting = wanted._replace(timeline=0, heap_at_gc=False, native=self.is_counting_native)
            for window in (self._core_run, self._since_reset):
                window.recording = window.recording.widened(lasting)
            for window in (self._core_run, self._since_reset, *self._windows):
                window.seen_depths.add(wanted.frames)
            self._describe_journal()

    def _describe_journal(self, ended_ns: int = 0) -> None:
        window, depths = self._since_reset, packed_depths(*self._since_reset.depths)
        _core.describe_journal(window.first_row, depths, window.clock.started_ns, ended_ns)

    def _start_core(self, recording: Parameters) -> None:
        debug.log(f"counting starts, with {recording}")
        self._core_run = self._since_reset = Window(self._default_scope, recording)
        if not _core.start(recording.detail, int(recording.timeline * 1e6), recording.heap_at_gc):
            raise AprofError(
                "this Python's internals differ from those that aprof was built against. "
                "Reinstall aprof from source with this interpreter."
            )
        if recording.native:  # before the journal is mapped, or its file would count as the program's memory
            _core.count_native()
        lifecycle.mark_imports(True)
        lifecycle.watch_calls(children.SPAWNS, self._note_spawned_child)
        if self._journals:
            self._journals.begin_run()

    def _stop_core(self, keeps_counts: bool = True) -> Readout | None:
        """Returns all the core's rows, and adds this run's share to the totals, if it `keeps_counts`."""
        window = self._since_reset
        share = _core.read_ledger(window.first_row) if window.first_row and keeps_counts else None
        self._describe_journal(time.time_ns())
        whole = _core.stop(keeps_counts)
        lifecycle.mark_imports(False)
        lifecycle.unwatch_calls(_pause_watcher)
        lifecycle.unwatch_calls(self._note_spawned_child)
        self._finished_runs()  # sums them now, so that a program that switches often keeps one readout
        readout = None if window.is_private else share or whole
        self._add_to_totals(self._counts(window, with_rows=False)._replace(readout=readout))
        if self._journals:
            self._journals.after_run(lambda: self._finished_runs().profile())
        debug.log("counting has stopped")
        return whole


class AllocationRecorder:
    """A window, with the `read` and `finish` that the sampler and the tracer also have."""

    def __init__(self, switch: Switch, wanted: Scope, recording: Parameters, **flags: bool) -> None:
        self._switch, self._window = switch, switch.open(wanted, recording, **flags)

    def read(self) -> Profile:
        return self._switch.read(self._window)

    def finish(self) -> Profile:
        self._switch.close(self._window)
        return self.read()
