"""The server's end of one connection. It never waits, since the thread must end at each fork."""

import os
from abc import ABC, abstractmethod

from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..system import debug
from ..system.errors import AprofError, ControlError
from . import channel
from .background import background
from .channel import Message

#: This bounds what a worker can make its parent hold in memory.
_MAX_PAYLOAD = 64 << 20
#: An error is cut to this many characters, each of which may take 12 bytes of a message's line as JSON.
_MAX_ERROR = 320


class Connection(ABC):
    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.has_asked = False
        self._received = bytearray()
        self._request: Message | None = None
        self._unsent = memoryview(b"")
        self._is_last_sent = False
        background.watch(descriptor, self.read)

    @abstractmethod
    def on_request(self, request: Message, payload: bytes) -> None: ...

    @abstractmethod
    def finish_at_exit(self) -> None:
        """Sends what is owed to the client, since the process is about to end."""

    def read(self) -> bool:
        """Takes in what has come. Returns whether there may be more."""
        try:
            chunk = os.read(self.descriptor.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            chunk = b""
        self._received += chunk
        try:
            while not self._is_last_sent and (found := self._next_request()):
                self.has_asked = True
                self.on_request(*found)
        except AprofError as error:
            self.refuse(error)
        except OSError as error:
            debug.log_swallowed(error)
            chunk = b""
        except ImportError as error:  # after a chroot, say
            self.refuse(ControlError(f"it can no longer read aprof's files, which this takes ({error})."))
        if self._is_last_sent:
            self._received.clear()
        if not chunk:
            self.hang_up()
        return bool(chunk) and self.descriptor.is_open

    def _next_request(self) -> tuple[Message, bytes] | None:
        if self._request is None:
            if b"\n" not in self._received and len(self._received) <= channel.MAX_LINE:
                return None
            line, _, self._received = self._received.partition(b"\n")
            self._request = channel.parse(bytes(line))
            channel.check_protocol(self._request, "the client")
        size = self._request.get("size") if self._request.get("action") == "leave" else 0
        if type(size) is not int or not 0 <= size <= _MAX_PAYLOAD:
            raise ControlError(f"a worker may hand over at most {_MAX_PAYLOAD >> 20} MiB.")
        if len(self._received) < size:
            return None
        request, self._request, payload = self._request, None, bytes(self._received[:size])
        del self._received[:size]
        return request, payload

    def refuse(self, error: AprofError) -> None:
        debug.log(f"refused a request: {error}")
        self.send({"error": str(error)[:_MAX_ERROR]}, is_last=True)

    def send(self, message: Message, payload: bytes = b"", is_last: bool = False) -> None:
        """Queues a message. Once the last has gone out, the connection is closed."""
        self._unsent = memoryview(bytes(self._unsent) + channel.encode(message, payload))
        self._is_last_sent |= is_last
        self._write()

    def _write(self) -> None:
        try:
            with sockets.socket_of(self.descriptor) as connection:
                while self._unsent:
                    self._unsent = self._unsent[sockets.send(connection, self._unsent) :]
        except BlockingIOError:
            background.watch(self.descriptor, self._write, to_write=True)
            background.after(channel.TIMEOUT, self.hang_up)
            return
        except OSError:
            self._is_last_sent = True
        background.cancel(self.hang_up)
        if self._is_last_sent:
            self.hang_up()
        else:
            background.watch(self.descriptor, self.read)

    def flush(self, seconds: float) -> None:
        """Waits until all is sent. As the process ends, there is no thread to go on sending."""
        with debug.swallow(OSError), sockets.socket_of(self.descriptor, seconds) as connection:
            sockets.send_all(connection, self._unsent)
        self.hang_up()

    def hang_up(self) -> None:
        self._is_last_sent, self._unsent = True, memoryview(b"")
        background.cancel(self.hang_up)
        background.unwatch(self.descriptor)
        self.descriptor.close()
