"""Decides when a process other than the first may write the program's output file."""

import os
from collections.abc import Callable

from ..counting.journaling import share
from ..platform.locks import directory_locked
from ..system import debug
from .spool_writer import POINTED_TO, SpoolWriter


def identity_of(file: str | None) -> list[int] | None:
    """Returns what changes whenever the file is written or replaced."""
    try:
        status = os.stat(file or "")
    except OSError:
        return None
    return [status.st_ino, status.st_mtime_ns]


class OutputGuard:
    def __init__(self, spool: SpoolWriter, file: str | None) -> None:
        self._spool, self._file = spool, file
        #: This file says that the first process has gone, and what the output was like after the last write.
        self.path = os.path.join(spool.path, "handover")

    @property
    def is_handed_on(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_ours(self) -> bool:
        """False if a later run has written the output."""
        return identity_of(self._file) in (None, (self._spool.read(self.path) or {}).get("file"))

    def hand_on(self) -> None:
        """Lets the processes that are still running write over the output as it is now."""
        with debug.swallow(OSError):
            self._spool.write(self.path, {"file": identity_of(self._file)})

    def save_once(self, save_placeholder: Callable[[], bool]) -> None:
        """Saves the placeholder, unless another process has, or the output is final, or is a later run's."""
        marker = os.path.join(self._spool.path, POINTED_TO)
        if os.path.exists(marker):  # as it does for most workers, which then wait for no lock
            return
        with directory_locked(self._spool.path), debug.swallow(OSError):
            if os.path.exists(marker) or (self.is_handed_on and not self.is_ours):
                return
            share(marker, b"")  # fails if the profile has been delivered for good
            if not save_placeholder():
                os.unlink(marker)
            elif self.is_handed_on:
                self.hand_on()
