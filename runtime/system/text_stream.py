"""Text streams of the profiler's own, which leave the state of `sys.stdout` and `sys.stderr` alone."""

import io
import os
import sys
from collections.abc import Callable
from typing import Any

from ..platform.descriptors import standard_error


class _RawWriter(io.RawIOBase):
    def __init__(self, write: Callable[[bytes], int], fileno: Callable[[], int]) -> None:
        self._write, self._fileno = write, fileno

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._write(data)

    def fileno(self) -> int:
        return self._fileno()

    def isatty(self) -> bool:
        try:
            return os.isatty(self.fileno())
        except OSError:
            return False


class TextStream(io.TextIOWrapper):
    """Encodes any text as `like` would, and passes each line to `write`. Closing it closes no descriptor."""

    def __init__(self, write: Callable[[bytes], int], fileno: Callable[[], int], like: object) -> None:
        buffer = io.BufferedWriter(_RawWriter(write, fileno))
        super().__init__(buffer, getattr(like, "encoding", "utf-8"), "backslashreplace", line_buffering=True)


class ErrorStream(TextStream):
    """`standard_error`, found anew for each write."""

    def __init__(self) -> None:
        fileno = standard_error.fileno
        super().__init__(lambda data: os.write(fileno(), data), fileno, sys.__stderr__)
