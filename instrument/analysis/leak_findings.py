"""A finding is the growth that has one cause. This joins findings that are parts of the same leak."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from ..runtime.profile import Holder, Path, Place, Stack
from ..runtime.profile import holders as groups
from ..runtime.profile.holders import BLOCK_GROUPS, is_item, summed, under
from .grouping import sorted_into, sums_by_key, total
from .growth import Cause, main_path

#: In seconds.
DAY = 24 * 3600
_WITHOUT_HOLDER = (
    *BLOCK_GROUPS,
    groups.INTERNED_GROUP,
    groups.UNREFERENCED_GROUP,
    groups.C_CODE_GROUP,
    groups.LIBRARY_GROUP,
)
#: A container only indexes another's objects if this share of its growth is its own table and keys.
_INDEX_SHARE = 0.7
#: Growth without a holder joins a finding that has this share of the objects from the same calls.
_HOST_SHARE = 0.9
#: A waiting thread has seldom written to more of its stacks than this.
_MOST_STACK_BYTES = 100_000


class Share(NamedTuple):
    """One process's part in a finding."""

    pid: int
    #: How much its rate counts in the service's: the share of the time for which it, or its like, ran.
    weight: float = 1
    has_ended: bool = False
    #: Whether its growth is in the finding's. Workers that lived one after the other are not added up.
    is_in_total: bool = True
    #: `combined` fills these in.
    bytes_per_second: float = 0
    holders: tuple[Holder, ...] = ()

    @property
    def growth(self) -> int:
        return total(self.holders, "bytes")


@dataclass(slots=True)
class LeakFinding:
    cause: Cause
    #: What grew, as differences: since the start if the rate was even, and otherwise over the later half.
    changes: list[Holder]
    bytes_per_second: float = 0
    size: int = 0
    is_freed_at_exit: bool = False
    #: Whether it is one growing container that no Python object refers to. A running call or C code has it.
    #: It cannot be a lost reference, which would leave more and more objects rather than a larger one.
    is_one_container: bool = False
    #: The processes that have it, largest first.
    shares: list[Share] = field(default_factory=list)
    #: Growth with no holder of its own that comes from the same calls, such as a C library's part.
    companions: list[Holder] = field(default_factory=list)

    @property
    def holders(self) -> list[Holder]:
        return self.changes + self.companions

    @property
    def growth(self) -> int:
        return sum(holder.bytes for holder in self.holders)

    @property
    def count(self) -> int:
        return sum(holder.count for holder in self.changes)

    @property
    def bytes_per_second_each(self) -> float:
        """The mean rate of a process that has it."""
        return self.bytes_per_second / (sum(share.weight for share in self.shares) or 1)

    @property
    def is_estimate(self) -> bool:
        return any(holder.estimated for holder in self.holders)

    @property
    def path(self) -> Path:
        """The path to where most of the growth is."""
        paths = [holder.path for holder in self.changes]
        is_whole = all(path[: len(self.cause.path)] == self.cause.path for path in paths)
        return main_path(self.changes, len(self.cause.path) if is_whole else min(map(len, paths)))

    @property
    def held(self) -> list[Holder]:
        """The changes at `path` and beyond it."""
        return under(self.changes, self.path)

    @property
    def is_result(self) -> bool:
        """Whether it is what a job built in a local or in a global of its script, and then dropped."""
        path = self.cause.path
        named = [step for step in path[1:] if not is_item(step)]
        # A library's globals are emptied by its cleaning up, which frees leaks too.
        is_variable = not named if "()" in path[0] else path[0] == "__main__" and len(named) == 1
        is_objects = 2 * total(self.changes, "bytes") > self.growth
        return self.is_freed_at_exit and is_objects and (is_variable or self.is_one_container)

    @property
    def is_weak(self) -> bool:
        """Whether it is a registry of weak references, which makes one for every two or three objects."""
        weak = sum(h.count for h in self.changes if h.type.startswith("weakref.") and "Dict" not in h.type)
        return 3 * weak > self.count

    @property
    def is_threads(self) -> bool:
        """Whether it is threads that start and do not end."""
        return self.cause.path == ("threading", "._active")

    def absorb(self, other: "LeakFinding") -> None:
        self.companions += other.holders
        self.bytes_per_second += other.bytes_per_second
        self.size += other.size


def _sites(holders: Iterable[Holder], value: str) -> Counter[tuple[Place, Stack]]:
    return +sums_by_key(((h.origin.place, h.origin.stack), getattr(h, value)) for h in holders if h.origin)


def _is_side_effect(finding: LeakFinding) -> bool:
    """Whether it may be growing only because something else is."""
    return finding.cause.path[0] in _WITHOUT_HOLDER or finding.is_weak


def _host_of(finding: LeakFinding, others: Sequence[LeakFinding]) -> LeakFinding | None:
    """Returns the finding that this one is a part of, if there is one."""
    length = len(finding.cause.path)
    bare = sum(h.bytes for h in finding.changes if h.path[length:] in ((), (".keys()",)))
    is_index = bare > _INDEX_SHARE * finding.growth  # it may be a second container of the same objects
    for other in others if is_index else ():
        shared = sum(
            h.bytes for h in other.changes if any(o[:length] == finding.cause.path for o in h.other_paths)
        )
        if other.growth > finding.growth and 2 * shared > other.growth:
            return other
    if not _is_side_effect(finding) or not (sites := _sites(finding.changes, "bytes")):
        return None
    site = sites.most_common(1)[0][0]
    made = [(_sites(other.changes, "count")[site], other) for other in others if not other.is_weak]
    count, host = max(made, key=lambda pair: pair[0], default=(0, None))
    if not host or count < max(_HOST_SHARE * sum(count for count, _ in made), 1):
        return None
    if finding.cause.path[0] == groups.LOST_GROUP and not _is_side_effect(host):
        return None  # dropping the objects would not free it
    return host if finding.cause.path[0] in BLOCK_GROUPS or host.growth > finding.growth else None


def _is_all_from(finding: LeakFinding, sites: Collection[object]) -> bool:
    sizes = _sites(finding.changes, "bytes")
    return sum(size for site, size in sizes.items() if site in sites) > 0.99 * finding.growth


def _comes_with(finding: LeakFinding, threads: LeakFinding) -> bool:
    """Whether it is what each of the threads has: its stack, what started it, or its functions' objects."""
    count = sum(holder.count for holder in threads.changes if holder.path[2:] == ("[*]",))
    if finding.is_estimate:
        return finding.growth <= count * _MOST_STACK_BYTES
    if _is_side_effect(finding):
        made = [
            h for h in finding.changes if h.origin and "threading" in (h.origin.via, h.origin.place.module)
        ]
        return total(made, "bytes") > _HOST_SHARE * finding.growth
    own = [h for h in finding.changes if "()" in h.path[0] and len(h.path) == 1]
    own += (h for h in finding.changes if h.also and h.also[0].startswith("threading.") and "()" in h.also[0])
    return 2 * total(own, "count") > count > 0


def _with_threads_joined(findings: list[LeakFinding]) -> list[LeakFinding]:
    if not (threads := next((finding for finding in findings if finding.is_threads), None)):
        return findings
    others = sorted_into(findings, lambda finding: finding is not threads and _comes_with(finding, threads))
    for part in others.get(True, ()):
        threads.absorb(part)
    return others[False]


def one_for_each_cause(findings: list[LeakFinding]) -> list[LeakFinding]:
    findings = sorted(_with_threads_joined(findings), key=attrgetter("growth"))
    # In `a = numpy.append(a, b)` a running call holds the next copy of `a`. That is no second leak.
    held = [finding for finding in findings if not finding.is_one_container]
    sites = {site for finding in held for site in _sites(finding.changes, "bytes")}
    findings = [one for one in findings if not (one.is_one_container and _is_all_from(one, sites))]
    for finding in list(findings):
        if host := _host_of(finding, [other for other in findings if other is not finding]):
            host.absorb(finding)
            findings = [other for other in findings if other is not finding]
    return findings


def _share_of(part: LeakFinding, is_wanted: Callable[[Holder], bool]) -> Share:
    """Takes the finding of one process."""
    share = part.shares[0]._replace(holders=tuple(filter(is_wanted, part.holders)))
    wanted = min(share.growth / part.growth, 1) if part.growth > 0 else 0
    return share._replace(bytes_per_second=max(wanted, 0) * part.bytes_per_second)


def combined(findings: Iterable[LeakFinding], is_wanted: Callable[[Holder], bool]) -> list[LeakFinding]:
    """Returns one finding for each cause over all processes, with only the wanted holders, largest first."""
    sums = []
    for cause, every in sorted_into(findings, attrgetter("cause")).items():
        parts = [part for part in every if part.shares[0].is_in_total] or every[-1:]
        own = summed(h for part in parts for h in part.changes if is_wanted(h))
        companions = summed(h for part in parts for h in part.companions if is_wanted(h))
        whole = LeakFinding(cause, list(own or companions), companions=list(companions if own else ()))
        if whole.growth > 0:
            shares = (_share_of(part, is_wanted) for part in every)
            whole.shares = sorted((one for one in shares if one.growth > 0), key=lambda one: -one.growth)
            whole.bytes_per_second = sum(one.weight * one.bytes_per_second for one in whole.shares)
            whole.size = total(parts, "size")
            whole.is_freed_at_exit = all(part.is_freed_at_exit for part in parts)
            whole.is_one_container = all(part.is_one_container for part in parts)
            sums.append(whole)
    return sorted(sums, key=attrgetter("growth"), reverse=True)
