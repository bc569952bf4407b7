"""Writing a file so that no reader ever sees half of it, and so that nothing of value is written over."""

import contextlib
import os
import stat

from ..platform.descriptors import check_file_size
from . import debug
from .errors import ProfileFileError

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from typing import NoReturn

StrPath = str | os.PathLike[str]

PROFILE_SIGNATURE = b"\x89aprof\r\n"
#: Python's files, and those that its extensions and projects are built from.
_SOURCE_SUFFIXES = (
    ".py", ".pyi", ".pyw", ".pyc", ".pyz", ".pth", ".ipynb", ".pyx", ".pxd", ".pxi", ".so",
    ".c", ".h", ".cc", ".cpp", ".hpp", ".cu", ".rs", ".go", ".js", ".ts", ".sh", ".sql",
    ".toml", ".cfg", ".ini",
)  # fmt: skip


def _take_over_access(descriptor: int, old: os.stat_result) -> None:
    """Gives a new file the owner, group and mode of the one that it replaces, as far as this user may."""
    for owner in (old.st_uid, -1) if hasattr(os, "fchown") else ():
        with debug.swallow(OSError):
            os.fchown(descriptor, owner, old.st_gid)
            break
    # What the old group was allowed must not pass to another.
    lost = stat.S_IRWXG if os.fstat(descriptor).st_gid != old.st_gid else 0
    with debug.swallow(OSError, AttributeError):  # a mounted bucket has no modes, and nor has Windows
        os.fchmod(descriptor, old.st_mode & 0o777 & ~lost)


def _temporary_beside(path: StrPath) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(path)), f".aprof-{os.urandom(8).hex()}.tmp")


def replace_atomically(path: StrPath, data: bytes, mode: int | None = None) -> None:
    """Writes a whole file, or raises OSError and leaves it as it was. Without a `mode` it keeps its own."""
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout or a pipe must not be replaced
        with open(path, "wb") as stream:
            stream.write(data)
        return
    check_file_size(len(data))
    target, temporary = os.path.realpath(path), _temporary_beside(path)
    old = None
    with contextlib.suppress(FileNotFoundError):
        old = os.stat(target) if mode is None else None
    try:
        first_mode = mode or (0o600 if old else 0o666)
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, first_mode), "wb") as stream:
            if old:
                _take_over_access(stream.fileno(), old)
            stream.write(data)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _unwritable(path: StrPath, reason: str | None) -> ProfileFileError:
    remedy = "Choose another path, or fix this one."
    return ProfileFileError(f"cannot write {os.fspath(path)}: {reason}. {remedy}")


def _why_not_replaced(path: StrPath, by_profile: bool) -> str | None:
    """Returns why a file must not be written over, so that a slip such as `-o app.py` destroys nothing."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            opening = stream.read(len(PROFILE_SIGNATURE))
    except OSError as error:
        return f"what is in it cannot be checked ({error.strerror})"
    if opening.startswith(PROFILE_SIGNATURE[:-2]):  # even if its line ends have been converted since
        return None
    names = (os.fspath(path), os.path.realpath(path))
    if opening.startswith(b"#!") or any(name.lower().endswith(_SOURCE_SUFFIXES) for name in names):
        return "it is a source file"
    return "it is not a profile" if by_profile and not PROFILE_SIGNATURE.startswith(opening) else None


def is_same_file(left: StrPath, right: StrPath) -> bool:
    """False if either does not exist."""
    return os.path.exists(left) and os.path.exists(right) and os.path.samefile(left, right)


def refuse_to_replace(path: StrPath, reason: str) -> "NoReturn":
    remedy = "Choose another name, or remove the file first."
    raise ProfileFileError(f"will not replace {os.fspath(path)}: {reason}. {remedy}")


def write_output(path: StrPath, data: bytes, mode: int | None = None) -> None:
    """Writes a file that the user asked for. Raises ProfileFileError if that fails, or would do harm."""
    # Behind /dev/stdout there may be a file that the program has printed to by now.
    is_stream = os.fspath(path) == "/dev/stdout"
    if not is_stream and (reason := _why_not_replaced(path, data.startswith(PROFILE_SIGNATURE))):
        refuse_to_replace(path, reason)
    try:
        replace_atomically(path, data, mode)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error


def check_writable(path: StrPath, for_profile: bool = False) -> None:
    """Raises what `write_output` would, before a long run. It leaves an existing file untouched."""
    if reason := _why_not_replaced(path, for_profile):
        refuse_to_replace(path, reason)
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise _unwritable(path, "it is a directory")
    if os.path.exists(path) and not os.path.isfile(path):
        return
    try:
        with open(trial := _temporary_beside(path), "xb"):
            os.unlink(trial)
    except OSError as error:
        raise _unwritable(path, error.strerror) from error
