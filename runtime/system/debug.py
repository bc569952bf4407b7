"""`APROF_DEBUG`: a log of what each process did, and of the errors that were swallowed.

With `APROF_DEBUG=1` the log goes to standard error. Any other value but 0 is a file for all processes.
"""

import contextlib
import os
import time
from types import TracebackType

from ..platform.descriptors import standard_error

_SETTING = os.environ.get("APROF_DEBUG", "")
IS_ON = _SETTING not in ("", "0")
#: Made absolute now, since the program may change its directory.
_FILE = os.path.abspath(_SETTING) if IS_ON and _SETTING != "1" else None


def log(message: str) -> None:
    """Adds a line to the log, if there is one. Each line is one write, so those of processes do not mix."""
    if not IS_ON:
        return
    line = f"aprof[{os.getpid()}] {time.time():.3f} {message}\n".encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        if not _FILE:
            os.write(standard_error.fileno(), line)
            return
        with open(_FILE, "ab", buffering=0) as stream:
            stream.write(line)


def log_swallowed(error: BaseException) -> None:
    """Logs an error that was just caught and will not be shown, with the place that caught it."""
    if IS_ON and (caught := error.__traceback__):
        module, function = caught.tb_frame.f_globals.get("__name__"), caught.tb_frame.f_code.co_qualname
        log(f"swallowed {type(error).__name__}: {error} (in {module}.{function}, line {caught.tb_lineno})")


class swallow(contextlib.suppress):
    """As `contextlib.suppress`, for a step whose failure may explain a gap in a profile. It logs that."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if (is_swallowed := bool(super().__exit__(kind, error, traceback))) and error:
            log_swallowed(error)
        return is_swallowed
