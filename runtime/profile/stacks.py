"""Rows share their stacks. One can be thousands of frames deep, so each is walked once, not once a row."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from .rows import Place, Row

Stack = tuple[Place, ...]
_T = TypeVar("_T")


class OncePerStack(Generic[_T]):
    """Caches a function by the identity of its stack. `functools.cache` would hash, and so walk, it."""

    def __init__(self, function: Callable[[Stack], _T]) -> None:
        self._function = function
        self._results: dict[int, _T] = {}
        self._kept: list[Stack] = []  # so that no other stack gets the same id

    def __call__(self, stack: Stack) -> _T:
        if id(stack) not in self._results:
            self._kept.append(stack)
            self._results[id(stack)] = self._function(stack)
        return self._results[id(stack)]


def by_stack(rows: Iterable[Row]) -> list[tuple[Stack, list[Row]]]:
    """Each distinct stack, with the rows that have it."""
    groups: dict[Stack, list[Row]] = {}
    group_of = OncePerStack(lambda stack: groups.setdefault(stack, []))
    for row in rows:
        group_of(row.stack).append(row)
    return list(groups.items())


def with_callees(rows: Iterable[Row]) -> tuple[Row, ...]:
    """Moves each row to the library frame that was running, and makes its site one of the callers."""
    joined: dict[tuple[int, Place, int], Stack] = {}

    def deepened(row: Row) -> Row:
        key = id(row.callees), row.place, id(row.stack)
        stack = joined.get(key) or joined.setdefault(key, (*row.callees[1:], row.place, *row.stack))
        return row._replace(place=row.callees[0], stack=stack, callees=())

    return tuple(deepened(row) if row.callees else row for row in rows)
