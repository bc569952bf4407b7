"""Listens in place of the server until a client needs one, so that an idle process never loads the rest."""

import _socket
import os
from collections.abc import Callable
from functools import partial

from .. import _core
from ..counting import lifecycle
from ..counting.lifecycle import Arguments, BeforeFork, Exit, InChild
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..system import debug
from . import PROTOCOL
from .background import background
from .listener import BACKLOG, REQUEST_TIMEOUT, listener

#: Each Python process that the program starts asks this, and a process on standby has nothing on.
_WHAT_IS_ON = b'{"protocol": %d, "action": "what_is_on"' % PROTOCOL
_NOTHING = b'{"protocol": %d, "size": 0}\n' % PROTOCOL
_CANNOT_LOAD = (
    b'{"protocol": %d, "error": "it cannot load the rest of aprof (%s). Restart it. '
    b'If that does not help, have the program call aprof.aprof_listen() as it starts.", "size": 0}\n'
)
#: After one of these, aprof's files and the standard library's may be out of reach.
_CONFINING = ("setuid", "seteuid", "setreuid", "setresuid", "chroot")


def _installation() -> tuple[int, int]:
    """Returns what changes if aprof is installed again."""
    status = os.stat(_core.__file__)
    return status.st_ino, status.st_mtime_ns


class Standby:
    def __init__(self, load_server: Callable[[], object]) -> None:
        """`load_server` makes the server, which takes the listener's connections from then on."""
        self._load_server = load_server
        self._installation = _installation()
        #: The connections whose first request has yet to come, each with its timer.
        self._waiting: dict[Descriptor, Callable[[], None]] = {}
        listener.hand_connections_to(self._admit)
        lifecycle.watch_calls(_CONFINING, self._before_confinement)
        lifecycle.at(BeforeFork.LOAD_SERVER, self._before_fork)
        lifecycle.at(InChild.REOPEN_CHANNEL, self._restart_after_fork)
        lifecycle.at(Exit.CLOSE_CHANNEL, self._close)

    @property
    def _is_in_charge(self) -> bool:
        return listener.admit == self._admit

    def _admit(self, connection: Descriptor) -> None:
        if len(self._waiting) >= BACKLOG:
            return connection.close()
        self._waiting[connection] = timer = partial(self._look_at, connection)
        background.watch(connection, timer)
        background.after(REQUEST_TIMEOUT, timer)

    def _look_at(self, connection: Descriptor) -> None:
        if not (timer := self._waiting.pop(connection, None)):
            return
        background.cancel(timer)
        background.unwatch(connection)
        with debug.swallow(OSError), sockets.socket_of(connection) as client:
            request = client.recv(4096, _socket.MSG_PEEK)
            if self._is_in_charge and request.startswith(_WHAT_IS_ON):
                client.recv(len(request))
                sockets.send(client, _NOTHING)
            elif request and (problem := self._load()):
                sockets.send(client, _CANNOT_LOAD % (PROTOCOL, problem.encode()))
            elif request:
                return listener.admit(connection)
        connection.close()

    def _load(self) -> str | None:
        """Loads the server. Returns why that failed, if it did, in words that need no escaping in JSON."""
        if not self._is_in_charge:
            return None
        try:
            if _installation() != self._installation:
                return "it was installed again after the process started"
            self._load_server()
        except Exception as error:  # it may have lost the right to read the files, for one
            debug.log_swallowed(error)
            return type(error).__name__
        return None

    def _before_confinement(self, function: str, arguments: Arguments) -> tuple[Arguments, None]:
        self._load()
        return arguments, None

    def _before_fork(self) -> None:
        """Loads the server, so that the workers share one copy of it."""
        if not lifecycle.is_forking_to_exec():
            self._load()

    def _restart_after_fork(self) -> None:
        while self._waiting:
            self._waiting.popitem()[0].close()
        if self._is_in_charge:
            listener.close()
            if not lifecycle.is_forking_to_exec():
                listener.listen()

    def _close(self) -> None:
        if self._is_in_charge:
            background.pause()
            listener.close()
