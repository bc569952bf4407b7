"""Enters the Python processes that this one starts in the spool, so that none goes missing unnoticed."""

import os
import time
from collections.abc import Callable

from ..counting import children
from ..counting.children import Command
from ..counting.lifecycle import After, Arguments
from ..platform.processes import Process
from ..profile.notes import Code, Note
from .census import Plan
from .run import Run
from .spool import Spool

_SPOOL_GONE = Code.WORKER_MISSING.note(
    "the directory in which the program's other processes kept their counts was removed while it ran. "
    "Put -o and TMPDIR where nothing cleans up."
)


class Offspring:
    def __init__(self, spool: Spool, run: Run, make_spool: Callable[[], object]) -> None:
        self._spool, self._run, self._make_spool = spool, run, make_spool
        #: On children that could not be entered in the spool.
        self.notes: list[Note] = []
        self._first_entry: str | None = None

    def forget_entries(self) -> None:
        self._first_entry = None

    def note_if_lost(self) -> None:
        """For the end. Without this, a spool that was removed would look like one with no workers."""
        if self._first_entry and not os.path.exists(self._first_entry):
            self.notes.append(_SPOOL_GONE)

    def expect(self, pid: int, command: Command | None, at: int, has_ended: bool = False) -> str:
        """Enters a Python process that this one has started: a fork, if there is no command."""
        path = f"{self._spool.new_name(pid)}.child"
        facts = {
            **(Process(pid, -1) if has_ended else Process.of(pid))._asdict(),
            "plan": self._run.plan_for(command) if command else Plan.FORKED,
            "command": f"{command}, from its shell" if has_ended else str(command or "a fork"),
            "at": at,
            "is_worker": command.is_worker if command else True,
        }
        try:
            self._spool.write(path, facts)
            if has_ended or pid != os.getpid():  # the entry for an exec goes again if that fails
                self._first_entry = self._first_entry or path
        except OSError as error:
            self.notes.append(
                Code.WORKER_MISSING.note(
                    f"process {pid} ({facts['command']}) is not counted: {error.strerror}, in "
                    f"{self._spool.outer}. Put -o and TMPDIR where the program can write."
                )
            )
        return path

    def before_start(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        command = None if function in children.FORKS else children.python_command(function, arguments)
        if function not in children.FORKS and not command:
            return arguments, None
        self._make_spool()
        starter, at = os.getpid(), time.monotonic_ns()

        def after(result: object) -> None:
            if result is None or os.getpid() != starter:
                return
            if function != "system":
                self.expect(children.pid_in(result), command, at)
            else:  # it gives no PID, but whatever joined has this process as an ancestor
                self.expect(starter, command, at, has_ended=True)

        return self._run.hand_down(function, arguments) if command else arguments, after
