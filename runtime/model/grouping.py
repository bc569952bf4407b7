"""Sums over rows: by any key, and with callers included."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from .kinds import PROFILE_KINDS, Metric, ProfileKind
from .profile import Profile
from .rows import Place, Row
from .stacks import by_stack

DEFAULT_TOP = 20
_K = TypeVar("_K", bound=Hashable)
_T = TypeVar("_T")


def kind_of(profile: Profile) -> ProfileKind:
    return PROFILE_KINDS[profile.kind]


def metric_of(profile: Profile) -> Metric:
    return kind_of(profile).metrics[0]


def limited(items: Sequence[_T], top: int | None) -> Sequence[_T]:
    """The first `top` items: all for 0, and a screenful for None."""
    return items[: DEFAULT_TOP if top is None else top or None]


class Folded(NamedTuple):
    shown: Sequence[Row]
    imports: Sequence[Row]


def fold_imports(rows: Sequence[Row], expand: bool = False, unless_all: bool = False) -> Folded:
    """Sets apart what was allocated under an import, which would otherwise crowd out the program's work.

    `unless_all` is for views that would be left with nothing to show.
    """
    imports = [] if expand else [row for row in rows if row.importing]
    if not imports or (unless_all and len(imports) == len(rows)):
        return Folded(rows, ())
    return Folded([row for row in rows if not row.importing], imports)


def has_estimate(rows: Iterable[Row], field: str = "bytes") -> bool:
    """Whether a sum of this field over these rows is an estimate."""
    return any(row.estimated and getattr(row, field) for row in rows)


@dataclass(slots=True)
class Group(Generic[_K]):
    key: _K
    weight: int = 0
    tally: int = 0
    rows: list[Row] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(map(attrgetter(name), self.rows))

    @property
    def is_estimate(self) -> bool:
        return has_estimate(self.rows)

    @property
    def has_tally(self) -> bool:
        """Growth of resident memory is not made of objects or blocks that could be counted."""
        return not all(row.estimated for row in self.rows)


def grouped(
    rows: Iterable[Row], key: Callable[[Row], _K], metric: Metric, sort: str = "bytes"
) -> list[Group[_K]]:
    """Heaviest first."""
    groups: dict[_K, Group[_K]] = {}
    weight, tally = metric.weight, metric.tally
    for row in rows:
        name = key(row)
        group = groups.get(name) or groups.setdefault(name, Group(name))
        group.weight += weight(row)
        group.tally += tally(row)
        group.rows.append(row)
    return ranked(groups.values(), sort)


def ranked(groups: Iterable[Group[_K]], sort: str) -> list[Group[_K]]:
    order = attrgetter("tally", "weight") if sort == "count" else attrgetter("weight", "tally")
    return sorted(groups, key=order, reverse=True)


def function_of(row: Row) -> Place:
    return row.place.whole_function()


def inclusive(
    rows: Iterable[Row], value: Callable[[Row], int], key: Callable[[Place], Place] = lambda place: place
) -> dict[Place, int]:
    """The value at and below each place. Recursion counts a place once per stack."""
    key = cache(key)
    sums: defaultdict[Place, int] = defaultdict(int)
    for stack, its_rows in by_stack(rows):
        callers, below = set(map(key, set(stack))), 0
        for row in its_rows:
            below += value(row)
            if key(row.place) not in callers:
                sums[key(row.place)] += value(row)
        for caller in callers:
            sums[caller] += below
    return sums
