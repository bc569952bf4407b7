"""`heap --every`: walks a service now and then, and says what keeps growing."""

import contextlib
import math
import sys
import time

from ..analysis.balance import footprint_when_walked
from ..analysis.leaks import Leaks
from ..analysis.view import View
from ..remote.heap_history import HeapHistory
from ..remote.process_tree import ProcessTree
from ..reports.formatting import printable, size_text
from ..reports.output import deliver, replaceable_file
from ..reports.sections.leaks import one_line
from ..runtime.platform.processes import Process
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, ControlError, OptionError, warn
from . import options
from .options import Values
from .remote import show_progress
from .stopping import Stopping

_NO_ORIGINS = "counting is off, so only --module and --type can filter holders"
_REFUSED = {
    "holders": "it shows what keeps growing. Save it with -o, and then use `report --holders`",
    "process": "workers come and go. Give that process's PID in place of the first one",
    **dict.fromkeys(("function", "label", "thread"), _NO_ORIGINS),
}


class _Rounds:
    def __init__(self, root: Process, view: View, file: str | None) -> None:
        self._root, self._view, self._file = root, view, file
        self._history = HeapHistory()
        #: As of the last round that succeeded.
        self.profile: Profile | None = None

    def fetch(self) -> ProcessTree:
        return ProcessTree(self._root.pid).fetch("heap", holders=True)

    def take_in(self, tree: ProcessTree) -> None:
        if self.profile and not self._root.is_running:  # its workers were cleaning up, or are gone
            return
        self._history.add_answers(tree)
        self.profile = profile = self._history.profile()
        for pid, error in tree.absent.items():
            if self._history.has_failed(pid) and Process.of(pid).is_running:
                warn(str(error))
        try:
            if self._file:
                deliver(profile, self._view, self._file, None, quiet=True)
        finally:
            size, verdict = size_text(footprint_when_walked(profile)), one_line(Leaks(profile, self._view))
            show_progress(printable(f"{time.strftime('%m-%d %H:%M:%S')}  footprint {size}  {verdict}"))


def _watch(rounds: _Rounds, root: Process, every: float, seconds: float) -> None:
    stopping = Stopping()
    for _ in stopping.rounds(every, root, seconds):
        tree = None
        try:
            # A signal ends a round, unless there would then be nothing to show.
            with stopping.wait() if rounds.profile else contextlib.nullcontext():
                tree = None if rounds.profile and stopping.is_asked else rounds.fetch()
            if tree:
                rounds.take_in(tree)
        except AprofError as error:
            if not rounds.profile and not _answers(root):
                raise
            if root.is_running:
                warn(f"{error} The next round is tried all the same.")


def _answers(root: Process) -> bool:
    """Whether a process that could not be walked takes requests at all, so that a later try may succeed."""
    try:
        return any(reply.get("control") for reply in ProcessTree(root.pid).tell("status").replies.values())
    except AprofError:
        return False


def walk_repeatedly(values: Values) -> None:
    for name in filter(options.is_given, _REFUSED):
        raise OptionError(f"--every takes no --{name}: {_REFUSED[name]}.")
    every, seconds, output = values["every"], values["seconds"] or math.inf, values["output"]
    if seconds < every:
        raise OptionError(
            f"--seconds {seconds:g} leaves no time for a second round. Raise it, or lower --every."
        )
    values = {**values, "leaks": True, "holders": False}
    options.check_output(values)
    view, root = options.view_of(values), Process.of(values["pid"])
    rounds = _Rounds(root, view, file := replaceable_file(output))
    with contextlib.suppress(KeyboardInterrupt):
        _watch(rounds, root, every, seconds)
    if not rounds.profile:
        raise ControlError(f"process {root.pid} was never walked, so there is no verdict.")
    if not root.is_running:
        show_progress(f"Process {root.pid} has ended.")
    if not file:
        return deliver(rounds.profile, view, output, sys.stdout)
    try:
        deliver(rounds.profile, view, file, None, quiet=True)
    finally:
        deliver(rounds.profile, view._replace(format="text"), None, sys.stdout)
