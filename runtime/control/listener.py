"""The process's listening socket. It imports little, since APROF_CONTROL=1 loads it in every process."""

import contextlib
from collections.abc import Callable
from functools import partial

from ..counting import lifecycle
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..system.errors import warn
from .background import background

BACKLOG = 1024  # every worker may have something to say at once
#: A client sends its request as it connects, so one that is silent for this long is dropped.
REQUEST_TIMEOUT = 5.0
#: Any user can make a connection wait to be identified, and each takes one of the program's descriptors.
_MAX_UNIDENTIFIED = 128


class Listener:
    def __init__(self) -> None:
        #: Whether the user opted in. If not, a sampled or traced worker still listens, but only for `flush`.
        self.is_opted_in = False
        #: A request that has this gets a walk for `--dump-at`, even if the user did not opt in.
        self.dump_token = ""
        #: Takes charge of each new connection.
        self.admit: Callable[[Descriptor], None] = Descriptor.close
        self._socket: Descriptor | None = None
        self._address = ""
        #: Where only a request shows who is calling: the connections that await theirs, each with its timer.
        self._unidentified: dict[Descriptor, Callable[[], None]] = {}

    @property
    def is_listening(self) -> bool:
        return self._socket is not None

    def hand_connections_to(self, admit: Callable[[Descriptor], None]) -> None:
        self.admit = admit

    def answer_dumps(self, token: str) -> None:
        self.dump_token = token

    def opt_in(self) -> None:
        """Opens the channel to clients. A failure gets only a warning, since the program can do without."""
        self.is_opted_in = True
        lifecycle.notice_uwsgi_forks()
        self.listen()

    def listen(self) -> None:
        lifecycle.notice_fork()
        if self._socket:
            return
        try:
            with contextlib.closing(sockets.new_socket()) as made:
                self._address = sockets.bind(made)
                made.listen(BACKLOG)
                self._socket = Descriptor(made.fileno())
        except OSError as error:
            warn(f"cannot open the control channel: {error.strerror}. The program goes on without it.")
            return
        background.wake_by(self._connect_to_self)
        background.watch(self._socket, self.accept)

    def accept(self) -> bool:
        """Admits one connection. Returns whether any was waiting."""
        self._admit_identified()
        if not (socket := self._socket):
            return False
        try:
            is_identified = sockets.kernel_names_peers()
            with sockets.socket_of(socket) as listening:
                connection = Descriptor.moved_from(listening._accept()[0])  # type: ignore[attr-defined]
        except BlockingIOError:
            return False
        except OSError:
            background.unwatch(socket)
            if socket.is_open:  # out of descriptors, most likely; it stays readable, so do not spin
                background.after(0.1, lambda: background.watch(socket, self.accept))
            else:
                self._socket = None
                background.after(sockets.REOPEN_SECONDS, self.listen)
            return False
        if is_identified:
            self.admit(connection)
        else:
            self._await_request(connection)
        return True

    def _await_request(self, connection: Descriptor) -> None:
        if len(self._unidentified) >= _MAX_UNIDENTIFIED:
            self._drop(next(iter(self._unidentified)))
        # A worker that needs no answer may have hung up already, and its request is still to be read.
        with contextlib.suppress(OSError), sockets.socket_of(connection) as caller:
            sockets.greet(caller)
        self._unidentified[connection] = timer = partial(self._on_time_up, connection)
        background.after(REQUEST_TIMEOUT, timer)
        background.watch(connection, self._admit_identified)
        self._admit_identified()

    def _admit_identified(self) -> None:
        """Admits the connections whose requests have come, oldest first, so that none is overtaken."""
        if not self._unidentified:
            return
        numbers = {one.fileno(): one for one in self._unidentified if one.is_open}
        ready = sockets.wait_for(numbers, (), 0)
        for number, connection in numbers.items():
            if number in ready and self._stop_waiting(connection):
                self.admit(connection)

    def _stop_waiting(self, connection: Descriptor) -> bool:
        """Returns whether it was still waiting."""
        if timer := self._unidentified.pop(connection, None):
            background.cancel(timer)
            background.unwatch(connection)
        return bool(timer)

    def _drop(self, connection: Descriptor) -> None:
        if self._stop_waiting(connection):
            connection.close()

    def _on_time_up(self, connection: Descriptor) -> None:
        self._admit_identified()  # the thread may have been busy while the request came
        self._drop(connection)

    def close(self) -> None:
        for connection in list(self._unidentified):
            self._drop(connection)
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect_to_self(self) -> None:
        """Wakes the thread. Its wait keeps the socket alive, even if the program has closed that."""
        sockets.knock(self._address)


listener = Listener()
