"""Who keeps memory alive: what one walk of a process's heap found, and a process's walks."""

from collections.abc import Iterable
from typing import NamedTuple

from .kinds import ROW_KINDS
from .rows import Row

Path = tuple[str, ...]

#: First steps that are not a module or a running function. core/base/schema.h has most of them too.
OWN_GROUP = "<aprof>"
INTERPRETER_GROUP = "<interpreter>"
INTERNED_GROUP = "<interned strings>"
UNREFERENCED_GROUP = "<unreferenced>"
C_CODE_GROUP = "<C code>"
GARBAGE_GROUP = "<garbage>"
SMALL_GROUP = "<small holders>"
BUFFER_GROUP, MALLOC_GROUP, RESIDENT_GROUP = (
    ROW_KINDS[k].placeholder for k in ("buffer", "native", "resident")
)
#: Counted memory that is not objects, and that no object is known to own.
BLOCK_GROUPS = (BUFFER_GROUP, MALLOC_GROUP, RESIDENT_GROUP)
#: In these the second step is the type of the object that the path begins at.
ANONYMOUS_GROUPS = (UNREFERENCED_GROUP, C_CODE_GROUP, GARBAGE_GROUP)

TASK_STEP = " -> task"
BOUNDED_CACHE_STEP = ".<bounded cache>"
MAX_STEPS = 32


def is_item(step: str) -> bool:
    """Whether any number of objects can take this step from one holder."""
    return step.endswith(("[*]", ".keys()", ")*"))


#: If the later half of a run has fewer walks than this, a search for leaks judges earlier ones too.
WALKS_FOR_VERDICT = 5


class Holder(NamedTuple):
    """The objects of one type and origin that one path leads to. Each object is in exactly one."""

    #: Steps, such as ("shop.views", ".ERRORS", "[*]"). What is too small to list is with its holder.
    path: Path
    type: str = ""
    #: Bit n is set if dropping the references of step n would free the objects.
    sole_steps: int = 0
    #: If they are shared, another path that keeps them alive. For garbage, the way round its cycle.
    also: Path = ()
    #: Where they were made, as a row without counts. None if counting was off at the time.
    origin: Row | None = None
    count: int = 0  # type: ignore[assignment]
    bytes: int = 0

    @property
    def name(self) -> str:
        return "".join(self.path)

    @property
    def estimated(self) -> bool:
        return self.path[0] == RESIDENT_GROUP

    def is_retained_by(self, steps: int) -> bool:
        """Whether dropping what the first `steps` steps lead to would free the objects."""
        return bool(self.sole_steps >> (steps - 1) & 1)


KEY_FIELDS = Holder._fields.index("count")


def summed(holders: Iterable[Holder]) -> tuple[Holder, ...]:
    sums: dict[tuple[object, ...], Holder] = {}
    for holder in holders:
        if known := sums.get(key := holder[:KEY_FIELDS]):
            holder = holder._replace(count=known.count + holder.count, bytes=known.bytes + holder.bytes)
        sums[key] = holder
    return tuple(sums.values())


def under(holders: Iterable[Holder], path: Path) -> list[Holder]:
    return [holder for holder in holders if holder.path[: len(path)] == path]


def retained_by(holders: Iterable[Holder], name: str) -> int:
    total = 0
    for holder in holders:
        if holder.name.startswith(name):
            lengths = (n for n in range(1, len(holder.path) + 1) if "".join(holder.path[:n]) == name)
            total += holder.bytes * any(map(holder.is_retained_by, lengths))
    return total


class Walk(NamedTuple):
    """One process's heap at one moment."""

    at_ns: int = 0
    #: How far the program had got, in units that mean something only beside its other walks.
    progress: int = 0
    resident: int = 0
    #: The part of `resident` that is the core's tables.
    own: int = 0
    #: Every path that holds this many bytes is listed.
    smallest: int = 0
    #: By then the program's functions have returned, and their locals are gone.
    is_at_exit: bool = False
    is_collector_off: bool = False
    holders: tuple[Holder, ...] = ()


class Heap(NamedTuple):
    """One process's walks, oldest first."""

    pid: int = 0
    #: Whether it was walked again and again, to find leaks.
    is_watched: bool = False
    walks: tuple[Walk, ...] = ()
