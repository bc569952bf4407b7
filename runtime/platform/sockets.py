"""Where a process listens, and how another finds it.

Names are in Linux's abstract namespace: there is no port and no file. A name holds the PID that the process
has for itself. Another container or user may have taken that name, so the process can add a random part, and
a caller goes by what the kernel says of the other end.
"""

import _socket
import contextlib
import errno
import os
import select
import sys
import time
from collections.abc import Callable, Collection, Iterator

from .descriptors import Descriptor
from .processes import ancestors, contents_of, own_pid_of

Socket = _socket.socket
#: Any user can take names that look like a process's own, so a caller tries only this many.
_MAX_NAMES = 64
_RANDOM_BYTES = 8
#: How long a caller keeps trying a socket whose queue of connections is full.
_BUSY_SECONDS = 1.0
#: How long a process waits, for the program to finish closing descriptors, before it listens again.
REOPEN_SECONDS = 0.1
#: In the flags of /proc/net/unix.
_LISTENING = b"00010000"


def address_of(pid: int) -> str:
    """Returns the name that a process takes, unless another has it."""
    return f"\0aprof/{pid}"


def new_socket() -> Socket:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "the control channel needs Linux")
    return Socket(_socket.AF_UNIX, _socket.SOCK_STREAM)


@contextlib.contextmanager
def socket_of(descriptor: Descriptor, timeout: float = 0) -> Iterator[Socket]:
    """Lends a socket object. One that was kept would close its number, perhaps reused, when it is freed."""
    borrowed = Socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK, 0, descriptor.fileno())
    try:
        borrowed.settimeout(timeout)
        yield borrowed
    finally:
        borrowed.detach()


def send(connection: Socket, data: bytes | memoryview) -> int:
    """Sends what fits, without a SIGPIPE, which would kill a program that restored that signal's default."""
    return connection.send(data, _socket.MSG_NOSIGNAL)


def send_all(connection: Socket, data: bytes | memoryview) -> None:
    connection.sendall(data, _socket.MSG_NOSIGNAL)


def new_pipe() -> tuple[Descriptor, ...]:
    """Returns the reading and the writing end, neither of which blocks."""
    return tuple(map(Descriptor.moved_from, os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)))


def wait_for(readable: Collection[int], writable: Collection[int], seconds: float | None) -> set[int]:
    """Waits until any of these descriptors is ready or has failed, and returns those."""
    waiter = select.poll()
    for number in (*readable, *writable):
        waiter.register(number, select.POLLOUT if number in writable else select.POLLIN)
    # poll() takes milliseconds in a C int, so a longer wait is cut to an hour.
    return set(dict(waiter.poll(None if seconds is None else min(max(seconds, 0), 3600) * 1000)))


def peer_of(connection: Socket) -> tuple[int, int]:
    """Returns the PID and user at the other end. The PID is 0 if it is in a namespace out of sight."""
    pid, user, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, user


def is_owner(user: int) -> bool:
    return user in (0, os.getuid(), os.geteuid())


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
    """Returns the names in the process's network namespace that may be its own."""
    table, own = contents_of(f"/proc/{pid}/net/unix"), b"@aprof/%d" % own_pid_of(pid)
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
    """Returns a connection to that very process, if it listens."""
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


def connect_to_ancestor() -> Socket | None:
    """Returns a connection to the nearest ancestor that listens, and is this user's or root's."""
    for pid in ancestors(os.getpid()):
        if connection := connect(pid):
            if is_owner(peer_of(connection)[1]):
                return connection
            connection.close()
    return None


def has_listening_ancestor() -> bool:
    with contextlib.suppress(OSError):
        if connection := connect_to_ancestor():
            connection.close()
            return True
    return False
