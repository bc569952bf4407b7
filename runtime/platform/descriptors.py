"""File descriptors in someone else's process. The program may close any of them, and reuse its number."""

import contextlib
import errno
import io
import os
import sys

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from typing import Any

#: Programs get the lowest free number, and count on that. The profiler's start this far below the limit.
_ROOM = 48
_USUAL_LIMIT = 1024


def _identity(number: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(number)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Descriptor:
    """One that is used or closed only while its number still leads to the file that was opened."""

    def __init__(self, number: int) -> None:
        """Makes a duplicate, with a number out of the program's way."""
        import fcntl

        lowest = max(min(os.sysconf("SC_OPEN_MAX"), _USUAL_LIMIT) - _ROOM, 3)
        try:
            self._number = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
        except OSError:  # the high numbers are all taken
            self._number = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, 3)
        self._identity = _identity(self._number)

    @classmethod
    def moved_from(cls, number: int) -> "Descriptor":
        try:
            return cls(number)
        finally:
            os.close(number)

    @property
    def is_open(self) -> bool:
        return self._identity is not None and _identity(self._number) == self._identity

    def fileno(self) -> int:
        if not self.is_open:
            raise OSError(errno.EBADF, "the program closed the profiler's descriptor")
        return self._number

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self.fileno())
        self._identity = None


class _StandardError:
    """Where the user is reading, which descriptor 2 need not be any more."""

    def __init__(self) -> None:
        self._first = _identity(2) if self._was_redirected() else None
        self._kept: Descriptor | None = None

    @staticmethod
    def _was_redirected() -> bool:
        """Inherited and `dup2`ed descriptors are inheritable. Files that Python opens are not."""
        return sys.__stderr__ is not None and _identity(2) is not None and os.get_inheritable(2)

    def keep(self) -> None:
        """Holds it open until `let_go`, whatever the program does with descriptor 2."""
        with contextlib.suppress(OSError):
            self._kept = Descriptor(self.fileno())

    def let_go(self) -> None:
        """A daemon must not hold a pipe open that its parent's caller is reading to the end."""
        if self._kept:
            self._kept.close()

    def fileno(self) -> int:
        if self._kept and self._kept.is_open:
            return self._kept.fileno()
        if self._was_redirected() or (self._first and _identity(2) == self._first):
            return 2
        raise OSError(errno.EBADF, "standard error is closed")


standard_error = _StandardError()


class _Writer(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: "Any") -> int:
        return os.write(self.fileno(), data)

    def fileno(self) -> int:
        return standard_error.fileno()

    def isatty(self) -> bool:
        try:
            return os.isatty(self.fileno())
        except OSError:
            return False


class ErrorStream(io.TextIOWrapper):
    """`standard_error`, found anew for each write. Closing the stream closes no descriptor."""

    def __init__(self) -> None:
        encoding = getattr(sys.__stderr__, "encoding", "utf-8")
        super().__init__(io.BufferedWriter(_Writer()), encoding, "backslashreplace", line_buffering=True)
