"""Answers the control channel. Requests are data: nothing received is executed or unpickled."""

import _socket
import contextlib
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .. import optional_core
from .._core import uninterrupted
from ..counting import lifecycle, recording
from ..counting.lifecycle import Exit, InChild
from ..counting.measurements import Measurement
from ..counting.patterns import Scope
from ..counting.recording import Recording
from ..counting.sampling import Sampler
from ..counting.switch import Allocations, Switch
from ..descriptors import Descriptor
from ..errors import AprofError, ControlError, warn
from ..model.notes import Code
from ..model.profile import Profile
from . import channel
from .background import background
from .heap_watch import FixedTime, HeapWatch

MAX_CONNECTIONS = 16
_REQUEST_TIMEOUT = 5.0
#: In characters, each of which may take 12 bytes of a line as JSON.
_MAX_ERROR = 320
#: A client ends its own recording; this is for one that is suspended or stuck.
_GRACE_SECONDS = 5.0
_WALK_POLL_SECONDS = 0.02

Request = dict[str, Any]


def _recording_of(request: Request) -> Recording:
    return Recording.checked(*map(request.get, ("stack", "threads", "timeline", "heap_at_gc", "native")))


def _begin_recording(switch: Switch, request: Request) -> Measurement:
    return Allocations(switch, Scope(), _recording_of(request))


def _begin_sampling(switch: Switch, request: Request) -> Measurement:
    return Sampler(recording.sampling_interval(request.get("interval")), bool(request.get("cpu")))


def _start(switch: Switch, request: Request) -> None:
    # Starting again can only add to what is recorded.
    if request.get("native") is False and switch.is_counting_native:
        raise ControlError("it is already counting native memory. Stop it before `start --no-native`.")
    switch.start(Scope(), _recording_of(request))


_INSTANT: dict[str, Callable[[Switch, Request], Profile | None]] = {
    "status": lambda switch, request: None,
    "start": _start,
    "stop": lambda switch, request: switch.stop(),
    "reset": lambda switch, request: switch.reset(),
    "dump": lambda switch, request: switch.snapshot(),
}
#: These last until the client sends anything more, or hangs up.
_LASTING = {"record": _begin_recording, "sample": _begin_sampling}


@contextlib.contextmanager
def _socket_of(descriptor: Descriptor) -> Iterator[_socket.socket]:
    """A socket object closes its number when it is freed, so none is kept."""
    kind = _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK
    borrowed = _socket.socket(_socket.AF_UNIX, kind, 0, descriptor.fileno())
    try:
        borrowed.setblocking(False)
        yield borrowed
    finally:
        borrowed.detach()


class _Conversation:
    """Never waits for the client: the thread must be free to end whenever the program forks."""

    def __init__(self, server: "Server", connection: Descriptor) -> None:
        self._server = server
        self.connection = connection
        self._received = b""
        self._unsent = memoryview(b"")
        self._is_over = False
        self.measurement: Measurement | None = None
        self._watch: HeapWatch | None = None
        #: The reply, while it waits for a walk of the heap.
        self._awaiting_walk: Profile | None = None
        background.watch(connection, self._on_readable)
        background.after(_REQUEST_TIMEOUT, self._end)

    def _on_readable(self) -> None:
        try:
            chunk = os.read(self.connection.fileno(), channel.MAX_LINE + 1)
            self._received += chunk
            if self._watch and (not chunk or self._awaiting_walk):  # the client has left
                self._hang_up()
                return
            if self.measurement and chunk and self._received.endswith(b"\n") and self._wants_progress():
                self._reply(self.measurement.read())
                return
            if chunk and not self.measurement:
                if b"\n" not in self._received and len(self._received) <= channel.MAX_LINE:
                    return
                line, self._received = self._received.partition(b"\n")[0], b""
                self._answer(channel.parse(line))
                if self.measurement or self._awaiting_walk or self._is_over:
                    return
        except AprofError as error:
            self._send({"error": str(error)[:_MAX_ERROR]})
        except OSError:
            pass
        self._end()

    def _wants_progress(self) -> bool:
        line, self._received = self._received, b""
        return channel.parse(line).get("command") == "read"

    def _answer(self, request: Request) -> None:
        command = str(request.get("command"))
        optional_core.require()
        if command == "flush" and self._server.flush:
            self._server.flush()
            self._reply(None)
        elif command != "status" and not self._server.is_open:
            raise ControlError("it was not started with --control or APROF_CONTROL=1.")
        elif command == "heap" or (command == "dump" and request.get("holders")):
            background.cancel(self._end)
            self._watch = HeapWatch()
            self._watch.walk_now()
            blank = Profile(python=sys.version.split()[0], started_ns=time.time_ns())
            self._reply_after_walks(blank if command == "heap" else self._server.switch.snapshot())
        elif command in _INSTANT:
            self._reply(_INSTANT[command](self._server.switch, request))
        elif command in _LASTING:
            seconds = recording.seconds(request.get("seconds"))
            self.measurement = _LASTING[command](self._server.switch, request)
            background.after(seconds + _GRACE_SECONDS, self._end)
            if request.get("leaks") or request.get("holders"):
                processes = request.get("processes")
                schedule = FixedTime(seconds) if request.get("leaks") else None
                self._watch = HeapWatch(schedule, max(processes, 1) if type(processes) is int else 1)
            self._reply(None)
        else:
            raise ControlError(f"it does not know the command {command!r}. It may run an older aprof.")

    def _reply(self, profile: Profile | None) -> None:
        switch = self._server.switch
        status = {"on": switch.is_on, "was_on": switch.was_ever_on, "control": self._server.is_open}
        # An earlier release ignores those parts of a request.
        status["knows_native"] = status["knows_holders"] = True
        # The client asks this process's children itself.
        self._send(status, profile.without_note(Code.OTHER_PROCESSES).to_bytes() if profile else b"")

    def _send(self, message: dict[str, Any], payload: bytes = b"") -> None:
        self._unsent = memoryview(bytes(self._unsent) + channel.encode(message, payload))
        self._on_writable()

    def _on_writable(self) -> None:
        try:
            with _socket_of(self.connection) as connection:
                while self._unsent:
                    self._unsent = self._unsent[connection.send(self._unsent, _socket.MSG_NOSIGNAL) :]
        except BlockingIOError:
            background.watch(self.connection, self._on_writable, select.POLLOUT)
            background.after(channel.TIMEOUT, self._hang_up)
            return
        except OSError:
            self._is_over, self._awaiting_walk = True, None
        background.cancel(self._hang_up)
        if self._is_over and not self._awaiting_walk:
            self._hang_up()
        else:
            background.watch(self.connection, self._on_readable)

    def _end(self) -> None:
        """Hangs up once the last reply has been sent."""
        measurement, self.measurement, self._is_over = self.measurement, None, True
        background.cancel(self._end)
        try:
            if measurement and self._watch:
                self._watch.walk_now()
                self._watch.stop()
                self._reply_after_walks(measurement.finish())
            else:
                self._reply(measurement.finish()) if measurement else self._on_writable()
        except AprofError as error:
            self._send({"error": str(error)[:_MAX_ERROR]})

    def _reply_after_walks(self, profile: Profile) -> None:
        self._awaiting_walk = profile
        self._poll_walks()

    @uninterrupted
    def _poll_walks(self) -> None:
        """Uninterrupted, or the objects of the reply would set off collections in the program."""
        assert self._watch and self._awaiting_walk
        if self._watch.is_busy:
            background.after(_WALK_POLL_SECONDS, self._poll_walks)
            return
        profile, self._awaiting_walk, self._is_over = self._awaiting_walk, None, True
        try:
            walked = self._watch.added_to(profile)
            if not walked.heaps and not profile.rows:  # then there is nothing to send but the reason
                raise ControlError(self._watch.problem)
            self._reply(walked)
        except AprofError as error:
            self._send({"error": str(error)[:_MAX_ERROR]})

    def _hang_up(self) -> None:
        measurement, self.measurement = self.measurement, None
        if self in self._server.conversations:
            self._server.conversations.remove(self)
        background.cancel(self._end)
        background.cancel(self._hang_up)
        background.cancel(self._poll_walks)
        if self._watch:
            self._watch.cancel()
            self._watch = None
        background.unwatch(self.connection)
        self.connection.close()
        if measurement:
            measurement.finish()


class Server:
    def __init__(self, switch: Switch) -> None:
        self.switch = switch
        #: Whether the user opted in. If not, a sampled or traced worker still listens, but only for `flush`.
        self.is_open = False
        self.flush: Callable[[], object] | None = None
        self.conversations: list[_Conversation] = []
        self._listener: Descriptor | None = None
        lifecycle.at(InChild.REOPEN_CHANNEL, self._restart_after_fork)
        lifecycle.at(Exit.CLOSE_CHANNEL, self._close)

    def listen_for_flush(self, flush: Callable[[], object]) -> None:
        """Lets another process ask this worker to save its profile."""
        self.flush = flush
        self._listen()

    @uninterrupted
    def open(self) -> None:
        """A failure gets a warning, and no more: the program can run without the channel."""
        self.is_open = True
        lifecycle.notice_uwsgi_forks()
        self._listen()

    def _listen(self) -> None:
        lifecycle.notice_fork()
        if self._listener:
            return
        try:
            with contextlib.closing(channel.new_socket()) as listener:
                listener.bind(channel.address_of(os.getpid()))
                listener.listen(MAX_CONNECTIONS)
                self._listener = Descriptor(listener.fileno())
        except OSError as error:
            warn(f"cannot open the control channel: {error.strerror}. The program goes on without it.")
            return
        background.wake_by(self._knock)
        background.watch(self._listener, self._accept)

    @staticmethod
    def _knock() -> None:
        """poll() holds on to a socket that the program has closed, and returns if it gets a connection."""
        with contextlib.suppress(OSError), contextlib.closing(channel.new_socket()) as knocker:
            knocker.setblocking(False)
            knocker.connect(channel.address_of(os.getpid()))

    def _accept(self) -> None:
        listener = self._listener
        assert listener
        try:
            with _socket_of(listener) as listening:
                connection = Descriptor.moved_from(listening._accept()[0])  # type: ignore[attr-defined]
        except OSError:
            background.unwatch(listener)
            if listener.is_open:  # out of descriptors, most likely; it stays readable, so do not spin
                background.after(0.1, lambda: background.watch(listener, self._accept))
            else:
                self._listener = None
                background.after(channel.REOPEN_SECONDS, self._listen)
            return
        with contextlib.suppress(OSError), _socket_of(connection) as client:
            if channel.peer_of(client)[1] not in (0, os.getuid(), os.geteuid()):
                refusal = "only its owner or root may control it."
            elif len(self.conversations) >= MAX_CONNECTIONS:
                refusal = "it has too many clients. Try again later."
            else:
                self.conversations.append(_Conversation(self, connection))
                return
            client.send(channel.encode({"error": refusal}), _socket.MSG_NOSIGNAL)
        connection.close()

    def _restart_after_fork(self) -> None:
        """The child gets an address of its own, and takes no part in its parent's recordings."""
        for conversation in self.conversations:
            conversation.connection.close()
            if conversation.measurement:
                conversation.measurement.finish()
                self.switch.reset()
        if self._listener:
            self._listener.close()
        self._listener, self.conversations, self.flush = None, [], None
        if self.is_open and not lifecycle.is_forking_to_exec():
            self._listen()

    def _close(self) -> None:
        if self._listener:
            background.pause()
            self._listener.close()
