"""Where a process listens, and how another finds it.

Names are in Linux's abstract namespace: there is no port and no file. A name holds the PID that the process
has for itself. Another container or user may have taken that name, so the process can add a random part, and
a caller goes by what the kernel says of the other end.
"""

import _socket
import contextlib
import os
import re
import struct
import sys
import time
from collections.abc import Callable, Iterator

from ..errors import ControlError
from ..processes import own_pid_of

Socket = _socket.socket
_MAX_NAMES = 64
_BUSY_SECONDS = 1.0


def address_of(pid: int) -> str:
    """The first choice, and the only one in release 0.1.0."""
    return f"\0aprof/{pid}"


def new_socket() -> Socket:
    if sys.platform != "linux":
        raise ControlError("the control channel needs Linux.")
    return Socket(_socket.AF_UNIX, _socket.SOCK_STREAM)


def peer_of(connection: Socket) -> tuple[int, int]:
    """The PID and user at the other end, as the kernel knows them. The PID is 0 if it is out of sight."""
    pid, user, _ = struct.unpack("iII", connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
    return pid, user


def bind(listener: Socket) -> str:
    address = address_of(os.getpid())
    try:
        listener.bind(address)
    except OSError:
        listener.bind(address := f"{address}/{os.urandom(8).hex()}")
    return address


def listed_addresses(pid: int) -> list[str]:
    """Those in the process's network namespace that may be its own."""
    try:
        with open(f"/proc/{pid}/net/unix", "rb") as stream:
            pattern = rb" 00010000 \S+ \S+ +(\d+) @(aprof/%d(?:/[0-9a-f]{16})?)\n" % own_pid_of(pid)
            names = {
                f"socket:[{int(inode)}]": "\0" + name.decode()
                for inode, name in re.findall(pattern, stream.read())
            }
    except OSError:
        return []
    with contextlib.suppress(OSError):  # only its owner and root may see which sockets it has
        held = set()
        for number in os.listdir(f"/proc/{pid}/fd") if names else ():
            with contextlib.suppress(FileNotFoundError):
                held.add(os.readlink(f"/proc/{pid}/fd/{number}"))
        names = {socket: name for socket, name in names.items() if socket in held}
    return list(names.values())[:_MAX_NAMES]


def _candidates(pid: int) -> Iterator[str]:
    yield address_of(own_pid_of(pid))
    yield from listed_addresses(pid)


def connect(pid: int, make_socket: Callable[[], Socket] = new_socket) -> Socket | None:
    """A connection to that very process, if it listens."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        busy = set()
        for address in _candidates(pid):
            connection = make_socket()
            connection.setblocking(False)
            try:
                connection.connect(address)
                if peer_of(connection)[0] == pid:
                    return connection
            except BlockingIOError:
                busy.add(address)
            except OSError:
                pass
            connection.close()
        if not busy or busy.isdisjoint(listed_addresses(pid)) or time.monotonic() > deadline:
            return None
        time.sleep(0.02)
