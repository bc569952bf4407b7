"""Who keeps memory alive: what one walk of a process's heap found, and a process's walks."""

from collections.abc import Iterable
from typing import NamedTuple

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
SMALL_GROUP = "<small holders>"
#: Counted memory that is not objects, and that no object is known to own.
BLOCK_GROUPS = tuple(ROW_KINDS[kind].placeholder for kind in ("buffer", "native", "resident"))
BUFFER_GROUP, MALLOC_GROUP, RESIDENT_GROUP = BLOCK_GROUPS
#: In these groups, the second step is the type of the object that the path begins at.
ANONYMOUS_GROUPS = (UNREFERENCED_GROUP, C_CODE_GROUP, GARBAGE_GROUP)

TASK_STEP = " -> task"
BOUNDED_CACHE_STEP = ".<bounded cache>"
#: The walker makes no longer path, so a file that has one is damaged.
MAX_STEPS = 32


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

    @property
    def name(self) -> str:
        """The path as one text, such as "shop.views.ERRORS[*]"."""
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


class Heap(NamedTuple):
    """One process's walks, oldest first."""

    pid: int = 0
    #: Whether it was walked again and again, to find leaks.
    is_watched: bool = False
    walks: tuple[Walk, ...] = ()
