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
from .runtime.counting import parameters, scope
from .runtime.counting.annotators import Annotator
from .runtime.counting.parameters import DEFAULT_INTERVAL_MS, Parameters
from .runtime.counting.patterns import Patterns, Scope, patterns
from .runtime.counting.perf_control import PerfRegion
from .runtime.counting.sampling import Sampler
from .runtime.counting.start_state import notes_on_kernel
from .runtime.counting.switch import AllocationRecorder
from .runtime.counting.tracing import Tracer
from .runtime.counting.walking import FULL, Detail, RunningWalk
from .runtime.counting.with_block import Run
from .runtime.profile import Heap, Profile
from .runtime.system import marker
from .runtime.system.errors import OptionError, warn

if TYPE_CHECKING:
    from threading import Thread

    from .measure.result import Measurement

Depth = int | Literal["all", "sampled"] | None
_F = TypeVar("_F")


def _scope(include: Patterns, exclude: Patterns) -> Scope:
    return Scope(patterns(include), patterns(exclude))


def _recording(
    depth: Depth, threads: bool, timeline: float | None, heap_at_gc: bool, native: bool | None
) -> Parameters:
    counts_native = switch.native_by_default if native is None else native
    wanted = Parameters.checked(depth, threads, timeline, heap_at_gc, counts_native)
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
    """Switches counting on, in every thread, until `aprof_stop()`. Counts add up until `aprof_reset()`.

    Called while on, it adds to what is recorded. A value that cannot be used raises `OptionError`.

    Args:
        include: Package names or paths to count as your own code, beside what is not installed as a library.
        exclude: Package names or paths whose allocations are charged to their callers.
        stack_depth: How many frames to record for each allocation, or `"all"`. The default is one.
            `"sampled"` records whole stacks for a sample of the bytes.
        threads: Whether to keep each thread's allocations apart.
        timeline: The step of a timeline of allocations, in milliseconds. By default there is none.
        heap_at_gc: Whether to record what is alive after each full collection.
        native: Whether to count C libraries' memory. By default it is, unless `--no-native` was given.
    """
    switch.start(_scope(include, exclude), _recording(stack_depth, threads, timeline, heap_at_gc, native))


@unprofiled
def aprof_stop() -> None:
    """Undoes `aprof_start()` or `--enable`. An open `profiling()` block goes on counting."""
    switch.stop()


@unprofiled
def aprof_reset() -> None:
    """Forgets what has been counted, and leaves counting on or off. An open block keeps its own counts."""
    switch.reset()


@unprofiled
def aprof_snapshot() -> Profile:
    """Returns a profile of all that was counted since the last `aprof_reset()`. Counting may still be on."""
    return switch.snapshot()


def _walked(detail: Detail) -> Profile:
    walk = RunningWalk.begin_soon(detail).wait()
    heap = Heap(os.getpid(), False, (walk,))
    profile = Profile(python=sys.version.split()[0], started_ns=walk.at_ns, heaps=(heap,))
    return uninterrupted(profile.with_notes(notes_on_kernel()).with_sources)()


@unprofiled
def aprof_heap() -> Profile:
    """Walks this process's heap, and returns a profile whose `holders` say what keeps each object alive.

    The call waits for the walk, and other threads go on. Counting need not be on, but only an object that was
    counted has a known origin. Raises `AprofError` if the walk fails, or there is too little memory for it.
    """
    return _walked(FULL)


@unprofiled
def aprof_explain(stream: TextIO | None = None) -> Profile:
    """Prints what to change to make this process smaller than it is now, as `aprof explain` does.

    It returns a profile whose `findings` have the same, and prints to `stream`, or to `sys.stdout`. As with
    `aprof_heap()`, counting need not be on, but only then are the lines that made the objects known.
    """
    from .analysis.view import View
    from .explain.explanation import explained
    from .reports.sections.report import print_report

    scope.apply_default_if_none()
    profile = explained(_walked(FULL._replace(seeks_waste=True)))
    print_report(profile, View(section="explain"), stream or sys.stdout)
    return profile


def _show(profile: Profile, stream: TextIO | None, top: int = 20, by: str | None = None) -> None:
    from .analysis.view import View
    from .reports.sections.report import print_report

    print_report(profile, View(top=top, by=by), stream or sys.stdout)


@unprofiled
def aprof_show(
    top_n: int = 20, detail: bool = True, collapse: bool = True, stream: TextIO | None = None
) -> None:
    """Prints the report of `aprof_snapshot()`.

    Args:
        top_n: How many functions to show, largest first, or 0 for all.
        detail: If false, each function gets one line, without its expressions.
        collapse: If false, each allocating instruction gets a line of its own.
        stream: Where to print. The default is `sys.stdout`.
    """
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
    """Returns a `Run` that counts what all threads allocate during `with profiling() as run:`.

    The parameters are those of `aprof_start()`, and the result is `run.profile`. Blocks may nest, but an
    inner one cannot add a timeline or `heap_at_gc`, and has no peak or collector figures of its own.
    """
    wanted = _scope(include, exclude), _recording(stack_depth, threads, timeline, heap_at_gc, native)
    return Run(lambda: AllocationRecorder(switch, *wanted))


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
    """Calls `function(*arguments)` once, and returns its profile. The function's own result is dropped.

    Unless `report` is false, the report is printed to `stream`, or to `sys.stdout`. The other parameters are
    those of `aprof_start()`. If the call raises, counting stops and the exception goes on to the caller.
    """
    call, given = profiled(function), tuple(arguments)
    with profiling(include, exclude, stack_depth, native=native) as run:
        call(*given)
    if report:
        _show(run.profile, stream)
    return run.profile


@unprofiled
def measure(function: Callable[..., object], /, *arguments: object, **keywords: object) -> "Measurement":
    """Returns what one call of `function(*arguments, **keywords)` allocates, and how long it takes.

    The call is warmed up, counted 2 to 20 times, and timed with the profiler off, so it must be repeatable.

    The result has `objects`, `bytes` and `peak`, and in `types` a `count` and `bytes` for each type's name.
    Each is an `int`, the median over the calls, that also has `least` and `most`. `seconds` is None if the
    profiler was on already, `calls` is how many were counted, and `notes` says what the figures lack.
    """
    from .measure.benchmark import measured
    from .measure.statements import as_call

    if not callable(function):
        usage = "a function and its arguments, as in measure(sorted, names)"
        raise OptionError(f"measure() takes {usage}, not {function!r}.")
    return measured(as_call(function, arguments, keywords))


@unprofiled
def aprof_listen() -> None:
    """Lets commands such as `aprof record PID` reach this process, and those that it forks.

    It opens the control channel, as `APROF_CONTROL=1` does, and counts nothing. A failure is only a warning.
    """
    with background.paused():  # until it knows what is on, or a client could begin the same recording twice
        was_open = server.is_open
        server.open()
        if not was_open:
            server.join_running_windows()


@unprofiled
def instrumented(function: _F) -> _F:
    """A decorator that counts one function as your own code, even in a library or an excluded package.

    It returns the function itself, and raises `OptionError` for anything else, such as a class.
    """
    preparation.opt(function, marker.OPTED_IN)
    return function


@unprofiled
def uninstrumented(function: _F) -> _F:
    """A decorator that leaves one function's bytecode alone. What it allocates is charged to its caller.

    It returns the function itself, and raises `OptionError` for anything else, such as a class.
    """
    preparation.opt(function, marker.OPTED_OUT)
    return function


@unprofiled
def sampling(interval: float = DEFAULT_INTERVAL_MS, *, cpu: bool = False) -> Run:
    """Returns a `Run` that samples the stack of every thread during `with sampling() as run:`.

    `interval` is the mean time between samples, in milliseconds. Samples are weighted by wall time, or with
    `cpu`, by CPU time. A process has one sampler at a time: entering a second raises `AprofError`.
    """
    milliseconds = parameters.sampling_interval(interval)
    return Run(lambda: Sampler(milliseconds, cpu))


@unprofiled
def sample_thread(
    thread: "Thread | int", seconds: float, interval: float = DEFAULT_INTERVAL_MS, *, cpu: bool = False
) -> Profile:
    """Samples one running thread for `seconds`, waits for that, and returns the profile.

    `thread` is a `threading.Thread`, whose end also ends the sampling, or a thread's `ident`. If it is not
    running, this raises `OptionError`. `interval` and `cpu` are those of `sampling()`.
    """
    ident = thread if isinstance(thread, int) else thread.ident
    deadline = time.monotonic() + parameters.seconds(seconds)
    if ident is None or ident not in sys._current_frames():
        raise OptionError(f"{thread!r} is not running. Start the thread before sampling it.")
    sampler = Sampler(parameters.sampling_interval(interval), cpu, ident)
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
    """Returns a `Run` that records every Python call during `with tracing() as run:`.

    Each row of `run.profile` has a call path's `calls`, `nanoseconds` and allocated `bytes`. `annotators`
    turn the calls into spans or labels as they happen. `include` and `exclude` are those of `aprof_start()`.
    A process has one tracer at a time: entering a second raises `AprofError`.
    """
    wanted = _scope(include, exclude)
    return Run(lambda: Tracer(switch, wanted, tuple(annotators)))


@unprofiled
def perf_region() -> PerfRegion:
    """Returns a context manager. Under `aprof perf --regions`, perf records only while one is open.

    Regions may nest and overlap. Without that command they do nothing.
    """
    return PerfRegion()
