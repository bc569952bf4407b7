"""Sends one request to a process and all its workers, while workers come and go.

Order is what keeps that exact. A new worker takes its state from its parent, so a change of state goes to
parents first. A worker that exits leaves its counts with its parent, so counts are fetched from parents last.
"""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator

from ..runtime.control.channel import TIMEOUT, Client, Ended, Message, NotListening
from ..runtime.counting.children import python_command_of
from ..runtime.merge.roster import Gap, Roster
from ..runtime.platform import namespaces
from ..runtime.platform.processes import Process, generations, own_pid_of
from ..runtime.platform.sockets import Socket
from ..runtime.profile import Profile
from ..runtime.readout.packed_walks import with_walks
from ..runtime.system import optional_core
from ..runtime.system.errors import AprofError, ControlError, warn
from . import outside_view

#: How long to wait for a walk of the heap, which is slow for a large one and may have to wait its turn.
WALK_SECONDS = 900.0
#: A program may start workers without end. Those born after this many searches ask their parents instead.
_MAX_SCANS = 5
#: A Python process has no channel for about this long as it starts, and again as it exits.
_TRANSITION_SECONDS = 1.0
#: How long a process gets to say whether it has opted in. A slow one is taken to have.
_PROBE_SECONDS = 2.0
#: If more workers than this exit during a command, they get one line, so that its report stays in view.
_MAX_EXITED = 4
#: When and why attaching to a process failed. A command that goes on tries again after so many seconds.
_refusals: dict[Process, tuple[float, AprofError]] = {}
_RETRY_SECONDS = 60.0


def _refusal_of(pid: int) -> AprofError | None:
    refusal = _refusals.get(process := Process.of(pid))
    return refusal[1] if refusal and process.is_running else None


def _connect(pid: int) -> Socket | None:
    try:
        return namespaces.connect(pid)
    except namespaces.OutOfReach as error:
        words = sys.argv[1:] or ["status", str(pid)]
        inside = shlex.join(str(own_pid_of(pid)) if word == str(pid) else word for word in words)
        as_root = f"Run `sudo aprof {shlex.join(words)}`" if os.geteuid() else "Give this one CAP_SYS_ADMIN"
        raise ControlError(
            f"process {pid} listens in another network namespace, which this process may not enter "
            f"({error.strerror}). {as_root}, or run `aprof {inside}` inside its container, as with "
            "`docker exec` or `kubectl exec`."
        ) from None


def cause_of(error: AprofError, pid: int) -> str:
    """Returns an error's text without the process that it begins with, which a roster names by itself."""
    return str(error).removeprefix(f"process {pid} ")


class ProcessTree:
    """Serves one command, and gathers what the processes answer."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.roster = Roster()
        #: By PID: the last word of each process, and why each other one is not taking part.
        self.replies: dict[int, Message] = {}
        self.absent: dict[int, AprofError] = {}
        self.attached: list[int] = []
        self._root_key = ""
        #: By PID, the walks that came with readings. A process's last reply has them all again.
        self._walks: dict[int, bytes] = {}

    @property
    def has_root(self) -> bool:
        """Whether the root has answered. It then accounts for the workers that exit."""
        return bool(self._root_key)

    def connect(self, pid: int, timeout: float = TIMEOUT, waits: bool = False) -> Client | None:
        """Returns None, and notes why, if that fails. `waits` allows for a Python that has just begun."""
        while True:
            try:
                client = Client(pid, timeout, _connect)
            except ControlError as error:
                self.absent[pid] = (isinstance(error, NotListening) and _refusal_of(pid)) or error
                is_early = waits and isinstance(error, NotListening) and python_command_of(pid)
                if not (is_early and Process.of(pid).age < _TRANSITION_SECONDS):
                    return None
                time.sleep(0.02)
            else:
                self.absent.pop(pid, None)
                return client

    def _has_opted_in(self, pid: int, is_late: bool) -> bool:
        """A launched program's worker may listen without that. One that cannot be asked is left as it is."""
        if not (client := self.connect(pid, _PROBE_SECONDS, waits=not is_late)):
            return not isinstance(self.absent.pop(pid), NotListening)
        with contextlib.closing(client), contextlib.suppress(ControlError):
            client.send("status")
            return is_late or bool(client.receive()[0].get("control"))
        return True

    def attach_to(self, pids: Iterable[int], is_late: bool = False) -> list[int]:
        """Attaches to those that did not opt in, and returns them. `is_late` skips any that is starting."""
        now = time.monotonic()
        for one, (when, _) in list(_refusals.items()):
            if now > when + _RETRY_SECONDS:
                _refusals.pop(one, None)
        new = [one for one in map(Process.of, pids) if one not in _refusals and one.pid not in self.attached]
        new = [one for one in new if not is_late or one.age > _TRANSITION_SECONDS]
        if not (silent := [one for one in new if not self._has_opted_in(one.pid, is_late)]):
            return []
        optional_core.require()
        from ..attach.attachment import attach

        outcomes = attach([one.pid for one in silent])
        _refusals.update({one: (time.monotonic(), error) for one in silent if (error := outcomes[one.pid])})
        self.attached += (attached := [pid for pid, error in outcomes.items() if not error])
        return attached

    def attach(self) -> "ProcessTree":
        """Attaches to parents first, so that the workers which they fork from then on have a channel too."""
        if attached := [pid for pids in self.parents_first() for pid in self.attach_to(pids)]:
            more = f" and {len(attached) - 1:,} more" if attached[1:] else ""
            each = " in each" if more else ""
            warn(f"attached to process {attached[0]}{more}, which had not opted in. That takes ~15 MB{each}.")
        return self

    def receive(self, client: Client) -> Message:
        """Returns the process's next reply, and enters the counts that came with it in the roster."""
        reply, data = client.receive()
        if data:
            self.roster.update(Roster.from_bytes(data))
            self.roster.change(reply["key"], pid=client.pid)
        if size := reply.get("walks"):
            self._walks[client.pid] = self._walks.get(client.pid, b"") + data[-size:]
        elif reply.get("is_final"):
            self._walks.pop(client.pid, None)
        if reply.get("has_pieces"):
            self.keep_walks(client.pid, reply["key"])
        if client.pid == self.root:
            self._root_key = reply["key"]
        return reply

    def keep_walks(self, pid: int, key: str) -> None:
        """Adds the walks that a process has sent in pieces to its last reading."""
        if pieces := self._walks.pop(pid, b""):
            self.roster.amend(key, lambda profile: with_walks(profile, pieces))

    def parents_first(self) -> Iterator[list[int]]:
        """Yields each generation, and then those that were born while the caller dealt with their parents."""
        seen: set[int] = set()
        for _ in range(_MAX_SCANS):
            unseen = ([pid for pid in generation if pid not in seen] for generation in generations(self.root))
            if not (new := list(filter(None, unseen))):
                return
            for pids in new:
                seen.update(pids)
                yield pids

    def tell(self, action: str, **options: object) -> "ProcessTree":
        """Sends a request to parents first."""
        if action == "start":
            self.attach()
        return self._ask(self.parents_first(), action, TIMEOUT, action != "status", options)

    def fetch(self, action: str, holders: bool = False) -> "ProcessTree":
        """Sends a request to parents last. Each walk for `holders` takes memory, so those come one by one."""
        if action == "heap":
            self.attach()
        groups = list(reversed(generations(self.root)))
        groups = [[pid] for pids in groups for pid in pids] if holders else groups
        return self._ask(
            groups,
            action,
            WALK_SECONDS if holders else TIMEOUT,
            False,
            {"holders": holders, "takes_pieces": True},
        )

    def _ask(
        self, groups: Iterable[list[int]], action: str, timeout: float, waits: bool, options: Message
    ) -> "ProcessTree":
        """Sends to all of a group before waiting for any, so that they act at the same moment."""
        for pids in groups:
            with contextlib.ExitStack() as connections:
                clients = []
                for pid in pids:
                    if client := self.connect(pid, timeout, waits):
                        clients.append(connections.enter_context(contextlib.closing(client)))
                        client.send(action, b"", **options)
                for client in clients:
                    try:
                        self.replies[client.pid] = self.receive(client)
                    except AprofError as error:
                        self.absent[client.pid] = error
        if not self.replies:
            raise self.chief_problem()
        return self

    def chief_problem(self) -> AprofError:
        """Returns why no process takes part. A refusal says more than a wrapper's lack of a channel."""
        problems = [self.absent[pid] for pid in sorted(self.absent, key=self.root.__ne__)]
        chief = next((error for error in problems if not isinstance(error, NotListening)), problems[0])
        if chief not in map(_refusal_of, self.absent):
            return chief
        pids = [pid for generation in generations(self.root) for pid in generation]
        return ControlError(f"{chief}\n\n{outside_view.table(pids)}")

    @property
    def has_counted(self) -> bool:
        return any(reply.get("was_on") for reply in self.replies.values())

    @property
    def unmatched(self) -> set[int]:
        """The positions, among --include and --exclude, of the patterns that no process has matched."""
        each = [set(reply["unmatched"]) for reply in self.replies.values() if "unmatched" in reply]
        return set.intersection(*each) if each else set()

    def profile(self, is_final: bool = True) -> Profile:
        """Returns the sum. A final one also names the processes that took no part, which can be slow."""
        if is_final:
            for pid, error in self.absent.items():
                if not (isinstance(error, NotListening) or (self.has_root and isinstance(error, Ended))):
                    size = f" ({outside_view.in_words(pid)})" if error is _refusal_of(pid) else ""
                    self.roster.report(Gap.NO_ANSWER, f"{pid}{size}", cause_of(error, pid))
            for pid, command in self._python_without_channel().items():
                self.roster.report(Gap.NO_CHANNEL, f"{pid} ({command})")
        # The root may be a shell script. The oldest process then gives the sum its command.
        oldest = self.replies[min(self.replies)].get("key", "") if self.replies else ""
        return self.roster.profile(first=self._root_key or oldest)

    def _python_without_channel(self) -> dict[int, object]:
        silent = [pid for pid, error in self.absent.items() if isinstance(error, NotListening)]
        deadline = time.monotonic() + _TRANSITION_SECONDS
        while True:
            found: dict[int, object] = {pid: command for pid in silent if (command := python_command_of(pid))}
            for pid in list(found):
                with contextlib.suppress(ControlError):
                    Client(pid, connect=_connect).close()
                    del found[pid]
            if not found or time.monotonic() > deadline:
                return found
            silent = list(found)
            time.sleep(0.05)

    def describe(self, describe: Callable[[Message], str]) -> Iterator[str]:
        """Yields a line for each process: what `describe` makes of its reply, or why there is none."""
        exited = {pid for pid, reply in self.replies.items() if reply.get("is_exiting")}
        exited |= {pid for pid in self.absent if not Process.of(pid).is_running}
        unlisted = exited - {self.root} if len(exited) > _MAX_EXITED else set()
        for pid in sorted(self.replies.keys() - unlisted, key=lambda pid: (pid != self.root, pid)):
            problem = self.replies[pid].get("error")
            yield f"{pid}: {_no_answer(problem) if problem else describe(self.replies[pid])}"
        for pid, error in self.absent.items():
            if pid not in unlisted:
                yield f"{pid}: {'exited' if pid in exited else _no_answer(str(error))}"
        if unlisted:
            yield "Other workers exited meanwhile. A worker hands over its counts as it exits."


def _no_answer(problem: str) -> str:
    return f"no answer: {problem.partition('. ')[0].rstrip('.')}"
