"""Keeps what this process counts in files, for another process to read while it runs or after its death.

Each run of the core, from a start to a stop, has a journal: `NAME.RUN.rows` and `NAME.RUN.log`. Now and then
the finished runs are replaced by their sum, `NAME.RUN.aprof`, which covers all runs up to that one.
"""

import contextlib
import opcode
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from .. import _core
from ..errors import AprofError, warn
from ..files import replace_atomically
from ..model.journal import Journal, Names
from ..model.memory import Memory
from ..model.memory_record import Record
from ..model.merging import Sum
from ..model.profile import Profile
from ..model.readout import to_profile

NAMES = Names(_core.ROW_KINDS, _core.CAUSES, tuple(opcode.opname))
_MAX_FINISHED_RUNS = 32


def share(path: str, data: bytes) -> None:
    """Writes a file that the program's processes can use, whichever user each has become."""
    replace_atomically(path, data)
    os.chmod(path, 0o666)


class Journals:
    def __init__(self, name: str) -> None:
        self._name = name
        self._run = 0
        self._files: list[str] = []
        self._has_warned = False

    def begin_run(self) -> None:
        self._run += 1
        paths = [f"{self._name}.{self._run}.{suffix}" for suffix in ("rows", "log")]
        self._files += paths
        try:
            for path in paths:
                share(path, b"")
            _core.open_journal(*map(os.fsencode, paths))
        except OSError as error:
            if not self._has_warned and os.path.isdir(os.path.dirname(self._name)):
                warn(f"process {os.getpid()} loses its counts if it is killed: {error.strerror}, in TMPDIR.")
                self._has_warned = True

    def after_run(self, all_finished: Callable[[], Profile]) -> None:
        if len(self._files) > 2 * _MAX_FINISHED_RUNS:
            path = f"{self._name}.{self._run}.aprof"
            with contextlib.suppress(OSError):
                share(path, all_finished().to_bytes())
                self.discard(keep_current=False)
                self._files.append(path)

    def discard(self, keep_current: bool) -> None:
        kept = self._files[-2:] if keep_current else []
        for path in self._files[: len(self._files) - len(kept)]:
            with contextlib.suppress(OSError):
                os.unlink(path)
        self._files = kept


def read(name: str, suffixes: Iterable[str], names: Names, header: dict[str, Any]) -> tuple[Profile, bool]:
    """What a process has counted, from the files that begin with `name`, and whether that is all of it."""
    runs = [(int(run), kind) for run, _, kind in (suffix.partition(".") for suffix in suffixes) if kind]
    summed = max((run for run, kind in runs if kind == "aprof"), default=0)
    total, is_whole = Sum(), True
    for run, kind in sorted(runs):
        try:
            if (run, kind) == (summed, "aprof"):
                total.append(Profile.load(f"{name}.{run}.aprof"))
            elif run > summed and kind == "rows":
                journal = Journal(f"{name}.{run}.rows", f"{name}.{run}.log", names)
                total.append(_profile_of(journal, header))
                is_whole &= not journal.header.is_cut_short
        except (AprofError, OSError, ValueError):
            is_whole = False
    return total.profile().with_sources(), is_whole


def _profile_of(journal: Any, header: dict[str, Any]) -> Profile:
    started_ns, ended_ns = journal.header.started_ns, journal.header.ended_ns or time.time_ns()
    timing = {"started_ns": started_ns, "elapsed": max(ended_ns - started_ns, 0) / 1e9}
    native = bool(Record.from_bytes(journal.memory).is_native)
    timing["memory"] = (Memory(0, started_ns, ended_ns, native),)
    fields = {**header, **timing, "stack_depth": journal.header.stack_depth}
    return to_profile(journal, fields, journal.header.first_row > 0, labels_of=journal.labels.__getitem__)
