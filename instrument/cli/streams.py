"""Standard streams for the length of a command, on which a failed write is an error like any other.

Python's own would end in a traceback, complain again at exit, or, if closed, drop the output in silence.
"""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

from ..runtime.system.errors import AprofError
from ..runtime.system.text_stream import TextStream


class OutputError(AprofError):
    """A standard stream cannot be written to."""


@contextlib.contextmanager
def _checked(name: str, stream: TextIO | None) -> Iterator[TextIO | None]:
    if stream is not None and not hasattr(stream, "buffer"):  # a caller is capturing the text
        yield stream
        return

    def raw() -> Any:
        if stream is None:  # its descriptor's number may be another file's by now
            raise OSError(errno.EBADF, "it is closed")
        return getattr(stream.buffer, "raw", stream.buffer)

    def write(data: bytes) -> int:
        try:
            if (written := raw().write(data)) is None:
                raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        except BrokenPipeError:  # `| head` has seen enough, which is no fault
            raise
        except OSError as error:
            message = f"cannot write to {name} ({error.strerror}), so send the output somewhere else."
            raise OutputError(message) from error
        return int(written)

    checked: Any = TextStream(write, lambda: raw().fileno(), like=stream)
    try:
        yield checked
        if name == "stdout":  # what is left for stderr is a line whose loss the command has put up with
            checked.flush()
    finally:
        checked.buffer.raw.close()  # or what could not be written would be tried again at exit


@contextlib.contextmanager
def checked_streams() -> Iterator[None]:
    with (
        _checked("stdout", sys.stdout) as stdout,
        _checked("stderr", sys.stderr) as stderr,
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        yield
