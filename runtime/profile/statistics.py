"""Numbers that are not about blocks: how often labels were entered, and what collections were like.

The core counts them in its ledger. Like rows, they are added up by their key.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .rows import Labels

#: This prefix and a label's key name the count of how often that label was entered.
ENTERED = "entered "
#: Nanoseconds of the garbage collections that began under the labels.
PAUSED = "paused"
#: Histograms have a statistic for each bucket, named `pause GENERATION TOP` or `heap TOP`.
PAUSE, HEAP = "pause", "heap"


class Statistic(NamedTuple):
    name: str
    labels: Labels
    value: int


def summed(statistics: Iterable[Statistic]) -> tuple[Statistic, ...]:
    sums = Counter[tuple[str, Labels]]()
    for name, labels, value in statistics:
        sums[name, labels] += value
    return tuple(Statistic(*key, value) for key, value in sorted(sums.items()) if value)


def by_label(statistics: Iterable[Statistic], name: str, key: str) -> Counter[str | None]:
    """Sums a statistic for each value of a label. What lacks the label is under None."""
    sums = Counter[str | None]()
    for statistic in statistics:
        if statistic.name == name:
            sums[dict(statistic.labels).get(key)] += statistic.value
    return sums


def entered_keys(statistics: Iterable[Statistic]) -> list[str]:
    return sorted({s.name.removeprefix(ENTERED) for s in statistics if s.name.startswith(ENTERED)})


def histogram(statistics: Iterable[Statistic], prefix: str) -> Counter[int]:
    """How many values there were in each bucket, by the bucket's top."""
    counts = Counter[int]()
    for name, _, value in statistics:
        top = name.rpartition(" ")[2]
        if name.startswith(prefix + " ") and top.isdecimal() and len(top) < 20:
            counts[int(top)] += value
    return counts


def quantile(counts: Counter[int], percent: int) -> int | None:
    """Returns the least value that `percent` of all values do not exceed."""
    needed, seen = -(-percent * counts.total() // 100), 0
    for value, count in sorted(counts.items()):
        if (seen := seen + count) >= needed:
            return value
    return None
