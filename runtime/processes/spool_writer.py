"""Makes, writes and removes a program's spool. spool_reader.py says what is in one, and reads it."""

import contextlib
import json
import os
import sys
import time
from typing import Any

from .. import _core
from ..counting import journaling
from ..counting.children import Command
from ..counting.journaling import share
from ..platform.processes import Process, ancestors
from ..system import cpython, debug
from ..system.errors import AprofError
from ..system.files import check_writable
from .scan import Role, SpoolScan
from .spool_reader import COMMAND_FILE, SpoolReader

_FALLBACKS = ("/tmp", "/var/tmp", "/dev/shm")
_PREFIX = "aprof-"
#: The file that says that the output has been given a pointer to this spool.
POINTED_TO = "pointed-to"


def temporary_name(*also_in: str) -> str:
    """Returns an unused name in a directory that can be written to, if there is one."""
    name = f"{_PREFIX}{os.urandom(12).hex()}"
    for parent in filter(None, (os.environ.get("TMPDIR"), *_FALLBACKS, *also_in)):
        with contextlib.suppress(AprofError):
            check_writable(path := os.path.join(os.path.abspath(parent), name))
            return path
    return os.path.join(_FALLBACKS[0], name)


def _can_anyone_reach(path: str) -> bool:
    path = os.path.realpath(path)
    with contextlib.suppress(OSError):
        while os.stat(parent := os.path.dirname(path)).st_mode & 0o001:
            if parent == path:
                return True
            path = parent
    return False


def _prefix_beside(file: str) -> str:
    directory, name = os.path.split(os.path.realpath(file))
    return os.path.join(directory, f".{name[:40]}.{_PREFIX}")  # 40 characters of 4 bytes still fit a name


class SpoolWriter(SpoolReader):
    """Workers may become other users, so anyone may write in it. Only the program knows its name."""

    @classmethod
    def named_afresh(cls, *also_in: str) -> "SpoolWriter":
        """Chooses a name in TMPDIR. The directory is made when needed, so an idle process leaves nothing."""
        return cls(os.path.join(temporary_name(*also_in), os.urandom(12).hex()))

    @classmethod
    def named_beside(cls, file: str) -> "SpoolWriter":
        """Chooses a name beside the output, where it lasts as long as that. TMPDIR goes with a container."""
        spool = cls(os.path.join(_prefix_beside(file) + os.urandom(6).hex(), os.urandom(12).hex()))
        if not spool._can_be_made():
            return cls.named_afresh()
        if os.geteuid() == 0 and not _can_anyone_reach(spool.outer):  # a worker that drops root could not
            elsewhere = cls.named_afresh()
            return elsewhere if _can_anyone_reach(elsewhere.outer) else spool
        return spool

    def _can_be_made(self) -> bool:
        """A mounted bucket, for one, may take a file and yet refuse a directory or a change of mode."""
        try:
            self.create()
            share(os.path.join(self.path, "trial"), b"")
        except OSError as error:
            debug.log_swallowed(error)
            return False
        finally:
            self.remove()
        return True

    @property
    def outer(self) -> str:
        """The directory around it, whose name is no secret: only its owner can list it."""
        return os.path.dirname(self.path)

    def create(self) -> None:
        if not self.exists:
            for directory, mode in ((self.outer, 0o711), (self.path, 0o777)):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(directory, 0o700)
                    os.chmod(directory, mode)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            for entry in os.listdir(self.path):
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(self.path, entry))
            os.rmdir(self.path)
        with contextlib.suppress(OSError):
            os.rmdir(self.outer)

    def new_name(self, pid: int) -> str:
        return os.path.join(self.path, f"{pid}-{os.urandom(4).hex()}")

    def write(self, path: str, facts: dict[str, Any]) -> None:
        share(path, json.dumps(facts).encode())

    def announce(
        self, first: Process, role: Role, has_journal: bool = False, name: str = "", will_count: bool = False
    ) -> str | None:
        """Enters this process in the spool. Returns its name there, or None if that fails."""
        name = name or self.new_name(os.getpid())
        facts = {
            **Process.of(os.getpid())._asdict(),
            "plan": role,
            "will_count": will_count,
            "at": time.monotonic_ns(),
            "at_ns": time.time_ns(),
            "command": str(Command(tuple(sys.orig_argv))),
            "ancestors": [] if role in (Role.FORKED, Role.FIRST) else list(ancestors(os.getpid())),
            "python": sys.version.split()[0],
            "names": journaling.NAMES if has_journal else [],
            "recycling": cpython.UNCLOSED_RECYCLING,
        }
        try:
            if not self.exists and first.is_running:  # or else the profile has been delivered for good
                self.create()
            self.write(f"{name}.process", facts)
        except OSError as error:  # its parent knows that it started, and says so
            debug.log_swallowed(error)
            return None
        debug.log(f"joined the spool in {self.outer}, with the role: {role}")
        _core.lock_for_life(os.fsencode(f"{name}.process"))
        return name

    def join_family(self) -> None:
        """Has this process and its forks watch the program's joint footprint, on a board that they share."""
        path = os.path.join(self.path, "board")
        with debug.swallow(OSError):  # the program's peak is then the sum of its processes' own
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
                os.chmod(path, 0o666)
            _core.join_family(os.fsencode(path))

    def keep_command(self, lines: list[str], checksum: int) -> None:
        with debug.swallow(OSError):
            self.write(os.path.join(self.path, COMMAND_FILE), {"lines": lines, "checksum": checksum})


def remove_dead_spools(file: str, pointed_to: str | None) -> None:
    """Removes the spool that `file` named until it was replaced, and those beside it that no file ever named.

    Any other may belong to a profile that was renamed in order to keep it.
    """
    parent, prefix = os.path.split(_prefix_beside(file))
    found = [pointed_to] if pointed_to and _PREFIX in os.path.basename(pointed_to) else []
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        found += [entry.path for entry in entries if entry.name.startswith(prefix)]
    for outer in found:
        with debug.swallow(OSError, TypeError):
            spool = SpoolWriter.inside(outer)
            is_wanted = outer != pointed_to and os.path.exists(os.path.join(spool.path, POINTED_TO))
            if is_wanted or os.path.islink(outer) or os.stat(outer).st_uid != os.geteuid():
                continue
            if (scan := SpoolScan(spool)).first() and not scan.is_any_running():
                spool.remove()
