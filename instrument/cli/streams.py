"""Standard streams for the length of a command, on which a failed write is an error like any other.

Python's own would end in a traceback, complain again at exit, or, if closed, drop the output in silence.
"""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from ..runtime.system.errors import AprofError


class OutputError(AprofError):
    """A standard stream cannot be written to."""


class _Destination(io.RawIOBase):
    def __init__(self, name: str, stream: TextIO | None) -> None:
        self._name = name
        #: None if it was closed from the start. Its descriptor's number may be another file's by now.
        self._raw: Any = stream and getattr(stream.buffer, "raw", stream.buffer)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw is not None and self._raw.isatty()

    def fileno(self) -> int:
        return int(self._raw.fileno()) if self._raw else super().fileno()

    def write(self, data: Any) -> int:
        try:
            written = self._raw.write(data) if self._raw else None
        except BrokenPipeError:  # `| head` has seen enough, which is no fault
            raise
        except OSError as error:
            raise self._failure(error.strerror) from error
        if written is None:
            raise self._failure(os.strerror(errno.EAGAIN) if self._raw else "it is closed")
        return int(written)

    def _failure(self, reason: str | None) -> OutputError:
        return OutputError(f"cannot write to {self._name} ({reason}), so send the output somewhere else.")


@contextlib.contextmanager
def _checked(name: str, stream: TextIO | None) -> Iterator[TextIO | None]:
    if stream is not None and not hasattr(stream, "buffer"):  # a caller is capturing the text
        yield stream
        return
    destination = _Destination(name, stream)
    encoding = stream.encoding if stream else "utf-8"
    checked = io.TextIOWrapper(
        io.BufferedWriter(destination), encoding, "backslashreplace", line_buffering=True
    )
    try:
        yield checked
        if name == "stdout":  # what is left for stderr is a line whose loss the command has put up with
            checked.flush()
    finally:
        destination.close()  # or what could not be written would be tried again at exit


@contextlib.contextmanager
def checked_streams() -> Iterator[None]:
    with (
        _checked("stdout", sys.stdout) as stdout,
        _checked("stderr", sys.stderr) as stderr,
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        yield
