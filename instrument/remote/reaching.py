"""Connects to a process that may be in a container, or says truly why that cannot be done."""

import contextlib
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..runtime.control import channel
from ..runtime.platform import sockets
from ..runtime.platform.processes import own_pid_of, status_numbers
from ..runtime.platform.sockets import Socket
from ..runtime.profile.profile import Profile
from ..runtime.system.errors import ControlError

_CLONE_NEWNET = 0x40000000
#: The effective user belongs to the whole process.
_connecting = threading.Lock()


def _differs(pid: int, path: str) -> bool:
    """Whether the process's file under /proc is another than ours. False if that cannot be seen."""
    try:
        return os.stat(f"/proc/{pid}/{path}").st_ino != os.stat(f"/proc/self/{path}").st_ino
    except OSError:
        return False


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
    users = status_numbers(pid, b"Uid") if os.geteuid() == 0 and _differs(pid, "ns/user") else []
    with contextlib.suppress(OSError):  # the process then refuses, and says why
        if users:
            os.seteuid(users[1])
    try:
        yield
    finally:
        if users:
            os.seteuid(0)


def _out_of_reach(pid: int, reason: str | None) -> ControlError:
    inner = str(own_pid_of(pid))
    words = sys.argv[1:] or ["status", str(pid)]
    there = shlex.join(inner if word == str(pid) else word for word in words)
    as_root = f"Run `sudo aprof {shlex.join(words)}`" if os.geteuid() else "Give this one CAP_SYS_ADMIN"
    return ControlError(
        f"process {pid} listens in another network namespace, which this process may not enter ({reason}). "
        f"{as_root}, or run `aprof {there}` inside its container, as with `docker exec` or `kubectl exec`."
    )


def connect(pid: int) -> Socket:
    with _connecting:
        # Unlike ns/net, any user may look at this, and each network namespace has its own.
        if not _differs(pid, "net/unix"):
            with _as_owner_of(pid):
                return channel.connect(pid)
        listed = sockets.listed_addresses(pid)
        try:
            made = [_socket_in_network_of(pid) for _ in range(len(listed) + 1 if listed else 0)]
        except OSError as error:
            if not os.path.exists(f"/proc/{pid}"):
                return channel.connect(pid)
            raise _out_of_reach(pid, error.strerror) from None
        try:
            with _as_owner_of(pid):
                return channel.connect(pid, lambda: made.pop() if made else sockets.new_socket())
        finally:
            for unused in made:
                unused.close()


def seen_from_here(profile: Profile, pid: int) -> Profile:
    """A process's own profile, with the PID by which the user knows that process."""
    inner = own_pid_of(pid)
    if profile.parts:
        parts = tuple(seen_from_here(part, pid) if part.pid == inner else part for part in profile.parts)
        profile = replace(profile, parts=parts)
    elif profile.processes == 1 and profile.pid in (0, inner):
        profile = replace(profile, pid=pid)
    return replace(
        profile,
        memory=tuple(one._replace(pid=pid) if one.pid == inner else one for one in profile.memory),
        heaps=tuple(one._replace(pid=pid) if one.pid == inner else one for one in profile.heaps),
    )
