"""Records a process and its workers for a while. Workers that start join in, and those that exit hand in."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..runtime.control.channel import TIMEOUT, Client, Ended, Message
from ..runtime.merge.roster import Gap
from ..runtime.platform import sockets
from ..runtime.platform.processes import block_signals, generations
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, ControlError
from .process_tree import WALK_SECONDS, ProcessTree, cause_of

#: Seconds between readings. They start close together, for a process that is about to die.
_FIRST_PAUSE, _USUAL_PAUSE, _LONG_PAUSE = 0.1, 1.0, 5.0
#: The pause after a reading, or a search for new workers, is this many times as long as that took. So these
#: take about 3% of the time.
_PAUSE_PER_SECOND = 30
#: Reading many rows is real work for the program, so each row allows a pause that much above the long one.
_PAUSE_PER_ROW = 0.001
#: A new worker counts from its start in any case. Finding it only adds readings, so that need not be quick.
_SCAN_PAUSE = 0.25
#: The last words of workers that exit are kept only up to this many, since a recording may see thousands.
_MAX_REPLIES = 64


def _pause(recorded_for: float, took: float, rows: int) -> float:
    """Returns the time until the next reading. A slow answer with few rows only waited for the GIL."""
    for_cost = min(took * _PAUSE_PER_SECOND, _LONG_PAUSE + rows * _PAUSE_PER_ROW)
    return max(min(max(recorded_for / 4, _FIRST_PAUSE), _USUAL_PAUSE), for_cost)


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    """Delays Ctrl-C, which would leave a message half sent or half read."""
    before = block_signals([signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        block_signals(before)


@dataclass
class _Member:
    """A process that the recorder is connected to."""

    client: Client
    #: When it was asked, while it owes an answer.
    asked: float | None
    #: Whether it was found after the recording had begun.
    is_late: bool
    #: Its key in the roster, from its first answer on.
    key: str = ""
    #: When to take the next reading, and how far into the recording the last was.
    due: float = math.inf
    read_at: float | None = None

    def ask(self, action: str) -> None:
        self.client.send(action)
        self.asked, self.due = time.monotonic(), math.inf


class RemoteRecorder:
    """Holds one connection to each process. Closing them, or dying, ends the recording."""

    def __init__(self, root: int, action: str, seconds: float, request: Message) -> None:
        self.tree = ProcessTree(root)
        self._action, self._seconds = action, seconds
        self._request = {**request, "token": os.urandom(8).hex()}
        may_walk = (
            request.get("holders") or request.get("leaks") or request.get("measure") in ("live", "peak")
        )
        self._timeout = WALK_SECONDS if may_walk else TIMEOUT
        self._members: dict[int, _Member] = {}
        self._gone: set[int] = set()
        self._began = self._next_scan = time.monotonic()

    def begin(self) -> int:
        """Starts the recording, and returns how many processes take part."""
        for pids in self.tree.attach().parents_first():
            self._invite(pids, is_late=False)
            self._await_answers()
        if not self._members and not self.tree.replies:
            raise self.tree.chief_problem()
        self._began = time.monotonic()
        return len(self._members)

    def _invite(self, pids: list[int], is_late: bool) -> None:
        seconds = max(self._began + self._seconds - time.monotonic(), 0.01) if is_late else self._seconds
        for pid in pids:
            is_new = pid not in self._members and pid not in self._gone
            if is_new and (client := self.tree.connect(pid, self._timeout, waits=not is_late)):
                self._members[pid] = _Member(client, time.monotonic(), is_late)
                client.send(self._action, b"", seconds=seconds, root=self.tree.root, **self._request)

    def _scan(self) -> None:
        began = time.monotonic()
        pids = [pid for generation in generations(self.tree.root) for pid in generation]
        self._gone.intersection_update(pids)  # a PID may be used again
        self._invite(pids, is_late=True)
        silent = (pid for pid in pids if pid not in self._members and pid not in self._gone)
        self._invite(self.tree.attach_to(silent, is_late=True), is_late=True)
        now = time.monotonic()
        self._next_scan = now + min(max((now - began) * _PAUSE_PER_SECOND, _SCAN_PAUSE), _LONG_PAUSE)

    def follow(self, seconds: float = math.inf, takes_readings: bool = True) -> bool:
        """Waits, and reads now and then in case a process dies. Returns whether there is more to wait for."""
        until = min(self._began + self._seconds, time.monotonic() + seconds)
        while self._members and (now := time.monotonic()) < until:
            with _signals_put_off():
                if now >= self._next_scan:
                    self._scan()
                for member in self._members.values():
                    if takes_readings and member.due <= now:
                        member.ask("read")
            due = (member.due for member in self._members.values() if takes_readings)
            self._receive_any(min(until, self._next_scan, *due) - time.monotonic())
        return bool(self._members) and time.monotonic() < self._began + self._seconds

    def _receive_any(self, seconds: float) -> None:
        ready = sockets.wait_for([member.client.fileno() for member in self._members.values()], (), seconds)
        for pid, member in list(self._members.items()):
            is_ready = member.client.fileno() in ready
            while is_ready:
                with _signals_put_off():
                    self._receive(pid, member)
                is_ready = pid in self._members and member.client.has_unread

    def _await_answers(self) -> None:
        while owing := {pid: one.asked for pid, one in self._members.items() if one.asked is not None}:
            pid = min(owing, key=owing.__getitem__)
            self._receive_any(remaining := owing[pid] + self._timeout - time.monotonic())
            if remaining <= 0 and pid in self._members and self._members[pid].asked is not None:
                self._lose(pid, ControlError(f"process {pid} did not answer in time. It may be stopped."))

    def _receive(self, pid: int, member: _Member) -> None:
        try:
            reply = self.tree.receive(member.client)
        except AprofError as error:
            return self._lose(pid, error)
        now = time.monotonic()
        took, member.asked = now - (member.asked or now), None
        if member.key:
            member.read_at = now - self._began
            member.due = now + _pause(member.read_at, took, reply["rows"])
        else:
            member.key, member.due = reply["key"], now + _FIRST_PAUSE
            if member.is_late and not reply.get("was_running"):
                why = "Its parent did not answer as it started."
                is_told = self.tree.has_root and pid not in self.tree.attached
                why = why if is_told else "Set APROF_CONTROL=1 for the whole program."
                self.tree.roster.report(Gap.JOINED_LATE, f"{pid} (from {now - self._began:.1f} s on)", why)
        if reply.get("is_final"):
            self._drop(pid, reply)
        self.tree.roster.compact()

    def _drop(self, pid: int, last_word: Message | None) -> None:
        self._members.pop(pid).client.close()
        self._gone.add(pid)
        if last_word and (len(self.tree.replies) < _MAX_REPLIES or not last_word.get("is_exiting")):
            self.tree.replies[pid] = last_word

    def _lose(self, pid: int, error: AprofError) -> None:
        member, roster = self._members[pid], self.tree.roster
        self._drop(pid, {"error": str(error)} if member.key else None)
        if not member.key:
            self.tree.absent[pid] = error
        elif member.read_at is None:
            roster.report(Gap.NO_ANSWER, pid, cause_of(error, pid))
        else:
            self.tree.keep_walks(pid, member.key)
            gap = Gap.ROOT_LOST if pid == self.tree.root else Gap.WORKER_LOST
            roster.report(gap, f"{pid} (last read {member.read_at:.1f} s in)", cause_of(error, pid))
            if isinstance(error, Ended):  # one that only fell silent may still hold its memory
                roster.change(member.key, ended_ns=time.time_ns())

    def _ask_each(self, action: str, pids: Iterable[int]) -> None:
        for pid in self._members.keys() & pids:
            self._members[pid].ask(action)
        self._await_answers()

    def so_far(self) -> Profile:
        self._await_answers()
        self._ask_each("read", self._members)
        return replace(self.tree.profile(is_final=False), is_window=True)

    def finish(self) -> Profile:
        """Ends children first, so that a parent still takes in the counts of one that exits meanwhile."""
        for _ in range(2):  # the second time for workers that started during the first
            with _signals_put_off():
                self._scan()
            self._await_answers()
            descendants = generations(self.tree.root)[1:]
            orphans = self._members.keys() - {self.tree.root}.union(*descendants)
            for pids in (orphans, *reversed(descendants)):
                self._ask_each("finish", pids)
            if self.tree.root not in self._members:
                break
        self._ask_each("finish", self._members)
        if not self.tree.roster.has_counts:
            errors = [reply["error"] for reply in self.tree.replies.values() if "error" in reply]
            raise ControlError(errors[0]) if errors else self.tree.chief_problem()
        return replace(self.tree.profile(), is_window=True)

    def close(self) -> None:
        for member in self._members.values():
            member.client.close()
