"""The control channel's wire format, and a client for it.

Each message, either way, is one line of JSON followed by `size` bytes, which are usually a profile.
"""

import _socket
import contextlib
import json
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..platform import sockets
from ..platform.processes import Process
from ..platform.sockets import Socket
from ..system.errors import ControlError

if TYPE_CHECKING:
    from ..profile.profile import Profile

MAX_LINE = 4096
_MAX_REPLY = 256 << 20
TIMEOUT = 30.0

Message = dict[str, Any]


class Ended(ControlError):
    """The process hung up."""


class NotListening(ControlError):
    """The process has no channel, or has gone."""


def connect(pid: int, make_socket: Callable[[], Socket] = sockets.new_socket) -> Socket:
    if connection := sockets.connect(pid, make_socket):
        return connection
    if not os.path.exists(f"/proc/{pid}"):
        raise NotListening(f"there is no process {pid}. Check the PID.")
    raise NotListening(
        f"process {pid} has no control channel. "
        "Start it with --control or APROF_CONTROL=1, or call aprof.aprof_listen() in it."
    )


def encode(message: dict[str, Any], payload: bytes = b"") -> bytes:
    return json.dumps({**message, "size": len(payload)}).encode() + b"\n" + payload


def parse(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line) if len(line) <= MAX_LINE else None
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise ControlError(f"a message is one JSON object, on one line of at most {MAX_LINE} bytes.")
    return message


class Client:
    """One request to one process."""

    def __init__(
        self, pid: int, timeout: float = TIMEOUT, connect: Callable[[int], Socket] = connect
    ) -> None:
        self.pid = pid
        self._received = bytearray()
        self._timeout, self._connect_to = timeout, connect
        #: The first request, until it is answered.
        self._unanswered: bytes | None = b""
        self._connect()

    def _connect(self) -> None:
        self._socket = self._connect_to(self.pid)
        self._socket.settimeout(self._timeout)

    @property
    def has_unread(self) -> bool:
        """Whether a further message has begun to arrive, though the socket may no longer show it."""
        return bool(self._received)

    def send(self, command: str, payload: bytes = b"", **options: object) -> None:
        request = encode({"command": command, **options}, payload)
        self._unanswered = request if self._unanswered == b"" else None
        self._send(request)

    def _send(self, request: bytes) -> None:
        # MSG_NOSIGNAL: a program that restored SIGPIPE's default must survive a peer that left.
        with contextlib.suppress(OSError):  # it may have refused us and hung up; `receive` finds out why
            self._socket.sendall(request, _socket.MSG_NOSIGNAL)

    def receive(self) -> "tuple[Message, Profile | None]":
        reply, payload = self.receive_bytes()
        if not payload:
            return reply, None
        from ..profile.profile import Profile  # a process on standby sends messages, but reads no profiles

        return reply, Profile.from_bytes(payload, f"the profile of process {self.pid}")

    def receive_bytes(self) -> tuple[Message, bytes]:
        while b"\n" not in self._received[: MAX_LINE + 1] and len(self._received) <= MAX_LINE:
            self._receive_more()
        line, _, self._received = self._received.partition(b"\n")
        reply = parse(bytes(line))
        size = reply.get("size")
        if "error" in reply:
            raise ControlError(f"process {self.pid} refused: {reply['error']}")
        if type(size) is not int or not 0 <= size <= _MAX_REPLY:
            raise ControlError(f"process {self.pid} sent a malformed or oversized reply.")
        while len(self._received) < size:
            self._receive_more()
        payload, self._received = bytes(self._received[:size]), self._received[size:]
        return reply, payload

    def set_timeout(self, seconds: float) -> None:
        self._timeout = seconds
        self._socket.settimeout(seconds)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _receive_more(self) -> None:
        try:
            chunk = self._socket.recv(1 << 20)
        except TimeoutError:
            raise ControlError(f"process {self.pid} did not answer in time. It may be stopped.") from None
        except OSError:
            chunk = b""
        request, self._unanswered = self._unanswered, None
        if not chunk and not (request and self._ask_again(request)):
            raise Ended(f"process {self.pid} ended before it answered.")
        self._received += chunk

    def _ask_again(self, request: bytes) -> bool:
        """Only a connection shows a process that the program closed its socket. It then opens another."""
        self.close()
        if not Process.of(self.pid).is_running:
            return False
        time.sleep(2 * sockets.REOPEN_SECONDS)
        try:
            self._connect()
        except ControlError:
            return False
        self._send(request)
        return True


def ask(
    pid: int, command: str, timeout: float = TIMEOUT, **options: object
) -> "tuple[Message, Profile | None]":
    client = Client(pid, timeout)
    try:
        client.send(command, b"", **options)
        return client.receive()
    finally:
        client.close()
