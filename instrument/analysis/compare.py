"""Matches the rows or holders of two sides by a key. Every difference in aprof is made from this."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .grouping import total

_K = TypeVar("_K", bound=Hashable)
_T = TypeVar("_T")


@dataclass(slots=True)
class Change(Generic[_K, _T]):
    """The items that have one key, on each side."""

    key: _K
    old: list[_T] = field(default_factory=list)
    new: list[_T] = field(default_factory=list)

    def growth(self, name: str) -> int:
        return total(self.new, name) - total(self.old, name)

    @property
    def example(self) -> _T:
        """One of the items, from the new side if it has any."""
        return (self.new or self.old)[0]


def compare(
    old: Iterable[_T], new: Iterable[_T], key: Callable[[_T], _K], old_key: Callable[[_T], _K] | None = None
) -> list[Change[_K, _T]]:
    """Returns a change for each key. `old_key` is for a key that depends on its side's profile."""
    changes: dict[_K, Change[_K, _T]] = {}

    def change_for(name: _K) -> Change[_K, _T]:
        return changes.get(name) or changes.setdefault(name, Change(name))

    for item in new:
        change_for(key(item)).new.append(item)
    for item in old:
        change_for((old_key or key)(item)).old.append(item)
    return list(changes.values())


def growth_percent(old: float, new: float) -> float:
    if not old:
        return float("inf") if new else 0.0
    return 100 * (new - old) / old
