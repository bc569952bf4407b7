"""Keeps what this process counts in files, for another process to read while it runs or after its death.

Each run of the core, from a start to a stop, has a journal: `NAME.RUN.rows`, `.log` and `.samples`. Now
and then the finished runs are replaced by their sum, `NAME.RUN.aprof`, which covers all runs up to that one.
"""

import opcode
import os
from collections.abc import Callable

from .. import _core
from ..profile import Profile
from ..readout.journal_codes import Names
from ..storage.file import encode
from ..system import debug
from ..system.errors import warn
from ..system.files import replace_atomically

NAMES = Names(_core.ROW_KINDS, _core.CAUSES, tuple(opcode.opname), _core.SUMMED_COUNTERS)
_SUFFIXES = ("rows", "log", "samples")
#: A program that switches often would otherwise leave files for each run, for a reader to add up.
_MAX_FINISHED_RUNS = 32


def share(path: str, data: bytes) -> None:
    """Writes a file that the program's processes can use, whichever user each has become."""
    replace_atomically(path, data, 0o666)
    os.chmod(path, 0o666)


class Journals:
    def __init__(self, name: Callable[[], str | None], on_begun: Callable[[], None] = lambda: None) -> None:
        """`name` is asked for when counting first starts, and `on_begun` called once it has a journal."""
        self._find_name, self._on_begun = name, on_begun
        self._name: str | None = None
        self._run = 0
        self._files: list[str] = []
        self._has_warned = False

    def _next_run(self) -> None:
        self._run += 1
        if self._run == 1:
            self._name = self._find_name()

    def begin_with(self, finished: Profile) -> None:
        """Saves the sum of the runs that came before these journals."""
        self._next_run()
        if self._name and self._keep_sum(finished):
            self._on_begun()

    def begin_run(self) -> None:
        self._next_run()
        if not self._name:
            return
        paths = [f"{self._name}.{self._run}.{suffix}" for suffix in _SUFFIXES]
        self._files += paths
        try:
            for path in paths:
                share(path, b"")
            _core.open_journal(*map(os.fsencode, paths))
        except OSError as error:
            debug.log_swallowed(error)
            if not self._has_warned and os.path.isdir(directory := os.path.dirname(self._name)):
                where = os.path.dirname(directory)
                warn(f"process {os.getpid()} loses its counts if it is killed: {error.strerror}, in {where}.")
                self._has_warned = True
        else:
            if self._run == 1:
                self._on_begun()

    def after_run(self, all_finished: Callable[[], Profile]) -> None:
        if len(self._files) > len(_SUFFIXES) * _MAX_FINISHED_RUNS:
            self._keep_sum(all_finished())

    def _keep_sum(self, finished: Profile) -> bool:
        path = f"{self._name}.{self._run}.aprof"
        with debug.swallow(OSError):
            share(path, encode(finished))
            self.discard(keep_current=False)
            self._files.append(path)
            return True
        return False

    def discard(self, keep_current: bool) -> None:
        kept = self._files[-len(_SUFFIXES) :] if keep_current else []
        for path in self._files[: len(self._files) - len(kept)]:
            with debug.swallow(OSError):
                os.unlink(path)
        self._files = kept
