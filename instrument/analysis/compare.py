"""Matches the rows or holders of two sides by a key. Every difference in aprof is made from this."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from .grouping import sorted_into, total

_K = TypeVar("_K", bound=Hashable)
_T = TypeVar("_T")


@dataclass(slots=True)
class Change(Generic[_K, _T]):
    """The items that have one key, on each side."""

    key: _K
    old: list[_T]
    new: list[_T]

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
    after, before = sorted_into(new, key), sorted_into(old, old_key or key)
    return [Change(name, before[name], after[name]) for name in after | before]


def growth_percent(old: float, new: float) -> float:
    if not old:
        return float("inf") if new else 0.0
    return 100 * (new - old) / old
