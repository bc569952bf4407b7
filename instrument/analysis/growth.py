"""Sorts the holders of several walks by cause: the container that has more and more in it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from ..runtime.profile import Holder, Path, Place, Walk, type_and_library
from ..runtime.profile import holders as groups
from ..runtime.profile.holders import TASK_STEP, is_item
from .compare import compare
from .grouping import sorted_into, sums_by_key, total

#: The growth is at the first step that leads to this many more objects. One or two may be a passing call's.
_MORE_OBJECTS = 3
_TASK_GROUP = "<task>"
#: Objects are reassigned to the holder that has this share of their line's bytes, if that is this many.
#: A few objects say too little about where the others from their line belong.
_SHARE_TO_REASSIGN_HOLDER, _MIN_BYTES_TO_REASSIGN_HOLDER = 0.9, 16_000
#: A main path goes on while it has a clear majority of the bytes, through as many names as fit a line.
_MAIN_SHARE, _MAIN_NAMES = 0.6, 4


class Cause(NamedTuple):
    """What growth is blamed on: usually a container."""

    path: Path
    #: These are set only for memory that has no holder to tell it apart.
    type: str = ""
    place: Place | None = None


def _from_its_task(path: Path) -> Path:
    """Drops the steps before an asyncio task, which depend on what the task is waiting for just then."""
    return (_TASK_GROUP, *path[len(path) - path[::-1].index(TASK_STEP) :]) if TASK_STEP in path else path


def seen_from(cause: Cause, holder: Holder) -> Holder:
    """Returns the holder with a path that begins as its cause's does."""
    if cause.path[0] != _TASK_GROUP:
        return holder
    path = _from_its_task(holder.path)
    return holder._replace(path=path, sole_steps=holder.sole_steps >> len(holder.path) - len(path))


def cause_finder(first: Walk, last: Walk) -> Callable[[Holder], Cause]:
    """Returns a function that gives a holder's cause: the container on its path that gained objects."""
    tasks = [sum(h.count for h in walk.holders if h.path[-1] == TASK_STEP) for walk in (first, last)]
    # If tasks pile up, what holds them is the cause. If not, each task's locals are causes of their own.
    piles_up = tasks[1] - tasks[0] >= max(_MORE_OBJECTS, tasks[0] / 4)
    name = cache((lambda path: path) if piles_up else _from_its_task)
    before, after = (sums_by_key((name(h.path), h.count) for h in walk.holders) for walk in (first, last))
    has_parts = {path[:2] for path in after if len(path) > 2}
    has_parts |= {holder.path for holder in last.holders if holder.is_native}

    @cache
    def container(path: Path) -> Path:
        for length in range(2, len(path) + 1):
            if after[path[:length]] - before[path[:length]] >= _MORE_OBJECTS:
                if length == 2 and path[0] in groups.ANONYMOUS_GROUPS:
                    return path[:2]
                if is_item(path[length - 1]):
                    return path[: length - 1]
        return path

    def cause_of(holder: Holder) -> Cause:
        path = name(holder.path)
        is_lone = path[0] == groups.UNREFERENCED_GROUP and path[:2] not in has_parts
        if is_lone or path[0] in (*groups.BLOCK_GROUPS, groups.INTERNED_GROUP):
            origin = holder.origin
            kind = (
                type_and_library(origin) if origin and origin.is_native else holder.type
            )  # with its headers
            return Cause(path, kind, origin.place if origin else None)
        return Cause(container(path))

    return cause_of


def with_stable_paths(
    walks: Sequence[Walk], reference: Walk, cause_of: Callable[[Holder], Cause]
) -> list[Walk]:
    """Undoes changes of path, as when a passing local is for a moment the shortest way to a container.

    A cause that has nearly all of a line's objects of a type in `reference` is taken to have always had them.
    """
    made = sorted_into((h for h in reference.holders if h.origin), attrgetter("origin", "type"))
    owners = {}
    for key, holders in made.items():
        owner, size = max(holders, key=attrgetter("bytes")), total(holders, "bytes")
        owned = (h.bytes for h in holders if cause_of(h) == cause_of(owner))
        if size >= _MIN_BYTES_TO_REASSIGN_HOLDER and sum(owned) >= _SHARE_TO_REASSIGN_HOLDER * size:
            owners[key] = owner

    def moved(holder: Holder) -> Holder:
        owner = holder.path[0] != groups.GARBAGE_GROUP and owners.get((holder.origin, holder.type))
        if not owner or owner.path[0] == groups.GARBAGE_GROUP or cause_of(owner) == cause_of(holder):
            return holder
        return owner._replace(count=holder.count, bytes=holder.bytes)

    return [walk._replace(holders=tuple(map(moved, walk.holders))) for walk in walks]


class History(NamedTuple):
    """What one cause held at each walk."""

    sizes: list[int]
    holders: list[list[Holder]]


def histories(
    walks: Sequence[Walk], cause_of: Callable[[Holder], Cause], is_wanted: Callable[[Holder], bool]
) -> dict[Cause, History]:
    found = defaultdict[Cause, History](lambda: History([0] * len(walks), [[] for _ in walks]))
    for index, walk in enumerate(walks):
        for holder in filter(is_wanted, walk.holders):
            history = found[cause := cause_of(holder)]
            history.sizes[index] += holder.bytes
            history.holders[index].append(seen_from(cause, holder))
    return found


def changes(before: Iterable[Holder], after: Iterable[Holder]) -> list[Holder]:
    """Returns holders whose count and bytes are differences. Their other fields are as they were after."""
    found = compare(before, after, attrgetter("path", "type", "origin"))
    holders = (one.example._replace(count=one.growth("count"), bytes=one.growth("bytes")) for one in found)
    return [holder for holder in holders if holder.count or holder.bytes]


def main_path(holders: Sequence[Holder], start: int) -> Path:
    """Returns the path that leads to most of the bytes. It has at least `start` steps, and ends in a name."""
    wanted, path = _MAIN_SHARE * abs(sum(holder.bytes for holder in holders)), Path()
    while holders:
        sizes = sums_by_key(("".join(h.path[len(path) : len(path) + 1]), h.bytes) for h in holders)
        step = max(sizes, key=lambda step: abs(sizes[step]))
        if not step or (len(path) >= start and abs(sizes[step]) < wanted):
            break
        path += (step,)
        holders = [holder for holder in holders if holder.path[: len(path)] == path]
    # The path is cut after a few names, but not before a function's variable, which tells the user most.
    names = [index for index in range(start, len(path)) if not is_item(path[index])]
    variable = [index for index in names if "(): " in path[index]][:1]
    return path[: max([start, *names[:_MAIN_NAMES], *variable]) + 1]
