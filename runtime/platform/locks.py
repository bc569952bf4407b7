"""Locks on files, which the kernel releases however their holder dies."""

import contextlib
import os
from collections.abc import Iterator


def is_locked(path: str) -> bool:
    """Returns whether another process has locked the file. Unlike a PID, that works across containers."""
    with contextlib.suppress(OSError, AttributeError), open(path, "rb") as stream:  # Windows has no `lockf`
        try:
            os.lockf(stream.fileno(), os.F_TEST, 1)
        except (PermissionError, BlockingIOError):
            return True
    return False


@contextlib.contextmanager
def directory_locked(path: str) -> Iterator[None]:
    """Lets one process at a time run the block. It runs unlocked if the directory cannot be locked."""
    import fcntl

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may have copied the descriptor
        yield
