"""Sends one request to a process and all its workers, and keeps track of which answered."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..runtime.control.channel import Client
from ..runtime.errors import ControlError
from ..runtime.model.merging import merge
from ..runtime.model.notes import Code
from ..runtime.model.profile import Profile

Replies = dict[int, tuple[dict[str, Any], Profile | None]]


def with_descendants(root: int) -> list[int]:
    children: defaultdict[int, list[int]] = defaultdict(list)
    for pid in sorted(map(int, filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else ()))):
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stat:
            after_name = stat.read().rpartition(b")")[2]  # the name can hold anything
            state, parent = after_name.split()[:2]
            if state != b"Z" and pid != os.getpid():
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
        replies = {}
        for pid, client in list(self._clients.items()):
            try:
                replies[pid] = client.receive()
            except ControlError as error:
                self.absent[pid] = str(error)
                self._lost.append(pid)
                self._clients.pop(pid).close()
        if not replies:
            raise ControlError(self.absent[self._lost[0] if self._lost else self._root])
        return replies

    def profile_of(self, replies: Replies) -> Profile:
        profile = merge(profile for _, profile in replies.values() if profile)
        late = [pid for pid in with_descendants(self._root) if pid not in self._known]
        notes = [
            *(self.absent[pid] for pid in self._lost),
            *(f"process {pid} started after the recording did, and is not in it." for pid in late),
        ]
        return profile.with_notes((*map(Code.WORKER_MISSING.note, notes), *profile.notes))

    def describe_replies(self, replies: Replies, describe: Callable[[dict[str, Any]], str]) -> Iterator[str]:
        yield from (f"{pid}: {describe(reply)}" for pid, (reply, _) in replies.items())
        yield from (
            f"{pid}: no answer: {reason.partition('. ')[0].rstrip('.')}"
            for pid, reason in self.absent.items()
        )

    def close(self) -> None:
        for client in self._clients.values():
            client.close()
