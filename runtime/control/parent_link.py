"""What a worker tells its nearest ancestor with a control channel. worker_registry.py is the other end."""

import contextlib
import json
import os
from collections.abc import Collection

from ..platform import sockets
from ..platform.processes import Process
from ..system import debug
from ..system.errors import AprofError
from .channel import Client, Message, NotListening

#: The program waits meanwhile, so an ancestor that is stuck is soon given up on. Lost counts cost more.
_JOIN_SECONDS, _LEAVE_SECONDS = 2.0, 10.0


class ParentLink:
    def __init__(self) -> None:
        #: This process's key in any roster. A PID would not do, since it stays the same through an exec.
        self.key = os.urandom(5).hex()

    def _tell(self, action: str, wait: float, payload: bytes = b"", **facts: object) -> bytes:
        """Returns the reply's data, if it comes within `wait` seconds. To have no ancestor is no error."""
        with debug.swallow(AprofError, OSError), contextlib.suppress(NotListening):
            client = Client(
                os.getppid(), wait or _JOIN_SECONDS, lambda pid: sockets.connect_to_ancestor(), not wait
            )
            with contextlib.closing(client):
                client.send(action, payload, key=self.key, **facts)
                return client.receive()[1] if wait else b""
        return b""

    def what_is_on(self) -> list[Message]:
        """Returns the requests that would make this process count as its ancestor does."""
        return list(json.loads(self._tell("what_is_on", _JOIN_SECONDS) or b"[]"))

    def join(self, tokens: Collection[str]) -> None:
        """Has the ancestor report this process as missing if it ends without a `leave` for each token."""
        self._tell("join", 0, process=Process.of(os.getpid()), tokens=list(tokens))

    def leave(self, token: str, roster: bytes | None = None) -> None:
        """Hands over a roster, and waits until it is taken. With None, the client gets the counts instead."""
        self._tell("leave", 0 if roster is None else _LEAVE_SECONDS, roster or b"", token=token)
