"""Sends one request to a process and all its workers, and keeps track of which answered."""

import contextlib
import math
import os
import select
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..runtime.control.channel import Client
from ..runtime.errors import ControlError
from ..runtime.model.merging import merge
from ..runtime.model.notes import Code, Note
from ..runtime.model.profile import Profile
from ..runtime.processes import is_heap_walker

Replies = dict[int, tuple[dict[str, Any], Profile | None]]

#: Seconds between readings of a recording. They start close together, for a process that is about to die.
_FIRST_PAUSE, _USUAL_PAUSE, _LONG_PAUSE = 0.1, 1.0, 5.0
#: A process gets this many times as long as a reading took, before the next.
_PAUSE_PER_SECOND = 30
_PAUSE_PER_ROW = 0.001
_WALK_SECONDS = 900.0


def _pause(recorded_for: float, took: float, rows: int) -> float:
    """A slow answer with few rows only waited for the GIL, so it is no reason for a very long pause."""
    for_cost = min(took * _PAUSE_PER_SECOND, _LONG_PAUSE + rows * _PAUSE_PER_ROW)
    return max(min(max(recorded_for / 4, _FIRST_PAUSE), _USUAL_PAUSE), for_cost)


@contextlib.contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """It would leave a message half sent or half read."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def with_descendants(root: int) -> list[int]:
    children: defaultdict[int, list[int]] = defaultdict(list)
    for pid in sorted(map(int, filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()))):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stat:
            after_name = stat.read().rpartition(b")")[2]  # the name can hold anything
            state, parent = after_name.split()[:2]
            if state != b"Z" and pid != os.getpid() and not is_heap_walker(pid):
                children[int(parent)].append(pid)
    tree = [root]
    for pid in tree:
        tree += children[pid]
    return tree


class ProcessTree:
    """One connection to each process. Closing them, or dying, ends whatever they were asked to record."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._clients: dict[int, Client] = {}
        #: Why each process that is not taking part is not.
        self.absent: dict[int, str] = {}
        self._lost: list[int] = []
        #: Each process's last reading of a recording, and when those that owe one were asked.
        self._latest: Replies = {}
        self._asked: dict[int, float] = {}
        for pid in with_descendants(root):
            try:
                self._clients[pid] = Client(pid)
            except ControlError as error:
                self.absent[pid] = str(error)
        self._known = {*self._clients, *self.absent}

    def ask(self, command: str, **options: object) -> Replies:
        """Sends to all before waiting for any, so that they act at the same moment."""
        for client in self._clients.values():
            client.send(command, **options)
        replies = {pid: reply for pid in list(self._clients) if (reply := self._receive(pid))}
        self._check_any(replies)
        return replies

    def __len__(self) -> int:
        return len(self._clients)

    def allow_for_walks(self) -> None:
        for client in self._clients.values():
            client.set_timeout(_WALK_SECONDS)

    def ask_in_turn(self, command: str, **options: object) -> Replies:
        """For walks of the heap, which would need that much more memory if they were all at once."""
        replies = {}
        for pid in list(self._clients):
            self._clients[pid].close()  # a process does not wait long for a request
            with contextlib.suppress(ControlError):  # `_receive` then notes that it has ended
                self._clients[pid] = Client(pid, _WALK_SECONDS)
            self._clients[pid].send(command, **options)
            if reply := self._receive(pid):
                replies[pid] = reply
        self._check_any(replies)
        return replies

    def _check_any(self, replies: Replies) -> None:
        if not replies and not self._latest:
            raise ControlError(self.absent[self._lost[0] if self._lost else self._root])

    def _receive(self, pid: int) -> tuple[dict[str, Any], Profile | None] | None:
        try:
            return self._clients[pid].receive()
        except ControlError as error:
            self.absent[pid] = str(error)
            self._lost.append(pid)
            self._clients.pop(pid).close()
            return None

    def follow(self, seconds: float) -> None:
        """Waits for a recording, and reads it now and then in case a process dies. Ends early if all do."""
        began = time.monotonic()
        due = dict.fromkeys(self._clients, began + _FIRST_PAUSE)
        while self._clients and (now := time.monotonic()) < began + seconds:
            waiter = select.poll()
            for pid, client in self._clients.items():
                if due[pid] <= now:
                    with _ctrl_c_put_off():
                        client.send("read")
                        self._asked[pid], due[pid] = now, math.inf
                waiter.register(client, select.POLLIN)
            wake = min(began + seconds, now + _LONG_PAUSE, *(due[pid] for pid in self._clients))
            ready = dict(waiter.poll((wake - now) * 1000))
            for pid in [pid for pid, client in self._clients.items() if client.fileno() in ready]:
                with _ctrl_c_put_off():
                    took = time.monotonic() - self._asked.get(pid, now)
                    rows = self._take_reading(pid)
                due[pid] = time.monotonic() + _pause(now - began, took, rows)

    def _take_reading(self, pid: int) -> int:
        """Returns its number of rows."""
        self._asked.pop(pid, None)
        if (reply := self._receive(pid)) and reply[1]:
            self._latest[pid] = reply
            return len(reply[1].rows)
        return 0

    def finish(self) -> Replies:
        """Ends a recording. Only those that are still alive reply; `profile_of` adds what the others left."""
        for pid in list(self._asked):
            self._take_reading(pid)
        return self.ask("finish")

    def profile_of(self, replies: Replies) -> Profile:
        profile = merge(profile for _, profile in (self._latest | replies).values() if profile)
        late = [pid for pid in with_descendants(self._root) if pid not in self._known]
        notes = [
            *map(self._note_on_lost, self._lost),
            *(
                Code.WORKER_MISSING.note(f"process {pid} started after the recording did, and is not in it.")
                for pid in late
            ),
        ]
        return profile.with_notes((*notes, *profile.notes))

    def _note_on_lost(self, pid: int) -> Note:
        _, last = self._latest.get(pid, ({}, None))
        if not last:
            return Code.WORKER_MISSING.note(self.absent[pid])
        return (Code.UNFINISHED if pid == self._root else Code.WORKER_MISSING).note(
            f"{self.absent[pid]} It is counted up to its last reading, {last.elapsed:.1f} s in."
        )

    def describe_replies(self, replies: Replies, describe: Callable[[dict[str, Any]], str]) -> Iterator[str]:
        yield from (f"{pid}: {describe(reply)}" for pid, (reply, _) in replies.items())
        yield from (
            f"{pid}: no answer: {reason.partition('. ')[0].rstrip('.')}"
            for pid, reason in self.absent.items()
        )

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
