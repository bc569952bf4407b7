"""`APROF_DEBUG`: a log of what each process did, and of the errors that were swallowed.

With `APROF_DEBUG=1` the log goes to standard error. A value that is neither a yes nor a no names a file.
Logging takes no lock, keeps no descriptor and raises no error, so it is safe in any thread, in a fork hook
and at shutdown.
"""

import contextlib
import os
import time
from types import TracebackType

from ..platform.descriptors import append_to, standard_error
from .errors import warn

_SETTING = os.environ.get("APROF_DEBUG", "")
IS_ON = _SETTING.lower() not in ("", "0", "false", "no", "off")
_file = _SETTING if IS_ON and _SETTING.lower() not in ("1", "true", "yes", "on") else None
with contextlib.suppress(OSError):  # the working directory may have been removed
    _file = _file and os.path.abspath(_file)  # now, since the program may change its directory
#: What a child needs in its environment, to write to the same log.
CHILD_VARIABLES = {"APROF_DEBUG": _file or "1"} if IS_ON else {}
_has_warned = False


def log(message: str) -> None:
    """Adds a line to the log, if there is one. Each line is one write, so those of processes do not mix."""
    global _has_warned
    if not IS_ON:
        return
    try:
        text = f"aprof[{os.getpid()}] {time.time():.3f} {' '.join(message.splitlines())}\n"
        line = text.encode(errors="backslashreplace")
        if _file:
            append_to(_file, line)
        else:
            os.write(standard_error.fileno(), line)
    except Exception as error:  # a program's audit hook may raise anything
        if _file and not _has_warned:
            _has_warned = True
            remedy = "Choose another path, or 1 for stderr."
            warn(f"cannot write the log that APROF_DEBUG names: {error}. {remedy}")


def log_swallowed(error: BaseException) -> None:
    """Logs an error that was just caught and will not be shown, with the place that caught it."""
    if IS_ON and (caught := error.__traceback__):
        module, function = caught.tb_frame.f_globals.get("__name__"), caught.tb_frame.f_code.co_qualname
        try:
            text = str(error)
        except Exception:  # the error may be the program's, with a `__str__` that fails
            text = "<no message>"
        log(f"swallowed {type(error).__name__}: {text} (in {module}.{function}, line {caught.tb_lineno})")


class swallow(contextlib.suppress):
    """As `contextlib.suppress`, for a step whose failure may explain a gap in a profile. It logs that."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if (is_swallowed := bool(super().__exit__(kind, error, traceback))) and IS_ON and error is not None:
            log_swallowed(error)
        return is_swallowed
