"""The functions that programs call. Each is `unprofiled`, so that it adds nothing to a profile."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TextIO, TypeVar

from .launch.process import server, switch
from .rewriting import preparation
from .runtime._core import profiled, uninterrupted, unprofiled
from .runtime.control.background import background
from .runtime.counting import recording
from .runtime.counting.annotators import Annotator
from .runtime.counting.measurements import Run
from .runtime.counting.patterns import Patterns, Scope, patterns
from .runtime.counting.perf_control import PerfRegion
from .runtime.counting.recording import DEFAULT_INTERVAL_MS, Recording
from .runtime.counting.sampling import Sampler
from .runtime.counting.switch import Allocations
from .runtime.counting.tracing import Tracer
from .runtime.counting.walking import FULL, Walking
from .runtime.profile.holders import Heap
from .runtime.profile.profile import Profile
from .runtime.system import marker
from .runtime.system.errors import OptionError, warn

if TYPE_CHECKING:
    from threading import Thread

    from .measure.measurement import Measurement

Depth = int | Literal["all"] | None
_F = TypeVar("_F")


def _scope(include: Patterns, exclude: Patterns) -> Scope:
    return Scope(patterns(include), patterns(exclude))


def _recording(
    depth: Depth, threads: bool, timeline: float | None, heap_at_gc: bool, native: bool | None
) -> Recording:
    counts_native = switch.native_by_default if native is None else native
    wanted = Recording.checked(depth, threads, timeline, heap_at_gc, counts_native)
    if problem := switch.why_not_kept(wanted):  # an error here would end a program that runs well alone
        warn(problem)
    return wanted


@unprofiled
def aprof_start(
    include: Patterns = None,
    exclude: Patterns = None,
    stack_depth: Depth = None,
    *,
    threads: bool = False,
    timeline: float | None = None,
    heap_at_gc: bool = False,
    native: bool | None = None,
) -> None:
    """Switches counting on, in every thread. Counts add up across windows until `aprof_reset()`.

    `include` and `exclude` take package names or paths. `stack_depth` is the number of frames to
    record, `threads` keeps threads apart, `timeline` is a step in milliseconds, `heap_at_gc`
    notes what is alive after each full collection, and `native=False` leaves out C libraries' memory.
    """
    switch.start(_scope(include, exclude), _recording(stack_depth, threads, timeline, heap_at_gc, native))


@unprofiled
def aprof_stop() -> None:
    """Undoes `aprof_start()` or `--enable`. An open `profiling()` block goes on counting."""
    switch.stop()


@unprofiled
def aprof_reset() -> None:
    """Forgets what has been counted."""
    switch.reset()


@unprofiled
def aprof_snapshot() -> Profile:
    """Everything counted since the last reset. Works while on."""
    return switch.snapshot()


@unprofiled
def aprof_heap() -> Profile:
    """Who holds each object of this process, in `holders`. It works while off, and waits for the walk."""
    walk = Walking.begin_soon(FULL).wait()
    profile = Profile(
        python=sys.version.split()[0], started_ns=walk.at_ns, heaps=(Heap(os.getpid(), False, (walk,)),)
    )
    return uninterrupted(profile.with_sources)()


def _show(profile: Profile, stream: TextIO | None, top: int = 20, by: str | None = None) -> None:
    from .analysis.view import View
    from .reports.sections.report import print_report

    print_report(profile, View(top=top, by=by), stream or sys.stdout)


@unprofiled
def aprof_show(
    top_n: int = 20, detail: bool = True, collapse: bool = True, stream: TextIO | None = None
) -> None:
    """Prints the report. `detail=False` is one line per function; `collapse=False` is one per site."""
    _show(switch.snapshot(), stream, top_n, "function" if not detail else None if collapse else "site")


@unprofiled
def profiling(
    include: Patterns = None,
    exclude: Patterns = None,
    stack_depth: Depth = None,
    *,
    threads: bool = False,
    timeline: float | None = None,
    heap_at_gc: bool = False,
    native: bool | None = None,
) -> Run:
    """`with profiling() as run:` counts a block into `run.profile`. Blocks may nest."""
    wanted = _scope(include, exclude), _recording(stack_depth, threads, timeline, heap_at_gc, native)
    return Run(lambda: Allocations(switch, *wanted))


@unprofiled
def aprof_run(
    function: Callable[..., object],
    arguments: Iterable[object] = (),
    report: bool = True,
    stream: TextIO | None = None,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    stack_depth: Depth = None,
    native: bool | None = None,
) -> Profile:
    """Profiles one call and returns its profile. If the call raises, counting stops all the same."""
    call, given = profiled(function), tuple(arguments)
    with profiling(include, exclude, stack_depth, native=native) as run:
        call(*given)
    if report:
        _show(run.profile, stream)
    return run.profile


@unprofiled
def measure(function: Callable[..., object], /, *arguments: object, **keywords: object) -> "Measurement":
    """What one call allocates, by type, with its peak and its time. The function is called many times."""
    from .measure.measuring import measured
    from .measure.statements import as_call

    if not callable(function):
        raise OptionError(
            f"measure() takes a function and its arguments, as in measure(sorted, names), not {function!r}."
        )
    return measured(as_call(function, arguments, keywords))


@unprofiled
def aprof_listen() -> None:
    """Opens the control channel, for this process and those that it forks. A failure is only a warning."""
    with background.paused():  # until it knows what is on, or a client could begin the same session twice
        was_open = server.is_open
        server.open()
        if not was_open:
            server.join_running_windows()


@unprofiled
def instrumented(function: _F) -> _F:
    """Puts one function in scope, wherever it is."""
    preparation.opt(function, marker.OPTED_IN)
    return function


@unprofiled
def uninstrumented(function: _F) -> _F:
    """Leaves one function's bytecode alone. What it allocates is charged to its caller."""
    preparation.opt(function, marker.OPTED_OUT)
    return function


@unprofiled
def sampling(interval: float = DEFAULT_INTERVAL_MS, *, cpu: bool = False) -> Run:
    """`with sampling() as run:` samples every thread. `interval` is in milliseconds."""
    milliseconds = recording.sampling_interval(interval)
    return Run(lambda: Sampler(milliseconds, cpu))


@unprofiled
def sample_thread(
    thread: "Thread | int", seconds: float, interval: float = DEFAULT_INTERVAL_MS, *, cpu: bool = False
) -> Profile:
    """Samples a thread that is already running, for `seconds` or until it ends."""
    ident = thread if isinstance(thread, int) else thread.ident
    deadline = time.monotonic() + recording.seconds(seconds)
    if ident is None or ident not in sys._current_frames():
        raise OptionError(f"{thread!r} is not running. Start the thread before sampling it.")
    sampler = Sampler(recording.sampling_interval(interval), cpu, ident)
    try:
        if isinstance(thread, int):
            time.sleep(seconds)
        else:
            thread.join(deadline - time.monotonic())
    finally:
        profile = sampler.finish()
    return profile


@unprofiled
def tracing(
    annotators: Sequence[Annotator] = (), *, include: Patterns = None, exclude: Patterns = None
) -> Run:
    """`with tracing() as run:` records every Python call: its count, time and allocated bytes."""
    wanted = _scope(include, exclude)
    return Run(lambda: Tracer(switch, wanted, tuple(annotators)))


@unprofiled
def perf_region() -> PerfRegion:
    """Under `aprof perf --regions`, perf records only inside `with perf_region():`."""
    return PerfRegion()
