"""The profiler's one background thread. It sleeps in poll() until a socket or a timer needs it.

It is built on C primitives bound at import, which gevent does not patch and `threading` does not list.
"""

import contextlib
import os
import select
from _signal import SIG_BLOCK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]
from _thread import allocate_lock, get_native_id, start_new_thread
from collections.abc import Callable
from os import read, write
from select import poll
from time import monotonic, sleep

from .._core import unprofiled
from ..counting import lifecycle
from ..counting.lifecycle import BeforeFork, Exit, InChild, InParent
from ..errors import warn

_STOP_TIMEOUT = 5.0


class Background:
    def __init__(self) -> None:
        self._readers: dict[int, Callable[[], None]] = {}
        self._timers: dict[Callable[[], None], float] = {}
        self._wake: tuple[int, int] | None = None
        self._running = allocate_lock()
        self._should_run = False
        self._native_id = 0

    def watch(self, descriptor: int, on_readable: Callable[[], None]) -> None:
        self._readers[descriptor] = on_readable
        self._changed()

    def unwatch(self, descriptor: int) -> None:
        self._readers.pop(descriptor, None)

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers[action] = monotonic() + seconds
        self._changed()

    def every(self, seconds: float, action: Callable[[], None]) -> None:
        def repeat() -> None:
            action()
            self.after(seconds, repeat)

        self.after(seconds, repeat)

    def cancel(self, action: Callable[[], None]) -> None:
        self._timers.pop(action, None)

    def resume(self) -> None:
        if not (self._readers or self._timers):
            return
        self._should_run = True
        if self._running.acquire(blocking=False):
            try:
                if self._wake is None:
                    self._wake = os.pipe()
                    os.set_blocking(self._wake[1], False)
                start_new_thread(unprofiled(self._run), (self._wake[0],))
            except (OSError, RuntimeError):  # out of threads or descriptors, or Python is shutting down
                self._running.release()

    def pause(self) -> None:
        """Ends the thread and keeps its work. Python warns about a fork while another thread exists."""
        self._should_run = False
        if not self._running.locked() or get_native_id() == self._native_id:
            return
        self._nudge()
        deadline = monotonic() + _STOP_TIMEOUT
        if self._running.acquire(timeout=_STOP_TIMEOUT):
            self._running.release()
            while os.path.exists(f"/proc/self/task/{self._native_id}") and monotonic() < deadline:
                sleep(0.0001)

    def forget_after_fork(self) -> None:
        for descriptor in self._wake or ():
            os.close(descriptor)
        self.__init__()  # type: ignore[misc]

    def _changed(self) -> None:
        self.resume()
        self._nudge()

    def _nudge(self) -> None:
        if self._wake:
            with contextlib.suppress(OSError):
                write(self._wake[1], b".")

    def _run(self, wake: int) -> None:
        self._native_id = get_native_id()
        pthread_sigmask(SIG_BLOCK, valid_signals())  # the program's signals go to the program's threads
        try:
            while self._should_run and self._serve(wake):
                pass
        finally:
            self._running.release()

    def _serve(self, wake: int) -> bool:
        waiter = poll()
        for descriptor in (wake, *self._readers):
            waiter.register(descriptor, select.POLLIN)
        due = min(self._timers.values(), default=None)
        events = waiter.poll(None if due is None else min(max(due - monotonic(), 0), 3600) * 1000)
        if any(event & select.POLLNVAL for _, event in events):
            warn("the program closed the profiler's file descriptors, so the control channel has stopped.")
            self._readers.clear()
            self._wake = None
            return False
        actions = [self._readers[descriptor] for descriptor, _ in events if descriptor in self._readers]
        if any(descriptor == wake for descriptor, _ in events):
            read(wake, 4096)
        for action, when in list(self._timers.items()):
            if when <= monotonic():
                self.cancel(action)
                actions.append(action)
        for action in actions:
            try:
                action()
            except Exception as error:
                warn(f"a background task failed: {error!r}")
        return True


background = Background()
lifecycle.at(Exit.STOP_THREAD, background.pause)
lifecycle.at(BeforeFork.PAUSE_THREADS, background.pause)
lifecycle.at(InParent.RESUME_THREADS, background.resume)
lifecycle.at(InChild.FORGET_THREAD, background.forget_after_fork)
