"""A process's end of the control channel: its clients and sessions, through forks and until exit."""

import _socket
import contextlib
import os
from collections.abc import Callable

from .._core import uninterrupted
from ..counting import children, entry_points, lifecycle
from ..counting.lifecycle import After, Arguments, Exit, InChild
from ..counting.switch import Switch
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..platform.processes import ancestors
from ..profile.notes import Code
from ..profile.profile import Profile
from ..system.errors import AprofError
from . import channel
from .background import background
from .channel import Message
from .conversation import Conversation
from .keeper import SNAPSHOT, Keeper
from .listener import BACKLOG, listener
from .membership import Membership
from .requests import request_for, settings_in, token_in
from .sessions import Session

MAX_CONNECTIONS = 16
#: How often a session that no client has found checks that it is still wanted.
_CHECK_SECONDS = 3.0


class Server:
    def __init__(self, switch: Switch) -> None:
        self.switch = switch
        self.flush: Callable[[], object] | None = None
        self.conversations: list[Conversation] = []
        self.keeper, self.membership = Keeper(self.hear_workers), Membership()
        self._sessions: list[Session] = []
        self._has_joined = self._watches_exits = self._is_hearing = False
        switch.call_after_each_start(self._join_for_snapshot)
        lifecycle.at(InChild.REOPEN_CHANNEL, self._restart_after_fork)
        lifecycle.at(Exit.CLOSE_CHANNEL, self._close)
        listener.hand_connections_to(self._admit)

    @property
    def is_open(self) -> bool:
        return listener.is_opted_in

    # ---- Listening ----

    def listen_for_flush(self, flush: Callable[[], object]) -> None:
        """Lets another process ask this worker to save its profile."""
        self.flush = flush
        listener.listen()

    @uninterrupted
    def open(self) -> None:
        listener.opt_in()
        if self.switch.was_ever_on:
            self._join_for_snapshot()

    def _admit(self, connection: Descriptor) -> None:
        with contextlib.suppress(OSError), sockets.socket_of(connection) as client:
            pid, user = sockets.peer_of(client)
            is_owner = user in (0, os.getuid(), os.geteuid())
            is_full = len(self.conversations) >= MAX_CONNECTIONS
            # A worker may have changed its user, and must not be turned away as it exits.
            is_worker = (is_full or not is_owner) and os.getpid() in ancestors(pid)
            if not (is_owner or is_worker):
                refusal = "only its owner or root may control it."
            elif is_full and not (is_worker and len(self.conversations) < BACKLOG):
                refusal = "it has too many clients. Try again later."
            else:
                self.conversations.append(conversation := Conversation(self, connection, is_owner))
                conversation.read()
                return
            client.send(channel.encode({"error": refusal}), _socket.MSG_NOSIGNAL)
        connection.close()

    def hear_workers(self) -> None:
        """Takes in what is waiting. A worker does not wait for an answer when it joins."""
        if not self._is_hearing:
            self._is_hearing = True
            try:
                self.read_first_requests()
                for _ in range(BACKLOG):
                    if not listener.accept():
                        break
            finally:
                self._is_hearing = False

    def read_first_requests(self, before: Conversation | None = None) -> None:
        """A connection may be accepted before its request is sent, and then be overtaken by a later one."""
        for conversation in list(self.conversations):
            if conversation is before:
                break
            if not conversation.has_asked and conversation.descriptor.is_open:
                conversation.read()

    # ---- Sessions ----

    def session_for(self, request: Message) -> tuple[Session, bool]:
        """For a client, and whether it was running already, as it is in a worker that began with it."""
        token = token_in(request)
        running = next((one for one in self._sessions if one.token == token and not one.has_client), None)
        session = running or self._begin_session(request)
        session.has_client = True
        if running:
            self.membership.leave(token, waits=False)
        return session, bool(running)

    def _begin_session(self, request: Message) -> Session:
        self._sessions.append(session := Session(self.switch, request))
        self.keeper.open_account(session.token)
        self._watch_exits()
        return session

    def end_session(self, session: Session) -> Profile:
        if session in self._sessions:
            self._sessions.remove(session)
        self.keeper.close_account(session.token)
        return session.measurement.finish()

    def reset(self) -> None:
        self.hear_workers()
        self.switch.reset()
        self.keeper.reset(self.switch.is_on)
        self._has_joined = False
        if self.switch.is_on:
            self._join_for_snapshot()

    def what_is_on(self) -> list[Message]:
        """Requests for a worker that was not forked. It cannot know yet which script began the program."""
        requests = [session.request for session in self._sessions if session.token]
        if started := self.switch.started:
            requests.insert(0, {"command": "start", **request_for(*started)})
        starters = entry_points.console_scripts()
        return [{**request, "exclude": [*request.get("exclude", ()), *starters]} for request in requests]

    # ---- As a worker ----

    @uninterrupted
    def join_running_windows(self) -> None:
        """For a process that has just opened its channel, and may be a new worker of one that is counting."""
        known = {session.token for session in self._sessions}
        for request in self.membership.what_is_on():
            with contextlib.suppress(AprofError):  # the client says so when it finds this process
                if request.get("command") == "start":
                    self.switch.start(*settings_in(request), is_remote=True)
                elif token_in(request) not in known:
                    self._begin_session(request)
        self._join_for_sessions()

    def _join_for_snapshot(self) -> None:
        if self.is_open and not self._has_joined:
            self._has_joined = True
            self._watch_exits()
            self.membership.join([SNAPSHOT])

    def _join_for_sessions(self) -> None:
        if waiting := [session for session in self._sessions if not session.has_client]:
            self.membership.join([session.token for session in waiting])
            for session in waiting:
                if session.has_client:  # it came meanwhile, and its `leave` may have overtaken the `join`
                    self.membership.leave(session.token, waits=False)
            background.after(_CHECK_SECONDS, self._end_unwanted_sessions)

    def _end_unwanted_sessions(self) -> None:
        if waiting := [session for session in self._sessions if not session.has_client]:
            wanted = set(map(token_in, self.membership.what_is_on()))
            for session in waiting:
                if session.token not in wanted:
                    self.end_session(session)
            background.after(_CHECK_SECONDS, self._end_unwanted_sessions)

    def _restart_after_fork(self) -> None:
        """The child gets an address of its own, and goes on with its parent's sessions."""
        for conversation in self.conversations:
            conversation.descriptor.close()
        listener.close()
        self.conversations, self.flush = [], None
        self.keeper, self.membership = Keeper(self.hear_workers), Membership()
        self._has_joined = self._is_hearing = False
        is_worker = self.is_open and not lifecycle.is_forking_to_exec()
        for session in list(self._sessions):
            if is_worker and session.token:
                session.restart_after_fork()
                self.keeper.open_account(session.token)
            else:
                self.end_session(session)
                self.switch.reset()
        if is_worker:
            listener.listen()
            self._join_for_sessions()
            if self.switch.is_on and self.switch.was_ever_on:
                self._join_for_snapshot()

    # ---- Ending ----

    def _watch_exits(self) -> None:
        if not self._watches_exits:
            self._watches_exits = True
            lifecycle.watch_calls(("_exit", *children.EXECS), self._before_sudden_end)

    def _before_sudden_end(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        if function == "_exit":
            if len(arguments) < 2 and all(isinstance(status, int) for status in arguments):
                self._close()
            return arguments, None
        if not listener.is_listening or not children.can_exec(function, arguments):
            return arguments, None
        background.pause()
        self._hand_over()

        def go_on(result: object) -> None:
            self.membership.join([SNAPSHOT] * self._has_joined)
            background.resume()

        return arguments, go_on

    def _hand_over(self) -> None:
        for conversation in list(self.conversations):
            if conversation.session:
                conversation.finish_at_exit()
        for session in list(self._sessions):
            self._leave(session.token, session.measurement.read)
            self.end_session(session)
        if self._has_joined or self.keeper.has_snapshot:
            self._leave(SNAPSHOT, self.switch.snapshot)

    def _leave(self, account: str, read: Callable[[], Profile]) -> None:
        if sockets.has_keeper():
            profile = self.keeper.added_to(read(), account).without_note(Code.OTHER_PROCESSES)
            self.membership.leave(account, profile.to_bytes() if profile.started_ns or profile.notes else b"")

    def _close(self) -> None:
        """The listener closes last. So a client that finds it closed finds the counts with the keeper."""
        if listener.is_listening:
            background.pause()
            try:
                self._hand_over()
            finally:
                listener.close()
