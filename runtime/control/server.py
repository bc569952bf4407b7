"""What a process keeps for the clients of its control channel, through forks and until it exits.

It is both a parent, which keeps the counts of workers that exit, and a worker of its own parent.
handler.py answers each request.
"""

import os
from collections.abc import Callable

from .._core import uninterrupted
from ..counting import children, entry_points, lifecycle
from ..counting.lifecycle import After, Arguments, Exit, InChild
from ..counting.switch import Switch
from ..merge.roster import Roster, State
from ..platform import sockets
from ..profile import Code, Profile
from ..system import debug
from ..system.errors import AprofError
from .background import background
from .channel import Message
from .connection import Connection
from .listener import BACKLOG, listener
from .parent_link import ParentLink
from .settings import Settings
from .timed_recording import TimedRecording
from .worker_registry import SNAPSHOT, WorkerRegistry

#: How often a recording that no client has found asks the parent whether it is still wanted.
_CHECK_SECONDS = 3.0


def will_exit(arguments: Arguments) -> bool:
    """Returns whether `os._exit` accepts these arguments. If not, it raises, and the process goes on."""
    return len(arguments) < 2 and all(isinstance(status, int) for status in arguments)


class Server:
    def __init__(self, switch: Switch) -> None:
        self.switch = switch
        self._recordings: list[TimedRecording] = []
        self._watches_exits = False
        self._begin_as_new_process()
        switch.call_after_each_start(self._join_for_snapshot)
        lifecycle.at(InChild.REOPEN_CHANNEL, self._restart_after_fork)
        lifecycle.at(Exit.CLOSE_CHANNEL, self._close)

    def _begin_as_new_process(self) -> None:
        #: Saves this worker's profile, if the launcher may ask for that.
        self.flush: Callable[[], object] | None = None
        self.connections: list[Connection] = []
        self.parent = ParentLink()
        #: By a recording's token, or SNAPSHOT.
        self.workers = {SNAPSHOT: WorkerRegistry(self.read_messages)}
        self._has_joined = self._is_reading = False

    @property
    def is_open(self) -> bool:
        return listener.is_opted_in

    # ---- Listening ----

    def listen_for_flush(self, flush: Callable[[], object]) -> None:
        self.flush = flush
        listener.listen()

    @uninterrupted
    def open(self) -> None:
        debug.log("opens its control channel")
        listener.opt_in()
        if self.switch.was_ever_on:
            self._join_for_snapshot()

    def read_messages(self) -> None:
        """Handles the requests that are waiting. A worker that joins does not wait for an answer."""
        if not self._is_reading:
            self._is_reading = True
            try:
                self.read_first_requests()
                for _ in range(BACKLOG):
                    if not listener.accept():
                        break
            finally:
                self._is_reading = False

    def read_first_requests(self, before: Connection | None = None) -> None:
        """Reads from connections that were accepted before their request came, so that none is overtaken."""
        for connection in list(self.connections):
            if connection is before:
                break
            if not connection.has_asked and connection.descriptor.is_open:
                connection.read()

    # ---- Counting ----

    def _unclaimed(self) -> list[TimedRecording]:
        """Returns the recordings that this worker has from its parent, until their client finds it."""
        return [recording for recording in self._recordings if not recording.has_client]

    def recording_for(self, request: Message) -> tuple[TimedRecording, bool]:
        """Returns a client's recording, and whether this process had it already, from its parent."""
        inherited = next((one for one in self._unclaimed() if one.token == request.get("token")), None)
        recording = inherited or self._begin_recording(request)
        recording.has_client = True
        if inherited:
            self.parent.leave(recording.token)
        return recording, bool(inherited)

    def _begin_recording(self, request: Message) -> TimedRecording:
        self._recordings.append(recording := TimedRecording(self.switch, request))
        self.workers.setdefault(recording.token, WorkerRegistry(self.read_messages))
        self.watch_exits()
        return recording

    def end_recording(self, recording: TimedRecording) -> Profile:
        if recording in self._recordings:
            self._recordings.remove(recording)
        self.workers.pop(recording.token, None)
        return recording.measurement.finish()

    def reset(self) -> None:
        self.read_messages()
        self.switch.reset()
        self.workers[SNAPSHOT].reset(self.switch.is_on)
        self._has_joined = False
        if self.switch.is_on:
            self._join_for_snapshot()

    def what_is_on(self) -> list[Message]:
        """Returns the requests that make a worker which was started afresh count as this process does."""
        requests = [recording.request for recording in self._recordings]
        if started := self.switch.started:
            requests.insert(0, {"action": "start", **Settings(*started).to_json()})
        starters = entry_points.console_scripts()  # the worker cannot know which script began the program
        return [{**request, "exclude": [*request.get("exclude", ()), *starters]} for request in requests]

    def pack(self, own: Profile | None, state: State, exited: Roster) -> bytes:
        """Returns the roster of this process and its exited workers. Running ones send their own."""
        if own:
            exited.add(self.parent.key, os.getpid(), state, own.without_note(Code.OTHER_PROCESSES))
        return exited.to_bytes() if exited else b""

    # ---- As a worker ----

    @uninterrupted
    def join_running_windows(self) -> None:
        """Starts whatever the parent is counting. For a process that has just opened its channel."""
        known = {recording.token for recording in self._recordings}
        for request in self.parent.what_is_on():
            debug.log(f"joins its parent's `{request.get('action')}`")
            with debug.swallow(AprofError):  # the client says so when it finds this process
                if request.get("action") == "start":
                    self.switch.start(*Settings.from_json(request), is_remote=True)
                elif request.get("token") not in known:
                    self._begin_recording(request)
        self._join_for_recordings()

    def _join_for_snapshot(self) -> None:
        if self.is_open and not self._has_joined:
            self._has_joined = True
            self.watch_exits()
            self.parent.join([SNAPSHOT])

    def _join_for_recordings(self) -> None:
        if unclaimed := self._unclaimed():
            self.parent.join([recording.token for recording in unclaimed])
            for recording in unclaimed:
                if recording.has_client:  # it came meanwhile, and its `leave` may have overtaken the `join`
                    self.parent.leave(recording.token)
            background.after(_CHECK_SECONDS, self._end_unwanted_recordings)

    def _end_unwanted_recordings(self) -> None:
        if unclaimed := self._unclaimed():
            wanted = [request.get("token") for request in self.parent.what_is_on()]
            for recording in unclaimed:
                if recording.token not in wanted:
                    self.end_recording(recording)
            background.after(_CHECK_SECONDS, self._end_unwanted_recordings)

    def _restart_after_fork(self) -> None:
        """Gives the child an address of its own, and has it go on with its parent's recordings."""
        for connection in self.connections:
            connection.descriptor.close()
        listener.close()
        self._begin_as_new_process()
        is_worker = self.is_open and not lifecycle.is_forking_to_exec()
        for recording in list(self._recordings):
            if is_worker:
                recording.restart_after_fork()
                self.workers[recording.token] = WorkerRegistry(self.read_messages)
            else:
                self.end_recording(recording)
                self.switch.reset()
        if is_worker:
            listener.listen()
            self._join_for_recordings()
            if self.switch.is_on and self.switch.was_ever_on:
                self._join_for_snapshot()

    # ---- Ending ----

    def watch_exits(self) -> None:
        if not self._watches_exits:
            self._watches_exits = True
            lifecycle.watch_calls(("_exit", *children.EXECS), self._before_sudden_end)

    def _before_sudden_end(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        """`_exit` and `exec` skip exit handlers, so this hands over now, and rejoins if the exec fails."""
        if function == "_exit":
            if will_exit(arguments):
                self._close()
            return arguments, None
        if not listener.is_listening or not children.can_exec(function, arguments):
            return arguments, None
        background.pause()
        self._hand_over()

        def go_on(result: object) -> None:
            if self._has_joined:
                self.parent.join([SNAPSHOT])
            background.resume()

        return arguments, go_on

    def _hand_over(self) -> None:
        for connection in list(self.connections):
            connection.finish_at_exit()
        for recording in list(self._recordings):
            self._leave(recording.token, recording.measurement.read)
            self.end_recording(recording)
        if self._has_joined or self.workers[SNAPSHOT].has_workers:
            self._leave(SNAPSHOT, self.switch.snapshot)

    def exited_workers(self, token: str, forget: bool) -> Roster:
        return self.workers[token].exited(forget) if token in self.workers else Roster()

    def _leave(self, token: str, read: Callable[[], Profile]) -> None:
        if sockets.has_listening_ancestor():
            own, exited = read(), self.exited_workers(token, forget=True)
            roster = self.pack(own if own.started_ns else None, State.ENDED, exited)
            debug.log(f"hands {len(roster):,} bytes of counts to its parent")
            self.parent.leave(token, roster)

    def _close(self) -> None:
        """Closes the listener last, so that a client which finds it closed finds the counts in the parent."""
        if listener.is_listening:
            background.pause()
            try:
                self._hand_over()
            finally:
                listener.close()
