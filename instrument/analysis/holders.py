"""Sums holders: into branches that do not overlap, by their main type and origin, and as rows."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from ..runtime.profile import Holder, Path, Place, Profile, Row
from ..runtime.profile.holders import (
    ANONYMOUS_GROUPS,
    CYCLE_GROUPS,
    LIBRARY_GROUP,
    SMALL_GROUP,
    each_page_once,
    is_item,
)
from .grouping import sorted_into, sums_by_key, total
from .selection import holder_filter
from .view import View

_K = TypeVar("_K", bound=Hashable)
#: A branch with this share of the heap is worth a line of its own, with details.
LARGE_SHARE = 0.05
#: A branch is split into its named parts only if they have this share of it. Otherwise it is a container.
_NEARLY_ALL = 0.9
#: A second holder or origin is mentioned from this share of the bytes, below which it explains little.
_NOTABLE_SHARE = 0.25
#: The last step of the branch that has what is left of a holder after its large parts were split off.
REST_STEP = " (the rest)"
STANDARD_LIBRARY = "standard library"
#: In these groups, the second step is a library or a package.
_GROUPS_BY_PACKAGE = (LIBRARY_GROUP, SMALL_GROUP)


class Branch(NamedTuple):
    """All that one path leads to."""

    path: Path
    holders: list[Holder]

    @property
    def bytes(self) -> int:
        return sum(holder.bytes for holder in self.holders)

    @property
    def count(self) -> int:  # type: ignore[override]
        return sum(holder.count for holder in self.holders)

    @property
    def is_estimate(self) -> bool:
        return any(holder.estimated for holder in self.holders)

    @property
    def is_retained_estimate(self) -> bool:
        return any(holder.estimated and holder.is_retained_by(len(self.path)) for holder in self.holders)

    @property
    def retained(self) -> int:
        return sum(holder.bytes for holder in self.holders if holder.is_retained_by(len(self.path)))

    def parts(self) -> list["Branch"]:
        """Returns a branch for each next step, largest first."""
        depth = len(self.path) + 1
        parts = sorted_into((h for h in self.holders if len(h.path) >= depth), lambda h: h.path[:depth])
        return sorted(map(Branch._make, parts.items()), key=lambda branch: -branch.bytes)


def _split(branch: Branch, large: float) -> Iterator[Branch]:
    """Splits a branch into the variables and attributes that hold its bytes. A container stays whole."""
    named = [part for part in branch.parts() if not is_item(part.path[-1])]
    is_module = len(branch.path) == 1 and "(" not in branch.path[0] and not branch.path[0].startswith("<")
    if not (is_module or branch.path in [(group,) for group in (*ANONYMOUS_GROUPS, *_GROUPS_BY_PACKAGE)]):
        named = [part for part in named if part.bytes >= min(large, _NEARLY_ALL * branch.bytes)]
        if branch.path[0] in ANONYMOUS_GROUPS or total(named, "bytes") < _NEARLY_ALL * branch.bytes:
            named = []
    for part in named:
        yield from _split(part, large)
    split_off = {part.path for part in named}
    rest = [holder for holder in branch.holders if holder.path[: len(branch.path) + 1] not in split_off]
    if rest:
        yield Branch(branch.path, rest) if not named else Branch((*branch.path, REST_STEP), rest)


def branches(holders: Sequence[Holder], sort: str = "bytes") -> list[Branch]:
    """Returns branches that do not overlap, and together have all the holders, largest first."""
    whole = Branch((), list(holders))
    found = (branch for root in whole.parts() for branch in _split(root, LARGE_SHARE * whole.bytes))
    return sorted(found, key=lambda branch: -(branch.count if sort == "count" else branch.bytes))


def heaviest(holders: Iterable[Holder], key: Callable[[Holder], _K]) -> list[tuple[_K, int]]:
    """Returns keys with their bytes, largest first. A loss ranks like a gain of the same size."""
    sizes = sums_by_key((key(holder), holder.bytes) for holder in holders)
    return sorted(sizes.items(), key=lambda item: -abs(item[1]))


def main_type(holders: Sequence[Holder]) -> tuple[str, int]:
    """Returns the type with the most bytes, and its count."""
    name = heaviest(holders, lambda holder: holder.type)[0][0]
    return name, sum(holder.count for holder in holders if holder.type == name)


def other_holders(holders: Sequence[Holder], path: Path) -> list[Path]:
    """Returns the other paths that keep many of the objects alive, or for garbage their cycle."""
    shared = [h for h in holders if h.also and (path[0] in CYCLE_GROUPS or not h.is_retained_by(len(path)))]
    sizes = sums_by_key((other, h.bytes) for h in shared for other in h.other_paths)
    least = _NOTABLE_SHARE * abs(total(holders, "bytes"))
    found = sorted(
        (other for other in sizes if abs(sizes[other]) >= least), key=lambda other: -abs(sizes[other])
    )
    if path[0] in CYCLE_GROUPS:
        return found[:1]
    found = [other for other in found if other[: len(path)] != path]
    # The nodes of a native tree are shared, but only those at which another object enters it show by whom.
    bulk = [h for h in holders if h.is_native and not h.also and not h.is_retained_by(len(path))]
    if abs(total(bulk, "bytes")) >= least > 0:
        inside = {holder.path for holder in bulk}
        entries = [other for h in shared if h.is_native and h.path in inside for other in h.other_paths]
        found += [other for other in entries if other[0] == path[0]] or entries[:1]
    # Whatever else holds the first object holds all that it leads to.
    aliases = (
        other
        for holder in shared
        if found and holder.count and holder.path == path
        for other in holder.other_paths
    )
    return [other for other in dict.fromkeys([*found, *aliases]) if other[: len(path)] != path]


def other_holder(holders: Sequence[Holder], path: Path) -> Path:
    return next(iter(other_holders(holders, path)), ())


def package_of(path: Path) -> str:
    """Returns the package in which a path begins, or its group if it begins in none."""
    name = path[1].lstrip() if path[0] in _GROUPS_BY_PACKAGE and path[1:] else path[0]
    package = name if name.startswith("<") else re.split(r"[.(]", name)[0]
    return STANDARD_LIBRARY if package in sys.stdlib_module_names or package == "python" else package


def main_origins(holders: Sequence[Holder]) -> Iterator[tuple[Place, list[Holder]]]:
    """Yields up to two lines that made a notable share of the bytes, each with the holders that it made."""
    whole = abs(total(holders, "bytes"))

    def line_of(holder: Holder) -> tuple[str, str, int] | None:
        return holder.origin and (holder.origin.file, holder.origin.function, holder.origin.line)

    for rank, (line, size) in enumerate(heaviest((h for h in holders if h.origin), line_of)[:2]):
        if abs(size) >= whole * (_NOTABLE_SHARE if rank else _NOTABLE_SHARE / 5):
            made = [holder for holder in holders if line_of(holder) == line]
            place = heaviest(made, lambda holder: holder.origin and holder.origin.place)[0][0]
            assert place
            yield place, made


def as_rows(holders: Iterable[Holder], process: str | None = None) -> list[Row]:
    """Returns a row for each holder, at the place where its objects were made."""
    rows = []
    for holder in holders:
        row = holder.origin or Row(Place("(made while not counting)"))
        if not row.is_native:
            kind = "resident" if holder.estimated else "result" if holder.count else "buffer"
            row = row._replace(type=holder.type, kind=kind)
        rows.append(row._replace(count=holder.count, bytes=holder.bytes, process=process))
    return rows


def held_by_process(profile: Profile, view: View) -> dict[str, list[Holder]]:
    """Returns the view's holders from each process's last walk. What they share is there once."""
    held = defaultdict[str, list[Holder]](list)
    for heap, holders in zip(profile.heaps, each_page_once(profile.heaps), strict=True):
        held[f"process {heap.pid}"] += filter(holder_filter(view), holders)
    return held


def selected_holders(profile: Profile, view: View) -> list[Holder]:
    """Returns the holders that the view selects, added up over the processes, in the view's order."""
    held = filter(holder_filter(view), profile.holders)
    return sorted(held, key=lambda holder: -(holder.count if view.sort == "count" else holder.bytes))
