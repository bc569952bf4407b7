"""Keeps the counts of descendants that have exited, and notices those that died without handing any over."""

from collections.abc import Callable

from ..merge.roster import Gap, Roster
from ..platform.processes import Process

#: In place of a recording's token: what has been counted since `start`, which `dump` gives.
SNAPSHOT = ""
#: Dead workers are also looked for once so many have joined, in case no client ever asks.
_CHECK_EVERY = 256
_REMEDY = (
    "Let workers exit, as a pool's close() and join() do. Only the file of `aprof --enable -o FILE` keeps a "
    "killed worker's counts."
)


class WorkerRegistry:
    """The descendants that take part in one recording, or in the snapshot."""

    def __init__(self, read_messages: Callable[[], None]) -> None:
        """`read_messages` takes in what workers have sent and this process has yet to read."""
        self._read_messages = read_messages
        self._counting: dict[str, Process] = {}
        self._exited = Roster()

    @property
    def has_workers(self) -> bool:
        return bool(self._counting or self._exited)

    def join(self, key: str, process: Process) -> None:
        if len(self._counting) % _CHECK_EVERY == _CHECK_EVERY - 1:
            self._notice_deaths()
        self._counting[key] = process
        self._exited.remove(key)  # it is there if it left for an exec, which then failed

    def leave(self, key: str, roster: bytes) -> None:
        """Without a roster, the worker has no counts, or gives them to the client itself."""
        if roster:
            self._exited.update(Roster.from_bytes(roster))
        self._counting.pop(key, None)
        self._exited.compact()

    def reset(self, is_on: bool) -> None:
        self._exited = Roster()
        self._counting = {key: one for key, one in self._counting.items() if is_on and one.is_running}

    def exited(self, forget: bool) -> Roster:
        """Returns a roster of the workers that have exited or died."""
        self._notice_deaths()
        found = Roster()
        found.update(self._exited)
        if forget:
            self._exited = Roster()
        return found

    def _notice_deaths(self) -> None:
        ended = [key for key, process in list(self._counting.items()) if not process.is_running]
        if ended:
            self._read_messages()  # one of them may have left properly a moment ago
        for key in ended:
            if process := self._counting.pop(key, None):
                self._exited.report(Gap.DIED_UNCOUNTED, process.pid, _REMEDY)
        self._exited.compact()
