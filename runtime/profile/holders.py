"""Who keeps memory alive: what one walk of a process's heap found, and a process's walks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import add, itemgetter
from typing import NamedTuple

from .clues import Clue
from .kinds import ROW_KINDS
from .rows import Row

Path = tuple[str, ...]

#: The first steps of paths that begin at no module or running function. The core writes most of them.
OWN_GROUP = "<aprof>"
INTERPRETER_GROUP = "<interpreter>"
INTERNED_GROUP = "<interned strings>"
UNREFERENCED_GROUP = "<unreferenced>"
C_CODE_GROUP = "<C code>"
GARBAGE_GROUP = "<garbage>"
FROZEN_GROUP = "<frozen garbage>"
UNTRAVERSABLE_GROUP = "<uncollectable>"
SMALL_GROUP = "<small holders>"
FORK_HOOKS_GROUP = "<os.register_at_fork hooks>"
#: What only a C library's global variables lead to. The second step is the library's name.
LIBRARY_GROUP = "<library>"
#: Counted memory that is not objects, and that no object is known to own. Nothing at all points to the last.
BLOCK_GROUPS = (*(ROW_KINDS[kind].placeholder for kind in ("buffer", "native", "resident")), "<lost>")
BUFFER_GROUP, MALLOC_GROUP, RESIDENT_GROUP, LOST_GROUP = BLOCK_GROUPS
#: Cycles that nothing refers to. The collector will free only those of the first.
CYCLE_GROUPS = (GARBAGE_GROUP, FROZEN_GROUP, UNTRAVERSABLE_GROUP)
#: In these groups, the second step is the type of the object that the path begins at.
ANONYMOUS_GROUPS = (UNREFERENCED_GROUP, C_CODE_GROUP, *CYCLE_GROUPS)

#: The type of what malloc takes beside the blocks that it gives out.
HEADERS_TYPE = "<malloc headers>"
TASK_STEP = " -> task"
BOUNDED_CACHE_STEP = ".<bounded cache>"
#: The walker makes no longer path, so a file that has one is damaged.
MAX_STEPS = 32
#: The walker notes no more other paths to an object, so one with this many may have further ones.
MAX_OTHER_PATHS = 12
#: Allocators need up to this much memory for each byte that they give out, for rounding and headers.
OVERHEAD = 1.3


def is_item(step: str) -> bool:
    """Whether the step leads to the items of a container, of which there can be any number."""
    return step.endswith(("[*]", ".keys()", ")*"))


#: A verdict on leaks is based on at least this many walks, even if some are from the first half of the run.
WALKS_FOR_VERDICT = 5


class Holder(NamedTuple):
    """The objects of one type and origin that one path leads to. Each object is in exactly one."""

    #: Steps, such as ("shop.views", ".ERRORS", "[*]"). Objects too small to list count under their holder.
    path: Path
    type: str = ""
    #: Bit n is set if dropping the references of step n would free the objects.
    sole_steps: int = 0
    #: Another path that keeps the objects alive, if they are shared. For garbage, the path round its cycle.
    also: Path = ()
    #: Where the objects were made, as a row without counts. None if counting was off at the time.
    origin: Row | None = None
    count: int = 0  # type: ignore[assignment]
    bytes: int = 0
    #: Of those bytes: on pages that other processes map too; on other pages, which a full collection has
    #: written to since the process was forked; and on pages that were never written.
    shared: int = 0
    swept: int = 0
    untouched: int = 0
    #: Free memory in pymalloc's arenas that these objects keep from being given back.
    pinned: int = 0
    #: The paths that keep the objects alive besides `path` and `also`.
    others: tuple[Path, ...] = ()

    @property
    def name(self) -> str:
        """The path as one text, such as "shop.views.ERRORS[*]"."""
        return "".join(self.path)

    @property
    def other_paths(self) -> tuple[Path, ...]:
        """All the other paths that keep the objects alive: `also`, and then `others`."""
        return (self.also, *self.others) if self.also else ()

    @property
    def estimated(self) -> bool:
        """Whether it is native memory whose size was inferred, and not counted."""
        # The type of a counted block also names its library.
        return self.type in (RESIDENT_GROUP, MALLOC_GROUP)

    @property
    def is_native(self) -> bool:
        return self.type.startswith((RESIDENT_GROUP, MALLOC_GROUP, HEADERS_TYPE))

    def is_retained_by(self, steps: int) -> bool:
        """Whether dropping what the first `steps` steps lead to would free the objects."""
        return bool(self.sole_steps >> (steps - 1) & 1)


#: The fields that are added up.
FIGURES = range(Holder._fields.index("count"), Holder._fields.index("others"))
figures_of = itemgetter(*FIGURES)


def summed(holders: Iterable[Holder]) -> tuple[Holder, ...]:
    sums: dict[tuple[object, ...], Holder] = {}
    for holder in holders:
        if known := sums.get(key := (*holder[: FIGURES.start], holder.others)):
            holder = Holder._make(
                (*key[:-1], *map(add, figures_of(known), figures_of(holder)), holder.others)
            )
        sums[key] = holder
    return tuple(sums.values())


def under(holders: Iterable[Holder], path: Path) -> list[Holder]:
    return [holder for holder in holders if holder.path[: len(path)] == path]


class Walk(NamedTuple):
    """One process's heap at one moment."""

    at_ns: int = 0
    #: How much work the process had done. The unit varies, so compare it only with the same heap's walks.
    progress: int = 0
    resident: int = 0
    #: The part of `resident` that is the core's tables.
    own: int = 0
    #: Every path that holds this many bytes is listed.
    smallest: int = 0
    #: At exit the program's functions have returned, so the walk finds none of their locals.
    is_at_exit: bool = False
    is_collector_off: bool = False
    holders: tuple[Holder, ...] = ()
    #: Whether it was nearer to the footprint's peak than any walk before it.
    is_at_peak: bool = False
    #: Whether the process is a fork, and whether all that it has made since is counted.
    is_fork: bool = False
    is_counted_since_fork: bool = False
    #: Parts of `resident`, as in the core's `Size`.
    file_backed: int = 0
    borrowed: int = 0
    inherited: int = 0
    shared: int = 0
    #: While counting: when that began, and the rows' live bytes that are in memory.
    counting_since_ns: int = 0
    explained: int = 0
    #: How many modules have been imported.
    modules: int = 0
    #: How many arenas malloc has, or 0 if it was not asked, and the free bytes in them: what a trim would
    #: return, what lies between live blocks, and what lies at the ends of threads' arenas.
    malloc_arenas: int = 0
    trimmable: int = 0
    scattered: int = 0
    at_ends: int = 0
    #: All that the core knows to be the profiler's, with `own`. Only a walk finds the rest of its objects.
    known_own: int = 0
    #: Empty unless the walk looked for waste.
    clues: tuple[Clue, ...] = ()

    @property
    def profilers_bytes(self) -> int:
        """The core's tables, and the memory of the profiler's objects that no other process counts."""
        objects = (h.bytes - h.shared * self.is_fork for h in self.holders if h.path[0] == OWN_GROUP)
        return max(self.own + int(OVERHEAD * sum(objects)), self.known_own)

    @property
    def footprint(self) -> int:
        return max(self.resident - self.file_backed - self.borrowed - self.profilers_bytes, 0)


class Heap(NamedTuple):
    """One process's walks, oldest first."""

    pid: int = 0
    #: Whether it was walked again and again, to find leaks.
    is_watched: bool = False
    walks: tuple[Walk, ...] = ()
    #: Processes with the same number may share pages, since one forked the others. 0 if that is not known.
    family: int = 0
    #: If this walk is of the last of many rounds, one of that round's heaps has them all.
    series: "Series | None" = None


class Life(NamedTuple):
    """One process of a series. Its walks list only what changed, and their progress is its age in ns."""

    heap: Heap
    first_round: int
    last_round: int

    @property
    def rounds(self) -> int:
        return self.last_round - self.first_round + 1


class Series(NamedTuple):
    """What is kept of the rounds in which all of a service's processes were walked. They count from 0."""

    lives: tuple[Life, ...] = ()
    rounds: int = 0
    #: Every process is kept that was there in a round whose number is a multiple of this.
    stride: int = 1
    started_ns: int = 0
    #: How many processes were seen, kept or not, and how many walks were missed of ones that ran on.
    processes: int = 0
    missed: int = 0
    #: Of a round before this one, `stride` promises nothing.
    sampled_from: int = 0

    @property
    def ended_ns(self) -> int:
        return max(life.heap.walks[-1].at_ns for life in self.lives)

    def has_ended(self, life: Life) -> bool:
        return life.last_round < self.rounds - 1

    def is_replaced(self, life: Life) -> bool:
        """Whether it came late or went early, as recycled workers do."""
        return life.rounds < self.rounds

    def sampled_rounds(self, life: Life) -> range:
        """Returns those of its rounds of which every process is kept."""
        first = max(life.first_round, self.sampled_from)
        return range(first + -first % self.stride, life.last_round + 1, self.stride)


def each_page_once(heaps: Sequence[Heap]) -> list[tuple[Holder, ...]]:
    """Returns the holders of each heap's last walk, less the shared bytes that another has counted.

    Pages that were never written are shared with no one. A fork is taken to have inherited them, as far as
    the same holder has any in the first process.
    """
    shared, untouched = Counter[tuple[int, Path, str]](), Counter[tuple[int, Path, str]]()
    found = {}
    for at, heap in sorted(enumerate(heaps), key=lambda item: item[1].walks[-1].is_fork):
        shared_before, untouched_before, kept = shared.copy(), untouched.copy(), []
        for holder in heap.walks[-1].holders:
            if (holder.shared or holder.untouched) and heap.family:
                key = heap.family, holder.path, holder.type
                again = min(holder.shared, shared_before[key]), min(holder.untouched, untouched_before[key])
                shared_before[key] -= again[0]
                untouched_before[key] -= again[1]
                shared[key] += holder.shared - again[0]
                untouched[key] += 0 if heap.walks[-1].is_fork else holder.untouched
                if sum(again) >= holder.bytes:
                    continue
                holder = _without(holder, *again)
            kept.append(holder)
        found[at] = tuple(kept)
    return [found[at] for at in range(len(heaps))]


def _without(holder: Holder, shared: int, untouched: int) -> Holder:
    left = holder.bytes - shared - untouched
    scaled = {name: getattr(holder, name) * left // holder.bytes for name in ("count", "pinned")}
    return holder._replace(
        bytes=left, shared=holder.shared - shared, untouched=holder.untouched - untouched, **scaled
    )
