"""The control channel's wire format, and a client for it.

Each process listens on a Unix socket in Linux's abstract namespace, named after its PID: there is
no port and no file. Both ends ask the kernel who the other is. A request is one line of JSON. A
reply is one line of JSON, followed by `size` bytes of profile.
"""

import _socket
import contextlib
import json
import os
import struct
import sys
import time
from typing import Any

from ..errors import ControlError
from ..model.profile import Profile
from ..model.storage import MAX_BYTES

MAX_LINE = 4096
TIMEOUT = 30.0
#: How long a process waits, for the program to finish closing descriptors, before it listens again.
REOPEN_SECONDS = 0.1
IS_AVAILABLE = sys.platform == "linux"


def address_of(pid: int) -> str:
    return f"\0aprof/{pid}"


def new_socket() -> _socket.socket:
    if not IS_AVAILABLE:
        raise ControlError("the control channel needs Linux.")
    return _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)


def peer_of(connection: _socket.socket) -> tuple[int, int]:
    """The PID and user at the other end, as the kernel knows them."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
    return pid, user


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

    def __init__(self, pid: int, timeout: float = TIMEOUT) -> None:
        self.pid = pid
        self._received = bytearray()
        self._timeout = timeout
        #: The first request, until it is answered.
        self._unanswered: bytes | None = b""
        self._connect()

    def _connect(self) -> None:
        pid = self.pid
        self._socket = new_socket()
        self._socket.settimeout(self._timeout)
        try:
            self._socket.connect(address_of(pid))
        except OSError:
            self.close()
            if not os.path.exists(f"/proc/{pid}"):
                raise ControlError(f"there is no process {pid}. Check the PID.") from None
            raise ControlError(
                f"process {pid} has no control channel. "
                "Start it with --control or APROF_CONTROL=1, or call aprof.aprof_listen() in it."
            ) from None
        if peer_of(self._socket)[0] != pid:
            self.close()
            raise ControlError(f"another process holds the control address of process {pid}.")

    def send(self, command: str, **options: object) -> None:
        request = encode({"command": command, **options})
        self._unanswered = request if self._unanswered == b"" else None
        self._send(request)

    def _send(self, request: bytes) -> None:
        # MSG_NOSIGNAL: a program that restored SIGPIPE's default must survive a peer that left.
        with contextlib.suppress(OSError):  # it may have refused us and hung up; `receive` finds out why
            self._socket.sendall(request, _socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[dict[str, Any], Profile | None]:
        while b"\n" not in self._received[: MAX_LINE + 1] and len(self._received) <= MAX_LINE:
            self._receive_more()
        line, _, self._received = self._received.partition(b"\n")
        reply = parse(bytes(line))
        size = reply.get("size")
        if "error" in reply:
            raise ControlError(f"process {self.pid} refused: {reply['error']}")
        if type(size) is not int or not 0 <= size <= MAX_BYTES:
            raise ControlError(f"process {self.pid} sent a malformed or oversized reply.")
        while len(self._received) < size:
            self._receive_more()
        payload, self._received = bytes(self._received[:size]), self._received[size:]
        return reply, Profile.from_bytes(payload, f"the profile of process {self.pid}") if size else None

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
            raise ControlError(f"process {self.pid} ended before it answered.")
        self._received += chunk

    def _ask_again(self, request: bytes) -> bool:
        """Only a connection shows a process that the program closed its socket. It then opens another."""
        self.close()
        time.sleep(2 * REOPEN_SECONDS)
        try:
            self._connect()
        except ControlError:
            return False
        self._send(request)
        return True


def ask(
    pid: int, command: str, timeout: float = TIMEOUT, **options: object
) -> tuple[dict[str, Any], Profile | None]:
    client = Client(pid, timeout)
    try:
        client.send(command, **options)
        return client.receive()
    finally:
        client.close()
