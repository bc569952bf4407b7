"""Writing a file so that no reader ever sees half of it."""

import _signal  # type: ignore[import-not-found]
import contextlib
import errno
import os

from .errors import ProfileFileError

StrPath = str | os.PathLike[str]


def _check_size_limit(size: int) -> None:
    """Passing it raises SIGXFSZ. Python ignores that, but a program may have asked to die of it."""
    if hasattr(_signal, "SIGXFSZ") and _signal.getsignal(_signal.SIGXFSZ) != _signal.SIG_IGN:
        import resource

        if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < size:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def replace_atomically(path: StrPath, data: bytes, mode: int = 0o666) -> None:
    """Raises OSError, and then leaves the old file as it was."""
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout or a pipe must not be replaced
        with open(path, "wb") as stream:
            stream.write(data)
        return
    _check_size_limit(len(data))
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".aprof-{os.urandom(8).hex()}.tmp")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            stream.write(data)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _unwritable(path: StrPath, reason: str | None) -> ProfileFileError:
    return ProfileFileError(
        f"cannot write {os.fspath(path)}: {reason}. Choose another path, or fix this one."
    )


def write_output(path: StrPath, data: bytes) -> None:
    try:
        replace_atomically(path, data)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def check_writable(path: StrPath) -> None:
    """Finds out before a long run, without touching a file that is already there."""
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise _unwritable(path, "it is a directory")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    trial = os.path.join(os.path.dirname(os.path.realpath(path)), f".aprof-{os.urandom(8).hex()}.tmp")
    try:
        with open(trial, "xb"):
            os.unlink(trial)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error
