"""Reads the directory in which a program's processes leave what they counted. Each name is `PID-TOKEN`.

NAME.child      from a parent: it has started this Python process
NAME.killed     from whoever sent this process a signal to end it
NAME.process    from the process itself, as it starts. It holds a lock on this for as long as it lives
NAME.RUN.*      its journals, while it runs: see counting/journaling.py
NAME.walks      the walks of its heap that are over, while it runs: see walk_journal.py
NAME.aprof      its profile, as it ends. This replaces the journals and the walks
handover        from the first process, if others outlive it: see `OutputGuard` in launch/delivery.py
board           the processes' sizes, while they run: see the core's family.h
pointed-to      the output names this spool
.command        the text of `-c`, with its secrets masked

The directory may have come from another machine, so all that is read is checked.
"""

import contextlib
import json
import os
from collections import defaultdict
from typing import Any, Self

from ..profile import Profile
from ..storage.file import MAX_BYTES
from ..system import debug

COMMAND_FILE = ".command"
#: The largest is the text of `-c`, which Linux limits to 128 KiB, and JSON may make six times as long.
_MAX_FACTS_BYTES = 1 << 20
_PROCESS = {"pid": int, "started": int, "plan": str, "at": int, "command": str}
#: The keys of each sort of file, and their types.
_FACTS: dict[str, dict[str, type]] = {
    "child": {**_PROCESS, "is_worker": bool},
    "command": {"lines": list, "checksum": int},
    "killed": {"at_ns": int},
    "process": {**_PROCESS, "at_ns": int, "ancestors": list, "python": str, "names": list, "recycling": list},
}


class SpoolReader:
    def __init__(self, path: str) -> None:
        self.path = path

    @classmethod
    def inside(cls, directory: str) -> Self:
        """Finds the spool in the directory around it, which hides it from other users. Raises OSError."""
        with os.scandir(directory) as entries:
            found = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        if len(found) != 1:
            raise OSError(0, "It is not as aprof left it")
        return cls(found[0])

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def read(self, path: str) -> dict[str, Any] | None:
        try:
            with open(path, "rb") as stream:
                facts = dict(json.loads(stream.read(min(os.path.getsize(path), _MAX_FACTS_BYTES))))
        except (OSError, RecursionError, TypeError, ValueError) as error:
            debug.log_swallowed(error)
            return None
        types = _FACTS.get(path.rpartition(".")[2], {})
        return facts if all(type(facts.get(key)) is types[key] for key in types) else None

    def contents(self) -> dict[str, set[str]]:
        """Returns the suffixes of each name. It skips links and pipes, which aprof never makes."""
        found = defaultdict(set)
        with contextlib.suppress(OSError), os.scandir(self.path) as entries:
            for entry in sorted(entry.name for entry in entries if entry.is_file(follow_symlinks=False)):
                name, _, suffix = entry.partition(".")
                if name.partition("-")[0].isdecimal():
                    found[os.path.join(self.path, name)].add(suffix)
        return found


def pid_of(name: str) -> int:
    return int(os.path.basename(name).partition("-")[0])


def bytes_in(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(min(os.path.getsize(path), MAX_BYTES))


def profile_in(path: str) -> Profile:
    """Unlike `Profile.load`, this follows no pointer to another spool. Raises OSError or AprofError."""
    return Profile.from_bytes(bytes_in(path), path)
