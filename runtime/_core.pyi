"""The C core. core/base/schema.h defines and explains the constants and the fields."""

from collections.abc import Callable, Collection
from contextvars import ContextVar
from types import CodeType, FunctionType
from typing import Any, Final, TypeVar, final

from .counting.tracing import Listener
from .model.rows import Place

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")
_Stack = tuple[Place, ...]

#: Whether this is a checking build, compiled with -DAPROF_CHECKED.
CHECKED: Final[bool]
#: The version of Python whose headers the core was compiled with.
BUILT_FOR: Final[str]
#: Whether this interpreter's structs fit those headers. If not, the core measures and changes nothing.
LAYOUT_IS_KNOWN: Final[bool]
ROW_KINDS: Final[tuple[str, ...]]
CAUSES: Final[tuple[str, ...]]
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
    importing: bool
    stack: _Stack
    callees: _Stack
    label: int
    thread: str
    cause: str
    instrumented: bool
    count: int
    bytes: int
    live_count: int
    live_bytes: int
    peak_count: int
    peak_bytes: int
    examined: int
    collected: int
    collected_bytes: int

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
    rows: Collection[LedgerRow]
    timeline: Collection[SeriesChange]
    timeline_step_ns: int
    heap: Collection[SeriesChange]
    heap_step: int
    pauses: list[GenerationPauses]
    unknown_resizes: int
    unknown_resize_bytes: int
    memory: bytes
    missed_native: bool
    displaced: bool
    exhausted: bool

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
    also: tuple[str, ...]
    type: str
    row: int
    count: int
    bytes: int

@final
class HeapReadout:
    status: str
    culprit: str
    entries: list[HeapEntry]
    smallest: int
    ledger: Readout | None

@final
class Walker:
    """A copy of the process that walks its heap. Dropping it ends the copy, and waits for that."""

    @property
    def pid(self) -> int: ...
    def is_running(self) -> bool: ...
    def cancel(self) -> None: ...
    def read(self) -> HeapReadout:
        """Once it is no longer running."""

@final
class Wrapper:
    """What `unprofiled`, `profiled` and `importing` return."""

    @property
    def __wrapped__(self) -> Callable[..., Any]: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

def configure(
    place_type: type[Place], opcode_names: tuple[str, ...], compiled_opcodes: bytes, cache_units: bytes, /
) -> None:
    """Places are filled by the names in `place_type._fields`. One that the core lacks is a ValueError.

    core/cpython/bytecode.h describes the last two.
    """

def start(callers: int, threads: bool, timeline_ns: int, heap_at_gc: bool, /) -> bool:
    """False if the interpreter's layout is not the one that the core was built for."""

def stop(wants_readout: bool, /) -> Readout | None: ...
def read_ledger(first_row: int, /) -> Readout | None: ...
def open_window() -> int:
    """Sends new blocks to new rows, and returns what `read_ledger` takes to read from the first of them.

    That is how many rows there have ever been, so it stays valid when folding renumbers the rows.
    """

def take_changes(
    of_tests: bool, of_others: bool, /
) -> tuple[Collection[LedgerRow], bytes, bool, bool] | None:
    """What rows have gained since the last call, or since the start. None if the profiler is off.

    The arguments say whose to give: see row_is_of_tests() in core/ledger/rows.h. The rest are passed over.

    The bytes are 64-bit triples of a row's id, a count and a size. A row is in the first item when its id
    is first used, and again if the id comes to mean another. The flags are `displaced` and `exhausted`.
    """

def watch_peak(first_row: int, imports: bool, native: bool, of_tests: bool, /) -> int:
    """Follows the most that is alive of a window's blocks. See core/ledger/peak_watch.h. -1 if it cannot."""

def end_peak_watch(number: int, /) -> int:
    """The most bytes that were alive, or -1 if that is not known."""

def ran_out_of_memory() -> bool: ...
def count_native() -> None:
    """Also counts malloc, and charges resident growth, until the profiler is next off."""

def allow_watcher(is_allowed: bool, /) -> None:
    """False ends the thread that watches resident memory, and keeps it from starting."""

def spare_thread() -> None:
    """For a worker, which gets that thread only once it has others, or memory that nothing explains."""

def read_resident() -> tuple[int, int]:
    """Resident bytes now, and the most that there have ever been."""

def set_detail(callers: int, threads: bool, /) -> None: ...
def set_scope(rules: list[tuple[bytes, bool, int]], /) -> None: ...
def set_servers(servers: dict[str, str | None], /) -> None:
    """Gives each server package's function that serves until the process ends, or None if none is known.

    The line that calls such a function is not charged for what the server allocates.
    """

def in_scope(module: bytes, path: bytes, /) -> bool: ...
def note_opt_in() -> None: ...
def untrack(value: _T, /) -> _T:
    """Hides a tuple that can be in no cycle from the collector, which never does that for a named one."""

def find_functions() -> list[FunctionType]:
    """Those that are in scope."""

def find_uses_of_code(
    functions: list[FunctionType], /
) -> tuple[list[CodeType], list[CodeType], list[FunctionType]]:
    """The code that the program holds, that which frames have, and who shares it. See core/loaded_code.h."""

def replace_code(function: FunctionType, code: CodeType, /) -> None:
    """Assigns `__code__`, without making later calls to the function slower."""

def use_labels(variable: ContextVar[int], texts: list[bytes], /) -> None:
    """`texts` has the JSON for each value of the variable, and may grow."""

def is_on() -> bool:
    """Whether anything that reads labels is running: the ledger or the sampler."""

def count_entry(name: str, /) -> None:
    """Adds one to this statistic of the current labels, if the profiler is on."""

def unprofiled(function: _F, /) -> _F:
    """What a call allocates is the profiler's own, and in no row. Every entry point needs this."""

def profiled(function: _F, /) -> _F:
    """Undoes `unprofiled` for one call back into the program."""

def importing(function: _F, /) -> _F: ...
def uninterrupted(function: _F, /) -> _F:
    """`unprofiled`, and Python's signal handlers and automatic collections wait until a call returns."""

def interruptible(function: _F, /) -> _F:
    """Undoes `uninterrupted` for one call."""

def entering(function: _F, /) -> _F:
    """`uninterrupted`, for an `__enter__`."""

def exiting(function: _F, /) -> _F:
    """`uninterrupted`, for an `__exit__`. It is called even if a signal handler raises just after entry."""

def call_around(
    before: Callable[[tuple[Any, ...]], tuple[tuple[Any, ...], Callable[[Any], object]]],
    function: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """`before` gives the arguments to use, and what to call with the result. This adds no frame."""

def watch_forks(callback: Callable[[], object], /) -> None:
    """After a fork that was not announced, the child calls it when it next runs Python code."""

def announce_fork() -> None: ...
def note_own_thread(is_caller: bool, /) -> None:
    """A fork from C then waits until that thread, which is the caller or is about to start, lacks the GIL."""

def was_just_forked() -> bool:
    """True once after each fork, in the child."""

def open_journal(rows_path: bytes, log_path: bytes, /) -> None:
    """Keeps the ledger in these two empty files, until the profiler is next off. Raises OSError."""

def describe_journal(first_row: int, stack_depth: int, started_ns: int, ended_ns: int, /) -> None: ...
def add_own_work(depth: int, /) -> None:
    """`unprofiled` for a stretch that is not one call."""

def run_main(target: CodeType | Callable[..., object], arguments: tuple[Any, ...], /) -> type | None: ...
def start_sampler(interval_ns: int, cpu_time: bool, thread: int, /) -> None: ...
def pause_sampler() -> None: ...
def resume_sampler() -> None: ...
def read_sampler() -> list[SamplerRow]: ...
def stop_sampler() -> None: ...
def start_tracer(listener: Listener | None, /) -> None: ...
def read_tracer() -> TracerReadout: ...
def stop_tracer() -> None: ...
def start_walker(program: int, most_paths: int, smallest: int, /) -> Walker | None:
    """None if `has_walker`, or during a collection, which empties the collector's lists. Raises OSError."""

def has_walker(program: int, patience_ms: int = 0, /) -> bool:
    """Whether a heap is being walked in this process, or in the program with that first process.

    It waits up to `patience_ms` for that walk to end, and keeps the GIL meanwhile.
    """

def lock_for_life(path: bytes, /) -> bool:
    """Locks a file until this process dies or calls exec. Its forks do not hold the lock."""

def count_work() -> tuple[int, int, int]:
    """Blocks allocated outside imports and in them, and nanoseconds of collections."""

def _use_fast_paths(enabled: bool, /) -> None:
    """For tests. False sends every event down the general path. The profiler must be off."""

def _refuse_memory_after(count: int, /) -> int:
    """For tests. See pools_refuse_after() in core/base/pool.h."""
