"""The private directory in which a program's processes leave what they counted. Each name is `PID-TOKEN`.

NAME.child      from a parent: it has started this Python process
NAME.killed     from whoever sent this process a signal to end it
NAME.process    from the process itself, as it starts
NAME.RUN.*      its journals, while it runs: see counting/journaling.py
NAME.aprof      its profile, as it ends. This replaces the journals
"""

import contextlib
import fcntl
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..counting.journaling import share
from ..errors import AprofError
from ..files import check_writable

_FALLBACKS = ("/tmp", "/var/tmp", "/dev/shm")


def temporary_name(*also_in: str) -> str:
    """An unused name in a directory that can be written to, if there is one."""
    name = f"aprof-{os.urandom(12).hex()}"
    for parent in filter(None, (os.environ.get("TMPDIR"), *_FALLBACKS, *also_in)):
        with contextlib.suppress(AprofError):
            check_writable(path := os.path.join(os.path.abspath(parent), name))
            return path
    return os.path.join(_FALLBACKS[0], name)


class Spool:
    """Workers may become other users, so anyone may write in it. Only the program knows its name."""

    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def named_afresh(cls, *also_in: str) -> "Spool":
        """Only a name. The directory is made for the first child, so a lone process leaves nothing."""
        return cls(os.path.join(temporary_name(*also_in), os.urandom(12).hex()))

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def create(self) -> None:
        if not self.exists:
            for directory, mode in ((os.path.dirname(self.path), 0o711), (self.path, 0o777)):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(directory, 0o700)
                    os.chmod(directory, mode)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for entry in os.listdir(self.path):
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(self.path, entry))
            os.rmdir(self.path)
            os.rmdir(os.path.dirname(self.path))

    def new_name(self, pid: int) -> str:
        return os.path.join(self.path, f"{pid}-{os.urandom(4).hex()}")

    def write(self, path: str, facts: dict[str, Any]) -> None:
        share(path, json.dumps(facts).encode())

    def read(self, path: str) -> dict[str, Any] | None:
        try:
            with open(path, "rb") as stream:
                return dict(json.loads(stream.read()))
        except (OSError, TypeError, ValueError):
            return None

    def contents(self) -> dict[str, set[str]]:
        """The suffixes that there are for each name."""
        found = defaultdict(set)
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(self.path)):
                name, _, suffix = entry.partition(".")
                if name.partition("-")[0].isdecimal():
                    found[os.path.join(self.path, name)].add(suffix)
        return found

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Lets one process at a time decide that it is the last."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may have copied it
            yield


def pid_of(name: str) -> int:
    return int(os.path.basename(name).partition("-")[0])
