"""Where a process listens, and how another finds it.

Names are in Linux's abstract namespace: there is no port and no file. A name holds the PID that the process
has for itself. Another container or user may have taken that name, so the process can add a random part, and
a caller goes by what the kernel says of the other end.

Many releases of gVisor do not say who is at the other end, but they do say who sent each byte. There a
process goes by the first byte of a request, and sends a greeting by which its caller can know it.
"""

import _socket
import contextlib
import errno
import functools
import os
import select
import sys
import time
from collections.abc import Callable, Collection, Iterator

from .descriptors import Descriptor
from .processes import ancestors, contents_of, own_pid_of, status_numbers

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
#: JSON allows a space before a message, so a caller need not take it out.
_GREETING = b" "
#: A process and a user, for when the kernel names neither. It gives 65534, "nobody", for the second.
_UNKNOWN_SENDER, _NOBODY = (0, -1), 65534


def address_of(pid: int) -> str:
    """Returns the name that a process takes, unless another has it."""
    return f"\0aprof/{pid}"


def new_socket() -> Socket:
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "the control channel needs Linux")
    return Socket(_socket.AF_UNIX, _socket.SOCK_STREAM)


@functools.cache
def kernel_names_peers() -> bool:
    """False if SO_PEERCRED describes the process that asks, which shows on a socket that has no peer."""
    with contextlib.closing(new_socket()) as unconnected:
        try:
            return _peer_credentials(unconnected)[0] == 0
        except OSError:
            return False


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


def _peer_credentials(connection: Socket) -> tuple[int, int]:
    pid, user, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid, user


def _ask_for_senders(connection: Socket) -> None:
    connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_PASSCRED, 1)


def _next_sender(connection: Socket, flags: int = 0) -> tuple[int, int]:
    """Receives a byte, and returns the thread and the user that sent it. A thread that has ended is 0."""
    data, extras, *_ = connection.recvmsg(1, _socket.CMSG_SPACE(12), flags)
    for level, sort, credentials in extras if data else ():
        if (level, sort) == (_socket.SOL_SOCKET, _socket.SCM_CREDENTIALS):
            thread, user, _ = memoryview(credentials).cast("I")
            return _UNKNOWN_SENDER if (thread, user) == (0, _NOBODY) else (thread, user)
    return _UNKNOWN_SENDER


def peer_of(connection: Socket) -> tuple[int, int]:
    """Returns the PID and user at the other end. The PID is 0 if it is in a namespace out of sight.

    Unless `kernel_names_peers`, the other end must have sent something that is still unread.
    """
    return (
        _peer_credentials(connection) if kernel_names_peers() else _next_sender(connection, _socket.MSG_PEEK)
    )


def greet(connection: Socket) -> None:
    """Lets a caller see who has accepted its connection, and has the kernel say who sends the request."""
    _ask_for_senders(connection)
    send(connection, _GREETING)


def _is_of_process(thread: int, pid: int) -> bool:
    """Where Linux names a process, gVisor may name one of its threads."""
    return thread == pid or (thread > 0 and os.path.exists(f"/proc/{pid}/task/{thread}"))


def is_confirmed(connection: Socket) -> bool:
    """Whether a new connection leads to the process that its address names. This may wait for a greeting."""
    if kernel_names_peers():
        return True  # `connect` has checked
    try:
        pid = int(os.fsencode(connection.getpeername()).split(b"/")[1])
        return _is_of_process(_next_sender(connection)[0], pid)
    except TimeoutError:
        raise
    except (OSError, LookupError, ValueError):
        return False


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


def knock(address: str) -> bool:
    """Connects and hangs up, which wakes the thread that waits there. Returns whether anything listens."""
    with contextlib.suppress(OSError), contextlib.closing(new_socket()) as caller:
        caller.setblocking(False)
        caller.connect(address)
        return True
    return False


def _candidates(pid: int) -> Iterator[str]:
    first_choice = address_of(own_pid_of(pid))
    if kernel_names_peers():
        yield first_choice
    yield from listed_addresses(pid)
    # A socket that the program has closed is not listed. A caller makes the process notice, and open another.
    if not kernel_names_peers() and knock(first_choice):
        time.sleep(3 * REOPEN_SECONDS)
        yield from listed_addresses(pid)


def connect(pid: int, make_socket: Callable[[], Socket] = new_socket) -> Socket | None:
    """Returns a connection to that very process, if it listens.

    Unless `kernel_names_peers`, this goes by the list of sockets, in which a name with a line break can forge
    an entry. So ask `is_confirmed` before believing a reply, or sending anything private.
    """
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        busy = set()
        for address in _candidates(pid):
            connection = make_socket()
            connection.setblocking(False)
            try:
                if not kernel_names_peers():
                    _ask_for_senders(connection)
                connection.connect(address)
                if not kernel_names_peers() or _is_of_process(_peer_credentials(connection)[0], pid):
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
            users = (
                _peer_credentials(connection)[1:]
                if kernel_names_peers()
                else status_numbers(pid, b"Uid")[1:2]
            )
            if any(map(is_owner, users)):
                return connection
            connection.close()
    return None


def has_listening_ancestor() -> bool:
    with contextlib.suppress(OSError):
        if connection := connect_to_ancestor():
            connection.close()
            return True
    return False
