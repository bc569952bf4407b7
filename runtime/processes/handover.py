"""Decides when a process other than the first may write the program's output file."""

import contextlib
import os
from collections.abc import Callable

from ..counting.journaling import share
from .spool import POINTED_TO, Spool


def identity_of(file: str | None) -> list[int] | None:
    """Changes whenever the file is written or replaced."""
    try:
        status = os.stat(file or "")
    except OSError:
        return None
    return [status.st_ino, status.st_mtime_ns]


class Handover:
    """A file in the spool. It says that the first process has gone, and what the output was like then."""

    def __init__(self, spool: Spool, file: str | None) -> None:
        self._spool, self._file = spool, file
        self.path = os.path.join(spool.path, "handover")

    @property
    def has_happened(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_file_ours(self) -> bool:
        """False if a later run has written it."""
        return identity_of(self._file) in (None, (self._spool.read(self.path) or {}).get("file"))

    def record(self) -> None:
        with contextlib.suppress(OSError):
            self._spool.write(self.path, {"file": identity_of(self._file)})

    def save_once(self, save_pointer: Callable[[], bool]) -> None:
        """Has the output point to the spool, unless it does already, or is final, or is a later run's."""
        marker = os.path.join(self._spool.path, POINTED_TO)
        if os.path.exists(marker):  # as it does for most workers, which then wait for no lock
            return
        with self._spool.locked(), contextlib.suppress(OSError):
            if os.path.exists(marker) or (self.has_happened and not self.is_file_ours):
                return
            share(marker, b"")  # fails if the profile has been delivered for good
            if not save_pointer():
                os.unlink(marker)
            elif self.has_happened:
                self.record()
