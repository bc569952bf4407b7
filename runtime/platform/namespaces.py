"""Connects to the socket of a process that may be in a container."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from . import sockets
from .processes import exists, status_numbers
from .sockets import Socket

_CLONE_NEWNET = 0x40000000
#: Connecting may change the effective user, which all threads share.
_connecting = threading.Lock()
#: A program that enters a process's namespaces, and sends sockets made there to its standard output.
_SOCKET_MAKER = """
import ctypes, os, socket, sys
for namespace in [os.open(f"/proc/{sys.argv[1]}/ns/{name}", os.O_RDONLY) for name in ("user", "net")]:
    if ctypes.CDLL(None).setns(namespace, 0):
        sys.exit(1)
made = [socket.socket(socket.AF_UNIX).detach() for _ in range(int(sys.argv[2]))]
socket.send_fds(socket.socket(fileno=1), [b"."], made)
"""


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


def _sockets_in_network_of(pid: int, count: int) -> list[Socket]:
    """A socket stays in the namespace that it was made in, so a thread goes there, makes them and ends."""
    import ctypes

    def make() -> list[Socket]:
        with open(f"/proc/{pid}/ns/net", "rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return [sockets.new_socket() for _ in range(count)]

    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()
    except PermissionError:
        if _differs(pid, "ns/user") and (made := _sockets_in_user_namespace_of(pid, count)):
            return made
        raise


def _sockets_in_user_namespace_of(pid: int, count: int) -> list[Socket]:
    """A rootless container's owner may enter its network from inside its user namespace. Others get none.

    That takes a new process, since only one without threads can go there, and it cannot come back.
    """
    import socket
    import subprocess

    ours, its = socket.socketpair()
    with ours:
        with its:
            command = sys.executable, "-I", "-S", "-c", _SOCKET_MAKER, str(pid), str(count)
            subprocess.run(command, stdout=its.fileno(), stderr=subprocess.DEVNULL, check=False)
        return [Socket(fileno=number) for number in socket.recv_fds(ours, 1, count)[1]]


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
            made = _sockets_in_network_of(pid, len(listed) + 1) if listed else []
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
