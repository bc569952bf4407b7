"""The profiler's one background thread. It sleeps in poll() until a socket or a timer needs it.

It exists only if the user asked for something that needs it. It is built on C primitives bound at import,
which gevent does not patch and `threading` does not list.
"""

import contextlib
import os
import sys
import time
from _thread import allocate_lock, get_native_id, start_new_thread
from collections.abc import Callable, Iterator

from .._core import get_turns_every, note_own_thread, unprofiled
from ..counting import lifecycle
from ..counting.lifecycle import After, Arguments, BeforeFork, Exit, InChild, InParent
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..platform.processes import block_signals, has_thread
from ..system.errors import warn

Action = Callable[[], object]
#: A fork or an exit waits this long for the thread to finish an action, and then goes on without that.
_STOP_TIMEOUT = 5.0
#: While a client waits, the thread gets a turn with the GIL so often: as it works, and as it sleeps.
_TURN_AT_WORK, _TURN_ASLEEP = 0.0004, 0.02
#: A command's next connection follows its last within this long.
_LINGER_SECONDS = 0.5


class Background:
    def __init__(self) -> None:
        self._watched: dict[Descriptor, tuple[bool, Action]] = {}
        self._timers: dict[Action, float] = {}
        #: The two ends of a pipe. A write to it ends the thread's wait.
        self._wake: tuple[Descriptor, ...] = ()
        #: Another way to end the wait, for when the program has closed the pipe.
        self._wake_without_pipe: Action = lambda: None
        self._running = allocate_lock()
        self._is_waiting = False
        self._pauses = 0
        self._native_id = 0
        self._is_awaited = False
        #: When a client was last seen, if that was a moment ago.
        self._served_at = 0.0

    def watch(self, descriptor: Descriptor, on_ready: Action, to_write: bool = False) -> None:
        """Calls `on_ready` whenever the descriptor is ready, and a last time if the program closes it."""
        self._watched[descriptor] = to_write, on_ready
        self._start_or_wake()

    def unwatch(self, descriptor: Descriptor) -> None:
        self._watched.pop(descriptor, None)

    def wake_by(self, action: Action) -> None:
        self._wake_without_pipe = action

    def set_awaited(self, is_awaited: bool) -> None:
        """Says whether a client that has no connection yet is waiting for what the timers do."""
        self._is_awaited = is_awaited

    def after(self, seconds: float, action: Action) -> None:
        self._timers[action] = time.monotonic() + seconds
        self._start_or_wake()

    def every(self, seconds: float, action: Action) -> None:
        def repeat() -> None:
            try:
                action()
            finally:
                self.after(seconds, repeat)

        self.after(seconds, repeat)

    def cancel(self, action: Action) -> None:
        self._timers.pop(action, None)

    def pause(self) -> None:
        """Ends the thread and keeps its work. Python warns about a fork while another thread exists."""
        self._pauses += 1
        if not self._running.locked() or get_native_id() == self._native_id:
            return
        can_end = self._wake_thread() or self._watched or not self._is_waiting
        deadline = time.monotonic() + _STOP_TIMEOUT
        if can_end and self._running.acquire(timeout=_STOP_TIMEOUT):
            self._running.release()
            while has_thread(self._native_id) and time.monotonic() < deadline:
                time.sleep(0.0001)

    @property
    def is_pausing(self) -> bool:
        """An action that takes long must return as soon as this is true."""
        return bool(self._pauses)

    def resume(self) -> None:
        self._pauses = max(self._pauses - 1, 0)
        self._start_or_wake()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def forget_after_fork(self) -> None:
        for descriptor in self._wake:
            descriptor.close()
        lifecycle.unwatch_calls(self._pause_for_call)
        self.__init__()  # type: ignore[misc]

    def _pause_for_call(self, function: str, arguments: Arguments) -> tuple[Arguments, After]:
        self.pause()
        return arguments, lambda result: self.resume()

    def _start_or_wake(self) -> None:
        if self._pauses or not (self._watched or self._timers):
            return
        if not self._running.acquire(blocking=False):
            if get_native_id() != self._native_id:
                self._wake_thread()
            return
        try:
            if not self._wake:
                lifecycle.watch_calls(lifecycle.NEED_ONE_THREAD, self._pause_for_call)
            self._open_pipe()
            note_own_thread(False)
            start_new_thread(unprofiled(self._run), ())
        except (OSError, RuntimeError) as error:  # out of threads or descriptors, or Python is shutting down
            self._running.release()
            if "shutdown" not in str(error):
                warn(f"cannot start a thread ({error}), so it cannot answer or save as the program runs.")

    def _open_pipe(self) -> None:
        if not (self._wake and all(descriptor.is_open for descriptor in self._wake)):
            for descriptor in self._wake:
                descriptor.close()
            self._wake = sockets.new_pipe()

    def _wake_thread(self) -> bool:
        """Returns whether the pipe served. With its reading end closed, a write would raise SIGPIPE."""
        if self._wake and all(descriptor.is_open for descriptor in self._wake):
            with contextlib.suppress(OSError):  # full, so the thread is being woken already
                os.write(self._wake[1].fileno(), b".")
            return True
        self._wake_without_pipe()
        return False

    def _run(self) -> None:
        self._native_id = get_native_id()
        note_own_thread(True)
        block_signals()  # the program's signals go to the program's threads
        try:
            self._get_turns(_TURN_AT_WORK, len(self._watched) > 1)
            actions = [] if self._pauses else self._due_timers()
            while actions or not self._pauses:
                for action in actions:
                    try:
                        action()
                    except Exception as error:
                        warn(f"a background task failed: {error!r}")
                actions = [] if self._pauses else self._wait()
        finally:
            self._get_turns(0)
            self._running.release()
        self._start_or_wake()  # in case the pause was over before the lock was free

    def _get_turns(self, every: float, has_client: bool = False) -> None:
        """Keeps a busy program from starving the thread, for as long as a client is about."""
        # uWSGI forks unannounced, perhaps while the further thread that this takes has the GIL's mutex.
        if (has_client or self._is_awaited) and "uwsgi" not in sys.builtin_module_names:
            self._served_at = time.monotonic()
        if self._served_at:
            if not every or time.monotonic() > self._served_at + _LINGER_SECONDS:
                every = self._served_at = 0.0
            get_turns_every(every)

    def _wait(self) -> list[Action]:
        """Sleeps until a descriptor is ready or a timer is due, and returns their actions."""
        watched = dict(self._watched)
        has_client = len(watched) > 1  # the first is the listener
        if lost := [descriptor for descriptor in watched if not descriptor.is_open]:
            return [self._watched.pop(descriptor)[1] for descriptor in lost]
        due = min(self._timers.values(), default=None)
        timeout = None if due is None else due - time.monotonic()
        actions = []
        try:
            self._open_pipe()
            numbers = {descriptor: descriptor.fileno() for descriptor in watched}
            writable = {numbers[one] for one in watched if watched[one][0]}
            readable = {self._wake[0].fileno(), *numbers.values()} - writable
            self._get_turns(_TURN_ASLEEP, has_client)
            if self._served_at and not has_client:
                timeout = _LINGER_SECONDS if timeout is None else min(timeout, _LINGER_SECONDS)
            self._is_waiting = True
            ready = sockets.wait_for(readable, writable, 0 if self._pauses else timeout)
            self._is_waiting = False
            self._get_turns(_TURN_AT_WORK, has_client or not ready.isdisjoint(numbers.values()))
            actions = [watched[one][1] for one in watched if numbers[one] in ready and one.is_open]
            with contextlib.suppress(BlockingIOError):
                os.read(self._wake[0].fileno(), 4096)
        except OSError:  # the program is closing descriptors, or has used them all up
            time.sleep(0.02)
        return actions + self._due_timers()

    def _due_timers(self) -> list[Action]:
        due = [action for action, when in list(self._timers.items()) if when <= time.monotonic()]
        for action in due:
            self.cancel(action)
        return due


background = Background()
lifecycle.at(Exit.STOP_THREAD, background.pause)
lifecycle.at(BeforeFork.PAUSE_THREADS, background.pause)
lifecycle.at(InParent.RESUME_THREADS, background.resume)
lifecycle.at(InChild.FORGET_THREAD, background.forget_after_fork)
