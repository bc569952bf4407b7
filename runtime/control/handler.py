"""Answers one client of the control channel. Requests are data: nothing received is executed or unpickled."""

import json
import os
from collections.abc import Hashable

from .._core import uninterrupted
from ..counting.parameters import seconds as checked_seconds
from ..counting.patterns import is_unmatched
from ..counting.start_state import notes_on_kernel
from ..counting.walking import has_much_to_explain
from ..merge.roster import Roster, State
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..platform.processes import Process, ancestors
from ..profile import Profile, replace
from ..system import debug, optional_core
from ..system.errors import AprofError, ControlError
from . import channel
from .asked_walks import Terms, profile_for_walk
from .background import background
from .channel import Message
from .connection import Connection
from .heap_watch import FixedTime, HeapWatch
from .listener import BACKLOG, REQUEST_TIMEOUT, listener
from .peak_walks import PeakWalks
from .server import Server
from .settings import Settings
from .timed_recording import TimedRecording
from .worker_registry import SNAPSHOT

#: Each client takes one of the program's descriptors. `serve` has at most 12 requests under way.
_MAX_CLIENTS = 16
#: A client ends its own recording. One that is suspended or stuck gets this much longer.
_GRACE_SECONDS = 5.0
_WALK_POLL_SECONDS = 0.02
_NOT_OWNER = "only its owner or root may control it. Run the command as that user, or with sudo."


def admit(server: Server, connection: Descriptor) -> None:
    """Gives a new connection its handler, or refuses it."""
    with debug.swallow(OSError), sockets.socket_of(connection) as client:
        pid, user = sockets.peer_of(client)
        is_owner, is_full = sockets.is_owner(user), len(server.connections) >= _MAX_CLIENTS
        # A worker may have changed its user, and must not be turned away as it exits.
        is_worker = (is_full or not is_owner) and os.getpid() in ancestors(pid)
        if not (is_owner or is_worker):
            refusal = _NOT_OWNER
        elif is_full and not (is_worker and len(server.connections) < BACKLOG):
            refusal = "it has too many clients. Try again later."
        else:
            server.connections.append(handler := RequestHandler(server, connection, is_owner))
            handler.read()
            return
        sockets.send(client, channel.encode({"error": refusal}))
    connection.close()


def _program_of(request: Message) -> int:
    """Returns the PID by which the processes that got this request take turns to walk."""
    root = request.get("root")
    return root if type(root) is int and 0 < root < 2**31 else os.getpid()


class RequestHandler(Connection):
    """One request and its reply. After `record` or `sample`, the client sends `read`s and then `finish`."""

    def __init__(self, server: Server, descriptor: Descriptor, is_owner: bool) -> None:
        self._server, self._is_owner = server, is_owner
        self._recording: TimedRecording | None = None
        self._watch: HeapWatch | None = None
        self._terms = Terms(False, False, False)
        #: Whether the client is to make the holders. That takes megabytes, which the program would keep.
        self._sends_pieces = False
        self._sent_walks: set[Hashable] = set()
        #: This process's counts, while the reply waits for a walk of the heap.
        self._awaiting_walk: Profile | None = None
        #: The workers that have exited, for the next reply, and what that says beside the usual.
        self._exited = Roster()
        self._facts: Message = {}
        super().__init__(descriptor)
        background.after(REQUEST_TIMEOUT, self._on_time_up)

    def on_request(self, request: Message, payload: bytes) -> None:
        action = str(request.get("action"))
        debug.log(f"got the request {action!r}")
        if self._awaiting_walk:
            return  # time ran out before a slow client asked; the reply that it wants is on its way
        if self._recording and action == "read":
            self._reply_so_far(self._recording)
        elif self._recording:
            self._finish(self._recording)
        elif action in ("what_is_on", "join", "leave"):
            self._answer_worker(action, request, payload)
        elif not self._is_owner:
            raise ControlError(_NOT_OWNER)
        else:
            self._answer(action, request)

    @uninterrupted  # or the objects of the reply would set off collections in the program
    def _reply_so_far(self, recording: TimedRecording) -> None:
        self._collect_exited(recording.token)
        self._reply(recording.measurement.read(), is_last=False, walks=self._unsent_walks())

    def _unsent_walks(self) -> bytes:
        """Returns the walks that have ended since the last reading, in case this process is killed."""
        before, pieces = self._sent_walks, self._watch.pieces() if self._watch else {}
        self._sent_walks = set(pieces)
        new = [pack() for key, pack in pieces.items() if key not in before]
        for piece in new:
            debug.log(f"sends a walk of {len(piece):,} bytes")
        return b"".join(new)

    def _on_time_up(self) -> None:
        try:
            if self._recording:
                self._finish(self._recording)
            elif not self.read():  # the thread may have been busy while the request came
                self.hang_up()
            elif not (self._recording or self._watch):
                background.after(REQUEST_TIMEOUT, self.hang_up)
        except AprofError as error:
            self.refuse(error)

    def _answer(self, action: str, request: Message) -> None:
        server, switch = self._server, self._server.switch
        optional_core.require()
        background.cancel(self._on_time_up)
        if request.get("native_is_default"):
            request["native"] = switch.native_by_default or switch.is_counting_native
        if action in ("start", "record"):
            # --leaks can do without the heap's history that it asks for, and `explain` without a timeline.
            needed = Settings.from_json({**request, "heap_at_gc": False} if request.get("leaks") else request)
            if not request.get("explain") and (problem := switch.why_not_kept(needed.recording)):
                raise ControlError(problem)
        if action == "flush" and server.flush:
            server.flush()
        elif action == "heap" and listener.dump_token and request.get("dump") == listener.dump_token:
            self._terms = Terms._make(bool(request.get(name)) for name in Terms._fields)
            if self._terms.delays_exit:
                server.watch_exits()
            return self._dump(action, request)
        elif action != "status" and not server.is_open:
            raise ControlError("it was not started with --control or APROF_CONTROL=1.")
        elif action in ("record", "sample"):
            return self._begin(request)
        elif action in ("heap", "dump"):
            return self._dump(action, request)
        elif action == "start" and request.get("native") is False and switch.is_counting_native:
            # Starting again can only add to what is recorded.
            raise ControlError("it is already counting native memory. Stop it before `start --no-native`.")
        elif action == "start":
            switch.start(*Settings.from_json(request), is_remote=True)
            self._note_unmatched(request)
        elif action == "stop":
            switch.stop()
        elif action == "reset":
            server.reset()
        elif action != "status":
            raise ControlError(f"it does not know the request {action!r}.")
        self._reply(None)

    def _answer_worker(self, action: str, request: Message, payload: bytes) -> None:
        workers, key, reply = self._server.workers, str(request.get("key")), b""
        self._server.read_first_requests(before=self)  # its `join` must not come after its `leave`
        match action, request:
            case "what_is_on", _:
                reply = json.dumps(self._server.what_is_on()).encode()
            case "join", {"process": [int(pid), int(started)], "tokens": list(tokens)}:
                for registry in [workers[token] for token in map(str, tokens) if token in workers]:
                    registry.join(key, Process(pid, started))
            case "leave", {"token": str(token)} if token in workers:
                workers[token].leave(key, payload)
        self.send({}, reply, is_last=True)

    def _note_unmatched(self, request: Message) -> None:
        scope = Settings.from_json(request).scope
        given = (*scope.include, *scope.exclude)
        self._facts["unmatched"] = [index for index, pattern in enumerate(given) if is_unmatched(pattern)]

    def _collect_exited(self, token: str) -> None:
        """A recording's client keeps what it is sent. The snapshot stays here, for later dumps."""
        self._server.read_messages()
        self._exited.update(self._server.exited_workers(token, forget=token != SNAPSHOT))

    def _dump(self, action: str, request: Message) -> None:
        if action == "heap":
            profile = profile_for_walk(self._server.switch, self._terms.with_counts)
            # While counting, holders have lines, whose source only this process may be able to read.
            self._sends_pieces = bool(request.get("takes_pieces")) and not self._server.switch.is_on
        else:
            self._collect_exited(SNAPSHOT)
            profile = replace(self._server.switch.snapshot(), is_cumulative=True)
            if self._exited.has_counts and not profile.started_ns:  # it only keeps its workers' counts
                profile = replace(profile, processes=0)
        if action == "heap" or request.get("holders"):
            self._watch = HeapWatch(is_urgent=self._terms.is_urgent)
            self._watch.ask_for_walk()
            self._reply_after_walks(profile)
        else:
            self._reply(profile)

    def _begin(self, request: Message) -> None:
        seconds = checked_seconds(request.get("seconds"))
        self._recording, self._facts["was_running"] = self._server.recording_for(request)
        background.after(seconds + _GRACE_SECONDS, self._on_time_up)
        # Making holders of its many walks here would leave the process larger.
        self._sends_pieces = bool(request.get("explain")) and not self._facts["was_running"]
        if request.get("leaks") or request.get("holders"):
            schedule = FixedTime(seconds) if request.get("leaks") else None
            program, is_of_peak = (
                _program_of(request),
                request.get("measure") == "peak" or request.get("explain"),
            )
            self._watch = (
                PeakWalks(program, schedule, bool(request.get("explain")))
                if is_of_peak
                else HeapWatch(schedule, program)
            )
        self._note_unmatched(request)
        self._reply(None, is_last=False)

    def _end(self, recording: TimedRecording) -> Profile:
        background.cancel(self._on_time_up)
        self._collect_exited(recording.token)
        self._recording, self._facts["is_final"] = None, True
        self._note_unmatched(recording.request)
        return self._server.end_recording(recording)

    def _finish(self, recording: TimedRecording) -> None:
        measure = recording.request.get("measure")
        if not self._watch and measure in ("peak", "live") and has_much_to_explain(measure == "live"):
            self._watch = HeapWatch(None, _program_of(recording.request))
        if not self._watch:
            return self._reply(self._end(recording))
        background.cancel(self._on_time_up)
        self._watch.ask_for_walk()
        self._watch.stop()
        # Counting stays on until the walk has its turn, so that holders say where their objects were made.
        profile = recording.measurement.read() if self._watch.is_waiting() else self._end(recording)
        self._reply_after_walks(profile)

    def finish_at_exit(self) -> None:
        """Gives a recording's client all that was counted, and whatever walks of the heap are done."""
        if recording := self._recording:
            self._facts["is_exiting"], watch = True, self._watch
            profile = self._end(recording)
            self._reply(watch.added_to(profile) if watch else profile)
            self.flush(_GRACE_SECONDS)
        elif self._terms.delays_exit:
            if self._watch and self._awaiting_walk:
                self._watch.wait()
                self._poll_walks()
            self.flush(_GRACE_SECONDS)

    def _reply(self, profile: Profile | None, is_last: bool = True, walks: bytes = b"") -> None:
        server = self._server
        status = {
            "on": server.switch.is_on,
            "was_on": server.switch.was_ever_on or server.workers[SNAPSHOT].has_workers,
            "control": server.is_open,
            "key": server.parent.key,
            "rows": len(profile.rows) if profile else 0,
            "walks": len(walks),  # they follow the roster
        }
        exited, self._exited = self._exited, Roster()
        state = State.ENDED if self._facts.get("is_final") else State.RUNNING
        self.send(status | self._facts, server.pack(profile, state, exited) + walks, is_last)

    def _reply_after_walks(self, profile: Profile) -> None:
        self._awaiting_walk = profile
        self._poll_walks()

    @uninterrupted  # or the objects of the reply would set off collections in the program
    def _poll_walks(self) -> None:
        if not (self._watch and self._awaiting_walk):  # the client has left
            return
        is_waiting = self._watch.is_waiting()
        if self._recording and not is_waiting:
            self._end(self._recording)
        if is_waiting or self._watch.is_busy:
            background.after(_WALK_POLL_SECONDS, self._poll_walks)
            return
        profile, self._awaiting_walk = self._awaiting_walk, None
        try:
            if self._sends_pieces and (pieces := self._unsent_walks()) and not self._watch.problem:
                self._facts["has_pieces"] = True
                return self._reply(profile.with_notes(notes_on_kernel()), walks=pieces)
            walked = self._watch.added_to(profile)
            if not (walked.heaps or profile.rows or self._exited):  # there is nothing to send but the reason
                raise ControlError(self._watch.problem)
            self._reply(walked)
        except AprofError as error:
            self.refuse(error)

    def hang_up(self) -> None:
        super().hang_up()
        recording, self._recording = self._recording, None
        if self in self._server.connections:
            self._server.connections.remove(self)
        background.cancel(self._on_time_up)
        background.cancel(self._poll_walks)
        if self._watch:
            self._watch.cancel()
            self._watch = None
        if recording:
            self._server.end_recording(recording)
