"""One walk for `--dump-at`, of this process or of another. Neither keeps the background thread waiting."""

import os
import sys
import time
from typing import NamedTuple

from ..counting.switch import Switch
from ..merge.roster import Roster
from ..platform import sockets
from ..platform.descriptors import Descriptor
from ..profile import Code, Profile, replace
from ..system.errors import AprofError, ControlError
from . import channel
from .heap_watch import HeapWatch


class Terms(NamedTuple):
    """What is asked of a process beside the walk."""

    with_counts: bool
    #: Whether it is to be slowed down until the walk is over, and whether its exit is to wait for that.
    is_urgent: bool
    delays_exit: bool


def profile_for_walk(switch: Switch, with_counts: bool) -> Profile:
    if with_counts and switch.was_ever_on and (profile := switch.snapshot()).started_ns:
        return replace(profile.without_note(Code.OTHER_PROCESSES), is_cumulative=True)
    return Profile(python=sys.version.split()[0], started_ns=time.time_ns(), pid=os.getpid())


class OwnWalk:
    def __init__(self, switch: Switch, terms: Terms) -> None:
        self._watch = HeapWatch(is_urgent=terms.is_urgent)
        self._watch.ask_for_walk()
        self._profile = profile_for_walk(switch, terms.with_counts)

    def result(self) -> Profile | None:
        """Returns None until the walk is over. A walk that failed leaves only a note."""
        return None if self._watch.is_busy else self._watch.added_to(self._profile)

    def close(self) -> None:
        self._watch.cancel()


class WorkersWalk:
    def __init__(self, pid: int, token: str, terms: Terms) -> None:
        """Raises AprofError or OSError if the worker cannot be asked."""
        if not (connection := sockets.connect(pid)):
            raise ControlError("it does not run aprof, or has ended.")
        self._socket, self._received = Descriptor.moved_from(connection.detach()), bytearray()
        request = {"action": "heap", "dump": token, **terms._asdict()}
        try:
            with sockets.socket_of(self._socket) as borrowed:
                sockets.send(borrowed, channel.encode(request))
        except OSError:
            self.close()
            raise

    def result(self) -> Profile | None:
        """Returns None until the walk is over. Raises AprofError or OSError if there will be none."""
        try:
            while chunk := os.read(self._socket.fileno(), 1 << 16):
                self._received += chunk
        except BlockingIOError:
            return None
        except ConnectionResetError:
            pass
        line, _, roster = bytes(self._received).partition(b"\n")
        reply = channel.parse(line) if line else {}
        if "error" in reply:
            raise AprofError(reply["error"])
        if reply.get("size") != len(roster):
            raise ControlError("it ended before its walk did.")
        return Roster.from_bytes(roster).profile()

    def close(self) -> None:
        """The worker then cancels its walk."""
        self._socket.close()
