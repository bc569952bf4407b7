"""Changes places, such as the paths of their files, wherever a profile's rows and heaps name them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from .columns import Columns, distinct_objects
from .holders import Heap, Holder, Walk
from .rows import Place, Row
from .stacks import OncePerStack, Stack


class Replacement:
    """What needs no change is passed on as the same object, so that a sum can share it."""

    def __init__(self, replaced: Callable[[Place], Place]) -> None:
        #: By id, the places that have been seen in stacks, and the replacements of those that change.
        seen: dict[int, Place] = {}
        changes: dict[int, Place] = {}

        def replaced_stack(stack: Stack) -> Stack:
            ids = list(map(id, stack))
            for place in () if all(map(seen.__contains__, ids)) else stack:
                if (
                    id(place) not in seen
                    and (new := replaced(seen.setdefault(id(place), place))) is not place
                ):
                    changes[id(place)] = new
            return stack if changes.keys().isdisjoint(ids) else tuple(map(changes.get, ids, stack))

        self._place: Callable[[Any], Any] = replaced
        self._stack: Callable[[Any], Any] = OncePerStack(replaced_stack)

    def _row(self, row: Row) -> Row:
        place, stack, callees = self._place(row.place), self._stack(row.stack), self._stack(row.callees)
        is_same = place is row.place and stack is row.stack and callees is row.callees
        return row if is_same else row._replace(place=place, stack=stack, callees=callees)

    def columns(self, rows: Columns, names: Sequence[str] = ("place", "stack", "callees")) -> Columns:
        """Changes these fields. Each distinct object is looked at once."""
        changed = {}
        for name in filter(rows.has, names):
            column, replaced = rows[name], self._place if name == "place" else self._stack
            new = {
                key: one for key, old in distinct_objects(column).items() if (one := replaced(old)) is not old
            }
            if new:
                changed[name] = list(map(new.get, map(id, column), column))
        return rows.changed(**changed)

    def heaps(self, heaps: Iterable[Heap]) -> tuple[Heap, ...]:
        def moved(holder: Holder) -> Holder:
            origin = holder.origin and self._row(holder.origin)
            return holder if origin is holder.origin else holder._replace(origin=origin)

        def moved_walk(walk: Walk) -> Walk:
            return walk._replace(holders=tuple(map(moved, walk.holders)))

        return tuple(heap._replace(walks=tuple(map(moved_walk, heap.walks))) for heap in heaps)


class Relocation(Replacement):
    def __init__(self, new_path: Callable[[str, str], str | None]) -> None:
        """`new_path` takes a module and its file, and returns None to leave that file as it is."""
        new_path = cache(new_path)

        def moved(place: Place) -> Place:
            file = new_path(place.module, place.file)
            # Slices are much faster than `_replace`, which shows in a sum of many hosts.
            return place if file is None else Place._make((*place[:2], file, *place[3:]))

        super().__init__(moved)
