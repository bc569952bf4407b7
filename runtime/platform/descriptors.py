"""File descriptors in someone else's process. The program may close any of them, and reuse its number."""

import _signal  # type: ignore[import-not-found]
import contextlib
import errno
import os
import sys

#: Programs count on getting the lowest free number, so the profiler's numbers start this far below the limit.
_ROOM = 48
#: `select` takes no higher number, and a higher one would make the kernel enlarge the process's table.
_USUAL_LIMIT = 1024


def _identity(number: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(number)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_file_size(size: int) -> None:
    """Raises OSError if so large a file would bring SIGXFSZ. Python ignores that, but a program may not."""
    # The handler is None once Python is shutting down, when nothing can be imported.
    if hasattr(_signal, "SIGXFSZ") and _signal.getsignal(_signal.SIGXFSZ) not in (_signal.SIG_IGN, None):
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < size:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def append_to(path: str, data: bytes) -> None:
    """Adds to a file in one write, and keeps no descriptor. It does not wait for a FIFO's reader."""
    number = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0), 0o666)
    try:
        check_file_size(os.fstat(number).st_size + len(data))
        os.write(number, data)
    finally:
        os.close(number)


class Descriptor:
    """A descriptor that is used or closed only while its number still leads to the file that was opened."""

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
    """Finds the standard error that the user reads. Descriptor 2 may by now be a file of the program's."""

    def __init__(self) -> None:
        self._first = _identity(2) if self._is_meant_for_errors() else None
        self._kept: Descriptor | None = None

    @staticmethod
    def _is_meant_for_errors() -> bool:
        """Whether descriptor 2 was inherited or set by `dup2`. Python's own files are not inheritable."""
        return sys.__stderr__ is not None and _identity(2) is not None and os.get_inheritable(2)

    def keep(self) -> None:
        """Holds it open until `let_go`, whatever the program does with descriptor 2."""
        with contextlib.suppress(OSError):
            self._kept = Descriptor(self.fileno())

    def let_go(self) -> None:
        """Undoes `keep`. A daemon must not hold a pipe open that someone is reading to its end."""
        if self._kept:
            self._kept.close()

    def fileno(self) -> int:
        if self._kept and self._kept.is_open:
            return self._kept.fileno()
        if self._is_meant_for_errors() or (self._first and _identity(2) == self._first):
            return 2
        raise OSError(errno.EBADF, "standard error is closed")


standard_error = _StandardError()
