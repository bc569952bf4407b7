"""Changes places, such as the paths of their files, wherever a profile's rows and heaps name them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import attrgetter

from .holders import Heap, Holder, Walk
from .rows import Place, Row
from .stacks import OncePerStack, Stack, places_in


class Replacement:
    """What needs no change is passed on as the same object, so that a sum can share it."""

    def __init__(self, replaced: Callable[[Place], Place], may_change: Callable[[Place], object]) -> None:
        def replaced_stack(stack: Stack) -> Stack:
            return tuple(map(replaced_caller, stack)) if any(map(may_change, stack)) else stack

        replaced_caller = cache(replaced)
        self._place, self._stack, self._may_change = replaced, OncePerStack(replaced_stack), may_change

    def row(self, row: Row) -> Row:
        place, stack = self._place(row.place), row.stack and self._stack(row.stack)
        callees = row.callees and self._stack(row.callees)
        if stack is not row.stack or callees is not row.callees:
            return row._replace(place=place, stack=stack, callees=callees)
        return row if place is row.place else Row._make((place, *row[1:]))

    def rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        return map(self.row, rows)

    def all_rows(self, rows: tuple[Row, ...]) -> tuple[Row, ...]:
        """As `rows`, and quicker if nothing changes, which is usual."""
        places = sorted(places_in(rows), key=attrgetter("file", "module"))
        return tuple(self.rows(rows)) if any(list(map(self._may_change, places))) else rows

    def heaps(self, heaps: Iterable[Heap]) -> tuple[Heap, ...]:
        def moved(holder: Holder) -> Holder:
            origin = holder.origin and self.row(holder.origin)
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

        super().__init__(moved, lambda place: new_path(place.module, place.file))
