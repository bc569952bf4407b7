"""`--dump-at`: saves a profile, once, when the program's resident memory passes a size."""

import os
import time
from _thread import allocate_lock
from collections.abc import Callable

from ..reports.output import warn_about
from ..runtime.control.background import background
from ..runtime.control.heap_watch import HeapWatch
from ..runtime.profile import Code, Profile
from ..runtime.system.errors import warn
from .delivery import Delivery, Outcome

#: The pause after a look at the size is at least this long, and so many times the processor time that the
#: look took. Looking then takes at most 1% of a processor.
_POLL_SECONDS = 0.05
_PAUSE_PER_SECOND = 100


def dump_path(output: str | None) -> str:
    """Returns the dump's name. It has the time, since the PID is the same at each start of a container."""
    stem = os.path.splitext(output)[0] if output else "aprof"
    return os.path.abspath(f"{stem}-dump-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.aprof")


class Dumper:
    def __init__(self, limit: int, read: Callable[[], Profile], delivery: Delivery) -> None:
        from ..runtime.platform.resident_size import ResidentWatch  # it loads `resource`

        self._limit, self._read, self._delivery = limit, read, delivery
        self._resident = ResidentWatch()
        self._checking = allocate_lock()
        self._is_done = self._has_warned = False
        #: What has been saved, and the walk that is to add the holders to it.
        self._awaiting_walk: tuple[Profile, HeapWatch] | None = None

    def begin(self) -> None:
        background.after(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        began = time.thread_time()
        self._check()
        self._add_holders()
        if not self._is_done or self._awaiting_walk:
            background.after(max(_POLL_SECONDS, (time.thread_time() - began) * _PAUSE_PER_SECOND), self._poll)

    def end(self, others_run_on: bool) -> None:
        """Looks a last time, since the thread may not have had the GIL since the last spike."""
        self._check()
        if waiting := self._awaiting_walk:
            waiting[1].wait()
        self._add_holders()
        if others_run_on and not self._is_done:
            warn("--dump-at stops watching, because the first process has ended. Keep it in the foreground.")

    def _add_holders(self) -> None:
        """Saves again once the walk is over. The counts came first, in case the process died meanwhile."""
        with self._checking:
            if self._awaiting_walk and not self._awaiting_walk[1].is_busy:
                (profile, watch), self._awaiting_walk = self._awaiting_walk, None
                walked = watch.added_to(profile)
                warn_about(note for note in walked.notes if note.code == Code.WALK_FAILED)
                self._delivery.save_again(walked)

    def _check(self) -> None:
        with self._checking:
            if self._is_done or not (size := self._resident.beyond(self._limit)):
                return
            passed = f"resident memory reached {size / 1e6:,.0f} MB, past --dump-at"
            profile = self._read()
            if profile.started_ns:
                self._is_done = True
                if self._delivery.finish(profile) is Outcome.DELIVERED:
                    self._awaiting_walk = profile, HeapWatch()
                    self._awaiting_walk[1].ask_for_walk()
                    warn(f"{passed}. The profile is in {self._delivery.file}.")
            elif not self._has_warned:
                self._has_warned = True
                warn(f"{passed}, but counting is not on, so nothing is saved. Run with --enable.")
