"""The control channel's wire format, and a client for it.

Each message, either way, is one line of JSON followed by `size` bytes, which are usually a roster.
"""

import contextlib
import json
import time
from collections.abc import Callable

from ..platform import processes, sockets
from ..platform.sockets import Socket
from ..system import debug
from ..system.errors import ControlError
from . import PROTOCOL

TYPE_CHECKING = False  # a child on standby loads this module as it starts, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

#: These bound what the other end can make this one hold in memory.
MAX_LINE, _MAX_REPLY = 4096, 256 << 20
#: A process needs the GIL to answer, which a long C call may be holding.
TIMEOUT = 30.0
#: A greeting cannot be confirmed once its thread has ended, as that of a process does at each fork.
_MAX_GREETINGS = 10

Message = dict[str, "Any"]


class Ended(ControlError):
    """The process hung up."""


class NotListening(ControlError):
    """The process has no channel, or has gone."""


def check_protocol(message: Message, peer: str) -> None:
    if message.get("protocol") != PROTOCOL:
        raise ControlError(
            f"{peer} runs another version of aprof, and the two cannot work together. "
            "Use the `aprof` command that is installed with the program, or install one version for both."
        )


def encode(message: Message, payload: bytes = b"") -> bytes:
    return json.dumps({"protocol": PROTOCOL, **message, "size": len(payload)}).encode() + b"\n" + payload


def parse(line: bytes) -> Message:
    try:
        message = json.loads(line) if len(line) <= MAX_LINE else None
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise ControlError(f"a message is one JSON object, on one line of at most {MAX_LINE} bytes.")
    return message


class Client:
    """One connection to one process."""

    def __init__(
        self,
        pid: int,
        timeout: float = TIMEOUT,
        connect: Callable[[int], Socket | None] = sockets.connect,
        is_one_way: bool = False,
    ) -> None:
        """With `is_one_way` it never waits for the process, and is only for requests that anyone may see."""
        self.pid = pid
        self._received = bytearray()
        self._timeout, self._connect_to, self._is_one_way = timeout, connect, is_one_way
        #: The first request, until it is answered.
        self._unanswered: bytes | None = b""
        self._connect()

    def _connect(self) -> None:
        for _ in range(_MAX_GREETINGS):
            self._open_socket()
            try:
                if self._is_one_way or sockets.is_confirmed(self._socket):
                    return
            except TimeoutError:
                self.close()
                raise self._no_answer() from None
            self.close()
        raise ControlError(
            f"process {self.pid} cannot be reached: another process answers at its address. End that one."
        )

    def _no_answer(self) -> ControlError:
        return ControlError(f"process {self.pid} did not answer in time. It may be stopped.")

    def _open_socket(self) -> None:
        try:
            connection = self._connect_to(self.pid)
        except OSError as error:
            raise ControlError(f"process {self.pid} cannot be reached: {error.strerror}.") from None
        if not connection and not processes.exists(self.pid):
            raise NotListening(f"there is no process {self.pid}. Check the PID.")
        if not connection:
            raise NotListening(
                f"process {self.pid} has no control channel. "
                f"`aprof start {self.pid}`, `record` or `heap` attaches to it. APROF_CONTROL=1 opens one at "
                "the start."
            )
        self._socket = connection
        self._socket.settimeout(self._timeout)

    @property
    def has_unread(self) -> bool:
        """Whether a further message has begun to arrive, though the socket may no longer show it."""
        return bool(self._received)

    def send(self, action: str, payload: bytes = b"", **options: object) -> None:
        request = encode({"action": action, **options}, payload)
        self._unanswered = request if self._unanswered == b"" else None
        self._send(request)

    def _send(self, request: bytes) -> None:
        with debug.swallow(OSError):  # it may have refused us and hung up; `receive` finds out why
            sockets.send_all(self._socket, request)

    def receive(self) -> tuple[Message, bytes]:
        while b"\n" not in self._received[: MAX_LINE + 1] and len(self._received) <= MAX_LINE:
            self._receive_more()
        line, _, self._received = self._received.partition(b"\n")
        reply = parse(bytes(line))
        check_protocol(reply, f"process {self.pid}")
        size = reply.get("size")
        if "error" in reply:
            raise ControlError(f"process {self.pid} refused: {reply['error']}")
        if type(size) is not int or not 0 <= size <= _MAX_REPLY:
            raise ControlError(f"process {self.pid} sent a malformed or oversized reply.")
        while len(self._received) < size:
            self._receive_more()
        payload, self._received = bytes(self._received[:size]), self._received[size:]
        return reply, payload

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def _receive_more(self) -> None:
        try:
            chunk = self._socket.recv(1 << 20)
        except TimeoutError:
            raise self._no_answer() from None
        except OSError:
            chunk = b""
        request, self._unanswered = self._unanswered, None
        if not chunk and not (request and self._ask_again(request)):
            raise Ended(f"process {self.pid} ended before it answered.")
        self._received += chunk

    def _ask_again(self, request: bytes) -> bool:
        """Repeats a request, and returns whether it could.

        If the program has closed the profiler's socket, our connection made it notice, and open another.
        """
        self.close()
        if not processes.Process.of(self.pid).is_running:
            return False
        time.sleep(2 * sockets.REOPEN_SECONDS)
        try:
            self._connect()
        except ControlError:
            return False
        self._send(request)
        return True


def ask(pid: int, action: str, timeout: float = TIMEOUT, **options: object) -> tuple[Message, bytes]:
    with contextlib.closing(Client(pid, timeout)) as client:
        client.send(action, b"", **options)
        return client.receive()
