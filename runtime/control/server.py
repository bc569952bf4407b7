"""Answers the control channel. Requests are data: nothing received is executed or unpickled."""

import _socket
import contextlib
import os
from collections.abc import Callable
from typing import Any

from ..counting import lifecycle, recording
from ..counting.lifecycle import Exit, InChild
from ..counting.measurements import Measurement
from ..counting.patterns import Scope
from ..counting.recording import Recording
from ..counting.sampling import Sampler
from ..counting.switch import Allocations, Switch
from ..errors import AprofError, ControlError, warn
from ..model.profile import Profile
from . import channel
from .background import background

MAX_CONNECTIONS = 16
_REQUEST_TIMEOUT = 5.0
#: A client ends its own recording; this is for one that is suspended or stuck.
_GRACE_SECONDS = 5.0

Request = dict[str, Any]


def _recording_of(request: Request) -> Recording:
    return Recording.checked(*map(request.get, ("stack", "threads", "timeline", "heap_at_gc")))


def _begin_recording(switch: Switch, request: Request) -> Measurement:
    return Allocations(switch, Scope(), _recording_of(request))


def _begin_sampling(switch: Switch, request: Request) -> Measurement:
    return Sampler(recording.sampling_interval(request.get("interval")), bool(request.get("cpu")))


def _start(switch: Switch, request: Request) -> None:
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


class _Conversation:
    def __init__(self, server: "Server", connection: _socket.socket) -> None:
        self._server = server
        self.connection = connection
        self._received = b""
        self.measurement: Measurement | None = None
        connection.settimeout(_REQUEST_TIMEOUT)
        background.watch(connection.fileno(), self._on_readable)
        background.after(_REQUEST_TIMEOUT, self._end)

    def _on_readable(self) -> None:
        try:
            chunk = self.connection.recv(channel.MAX_LINE + 1)
            self._received += chunk
            if self.measurement and chunk and self._received.endswith(b"\n") and self._wants_progress():
                self._reply(self.measurement.read())
                return
            if chunk and not self.measurement:
                if b"\n" not in self._received and len(self._received) <= channel.MAX_LINE:
                    return
                line, self._received = self._received.partition(b"\n")[0], b""
                self._answer(channel.parse(line))
                if self.measurement:
                    return
        except AprofError as error:
            with contextlib.suppress(OSError):
                channel.send(self.connection, {"error": str(error)[:1000]})
        except OSError:
            pass
        self._end()

    def _wants_progress(self) -> bool:
        line, self._received = self._received, b""
        return channel.parse(line).get("command") == "read"

    def _answer(self, request: Request) -> None:
        command = str(request.get("command"))
        if command == "flush" and self._server.flush:
            self._server.flush()
            self._reply(None)
        elif command != "status" and not self._server.is_open:
            raise ControlError("it was not started with --control or APROF_CONTROL=1.")
        elif command in _INSTANT:
            self._reply(_INSTANT[command](self._server.switch, request))
        elif command in _LASTING:
            limit = recording.seconds(request.get("seconds")) + _GRACE_SECONDS
            self.measurement = _LASTING[command](self._server.switch, request)
            background.after(limit, self._end)
            self._reply(None)
        else:
            raise ControlError(f"it does not know the command {command!r}. It may run an older aprof.")

    def _reply(self, profile: Profile | None) -> None:
        switch = self._server.switch
        status = {"on": switch.is_on, "was_on": switch.was_ever_on, "control": self._server.is_open}
        channel.send(self.connection, status, profile.to_bytes() if profile else b"")

    def _end(self) -> None:
        if self not in self._server.conversations:
            return
        self._server.conversations.remove(self)
        background.cancel(self._end)
        background.unwatch(self.connection.fileno())
        with contextlib.closing(self.connection), contextlib.suppress(OSError):
            if self.measurement:
                self._reply(self.measurement.finish())


class Server:
    def __init__(self, switch: Switch) -> None:
        self.switch = switch
        #: Whether the user opted in. If not, a followed worker still listens, but only for `flush`.
        self.is_open = False
        self.flush: Callable[[], None] | None = None
        self.conversations: list[_Conversation] = []
        self._listener: _socket.socket | None = None
        lifecycle.at(InChild.REOPEN_CHANNEL, self._restart_after_fork)
        lifecycle.at(Exit.CLOSE_CHANNEL, self._close)

    def listen_for_flush(self, flush: Callable[[], None]) -> None:
        """Lets another process ask this worker to save its profile."""
        self.flush = flush
        self._listen()

    def _listen(self) -> None:
        if self._listener:
            return
        listener = channel.new_socket()
        try:
            listener.bind(channel.address_of(os.getpid()))
            listener.listen(MAX_CONNECTIONS)
        except OSError as error:
            listener.close()
            raise ControlError(f"cannot open the control channel: {error.strerror}.") from error
        listener.setblocking(False)
        self._listener = listener
        background.watch(listener.fileno(), self._accept)

    def open(self) -> None:
        self._listen()
        self.is_open = True

    def _accept(self) -> None:
        assert self._listener
        try:
            connection = _socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
        except OSError:  # out of descriptors, most likely; the socket stays readable, so do not spin
            descriptor = self._listener.fileno()
            background.unwatch(descriptor)
            background.after(0.1, lambda: background.watch(descriptor, self._accept))
            return
        if channel.peer_of(connection)[1] not in (0, os.getuid(), os.geteuid()):
            refusal = "only its owner or root may control it."
        elif len(self.conversations) >= MAX_CONNECTIONS:
            refusal = "it has too many clients. Try again later."
        else:
            self.conversations.append(_Conversation(self, connection))
            return
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.setblocking(False)
            channel.send(connection, {"error": refusal})

    def _restart_after_fork(self) -> None:
        """The child gets an address of its own, and takes no part in its parent's recordings."""
        for conversation in self.conversations:
            conversation.connection.close()
            if conversation.measurement:
                conversation.measurement.finish()
                self.switch.reset()
        listener, self._listener, self.conversations = self._listener, None, []
        if listener:
            listener.close()
            try:
                self._listen()
            except ControlError as error:
                warn(str(error))

    def _close(self) -> None:
        if self._listener:
            background.pause()
            self._listener.close()
