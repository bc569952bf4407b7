"""Where a process listens, and how another finds it.

Names are in Linux's abstract namespace: there is no port and no file. A name holds the PID that the process
has for itself. Another container or user may have taken that name, so the process can add a random part, and
a caller goes by what the kernel says of the other end.
"""

import _socket
import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from ..system.errors import ControlError
from .descriptors import Descriptor
from .processes import ancestors, own_pid_of

Socket = _socket.socket
_MAX_NAMES = 64
_RANDOM_BYTES = 8
_BUSY_SECONDS = 1.0
#: How long a process waits, for the program to finish closing descriptors, before it listens again.
REOPEN_SECONDS = 0.1
#: In the flags of /proc/net/unix.
_LISTENING = b"00010000"


def address_of(pid: int) -> str:
    """The first choice, and the only one in release 0.1.0."""
    return f"\0aprof/{pid}"


def new_socket() -> Socket:
    if sys.platform != "linux":
        raise ControlError("the control channel needs Linux.")
    return Socket(_socket.AF_UNIX, _socket.SOCK_STREAM)


@contextlib.contextmanager
def socket_of(descriptor: Descriptor, timeout: float = 0) -> Iterator[Socket]:
    """A socket object closes its number when it is freed, so none is kept."""
    borrowed = Socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK, 0, descriptor.fileno())
    try:
        borrowed.settimeout(timeout)
        yield borrowed
    finally:
        borrowed.detach()


def peer_of(connection: Socket) -> tuple[int, int]:
    """The PID and user at the other end, as the kernel knows them. The PID is 0 if it is out of sight."""
    pid, user, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, user


def bind(listener: Socket) -> str:
    address = address_of(os.getpid())
    try:
        listener.bind(address)
    except OSError:
        listener.bind(address := f"{address}/{os.urandom(_RANDOM_BYTES).hex()}")
    return address


def _is_name_of(first_choice: bytes, name: bytes) -> bool:
    """Whether `bind` could have chosen `name`. A regular expression would slow every start."""
    base, _, digits = name.rpartition(b"/")
    is_random_part = len(digits) == 2 * _RANDOM_BYTES and not digits.strip(b"0123456789abcdef")
    return name == first_choice or (base == first_choice and is_random_part)


def listed_addresses(pid: int) -> list[str]:
    """Those in the process's network namespace that may be its own."""
    try:
        with open(f"/proc/{pid}/net/unix", "rb") as stream:
            table = stream.read()
    except OSError:
        return []
    own = b"@aprof/%d" % own_pid_of(pid)
    rows = (line.split(maxsplit=7) for line in table.split(b"\n") if own in line)
    names = {
        f"socket:[{row[6].decode('latin-1')}]": "\0" + row[7][1:].decode("latin-1")
        for row in rows
        if len(row) == 8 and row[3] == _LISTENING and _is_name_of(own, row[7])
    }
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


def connect_to_keeper() -> Socket | None:
    """A connection to the nearest ancestor that listens, and that this process can trust."""
    for pid in ancestors(os.getpid()):
        if connection := connect(pid):
            if peer_of(connection)[1] in (0, os.getuid(), os.geteuid()):
                return connection
            connection.close()
    return None


def has_keeper() -> bool:
    with contextlib.suppress(OSError):
        if connection := connect_to_keeper():
            connection.close()
            return True
    return False
