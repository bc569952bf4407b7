"""Errors carry a cause and a remedy. Only the command line prints them."""

import contextlib
import os
from types import FrameType

from ..platform.descriptors import standard_error

_PACKAGE = __name__.partition(".")[0]


class AprofError(Exception):
    """The base of every error that aprof raises on purpose. Its message gives the cause and a remedy."""


class OptionError(AprofError, ValueError):
    """An argument, flag, variable or setting has a value that cannot be used. It is also a `ValueError`."""


class ProfileFileError(AprofError):
    """A file cannot be read as a profile, or cannot be written, or would replace one that must stay."""


class ControlError(AprofError):
    """Another process cannot be reached over its control channel, or has refused a request."""


def is_own_frame(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE


def hide_own_frames(error: BaseException) -> None:
    """Takes the profiler's frames off the top of a traceback. A bare `raise` then adds none back."""
    traceback = error.__traceback__
    while traceback and is_own_frame(traceback.tb_frame):
        traceback = traceback.tb_next
    error.__traceback__ = traceback


def warn(message: str) -> None:
    """Tells the user on the real stderr. The `warnings` module would involve the program's filters."""
    with contextlib.suppress(OSError):
        os.write(standard_error.fileno(), f"aprof: {message}\n".encode(errors="backslashreplace"))
