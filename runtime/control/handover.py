"""Decides which of a program's processes may write its output file, once the first no longer does."""

import contextlib
import os

from .spool import Spool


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
        return self._identity_of_file() in (None, (self._spool.read(self.path) or {}).get("file"))

    def record(self) -> None:
        with contextlib.suppress(OSError):
            self._spool.write(self.path, {"file": self._identity_of_file()})

    def _identity_of_file(self) -> list[int] | None:
        try:
            status = os.stat(self._file or "")
        except OSError:
            return None
        return [status.st_ino, status.st_mtime_ns]
