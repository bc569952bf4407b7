"""The C core. core/base/schema.h defines and explains the constants and the fields."""

from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any, Final, Protocol, TypeVar, final, type_check_only

from .counting.tracing import CallListener
from .profile.rows import Place

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")
#: How many callers are recorded, whether the thread is, and whether the callers are sampled.
_Detail = tuple[int, bool, bool]
_Stack = tuple[Place, ...]

#: Whether this is a checking build, compiled with -DAPROF_CHECKED.
CHECKED: Final[bool]
#: The version of Python whose headers the core was compiled with.
BUILT_FOR: Final[str]
#: Whether this interpreter's structs match those headers. If not, the core does nothing.
LAYOUT_IS_KNOWN: Final[bool]
ROW_KINDS: Final[tuple[str, ...]]
CAUSES: Final[tuple[str, ...]]
SUMMED_COUNTERS: Final[tuple[str, ...]]
HIDDEN: Final[int]
OUTSIDE: Final[int]
INSIDE: Final[int]
OPTED_IN: Final[int]
OPTED_OUT: Final[int]

# These are struct sequences. They are not declared as tuples, so that reading one by position is an error.
@final
class LedgerRow:
    id: int
    place: Place
    type: str
    kind: str
    via: str
    package: str
    imports: str
    stack: _Stack
    callees: _Stack
    label: int
    thread: str
    cause: str
    instrumented: bool
    sampled: int
    count: int
    bytes: int
    live_count: int
    live_bytes: int
    peak_count: int
    peak_bytes: int
    examined: int
    collected: int
    collected_bytes: int
    untouched_bytes: int
    peak_resident: int
    peak_resident_count: int
    joint_resident: int
    joint_resident_count: int

@type_check_only
class _LedgerRows(Collection[LedgerRow], Protocol):
    def pieces(self, size: int, /) -> Iterator[dict[str, tuple[Any, ...]]]:
        """Yields the rows this many at a time, as a tuple for each field."""

@final
class SeriesChange:
    row: int
    at: int
    amount: int
    live_bytes: int

@final
class GenerationPauses:
    collections: int
    total_ns: int
    worst_ns: int

@final
class Readout:
    rows: _LedgerRows
    timeline: Collection[SeriesChange]
    timeline_step_ns: int
    heap: Collection[SeriesChange]
    heap_step: int
    samples: bytes
    sampled_places: dict[int, Place]
    pauses: list[GenerationPauses]
    unknown_resizes: int
    unknown_resize_bytes: int
    memory: bytes
    missed_native: bool
    displaced: bool
    exhausted: bool

@final
class Size:
    footprint: int
    own: int
    file_backed: int
    borrowed: int
    inherited: int
    shared: int
    tables: int
    explained: int
    high_water_mark: int
    is_coarse: int

@final
class SamplerRow:
    place: Place
    stack: _Stack
    label: int
    thread: str
    samples: int
    nanoseconds: int

@final
class TracerRow:
    place: Place
    stack: _Stack
    calls: int
    nanoseconds: int
    bytes: int
    objects: int

@final
class TracerReadout:
    rows: list[TracerRow]
    too_deep: bool

@final
class HeapEntry:
    path: tuple[str, ...]
    sole_steps: int
    also: tuple[tuple[str, ...], ...]
    type: str
    row: int
    stack: str
    sample: int
    sample_weight: int
    count: int
    bytes: int
    shared: int
    swept: int
    untouched: int
    pinned: int

@final
class HeapReadout:
    status: str
    culprit: str
    entries: list[HeapEntry]
    smallest: int
    malloc_heaps: tuple[int, int, int, int]
    clues: bytes
    ledger: Readout | None

_WalkTables = tuple[int, tuple[int, int, int, int], Readout | None, tuple[memoryview, ...]]

@final
class Walker:
    """A copy of the process that is walking the heap. Releasing this object kills and reaps it."""

    @property
    def pid(self) -> int: ...
    def is_running(self) -> bool: ...
    def cancel(self) -> None: ...
    def read(self) -> HeapReadout:
        """Returns what the walk found. Raises RuntimeError while the copy is still running."""
    def tables(self) -> _WalkTables | None:
        """Returns the same without making objects of it, or None unless the walk has succeeded.

        That is `smallest`, `malloc_heaps`, `ledger`, and views of the paths, sets, entries, texts and clues
        of core/heap/result.h. The views must not be used once this object is gone.
        """
    def unload(self) -> None:
        """Takes the tables out of this process's resident size, until they are next read."""

@final
class Wrapper:
    """What `unprofiled`, `profiled` and `importing` return."""

    @property
    def __wrapped__(self) -> Callable[..., Any]: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

def configure(
    place_type: type[Place], opcode_names: tuple[str, ...], compiled_opcodes: bytes, cache_units: bytes, /
) -> None:
    """Gives the core the class of places and the tables of opcodes. Call it before anything else.

    The core fills each field of `place_type` by name, and raises ValueError for a name that it does not know.
    core/cpython/bytecode.h describes `compiled_opcodes` and `cache_units`.
    """

def start(detail: _Detail, timeline_ns: int, heap_at_gc: bool, /) -> bool:
    """Turns the profiler on. Returns False if the interpreter's layout is unknown to the core."""

def stop(wants_readout: bool, /) -> Readout | None:
    """Turns the profiler off. Returns the final rows if it was on and `wants_readout` is true."""

def read_ledger(first_row: int, /) -> Readout | None:
    """Returns the rows of the window with this mark (0 for all), or None if the profiler is off."""

def open_window() -> int:
    """Starts a window, whose blocks go to new rows. Returns its mark, to pass wherever `first_row` is taken.

    The mark is the number of rows ever made, so it stays valid when an eviction renumbers the rows.
    """

def take_changes(
    of_tests: bool, of_others: bool, /
) -> tuple[Collection[LedgerRow], bytes, bool, bool] | None:
    """Returns what the rows have gained since the last call, or None if the profiler is off.

    `of_others` selects all rows, and `of_tests` alone those that pass row_is_of_tests() in
    core/ledger/rows.h. The gains of rows that are not selected are discarded.

    The result is (rows, gains, displaced, exhausted). `gains` has three 64-bit integers for each gain: a
    row's id, a count and a size. `rows` describes each id the first time that it appears in `gains`, and
    again after the rows have been renumbered. The two flags are as in `Readout`.
    """

def watch_peak(first_row: int, imports: bool, native: bool, of_tests: bool, /) -> int:
    """Starts tracking the peak of a window's live bytes, as core/ledger/peak_watch.h describes.

    Returns a number for `end_peak_watch`, or -1 if the profiler is off or too many watches are open.
    """

def end_peak_watch(number: int, /) -> int:
    """Ends a watch and returns its peak in bytes, or -1 if the profiler has stopped since it began."""

def ran_out_of_memory() -> bool: ...
def count_native() -> None:
    """Also counts malloc, and charges unexplained resident growth, until the profiler is next turned off."""

def allow_watcher(is_allowed: bool, /) -> None:
    """False stops the thread that watches resident memory, and keeps it stopped until a call with True."""

def spare_thread() -> None:
    """In a worker, defers the watcher thread until there are other threads or much unexplained memory."""

def read_size(is_thorough: bool, /) -> Size:
    """Unless `is_thorough`, what is shared may be out of date, since finding that out is slow."""

def read_record() -> bytes | None:
    """Returns the `memory` of a readout, without the cost of the rest."""

def call_soon(action: Callable[[], object], /) -> None:
    """Has the main thread call this when it next runs Python code outside an `uninterrupted` call."""

def get_turns_every(seconds: float, /) -> None:
    """Has a further thread ask for the GIL this often, until a call with 0. See core/gil_turns.h."""

def read_attach_stub() -> tuple[bytes, str]:
    """Returns the code of platform/attach_stub.h, and the names of its request's fields."""

def claim_growth() -> None:
    """Counts the process's growth, since the core loaded or since the fork, as the profiler's own."""

def claim_threads_pages(more: int, /) -> None:
    """Counts the pages that this thread has touched first, and so many more bytes, as the profiler's own."""

def join_family(board: bytes, /) -> None:
    """Has this process and its forks watch their joint footprint with all that name this existing file."""

def leave_family() -> None:
    """Takes this process out of that until the profiler is next turned on."""

def set_detail(detail: _Detail, /) -> None:
    """Sets what is recorded for each allocation from now on."""

def set_scope(rules: list[tuple[bytes, bool, int]], /) -> None:
    """Each rule is (prefix, is_path, verdict), and the first that matches a module decides its verdict."""

def set_servers(servers: dict[str, str | None], /) -> None:
    """Gives each server package's function that serves until the process ends, or None if none is known.

    The line that calls such a function is not charged for what the server allocates.
    """

def in_scope(module: bytes, path: bytes, /) -> bool: ...
def note_opt_in() -> None:
    """Says that a single function has opted in, so that code with the same globals can differ in scope."""

def untrack(value: _T, /) -> _T:
    """Hides a tuple that can be in no cycle from the collector, which never untracks a named tuple."""

def find_functions() -> list[FunctionType]:
    """Searches the heap for the functions that are in scope."""

def find_uses_of_code(
    functions: list[FunctionType], /
) -> tuple[list[CodeType], list[CodeType], list[FunctionType]]:
    """Finds what refers to the code of these functions, as core/loaded_code.h describes.

    Returns the code that the program holds, the code that frames use, and every function that uses any of it.
    """

def replace_code(function: FunctionType, code: CodeType, /) -> None:
    """Assigns `__code__`, without making later calls to the function slower."""

def use_labels(variable: ContextVar[int], texts: list[bytes], /) -> None:
    """Starts recording labels. The variable's value indexes `texts`, a list of JSON that may grow."""

def is_on() -> bool:
    """Whether anything that reads labels is running: the ledger or the sampler."""

def count_entry(name: str, /) -> None:
    """Adds one to the statistic called `name`, under the current labels, if the profiler is on."""

def unprofiled(function: _F, /) -> _F:
    """Wraps a function so that what it allocates is not counted. Every entry point of aprof needs this."""

def profiled(function: _F, /) -> _F:
    """Undoes `unprofiled` for one call back into the program."""

def importing(function: _F, /) -> _F:
    """Wraps a function so that what it allocates is marked as part of an import."""

def uninterrupted(function: _F, /) -> _F:
    """Like `unprofiled`, and also postpones signal handlers and automatic collections during a call."""

def interruptible(function: _F, /) -> _F:
    """Undoes `uninterrupted` for one call."""

def entering(function: _F, /) -> _F:
    """Like `uninterrupted`, for the `__enter__` of a class whose `__exit__` is wrapped in `exiting`."""

def exiting(function: _F, /) -> _F:
    """Like `uninterrupted`, for an `__exit__`, which then runs even if a signal handler raises on entry."""

def call_around(
    before: Callable[[tuple[Any, ...]], tuple[tuple[Any, ...], Callable[[Any], object]]],
    function: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """Calls `function` between two callbacks, without adding a frame to its stack.

    `before` receives the arguments, and returns the arguments to use and a second callback. That callback
    receives the function's result, or None if the function raised.
    """

def watch_forks(callback: Callable[[], object], /) -> None:
    """After a fork without `announce_fork`, the child calls `callback` when it next runs Python code."""

def announce_fork() -> None:
    """Says that this thread's next fork will run Python's at-fork hooks."""

def note_own_thread(is_caller: bool, /) -> None:
    """Identifies the profiler's Python thread, which is the caller, or else is about to be started.

    A fork from C then waits until that thread has released the GIL, or the child could never take the GIL.
    """

def was_just_forked() -> bool:
    """True once after each fork, in the child."""

def open_journal(rows_path: bytes, log_path: bytes, samples_path: bytes, /) -> None:
    """Keeps the ledger in these existing, empty files until the profiler is off. May raise OSError."""

def describe_journal(first_row: int, stack_depth: int, started_ns: int, ended_ns: int, /) -> None:
    """Tells the journal's readers which window to report, and how and when it was recorded."""

def add_own_work(depth: int, /) -> None:
    """Begins (1) or ends (-1) code whose allocations are not counted, where `unprofiled` cannot wrap it."""

def run_main(target: CodeType | Callable[..., object], arguments: tuple[Any, ...], /) -> type | None:
    """Runs a program with no frame above it, and prints an uncaught exception as Python would.

    Returns that exception's type, or None. SystemExit passes through. For code, `arguments` is (globals,).
    """

def start_sampler(interval_ns: int, cpu_time: bool, thread: int, /) -> None:
    """`thread` is the ident of the one thread to sample, or 0 for all."""

def pause_sampler() -> None: ...
def resume_sampler() -> None: ...
def read_sampler() -> list[SamplerRow]: ...
def stop_sampler() -> None: ...
def start_tracer(listener: CallListener | None, /) -> None: ...
def read_tracer() -> TracerReadout: ...
def stop_tracer() -> None: ...
def start_walker(
    program: int,
    most_paths: int,
    smallest: int,
    asks_malloc: bool,
    seeks_waste: bool,
    most_blocks: int,
    is_queued: bool,
    /,
) -> tuple[Walker, Size] | None:
    """Starts a walk of the heap, and returns it with the process's size at that moment. May raise OSError.

    `program` is the PID of the program's first process.
    Returns None during a collection, which empties the collector's lists, or if another walk is running.
    One that `is_queued` copies the process all the same, and walks the copy when the other is over.
    """

def has_walker(program: int, patience_ms: int = 0, /) -> bool:
    """Whether a heap is being walked in this process, or in the program whose first PID is `program`.

    If so, this waits up to `patience_ms` for the walk to end, and holds the GIL meanwhile.
    """

def lock_for_life(path: bytes, /) -> bool:
    """Locks a file until this process dies or calls exec. Its forks do not hold the lock."""

def count_work() -> tuple[int, int, int]:
    """Returns the blocks allocated outside imports and inside them, and the collector's nanoseconds."""

def _use_fast_paths(enabled: bool, /) -> None:
    """For tests. False sends every event down the general path. The profiler must be off."""

def _refuse_memory_after(count: int, /) -> int:
    """For tests. See pools_refuse_after() in core/base/pool.h."""
