"""A finding is the growth that has one cause. This joins those that are parts of one another."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from .growth import Cause, main_path
from .holders import (
    BLOCK_GROUPS,
    C_CODE_GROUP,
    INTERNED_GROUP,
    UNREFERENCED_GROUP,
    Holder,
    Path,
    summed,
    under,
)

_WITHOUT_HOLDER = (*BLOCK_GROUPS, INTERNED_GROUP, UNREFERENCED_GROUP, C_CODE_GROUP)


@dataclass(slots=True)
class Finding:
    cause: Cause
    #: What grew, as differences. The growth is since the start, if it was about as fast all along.
    changes: list[Holder]
    bytes_per_second: float = 0
    size: int = 0
    is_freed_at_exit: bool = False
    #: No Python object refers to it, but it is not lost: that would make more such objects, not a larger one.
    is_one_container: bool = False
    processes: int = 1
    #: Growth with no holder of its own that comes from the same calls, such as a C library's part.
    companions: list[Holder] = field(default_factory=list)

    @property
    def growth(self) -> int:
        return sum(holder.bytes for holder in (*self.changes, *self.companions))

    @property
    def is_estimate(self) -> bool:
        return any(holder.estimated for holder in (*self.changes, *self.companions))

    @property
    def path(self) -> Path:
        """To where most of the growth is."""
        paths = [holder.path for holder in self.changes]
        is_whole = all(path[: len(self.cause.path)] == self.cause.path for path in paths)
        return main_path(self.changes, len(self.cause.path) if is_whole else min(map(len, paths)))

    @property
    def held(self) -> list[Holder]:
        """The changes at `path` and beyond it."""
        return under(self.changes, self.path)

    @property
    def is_weak(self) -> bool:
        """Whether it is a registry of weak references."""
        weak = sum(h.count for h in self.changes if h.type.startswith("weakref.") and "Dict" not in h.type)
        return 3 * weak > sum(holder.count for holder in self.changes)

    def absorb(self, other: "Finding") -> None:
        self.companions += (*other.changes, *other.companions)
        self.bytes_per_second += other.bytes_per_second
        self.size += other.size


def _sites(holders: Iterable[Holder], value: str) -> Counter[object]:
    sites = Counter[object]()
    for holder in holders:
        if holder.origin:
            sites[holder.origin.place, holder.origin.stack] += getattr(holder, value)
    return +sites


def _is_side_effect(finding: Finding) -> bool:
    """Whether it may be growing only because something else is."""
    return finding.cause.path[0] in _WITHOUT_HOLDER or finding.is_weak


def _host_of(finding: Finding, others: Sequence[Finding]) -> Finding | None:
    """The finding that this one is a part of, if there is one."""
    length = len(finding.cause.path)
    bare = sum(h.bytes for h in finding.changes if h.path[length:] in ((), (".keys()",)))
    for other in others if bare > 0.7 * finding.growth else ():  # a second container of the same objects
        shared = sum(h.bytes for h in other.changes if h.also[:length] == finding.cause.path)
        if other.growth > finding.growth and 2 * shared > other.growth:
            return other
    if not _is_side_effect(finding) or not (sites := _sites(finding.changes, "bytes")):
        return None
    site = sites.most_common(1)[0][0]
    made = [(_sites(other.changes, "count")[site], other) for other in others if not other.is_weak]
    count, host = max(made, key=lambda pair: pair[0], default=(0, None))
    if not host or count < max(0.9 * sum(count for count, _ in made), 1):
        return None
    return host if finding.cause.path[0] in BLOCK_GROUPS or host.growth > finding.growth else None


def _is_mostly_from(finding: Finding, sites: Collection[object]) -> bool:
    sizes = _sites(finding.changes, "bytes")
    return sum(size for site, size in sizes.items() if site in sites) > 0.99 * finding.growth


def one_for_each_cause(findings: list[Finding]) -> list[Finding]:
    findings = sorted(findings, key=attrgetter("growth"))
    # A running call has the next copy of what is growing, as in `a = numpy.append(a, b)`.
    held = [finding for finding in findings if not finding.is_one_container]
    sites = {site for finding in held for site in _sites(finding.changes, "bytes")}
    findings = [one for one in findings if not (one.is_one_container and _is_mostly_from(one, sites))]
    for finding in list(findings):
        if host := _host_of(finding, [other for other in findings if other is not finding]):
            host.absorb(finding)
            findings = [other for other in findings if other is not finding]
    return findings


def combined(findings: Iterable[Finding], is_wanted: Callable[[Holder], bool]) -> list[Finding]:
    """One for each cause over all processes, with only the wanted holders. Largest first."""
    alike = defaultdict[Cause, list[Finding]](list)
    for finding in findings:
        alike[finding.cause].append(finding)
    sums = []
    for cause, parts in alike.items():
        own = summed(h for part in parts for h in part.changes if is_wanted(h))
        companions = summed(h for part in parts for h in part.companions if is_wanted(h))
        total = Finding(cause, list(own or companions), companions=list(companions if own else ()))
        if total.growth > 0:
            share = total.growth / max(sum(part.growth for part in parts), total.growth)
            total.bytes_per_second = share * sum(part.bytes_per_second for part in parts)
            total.size = sum(part.size for part in parts)
            total.is_freed_at_exit = all(part.is_freed_at_exit for part in parts)
            total.is_one_container = all(part.is_one_container for part in parts)
            total.processes = len(parts)
            sums.append(total)
    return sorted(sums, key=attrgetter("growth"), reverse=True)
