"""How a command that waits is told to stop."""

import contextlib
import math
import signal
import time
from collections.abc import Iterator

from ..runtime.platform.processes import Process

#: How soon the end of a process is noticed during a long wait.
_POLL_SECONDS = 0.25


class Stopping:
    """Lets Ctrl-C or SIGTERM end a wait, and not the fetching and saving of what was waited for."""

    def __init__(self) -> None:
        self.is_asked = self._is_waiting = False
        for signum in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signum) != signal.SIG_IGN:
                signal.signal(signum, self._on_signal)

    def _on_signal(self, signum: int, frame: object) -> None:
        """The first signal interrupts only a wait. A later Ctrl-C interrupts whatever is under way."""
        interrupts = signum == signal.SIGINT if self.is_asked else self._is_waiting
        self.is_asked = True
        # `timeout` sends SIGTERM twice. Unlike a handler, ignoring it also holds while Python shuts down.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if interrupts:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def wait(self) -> Iterator[None]:
        """Lets a signal end the block. The block must check `is_asked`, for one that came before it."""
        with contextlib.suppress(KeyboardInterrupt):
            self._is_waiting = True
            try:
                yield
            finally:
                self._is_waiting = False

    def rounds(self, every: float, root: Process, seconds: float = math.inf) -> Iterator[None]:
        """Yields now and then this often, until a signal, the end of `root` or of the `seconds`.

        A round that takes too long puts the next one off, and is not made up for.
        """
        due = time.monotonic()
        end = due + seconds
        while True:
            yield
            due = max(due + every, time.monotonic())
            with self.wait():
                while (
                    not self.is_asked and root.is_running and (left := min(due, end) - time.monotonic()) > 0
                ):
                    time.sleep(min(left, _POLL_SECONDS))
            # Sums of floats must not lose the round that is due just at the end.
            if self.is_asked or not root.is_running or due > end + every / 1000:
                return
