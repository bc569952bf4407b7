"""The sampler's Python side; core/sampler.c takes the samples."""

import atexit
import os
from _thread import RLock

from . import _core
from .errors import AprofError
from .labels import labels_of
from .model import Row
from .profile import Profile
from .readout import Clock, overflow_notes

DEFAULT_INTERVAL_MS = 10.0
MAX_DEPTH = 1025
_BIAS = (
    "A sample is read where its thread next checks for a switch: at a call or a loop's back edge. "
    "Time in straight-line code is seen at the check that follows it."
)

os.register_at_fork(before=_core.pause_sampler, after_in_parent=_core.resume_sampler)


class Sampler:
    def __init__(self, interval_ms: float = DEFAULT_INTERVAL_MS, cpu: bool = False, thread: int = 0) -> None:
        self._clock = Clock.now()
        self._lock = RLock()
        self._final: Profile | None = None
        self._note = f"Samples are weighted by {'CPU' if cpu else 'wall'} time, every {interval_ms:g} ms."
        try:
            _core.start_sampler(int(interval_ms * 1e6), cpu, thread)
        except RuntimeError:
            raise AprofError("a sampler is already running in this process. Wait for it to end.") from None
        self._at_exit = _core.unprofiled(self.finish)  # its thread must be gone before Python is
        atexit.register(self._at_exit)

    def read(self) -> Profile:
        if self._final:
            return self._final
        rows = tuple(
            Row(place, kind="sample", stack=stack, labels=labels_of(label), thread=thread or None)._replace(
                samples=samples, nanoseconds=nanoseconds
            )
            for place, stack, label, thread, samples, nanoseconds in _core.read_sampler()
        )
        notes = (self._note, _BIAS, *overflow_notes(rows))
        return Profile(rows, "samples", notes, stack_depth=MAX_DEPTH, **self._clock.header()).with_sources()

    def finish(self) -> Profile:
        with self._lock:
            if self._final is None:
                try:
                    self._final = self.read()
                finally:
                    _core.stop_sampler()
                    atexit.unregister(self._at_exit)
            return self._final
