"""Warms a call up, counts it several times, and then times it with the profiler off."""

import time
from collections.abc import Callable
from itertools import repeat
from types import CoroutineType

from ..launch.process import switch
from ..reports.formatting import size_text
from ..runtime._core import profiled
from ..runtime.counting.parameters import Parameters
from ..runtime.counting.patterns import Scope
from ..runtime.system.errors import AprofError, OptionError
from .meter import meter
from .result import Measurement

#: Warming up, timing and counting each go on for about this many seconds.
_WARM_SECONDS, _TIMING_SECONDS, _COUNTING_SECONDS = 0.05, 0.2, 0.3
#: The interpreter has specialized a function, and settled its instances' size, after this many calls.
_WARM_CALLS = 64
#: Two counted calls can show a range, and more than twenty would only take longer.
_LEAST_CALLS, _MOST_CALLS = 2, 20
#: Batches that are timed, as in `timeit`.
_TIMINGS = 5
#: Resident size moves a little by itself, so less uncounted memory than this gets no note.
_NOTABLE_ESTIMATE = 4 << 20


def _seconds_for(call: Callable[[], object], number: int) -> float:
    began = time.perf_counter()
    for _ in repeat(None, number):
        call()
    return time.perf_counter() - began


def _time(call: Callable[[], object], roughly: float) -> float:
    """Returns a call's seconds in the best of several batches. As `timeit` says, the rest were disturbed."""
    number = max(int(_TIMING_SECONDS / _TIMINGS / roughly), 1)
    batches = min(max(int(_TIMING_SECONDS / roughly), 1), _TIMINGS)
    return min(_seconds_for(call, number) for _ in range(batches)) / number


def _call_cold(call: Callable[[], object], native: bool) -> int:
    """Makes the first call, and returns how much resident memory it took that no counted block explains.

    A library with an allocator of its own keeps that memory, so later calls show no sign of it.
    """
    window = switch.open(Scope(), Parameters(native=native), is_private=True)
    try:
        result = profiled(call)()
    finally:
        switch.close(window)
    if isinstance(result, CoroutineType):
        result.close()
        raise OptionError("this only makes a coroutine. Measure asyncio.run(...) of it, or use %%aprof.")
    return sum(row.bytes for row in switch.read(window).rows if row.estimated and not row.importing)


def _warm_up(call: Callable[[], object]) -> float:
    """Returns roughly how long a warm call takes."""
    began, times = time.perf_counter(), [_seconds_for(call, 1)]
    while len(times) < _WARM_CALLS and time.perf_counter() - began < _WARM_SECONDS:
        times.append(_seconds_for(call, 1))
    return max(min(times), 1e-7)


def measured(call: Callable[[], object], calls: int | None = None, native: bool = True) -> Measurement:
    """Measures a call, counting it `calls` times if that is given. The caller must be `unprofiled`."""
    scope, recording = Scope(), Parameters(native=native)
    # This instruments the code, so it comes before the warm-up: new code objects are not specialized.
    estimate = _call_cold(call, native)
    roughly = profiled(_warm_up)(call)
    calls = calls or min(max(int(_COUNTING_SECONDS / (4 * roughly)), _LEAST_CALLS), _MOST_CALLS)
    counted, readings = profiled(call), []
    window = switch.open(scope, recording, is_private=True)
    try:
        counted()  # the first call with free lists closed pays for what they had kept
        for _ in range(calls):
            readings.append(meter.begin(scope, native=native, peak=True, imports=True))
            try:
                counted()
            finally:
                meter.end(readings[-1])
    finally:
        switch.close(window)
    notes = list(dict.fromkeys(note for reading in readings for note in reading.notes))
    peaks = [reading.peak for reading in readings if reading.peak is not None]
    if len(peaks) < calls or any(note.is_incomplete for note in notes):
        reason = next((note.text for note in notes if note.is_incomplete), "the profiler was stopped.")
        raise AprofError(f"the call could not be measured. {reason}")
    # Last, since it makes the most calls, and a call may change what the next one does.
    seconds = None if switch.is_on else profiled(_time)(call, roughly)
    texts = [note.text for note in notes]
    if estimate >= _NOTABLE_ESTIMATE:
        texts.append(
            f"The first call also took about {size_text(estimate)} that cannot be counted, as from mmap or a "
            "library's own allocator."
        )
    if seconds is None:
        texts.append("There is no time, because the profiler was on already.")
    exact = [[row for row in reading.rows() if not row.estimated] for reading in readings]
    return Measurement.of(exact, peaks, seconds, texts)
