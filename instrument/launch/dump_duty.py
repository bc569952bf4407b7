"""Decides which of a program's processes watches its size for `--dump-at`. The others only await a request.

The first process watches itself and its descendants. One that ceases to be its descendant, as a daemon does,
takes over for its own. Each Python that the program starts loads this file, so it imports little.
"""

import json
import os
from collections.abc import Callable

from ..runtime._core import interruptible
from ..runtime.control.background import background
from ..runtime.control.listener import listener
from ..runtime.counting import lifecycle
from ..runtime.counting.lifecycle import Arguments, Exit, InChild
from ..runtime.platform.processes import ancestors
from ..runtime.system import debug

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from typing import Any

    from ..runtime.profile import Profile
    from .dumping import Dumper

#: Tells a Python that is started afresh what is being watched for, and by whom.
VARIABLE = "APROF_DUMP_FOR"
#: A daemon's parent ends at once, so the first looks at whether it has come soon after each other.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


def _executable_of(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}/exe").st_ino
    except OSError:
        return None


class DumpDuty:
    #: Whether this process has its duty already.
    is_assigned = False

    def __init__(self, facts: "dict[str, Any]") -> None:
        """`facts` is what the variable holds. `above` is the nearest ancestor that has a duty too."""
        self._facts = facts
        self._command: str | None = None
        self._read: Callable[[], Profile] | None = None
        self._dumper: Dumper | None = None
        self._above, self._pause = int(facts["above"]), _FIRST_PAUSE
        DumpDuty.is_assigned = True
        listener.answer_dumps(facts["token"])
        lifecycle.notice_uwsgi_forks()
        lifecycle.at(InChild.BECOME_WORKER, self._after_fork)
        lifecycle.at(Exit.END_MEASUREMENTS, self._end)

    @classmethod
    def for_new_program(cls, limit: int, stem: str, with_source: bool) -> "DumpDuty":
        """The dump's name begins with `stem`. This comes before the coordinator, which hooks exit too."""
        facts = {"limit": limit, "stem": stem, "source": with_source, "token": os.urandom(12).hex()}
        duty = cls(facts | {"asked": os.environ.get("APROF_DUMP_AT"), "above": 0})
        lifecycle.watch_calls(("_exit",), interruptible(duty._before_exit))
        return duty

    @classmethod
    def inherited(cls) -> "DumpDuty | None":
        """Returns None if this process is part of no program that is watched, or has a size of its own."""
        with debug.swallow(LookupError, TypeError, ValueError):
            facts = json.loads(os.environ.get(VARIABLE, "{}"))
            if facts and os.environ.get("APROF_DUMP_AT") in (facts["asked"], None):
                return cls(facts)
        return None

    def watch(self, command: str | None = None, read: "Callable[[], Profile] | None" = None) -> None:
        """Begins to watch. `read` returns the counts of all the program's processes."""
        from .dumping import Dumper

        self._command, self._read = command or self._command, read or self._read
        facts = self._facts
        debug.log(f"watches for a resident size of {facts['limit']:,} bytes")
        self._dumper = Dumper(
            facts["limit"], facts["stem"], facts["source"], self._command, facts["token"], self._read
        )
        facts["watcher"] = os.getpid()
        self._publish()
        self._dumper.begin()

    def join(self) -> None:
        """Begins in a process that was started afresh."""
        if _executable_of(self._above) not in (self._facts["executable"], None):  # it has run `exec` since
            self._facts["watcher"] = 0 if self._facts["watcher"] == self._above else self._facts["watcher"]
            self._above = 0
        self._await_requests()

    def _await_requests(self) -> None:
        self._publish()
        listener.listen()
        self._pause = _FIRST_PAUSE
        background.after(self._pause, self._check_ancestors)

    def _publish(self) -> None:
        self._facts |= {"above": os.getpid(), "executable": _executable_of(os.getpid())}
        os.environ[VARIABLE] = json.dumps(self._facts)

    def _check_ancestors(self) -> None:
        watched_by = {self._above, self._facts["watcher"]}
        if os.getppid() not in watched_by - {0} and watched_by.isdisjoint(ancestors(os.getpid())):
            return self.watch()
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        background.after(self._pause, self._check_ancestors)

    def _after_fork(self) -> None:
        if self._dumper:
            self._dumper.forget_after_fork()
        self._dumper, self._above = None, self._facts["above"]
        if not lifecycle.is_forking_to_exec():
            self._await_requests()

    def _before_exit(self, function: str, arguments: Arguments) -> tuple[Arguments, None]:
        from ..runtime.control.server import will_exit

        if will_exit(arguments):
            self._end()
        return arguments, None

    def _end(self) -> None:
        background.cancel(self._check_ancestors)
        if self._dumper:
            self._dumper.end()
