"""A worker's dealings with its keeper: the nearest ancestor that has a control channel. See keeper.py."""

import contextlib
import json
import os
from collections.abc import Collection

from ..platform import sockets
from ..platform.processes import Process
from ..platform.sockets import Socket
from ..system.errors import AprofError
from .channel import Client, Message

#: The program waits for these, so a keeper that is stuck is soon given up on.
_JOIN_SECONDS = 2.0
_LEAVE_SECONDS = 10.0


def _connect_to_keeper(_: int) -> Socket:
    if connection := sockets.connect_to_keeper():
        return connection
    raise AprofError("no ancestor has a control channel.")


class Membership:
    def __init__(self) -> None:
        self.id = os.urandom(5).hex()

    def _tell(self, command: str, wait: float, payload: bytes = b"", **facts: object) -> bytes | None:
        """The reply's data, or None if there was none in time. A missing keeper is no error."""
        with contextlib.suppress(AprofError, OSError):
            client = Client(os.getppid(), wait or _JOIN_SECONDS, _connect_to_keeper)
            with contextlib.closing(client):
                client.send(command, payload, member=self.id, **facts)
                return client.receive_bytes()[1] if wait else None
        return None

    def what_is_on(self) -> list[Message]:
        """The requests that would make this process count as its keeper does."""
        return list(json.loads(self._tell("what_is_on", _JOIN_SECONDS) or b"[]"))

    def join(self, accounts: Collection[str]) -> None:
        """From now on, the keeper says so if this process dies without leaving."""
        self._tell("join", 0, process=Process.of(os.getpid()), accounts=list(accounts))

    def leave(self, account: str, data: bytes = b"", waits: bool = True) -> None:
        self._tell("leave", _LEAVE_SECONDS * waits, data, account=account)
