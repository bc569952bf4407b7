"""Gives the run's settings to the Python processes that this one starts, and enters each in the spool.

A child that then never joins is named in the profile, so that none goes missing unnoticed.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from ..runtime.control.settings import Settings
from ..runtime.counting import children
from ..runtime.counting.children import Command
from ..runtime.counting.lifecycle import After, Arguments
from ..runtime.merge.roster import Gap, Roster
from ..runtime.platform.processes import Process
from ..runtime.processes.scan import Role
from ..runtime.processes.spool_writer import SpoolWriter
from ..runtime.profile import Code, Note
from ..runtime.system import debug
from .process import switch
from .run_settings import VARIABLE, RunSettings

_SPOOL_GONE = Code.WORKER_MISSING.note(
    "the directory in which the program's other processes kept their counts was removed while it ran. "
    "Put -o and TMPDIR where nothing cleans up."
)
_site: Any = sys.modules.get("site")
_HAS_STARTUP_HOOK = any(
    os.path.exists(os.path.join(directory, "aprof.pth"))
    for directory in ([*_site.getsitepackages(), _site.USER_SITE or ""] if _site else [])
)


class ChildTracker:
    def __init__(self, settings: RunSettings, forks_only: bool, make_spool: Callable[[], object]) -> None:
        self._settings, self._forks_only, self._make_spool = settings, forks_only, make_spool
        self._spool = SpoolWriter(settings.spool)
        self.forget()

    def forget(self) -> None:
        self._unentered = Roster()
        self._first_entry: str | None = None
        self._is_spool_gone = False

    def check_spool(self) -> None:
        """Notices if the program removed the spool, which would otherwise look like one with no workers."""
        self._is_spool_gone |= bool(self._first_entry and not os.path.exists(self._first_entry))
        self._first_entry = None

    def notes(self) -> list[Note]:
        return self._unentered.notes() + ([_SPOOL_GONE] if self._is_spool_gone else [])

    def _role_of(self, command: Command) -> Role:
        if self._forks_only:
            return Role.FORKS_ONLY
        if not command.is_worker:
            return Role.SPAWNED if self._settings.subprocesses else Role.NOT_ASKED
        if not _HAS_STARTUP_HOOK:
            return Role.NO_HOOK
        return Role.FORK_SERVER if command.is_fork_server else Role.SPAWNED

    def publish(self) -> dict[str, str]:
        """Sets the variables that children inherit, and returns them.

        A child that starts while this process counts starts counting too, as a fork would.
        """
        settings = self._settings
        if recording := switch.recording_for_child:
            settings = settings._replace(counting=Settings(recording=recording))
        variables = {VARIABLE: settings.to_json(), **debug.CHILD_VARIABLES}
        for name, value in variables.items():
            os.putenv(name, value)  # which `os.environ` does not show to the program
        if settings.subprocesses:
            os.environ[VARIABLE] = variables[VARIABLE]
        return variables

    def with_settings(self, function: str, arguments: Arguments, command: Command) -> Arguments:
        """Adds the variables to a call that starts Python, if that call gives an environment of its own."""
        if self._role_of(command) not in (Role.NOT_ASKED, Role.FORKS_ONLY):
            for name, value in self.publish().items():
                arguments = children.with_variable(function, arguments, name, value)
        return arguments

    def expect(self, pid: int, command: Command | None, at: int, has_ended: bool = False) -> str:
        """Enters a child in the spool, and returns its file. Without a command, it is a fork."""
        path = f"{self._spool.new_name(pid)}.child"
        facts = {
            **(Process(pid, -1) if has_ended else Process.of(pid))._asdict(),
            "plan": self._role_of(command) if command else Role.FORKED,
            "command": f"{command}, from its shell" if has_ended else str(command or "a fork"),
            "at": at,
            "is_worker": command.is_worker if command else True,
        }
        debug.log(f"started process {pid} ({facts['command']}), whose role is: {facts['plan']}")
        try:
            self._spool.write(path, facts)
            if has_ended or pid != os.getpid():  # the entry for an exec goes again if that fails
                self._first_entry = self._first_entry or path
        except OSError as error:
            why = f"{error.strerror}, in {self._spool.outer}. Put -o and TMPDIR where the program can write."
            self._unentered.report(Gap.NOT_FOLLOWED, f"{pid} ({facts['command']})", why)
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

        return self.with_settings(function, arguments, command) if command else arguments, after
