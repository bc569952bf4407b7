"""Records a process and its workers for a while. Workers that start join in, and those that exit hand in."""

import contextlib
import math
import os
import select
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ..runtime.control.channel import TIMEOUT, Client, Message
from ..runtime.merge.sums import Sum, merge
from ..runtime.profile.notes import Code, Note
from ..runtime.profile.profile import Profile
from ..runtime.system.errors import ControlError
from . import reaching
from .process_tree import WALK_SECONDS, ProcessTree, Replies, generations

#: Seconds between readings. They start close together, for a process that is about to die.
_FIRST_PAUSE, _USUAL_PAUSE, _LONG_PAUSE = 0.1, 1.0, 5.0
#: The pause after a reading, or a search for new workers, is this many times as long as that took.
_PAUSE_PER_SECOND = 30
_PAUSE_PER_ROW = 0.001
_SCAN_PAUSE = 0.25
_MOST_LISTED = 64


def _pause(recorded_for: float, took: float, rows: int) -> float:
    """A slow answer with few rows only waited for the GIL, so it is no reason for a very long pause."""
    for_cost = min(took * _PAUSE_PER_SECOND, _LONG_PAUSE + rows * _PAUSE_PER_ROW)
    return max(min(max(recorded_for / 4, _FIRST_PAUSE), _USUAL_PAUSE), for_cost)


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    """An interruption would leave a message half sent or half read."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@dataclass
class _Member:
    client: Client
    #: When it was asked, while it owes an answer.
    asked: float | None
    #: Whether it was found after the recording had begun.
    is_late: bool
    has_begun: bool = False
    is_finishing: bool = False
    due: float = math.inf
    reply: Message = field(default_factory=dict)
    latest: Profile | None = None


class RemoteRecording:
    """One connection to each process. Closing them, or dying, ends the recording."""

    def __init__(self, root: int, command: str, seconds: float, request: Message) -> None:
        self.tree = ProcessTree(root)
        self._command, self._seconds = command, seconds
        self._request = {**request, "token": os.urandom(8).hex()}
        self._timeout = WALK_SECONDS if request.get("holders") or request.get("leaks") else TIMEOUT
        self._members: dict[int, _Member] = {}
        self._gone: set[int] = set()
        self._began = self._next_scan = time.monotonic()
        self._has_keeper = False
        #: The root's last profile, which heads the sum, and those of the others that have ended.
        self._root: list[Profile] = []
        self._ended, self._has_ended = Sum(), False
        self._notes: list[Note] = []
        self.replies: Replies = {}
        #: The positions, among --include and --exclude, of the patterns that no process has matched.
        self.unmatched: set[int] | None = None

    def begin(self) -> int:
        """Returns how many processes take part."""
        for pids in self.tree.parents_first():
            self._invite(pids, is_late=False)
            self._settle()
        if not self._members and not self.replies:
            raise self.tree.chief_problem()
        self._began = time.monotonic()
        return len(self._members)

    def _invite(self, pids: list[int], is_late: bool) -> None:
        seconds = max(self._began + self._seconds - time.monotonic(), 0.01) if is_late else self._seconds
        for pid in pids:
            is_new = pid not in self._members and pid not in self._gone
            if is_new and (client := self.tree.connect(pid, self._timeout, waits=not is_late)):
                self._members[pid] = _Member(client, time.monotonic(), is_late)
                client.send(self._command, b"", seconds=seconds, root=self.tree.root, **self._request)

    def _scan(self) -> None:
        began = time.monotonic()
        pids = [pid for generation in generations(self.tree.root) for pid in generation]
        self._gone.intersection_update(pids)  # a PID may be used again
        self._invite(pids, is_late=True)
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
                        self._ask(member, "read")
            due = (member.due for member in self._members.values() if takes_readings)
            self._take_in(min(until, self._next_scan, *due) - time.monotonic())
        return bool(self._members) and time.monotonic() < self._began + self._seconds

    @staticmethod
    def _ask(member: _Member, command: str) -> None:
        member.client.send(command)
        member.asked, member.due, member.is_finishing = time.monotonic(), math.inf, command == "finish"

    def _take_in(self, seconds: float) -> None:
        waiter = select.poll()
        for member in self._members.values():
            waiter.register(member.client, select.POLLIN)
        ready = dict(waiter.poll(max(seconds, 0) * 1000))
        for pid, member in list(self._members.items()):
            is_ready = member.client.fileno() in ready
            while is_ready:
                with _signals_put_off():
                    self._receive(pid, member)
                is_ready = pid in self._members and member.client.has_unread

    def _settle(self) -> None:
        """Waits for every answer that is owed."""
        while owing := {pid: one.asked for pid, one in self._members.items() if one.asked is not None}:
            pid = min(owing, key=owing.__getitem__)
            self._take_in(remaining := owing[pid] + self._timeout - time.monotonic())
            if remaining <= 0 and pid in self._members and self._members[pid].asked is not None:
                self._lose(pid, ControlError(f"process {pid} did not answer in time. It may be stopped."))

    def _receive(self, pid: int, member: _Member) -> None:
        try:
            reply, profile = member.client.receive()
        except ControlError as error:
            return self._lose(pid, error)
        if reply.get("from_worker"):
            return self._add(None, profile)
        now = time.monotonic()
        took, member.asked, member.reply = now - (member.asked or now), None, reply
        member.latest = reaching.seen_from_here(profile, pid) if profile else member.latest
        member.due = now + (_pause(now - self._began, took, len(profile.rows)) if profile else _FIRST_PAUSE)
        if not member.has_begun:
            member.has_begun = True
            self._has_keeper |= pid == self.tree.root and bool(reply.get("knows_workers"))
            if member.is_late and not reply.get("was_running"):
                why = (
                    "Its parent did not answer as it started."
                    if self._has_keeper
                    else "Set APROF_CONTROL=1 for the whole program."
                )
                self._notes.append(
                    Code.WORKER_MISSING.note(
                        f"process {pid} started after the recording did, and is in it only from "
                        f"{now - self._began:.1f} s on. {why}"
                    )
                )
        elif reply.get("is_final") or member.is_finishing:
            unmatched = set(reply.get("unmatched", ()))
            self.unmatched = unmatched if self.unmatched is None else self.unmatched & unmatched
            if len(self.replies) < _MOST_LISTED or not reply.get("is_exiting"):
                self.replies[pid] = reply, None
            self._drop(pid)

    def _drop(self, pid: int) -> None:
        member = self._members.pop(pid)
        member.client.close()
        self._gone.add(pid)
        self._add(pid, member.latest)

    def _add(self, pid: int | None, profile: Profile | None) -> None:
        if profile and not profile.started_ns and not profile.rows:
            self._notes += profile.notes
        elif profile and pid == self.tree.root:
            self._root.append(profile)
        elif profile:
            self._ended.add(profile)
            self._has_ended = True

    def _lose(self, pid: int, error: ControlError) -> None:
        member = self._members[pid]
        self._drop(pid)
        if not member.has_begun:
            self.tree.absent[pid] = error
            return
        last = member.latest
        code = Code.UNFINISHED if last and pid == self.tree.root else Code.WORKER_MISSING
        rest = f" It is counted up to its last reading, {last.elapsed:.1f} s in." if last else ""
        self._notes.append(code.note(f"{error}{rest}"))
        self.replies[pid] = {"error": str(error)}, None

    def so_far(self) -> Profile:
        self._settle()
        for member in self._members.values():
            self._ask(member, "read")
        self._settle()
        return self._sum([])

    def finish(self) -> Profile:
        """Children end first, so that a parent still takes in the counts of one that exits meanwhile."""
        with _signals_put_off():
            self._scan()
        self._settle()
        depths = {pid: depth for depth, pids in enumerate(generations(self.tree.root)) for pid in pids}
        for depth in range(max(depths.values()) + 1, -1, -1):
            for pid, member in self._members.items():
                if depths.get(pid, depth) == depth:
                    self._ask(member, "finish")
            self._settle()
            if depth == 1 and self.tree.root in self._members:
                self._finish_newcomers()
        if not (self._root or self._has_ended):
            raise (
                ControlError(self._notes[0].text.partition(": ")[2])
                if self._notes
                else self.tree.chief_problem()
            )
        return self._sum(self.tree.notes_on_absent(self._has_keeper))

    def _finish_newcomers(self) -> None:
        self._scan()
        self._settle()
        for pid, member in self._members.items():
            if pid != self.tree.root:
                self._ask(member, "finish")
        self._settle()

    def _sum(self, notes: list[Note]) -> Profile:
        running = [member.latest for member in self._members.values() if member.latest]
        profile = merge([*self._root, *running, *([self._ended.profile()] if self._has_ended else [])])
        return replace(profile, is_window=True).with_notes((*self._notes, *notes, *profile.notes))

    def close(self) -> None:
        for member in self._members.values():
            member.client.close()
