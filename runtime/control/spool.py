"""Gathers the profiles of a program's child processes, through a private spool directory.

A worker leaves `PID-TOKEN.running` when it starts. When it ends, or is about to be killed, it writes
`PID-TOKEN.aprof` and removes that marker, so a marker that is left names a worker whose data is short.
"""

import contextlib
import os
from _signal import SIGKILL, SIGTERM  # type: ignore[import-not-found]
from _thread import RLock
from collections.abc import Callable
from functools import partial

from ..counting import lifecycle
from ..counting.lifecycle import Exit, InChild
from ..errors import AprofError, warn
from ..model.merging import Sum
from ..model.notes import Code
from ..model.profile import Profile
from . import channel
from .background import background
from .server import Server

FLUSH_TIMEOUT = 5.0


def new_spool() -> str:
    """Only a name: the first worker makes the directory, so a lone process leaves nothing."""
    parent = os.environ.get("TMPDIR", "")
    return os.path.join(
        os.path.abspath(parent) if os.path.isdir(parent) else "/tmp", f"aprof-{os.urandom(12).hex()}"
    )


class Spool:
    """This process's part in a followed program. A fork makes the child a worker."""

    def __init__(
        self,
        spool: str,
        server: Server,
        snapshot: Callable[[], Profile],
        interval: float | None,
        restart: Callable[[], None] = lambda: None,
    ) -> None:
        self._spool = spool
        self._server = server
        self._snapshot = snapshot
        self._interval = interval
        self._restart = restart
        self._finish: Callable[[], None] = lambda: None
        self._lock = RLock()
        self._name = ""
        self._warned = False
        lifecycle.at(Exit.DELIVER_PROFILE, self._on_exit)
        lifecycle.at(InChild.BECOME_WORKER, self._on_fork)
        lifecycle.before_abrupt_exit(self._on_exit)
        lifecycle.before_kill(self._on_kill)

    def lead(self, finish: Callable[[], None]) -> None:
        self._finish = finish

    def join(self) -> None:
        self._name = os.path.join(self._spool, f"{os.getpid()}-{os.urandom(4).hex()}")
        self._finish = partial(self._flush, final=True)
        with contextlib.suppress(AprofError):
            self._server.listen_for_flush(self._finish)
        with contextlib.suppress(OSError):
            os.makedirs(self._spool, 0o700, exist_ok=True)
            with open(f"{self._name}.running", "xb"):
                pass
        if self._interval:
            background.every(self._interval, partial(self._flush, final=False))

    def gather(self, own: Profile, final: bool) -> Profile:
        """Adds every worker's profile to the leader's."""
        if final:
            for pid in set(self._unfinished().values()):
                self._ask_to_flush(pid)
        saved = self._entries(".aprof")
        short = self._unfinished() if final else {}
        if not saved and not short:
            return own
        total = Sum()
        total.add(own)
        for name in saved:
            try:
                total.add(Profile.load(os.path.join(self._spool, f"{name}.aprof")))
            except AprofError:
                short[name] = saved[name]
        profile = total.profile()
        notes = tuple(
            Code.WORKER_MISSING.note(
                f"worker {pid} ended abruptly, or did not answer; "
                + ("its data stops at its last interval." if name in saved else "its data is missing.")
            )
            for name, pid in short.items()
        )
        return profile.with_notes(notes + profile.notes)

    def remove_spool(self) -> None:
        with contextlib.suppress(OSError):
            for entry in os.listdir(self._spool):
                os.unlink(os.path.join(self._spool, entry))
            os.rmdir(self._spool)

    def _entries(self, suffix: str) -> dict[str, int]:
        """The PID behind each file with this suffix, by name."""
        try:
            names = sorted(
                entry.removesuffix(suffix) for entry in os.listdir(self._spool) if entry.endswith(suffix)
            )
        except OSError:
            return {}
        return {name: int(name.partition("-")[0]) for name in names}

    def _unfinished(self) -> dict[str, int]:
        killed_early = self._entries(".early").values()
        return {name: pid for name, pid in self._entries(".running").items() if pid not in killed_early}

    def _ask_to_flush(self, pid: int) -> None:
        with contextlib.suppress(AprofError, OSError):
            channel.ask(pid, "flush", FLUSH_TIMEOUT)

    def _flush(self, final: bool) -> None:
        with self._lock:
            if not os.path.isdir(self._spool):  # the leader has reported and gone
                return
            try:
                self._snapshot().save(f"{self._name}.aprof")
                if final:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(f"{self._name}.running")
            except (AprofError, OSError) as error:
                if not self._warned:
                    warn(f"worker {os.getpid()}: {error}")
                self._warned = True

    def _on_exit(self) -> None:
        self._finish()

    def _on_fork(self) -> None:
        self._lock = RLock()
        self._finish = lambda: None
        if not lifecycle.is_forking_to_exec():
            self._restart()
            self.join()

    def _on_kill(self, pid: object = None, signal: object = None) -> None:
        """`Pool.terminate()` gives workers no time to exit, and a SIGTERM handler in them can hang it."""
        if signal not in (SIGTERM, SIGKILL) or not isinstance(pid, int) or pid <= 0:
            return
        if pid == os.getpid():
            if self._name:
                self._finish()
        elif pid in self._entries(".running").values() or pid in self._entries(".aprof").values():
            self._ask_to_flush(pid)
        elif os.path.isdir(self._spool):
            # It has run none of the program yet, and may be killed just after leaving its marker.
            with contextlib.suppress(OSError), open(os.path.join(self._spool, f"{pid}-.early"), "wb"):
                pass
