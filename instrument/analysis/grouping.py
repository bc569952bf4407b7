"""Sums over rows: by any key, and with callers included."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from ..runtime.profile import PROFILE_KINDS, Metric, Place, Profile, Row
from ..runtime.profile.kinds import ProfileKind
from ..runtime.profile.stacks import by_stack

#: With a heading and a total, this many lines fit the 24 of a classic terminal.
DEFAULT_TOP = 20
_K = TypeVar("_K", bound=Hashable)
_T = TypeVar("_T")


def kind_of(profile: Profile) -> ProfileKind:
    return PROFILE_KINDS[profile.kind]


def metric_of(profile: Profile) -> Metric:
    return kind_of(profile).metrics[0]


def limited(items: Sequence[_T], top: int | None, default: int = DEFAULT_TOP) -> Sequence[_T]:
    """Returns the first `top` items: all for 0, and `default` for None."""
    return items[: default if top is None else top or None]


def total(items: Iterable[object], name: str) -> int:
    return sum(map(attrgetter(name), items))


def sorted_into(items: Iterable[_T], key: Callable[[_T], _K]) -> defaultdict[_K, list[_T]]:
    """Returns the items that have each key."""
    lists = defaultdict[_K, list[_T]](list)
    for item in items:
        lists[key(item)].append(item)
    return lists


def sums_by_key(pairs: Iterable[tuple[_K, int]]) -> Counter[_K]:
    """Takes (key, value), and returns each key's sum."""
    sums = Counter[_K]()
    for key, value in pairs:
        sums[key] += value
    return sums


class ImportSplit(NamedTuple):
    shown: Sequence[Row]
    imports: Sequence[Row]


def split_imports(rows: Sequence[Row], expand: bool = False, unless_all: bool = False) -> ImportSplit:
    """Sets apart what was allocated under an import, which would otherwise crowd out the program's work.

    `unless_all` is for views that would be left with nothing to show.
    """
    imports = [] if expand else [row for row in rows if row.importing]
    if not imports or (unless_all and len(imports) == len(rows)):
        return ImportSplit(rows, ())
    return ImportSplit([row for row in rows if not row.importing], imports)


def has_estimate(rows: Iterable[Row], field: str = "bytes") -> bool:
    """Whether a sum of this field over these rows is an estimate."""
    return any(row.estimated and getattr(row, field) for row in rows)


@dataclass(slots=True)
class Group(Generic[_K]):
    """The rows that have one key, and their sums of a metric's two figures."""

    key: _K
    weight: int = 0
    tally: int = 0
    rows: list[Row] = field(default_factory=list)

    def total(self, name: str) -> int:
        return total(self.rows, name)

    @property
    def is_estimate(self) -> bool:
        return has_estimate(self.rows)

    @property
    def has_tally(self) -> bool:
        """False if the group is all estimates of resident memory, which has no objects or blocks to count."""
        return not all(row.estimated for row in self.rows)


def grouped(
    rows: Iterable[Row], key: Callable[[Row], _K], metric: Metric, sort: str = "bytes"
) -> list[Group[_K]]:
    """Returns a group for each key, heaviest first."""
    groups: dict[_K, Group[_K]] = {}
    weight, tally = metric.weight, metric.tally
    for row in rows:
        name = key(row)
        group = groups.get(name) or groups.setdefault(name, Group(name))
        group.weight += weight(row)
        group.tally += tally(row)
        group.rows.append(row)
    order = attrgetter("tally", "weight") if sort == "count" else attrgetter("weight", "tally")
    return sorted(groups.values(), key=order, reverse=True)


def inclusive(
    rows: Iterable[Row], value: Callable[[Row], int], key: Callable[[Place], Place] = lambda place: place
) -> dict[Place, int]:
    """Sums a value at and below each place. A place that recursion repeats counts once in each stack."""
    key = cache(key)
    sums: defaultdict[Place, int] = defaultdict(int)
    for stack, its_rows in by_stack(rows):
        # In a set, callers that tie would be listed in another order on each run.
        callers, below = dict.fromkeys(map(key, dict.fromkeys(reversed(stack)))), 0
        for row in its_rows:
            below += value(row)
            if key(row.place) not in callers:
                sums[key(row.place)] += value(row)
        for caller in callers:
            sums[caller] += below
    return sums
