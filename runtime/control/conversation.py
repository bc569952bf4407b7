"""Answers one client of the control channel. Requests are data: nothing received is executed or unpickled."""

import json
import os
import sys
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from .._core import uninterrupted
from ..counting import recording
from ..counting.patterns import is_unmatched
from ..platform.descriptors import Descriptor
from ..platform.processes import Process
from ..profile.notes import Code
from ..profile.profile import Profile
from ..system import optional_core
from ..system.errors import AprofError, ControlError
from . import sessions
from .background import background
from .channel import Message
from .connection import Connection
from .heap_watch import FixedTime, HeapWatch
from .keeper import SNAPSHOT
from .requests import settings_in
from .sessions import Session

if TYPE_CHECKING:
    from .server import Server

_REQUEST_TIMEOUT = 5.0
#: A client ends its own recording; this is for one that is suspended or stuck.
_GRACE_SECONDS = 5.0
_WALK_POLL_SECONDS = 0.02
_FROM_WORKERS = ("what_is_on", "join", "leave")
#: An earlier release would ignore the parts of a request that these stand for.
_ABILITIES = dict.fromkeys(("knows_native", "knows_holders", "knows_scope", "knows_workers"), True)


class Conversation(Connection):
    """One request and its reply. After `record` or `sample`, the client reads until it ends the session."""

    def __init__(self, server: "Server", descriptor: Descriptor, is_owner: bool) -> None:
        self._server, self._is_owner = server, is_owner
        self.has_asked = False
        self.session: Session | None = None
        self._watch: HeapWatch | None = None
        #: The reply, while it waits for a walk of the heap.
        self._awaiting_walk: Profile | None = None
        self._facts: Message = {}
        super().__init__(descriptor)
        background.after(_REQUEST_TIMEOUT, self._on_time_up)

    def on_request(self, request: Message, payload: bytes) -> None:
        command, self.has_asked = str(request.get("command")), True
        if self._awaiting_walk:
            return  # time ran out before a slow client asked; the reply that it wants is on its way
        if self.session and command == "read":
            self._pass_on_workers(self.session)
            self._reply(self.session.measurement.read(), is_last=False)
        elif self.session:
            self._finish(self.session)
        elif command in _FROM_WORKERS:
            self._answer_worker(command, request, payload)
        elif not self._is_owner:
            raise ControlError("only its owner or root may control it.")
        else:
            self._answer(command, request)

    def on_end_of_requests(self) -> None:
        self.hang_up()

    def _on_time_up(self) -> None:
        try:
            if self.session:
                self._finish(self.session)
            elif not self.read():  # the thread may have been busy while the request came
                self.hang_up()
            elif not (self.session or self._watch):
                background.after(_REQUEST_TIMEOUT, self.hang_up)
        except AprofError as error:
            self.refuse(error)

    def _answer(self, command: str, request: Message) -> None:
        server, switch = self._server, self._server.switch
        optional_core.require()
        background.cancel(self._on_time_up)
        if request.get("native_is_default"):
            request["native"] = switch.native_by_default or switch.is_counting_native
        if command in ("start", "record"):
            # --leaks asks for the heap's history too, and can do without it.
            wanted = settings_in({**request, "heap_at_gc": False} if request.get("leaks") else request)[1]
            if problem := switch.why_not_kept(wanted):
                raise ControlError(problem)
        if command == "flush" and server.flush:
            server.flush()
        elif command != "status" and not server.is_open:
            raise ControlError("it was not started with --control or APROF_CONTROL=1.")
        elif command in sessions.COMMANDS:
            return self._begin(request)
        elif command in ("heap", "dump"):
            return self._dump(command, request)
        elif command == "start":
            # Starting again can only add to what is recorded.
            if request.get("native") is False and switch.is_counting_native:
                raise ControlError(
                    "it is already counting native memory. Stop it before `start --no-native`."
                )
            switch.start(*settings_in(request), is_remote=True)
            self._note_unmatched(request)
        elif command == "stop":
            switch.stop()
        elif command == "reset":
            server.reset()
        elif command != "status":
            raise ControlError(f"it does not know the command {command!r}. It may run an older aprof.")
        self._reply(None)

    def _answer_worker(self, command: str, request: Message, payload: bytes) -> None:
        keeper, member = self._server.keeper, str(request.get("member"))[:10]
        reply = b""
        self._server.read_first_requests(before=self)  # its `join` must not come after its `leave`
        match command, request:
            case "what_is_on", _:
                reply = json.dumps(self._server.what_is_on()).encode()
            case "join", {"process": [int(pid), int(started)], "accounts": list(accounts)}:
                keeper.join(member, Process(pid, started), list(map(str, accounts)))
            case "leave", {"account": str(account)}:
                keeper.leave(member, account, payload)
        self.send({}, reply, is_last=True)

    def _note_unmatched(self, request: Message) -> None:
        scope, _ = settings_in(request)
        given = (*scope.include, *scope.exclude)
        self._facts["unmatched"] = [index for index, pattern in enumerate(given) if is_unmatched(pattern)]

    def _dump(self, command: str, request: Message) -> None:
        if command == "heap":
            profile = Profile(python=sys.version.split()[0], started_ns=time.time_ns(), pid=os.getpid())
        else:
            self._server.hear_workers()
            profile = self._server.keeper.added_to(self._server.switch.snapshot(), SNAPSHOT)
            profile = replace(profile, is_cumulative=True)
            self._facts["exited"] = list(self._server.keeper.recent)
        if command == "heap" or request.get("holders"):
            self._watch = HeapWatch()
            self._watch.ask_for_walk()
            self._reply_after_walks(profile)
        else:
            self._reply(profile)

    def _begin(self, request: Message) -> None:
        seconds = recording.seconds(request.get("seconds"))
        self.session, self._facts["was_running"] = self._server.session_for(request)
        background.after(seconds + _GRACE_SECONDS, self._on_time_up)
        if request.get("leaks") or request.get("holders"):
            root = request.get("root")
            schedule = FixedTime(seconds) if request.get("leaks") else None
            self._watch = HeapWatch(schedule, root if type(root) is int and 0 < root < 2**31 else os.getpid())
        self._note_unmatched(request)
        self._reply(None, is_last=False)

    def _pass_on_workers(self, session: Session) -> None:
        self._server.hear_workers()
        for data in self._server.keeper.take(session.token):
            self.send({"from_worker": True}, data)

    def _end_session(self, session: Session) -> Profile:
        background.cancel(self._on_time_up)
        self._pass_on_workers(session)
        self.session, self._facts["is_final"] = None, True
        self._note_unmatched(session.request)
        return self._server.end_session(session)

    def _finish(self, session: Session) -> None:
        if not self._watch:
            return self._reply(self._end_session(session))
        background.cancel(self._on_time_up)
        self._watch.ask_for_walk()
        self._watch.stop()
        # Counting stays on until the walk has its turn, so that holders say where their objects were made.
        self._reply_after_walks(
            session.measurement.read() if self._watch.is_waiting() else self._end_session(session)
        )

    def finish_at_exit(self) -> None:
        """The client gets all that was counted, and whatever walks of the heap are done."""
        session, watch = self.session, self._watch
        if session and session.token:
            self._facts["is_exiting"] = True
            profile = self._end_session(session)
            self._reply(watch.added_to(profile) if watch and not watch.is_busy else profile)
        self.flush(_GRACE_SECONDS)

    def _reply(self, profile: Profile | None, is_last: bool = True) -> None:
        server = self._server
        status = {
            "on": server.switch.is_on,
            "was_on": server.switch.was_ever_on or server.keeper.has_snapshot,
            "control": server.is_open,
            "member": server.membership.id,
        }
        # The client asks this process's children itself.
        data = profile.without_note(Code.OTHER_PROCESSES).to_bytes() if profile else b""
        self.send({**status, **_ABILITIES, **self._facts}, data, is_last)

    def _reply_after_walks(self, profile: Profile) -> None:
        self._awaiting_walk = profile
        self._poll_walks()

    @uninterrupted
    def _poll_walks(self) -> None:
        """Uninterrupted, or the objects of the reply would set off collections in the program."""
        if not (self._watch and self._awaiting_walk):  # the client has left
            return
        is_waiting = self._watch.is_waiting()
        if self.session and not is_waiting:
            self._end_session(self.session)
        if is_waiting or self._watch.is_busy:
            background.after(_WALK_POLL_SECONDS, self._poll_walks)
            return
        profile, self._awaiting_walk = self._awaiting_walk, None
        try:
            walked = self._watch.added_to(profile)
            if not walked.heaps and not profile.rows:  # then there is nothing to send but the reason
                raise ControlError(self._watch.problem)
            self._reply(walked)
        except AprofError as error:
            self.refuse(error)

    def hang_up(self) -> None:
        super().hang_up()
        session, self.session = self.session, None
        if self in self._server.conversations:
            self._server.conversations.remove(self)
        background.cancel(self._on_time_up)
        background.cancel(self._poll_walks)
        if self._watch:
            self._watch.cancel()
            self._watch = None
        if session:
            self._server.end_session(session)
