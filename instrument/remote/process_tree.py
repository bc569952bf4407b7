"""Sends one request to a process and all its workers, while workers come and go.

Order is what keeps that exact. A new worker takes its state from its parent, so a change of state goes to
parents first. A worker that exits leaves its counts with its parent, so counts are fetched from parents last.
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator

from ..runtime.control.channel import TIMEOUT, Client, Ended, Message, NotListening
from ..runtime.counting.children import python_command_of
from ..runtime.merge.sums import merge
from ..runtime.platform.processes import Process, children_by_parent, is_heap_walker
from ..runtime.profile.notes import Code, Note
from ..runtime.profile.profile import Profile
from ..runtime.system.errors import ControlError
from . import reaching

Replies = dict[int, tuple[Message, Profile | None]]

WALK_SECONDS = 900.0
_MOST_SCANS = 5
#: A Python process has no channel for about this long as it starts, and again as it exits.
_TRANSITION_SECONDS = 1.0
_MOST_NAMED = 5


def generations(root: int) -> list[list[int]]:
    """The root, its children, theirs and so on."""
    children, found = children_by_parent(), [[root]]
    while following := [
        child
        for pid in found[-1]
        for child in children.pop(pid, ())
        if child != os.getpid() and not is_heap_walker(child)
    ]:
        found.append(following)
    return found


class ProcessTree:
    def __init__(self, root: int) -> None:
        self.root = root
        #: Why each process that is not taking part is not.
        self.absent: dict[int, ControlError] = {}

    def connect(self, pid: int, timeout: float = TIMEOUT, waits: bool = False) -> Client | None:
        """`waits` allows for a Python process that has only just begun."""
        while True:
            try:
                client = Client(pid, timeout, reaching.connect)
            except ControlError as error:
                self.absent[pid] = error
                is_early = waits and Process.of(pid).age < _TRANSITION_SECONDS and python_command_of(pid)
                if not (is_early and isinstance(error, NotListening)):
                    return None
                time.sleep(0.02)
            else:
                self.absent.pop(pid, None)
                return client

    def parents_first(self) -> Iterator[list[int]]:
        """Each generation, and then those that were born while the caller dealt with their parents."""
        seen: set[int] = set()
        for _ in range(_MOST_SCANS):
            new = [
                pids
                for generation in generations(self.root)
                if (pids := [p for p in generation if p not in seen])
            ]
            if not new:
                return
            for pids in new:
                seen.update(pids)
                yield pids

    def tell(self, command: str, **options: object) -> Replies:
        return self._ask(self.parents_first(), command, TIMEOUT, command != "status", options)

    def fetch(self, command: str, **options: object) -> Replies:
        return self._ask(reversed(generations(self.root)), command, TIMEOUT, False, options)

    def fetch_in_turn(self, command: str, **options: object) -> Replies:
        """For walks of the heap, which would need that much more memory if they were all at once."""
        singly = ([pid] for generation in reversed(generations(self.root)) for pid in generation)
        return self._ask(singly, command, WALK_SECONDS, False, options)

    def _ask(
        self, groups: Iterable[list[int]], command: str, timeout: float, waits: bool, options: Message
    ) -> Replies:
        """Sends to all of a group before waiting for any, so that they act at the same moment."""
        replies: Replies = {}
        for pids in groups:
            with contextlib.ExitStack() as connections:
                clients = []
                for pid in pids:
                    if client := self.connect(pid, timeout, waits):
                        clients.append(connections.enter_context(contextlib.closing(client)))
                        client.send(command, b"", **options)
                for client in clients:
                    try:
                        reply, profile = client.receive()
                        replies[client.pid] = reply, profile and reaching.seen_from_here(profile, client.pid)
                    except ControlError as error:
                        self.absent[client.pid] = error
        if not replies:
            raise self.chief_problem()
        return dict(sorted(replies.items(), key=lambda item: (item[0] != self.root, item[0])))

    def chief_problem(self) -> ControlError:
        """For when no process takes part. A refusal says more than a wrapper script's lack of a channel."""
        problems = [self.absent[self.root]] if self.root in self.absent else []
        problems += self.absent.values()
        return next((error for error in problems if not isinstance(error, NotListening)), problems[0])

    def profile_of(self, replies: Replies) -> Profile:
        """A worker that exited just after it answered is in its parent's reply too, and there it has more."""
        exited = {member for reply, _ in replies.values() for member in reply.get("exited", ())}
        profile = merge(
            found for reply, found in replies.values() if found and reply.get("member") not in exited
        )
        has_keeper = bool(replies.get(self.root, ({}, None))[0].get("knows_workers"))
        notes = self.notes_on_absent(has_keeper)
        if len(replies) > 1 and any(
            "on" in reply and not reply.get("knows_workers") for reply, _ in replies.values()
        ):
            notes.append(
                Code.OTHER_PROCESSES.note(
                    "The program runs an older aprof, whose workers' counts are lost when they exit."
                )
            )
        return profile.with_notes((*notes, *profile.notes))

    def notes_on_absent(self, has_keeper: bool) -> list[Note]:
        """Of a worker that has ended, a keeper has the counts or says that it lacks them."""
        notes = [
            Code.WORKER_MISSING.note(str(error))
            for error in self.absent.values()
            if not (isinstance(error, NotListening) or (has_keeper and isinstance(error, Ended)))
        ]
        if silent := self._python_without_channel():
            named = ", ".join(f"{pid} ({command})" for pid, command in list(silent.items())[:_MOST_NAMED])
            more = f" and {len(silent) - _MOST_NAMED:,} more" * (len(silent) > _MOST_NAMED)
            notes.append(
                Code.OTHER_PROCESSES.note(
                    f"Python processes without a control channel are not counted, and keep nothing for "
                    f"workers that exit: {named}{more}. Set APROF_CONTROL=1 for the whole program."
                )
            )
        return notes

    def _python_without_channel(self) -> dict[int, object]:
        silent = [pid for pid, error in self.absent.items() if isinstance(error, NotListening)]
        deadline = time.monotonic() + _TRANSITION_SECONDS
        while True:
            found: dict[int, object] = {pid: command for pid in silent if (command := python_command_of(pid))}
            for pid in list(found):
                with contextlib.suppress(ControlError):
                    reaching.connect(pid).close()
                    del found[pid]
            if not found or time.monotonic() > deadline:
                return found
            silent = list(found)
            time.sleep(0.05)

    def describe(self, replies: Replies, describe: Callable[[Message], str]) -> Iterator[str]:
        yield from (f"{pid}: {describe(reply)}" for pid, (reply, _) in replies.items())
        yield from (
            f"{pid}: no answer: {str(error).partition('. ')[0].rstrip('.')}"
            if Process.of(pid).is_running
            else f"{pid}: exited"
            for pid, error in self.absent.items()
        )
