"""The sampler's Python side; core/time/sampler.c takes the samples."""

from .. import _core
from ..profile import Code, Columns, Profile, Row
from ..readout.ledger import OUT_OF_MEMORY, overflow_notes
from ..system.errors import AprofError
from . import lifecycle
from .labels import labels_of
from .lifecycle import BeforeFork, InParent
from .parameters import DEFAULT_INTERVAL_MS
from .start_state import StartState
from .until_exit import UntilExit

#: A frame, and the MAX_DEPTH callers of core/time/sampler.c.
MAX_DEPTH = 1025
_BIAS = (
    "A sample is read where its thread next checks for a switch: at a call or a loop's back edge. "
    "Time in straight-line code is seen at the check that follows it."
)

lifecycle.at(BeforeFork.PAUSE_THREADS, _core.pause_sampler)
lifecycle.at(InParent.RESUME_THREADS, _core.resume_sampler)


class Sampler(UntilExit):
    def __init__(self, interval_ms: float = DEFAULT_INTERVAL_MS, cpu: bool = False, thread: int = 0) -> None:
        self._clock = StartState.now()
        self._weight = "CPU" if cpu else "wall"
        self._note = f"Samples are weighted by {self._weight} time, every {interval_ms:g} ms."
        try:
            _core.start_sampler(int(interval_ms * 1e6), cpu, thread)
        except RuntimeError:
            raise AprofError("a sampler is already running in this process. Wait for it to end.") from None
        super().__init__()

    def _read_core(self) -> Profile:
        rows = tuple(
            Row(
                row.place,
                kind="sample",
                stack=row.stack,
                labels=labels_of(row.label),
                thread=row.thread or None,
                samples=row.samples,
                nanoseconds=row.nanoseconds,
            )
            for row in _core.read_sampler()
        )
        notes = [*map(Code.METHOD.note, (self._note, _BIAS)), *overflow_notes(Columns.of(rows))]
        if _core.ran_out_of_memory():
            notes.append(OUT_OF_MEMORY)
        header = self._clock.header()
        profile = Profile(rows, "samples", stack_depth=MAX_DEPTH, clock=self._weight.lower(), **header)
        return profile.with_notes(notes).with_sources()

    def _stop_core(self) -> None:
        _core.stop_sampler()
