"""How a command that waits is told to stop."""

import contextlib
import signal
from collections.abc import Iterator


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
