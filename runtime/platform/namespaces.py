"""Connects to the socket of a process that may be in a container."""

import contextlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import sockets
from .processes import exists, status_numbers
from .sockets import Socket

_CLONE_NEWNET = 0x40000000
#: Connecting may change the effective user, which all threads share.
_connecting = threading.Lock()


class OutOfReach(OSError):
    """The process listens in a network namespace that this one may not enter."""


def _differs(pid: int, path: str) -> bool:
    """Returns whether the process's file under /proc is another than ours. False if that cannot be seen."""
    try:
        theirs, ours, ours_again = (
            os.stat(f"/proc/{folder}/{path}").st_ino for folder in (pid, "self", "thread-self")
        )
    except OSError:
        return False
    # gVisor gives each path an inode of its own, even two paths to one namespace.
    return theirs != ours and ours == ours_again


def _socket_in_network_of(pid: int) -> Socket:
    """A socket stays in the namespace that it was made in, so a thread goes there, makes one and ends."""
    import ctypes

    def make() -> Socket:
        with open(f"/proc/{pid}/ns/net", "rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return sockets.new_socket()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


@contextlib.contextmanager
def _as_owner_of(pid: int) -> Iterator[None]:
    """In a user namespace that does not map it, the host's root is nobody. It calls as the owner instead."""
    users = status_numbers(pid, b"Uid") if _differs(pid, "ns/user") and os.geteuid() == 0 else []
    with contextlib.suppress(OSError):  # the process then refuses, and says why
        if users:
            os.seteuid(users[1])
    try:
        yield
    finally:
        if users:
            os.seteuid(0)


def connect(pid: int) -> Socket | None:
    """Returns a connection to the process, if it listens. Raises OutOfReach."""
    with _connecting:
        # Unlike ns/net, any user may look at net/unix, and each network namespace has its own.
        listed = sockets.listed_addresses(pid) if _differs(pid, "net/unix") else []
        try:
            made = [_socket_in_network_of(pid) for _ in range(len(listed) + 1 if listed else 0)]
        except OSError as error:
            if not exists(pid):
                return None
            raise OutOfReach(error.errno, error.strerror) from None
        try:
            with _as_owner_of(pid):
                return sockets.connect(pid, lambda: made.pop() if made else sockets.new_socket())
        finally:
            for unused in made:
                unused.close()
