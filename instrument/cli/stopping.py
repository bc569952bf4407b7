"""Lets Ctrl-C or SIGTERM end a wait, and not the fetching and saving of what was waited for."""

import contextlib
import signal
from collections.abc import Iterator


class Stopping:
    def __init__(self) -> None:
        self.is_asked = self._is_waiting = False
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_signal)

    def _on_signal(self, *signal_and_frame: object) -> None:
        """The first signal interrupts only a wait. A second interrupts whatever is under way."""
        interrupts, self.is_asked = self.is_asked or self._is_waiting, True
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
