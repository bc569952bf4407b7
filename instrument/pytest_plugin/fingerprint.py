"""What a baseline keeps of one run of a test, and how a growth is traced to a line.

A baseline has no room for each site's figures. It has four checksums instead, each the sum of a figure times
a hash of where it was made. If one place accounts for a change, the checksum has changed by that much times
the place's hash, which picks it out. The hashes leave out line numbers, so moving code changes nothing.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ..analysis.grouping import Group, grouped
from ..analysis.names import type_name
from ..reports.formatting import location, printable
from ..runtime.profile import ALLOCATED, Place, Row
from .row_filters import instance_size_varies
from .site_text import source_of

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_PRIME = 46_649  # the largest that has three of those digits
#: A failure names this many lines for each of this many types, so that it fits on a screen.
_MOST_SUSPECTS, _MOST_TYPES = 3, 3
#: To stay readable in a diff, a baseline's line names only this many of the commonest types, and these.
_MOST_LISTED, _ALWAYS_LISTED = 12, ("dict", "list", "set", "str", "tuple")
OTHERS = "(others)"


@cache
def _short_name(name: str) -> str:
    return "_".join(name.rpartition(".")[2].split()) or "_"


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) % (_PRIME - 1) + 1


@cache
def _function_hash(place: Place) -> int:
    """Hashes a function's name. A comprehension or a lambda goes with the function that it is in."""
    return _hash(place.name.partition(".<locals>.<")[0])


@cache
def _site_hash(place: Place) -> int:
    """Hashes an expression by its function and its size, which stay the same when it moves."""
    length = place.end_line - place.line, (place.end_column or 0) - (place.column or 0)
    return _hash(f"{place.name} {length}")


_CHECKSUMS = 4
_LISTS_BY_SITE, _OTHERS_BY_SITE, _OBJECTS_BY_FUNCTION, _BYTES_BY_FUNCTION = range(_CHECKSUMS)
CHECKSUM_PATTERN = f"[{_DIGITS}]{{{3 * _CHECKSUMS}}}"


class RowTraits(NamedTuple):
    """What `Fingerprint.of` needs of a row, worked out once for all the tests that add to it."""

    type: str
    #: Whether the row's count is of objects, and whether its bytes are the same in each run.
    has_objects: bool
    has_bytes: bool
    site_hash: int
    function_hash: int

    @classmethod
    def of(cls, row: Row) -> "RowTraits":
        hashes = _site_hash(row.place), _function_hash(row.place)
        return cls(_short_name(row.type), row.counts_objects, not instance_size_varies(row.type), *hashes)


class Fingerprint(NamedTuple):
    #: Objects, by the last part of their type's name.
    types: Mapping[str, int]
    bytes: int
    checksums: str

    @classmethod
    def of(cls, gains: Iterable[tuple[RowTraits, int, int]]) -> "Fingerprint":
        """Adds up rows, each given as its traits, count and bytes."""
        types, total, sums = defaultdict[str, int](int), 0, [0] * _CHECKSUMS
        for (kind, has_objects, has_bytes, site, function), count, size in gains:
            if has_objects:
                types[kind] += count
                sums[_LISTS_BY_SITE if kind == "list" else _OTHERS_BY_SITE] += count * site
                sums[_OBJECTS_BY_FUNCTION] += count * function
            if has_bytes:
                total += size
                sums[_BYTES_BY_FUNCTION] += size * function
        text = "".join(_DIGITS[value % _PRIME // 36**power % 36] for value in sums for power in (2, 1, 0))
        return cls({kind: types[kind] for kind in sorted(types) if types[kind]}, total, text)

    @property
    def objects(self) -> int:
        return sum(self.types.values())

    @property
    def object_checksums(self) -> str:
        return self.checksums[: 3 * _BYTES_BY_FUNCTION]

    def abridged(self, like: "Fingerprint | None" = None) -> "Fingerprint":
        """Adds the rarer types up as OTHERS. With `like`, they are those that it added up."""
        if like:
            kept = like.types.keys() - {OTHERS} if OTHERS in like.types else self.types.keys()
        else:
            kept = {*_ALWAYS_LISTED, *(name for name, _ in Counter(self.types).most_common(_MOST_LISTED))}
        types = Counter[str]()
        for name, count in self.types.items():
            types[name if name in kept else OTHERS] += count
        return self._replace(types=dict(types))

    def listed(self) -> "Fingerprint":
        """Returns it as a baseline's line has it."""
        return self if OTHERS in self.types else self.abridged()

    def _sum(self, checksum: int) -> int:
        return int(self.checksums[3 * checksum : 3 * checksum + 3], 36)


def _traced_rows(
    rows: Sequence[Row], old: Fingerprint, new: Fingerprint, checksum: int, change: int
) -> list[Row]:
    """Returns the rows whose place alone would explain how a checksum changed."""
    difference = new._sum(checksum) - old._sum(checksum)
    hash_of = _site_hash if checksum in (_LISTS_BY_SITE, _OTHERS_BY_SITE) else _function_hash
    if not change % _PRIME:
        return []
    return [row for row in rows if (change * hash_of(row.place) - difference) % _PRIME == 0]


def _lines(suspects: Sequence[Group[Place]], is_traced: bool) -> Iterator[str]:
    for rank, (place, rows) in enumerate((group.key, group.rows) for group in suspects[:_MOST_SUSPECTS]):
        opening = "or at" if rank else "most likely at" if is_traced else "perhaps at"
        kind = grouped(rows, type_name, ALLOCATED)[0].key
        where = f"{location(place)} in {place.function}"
        yield printable(f"        {opening} {where}: {source_of(place)} -> {kind}")


def _suspects_for_type(rows: Sequence[Row], old: Fingerprint, new: Fingerprint, kind: str) -> Iterator[str]:
    gain = new.types[kind] - old.types.get(kind, 0)
    objects, lists = new.objects - old.objects, new.types.get("list", 0) - old.types.get("list", 0)
    kinds = {name: name for name in new.types}
    of_type = [row for row in rows if row.objects and kinds.get(_short_name(row.type), OTHERS) == kind]
    by_site = (_LISTS_BY_SITE, lists) if kind == "list" else (_OTHERS_BY_SITE, objects - lists)
    traced = _traced_rows(of_type, old, new, *by_site)
    traced = traced or _traced_rows(of_type, old, new, _OBJECTS_BY_FUNCTION, objects)
    sites = grouped(traced or of_type, lambda row: row.place, ALLOCATED, "count")
    # A new site has just the gain. One that runs more often has more.
    return _lines([site for site in sites if site.tally == gain] or sites, bool(traced))


def growth_in_objects(rows: Sequence[Row], old: Fingerprint, new: Fingerprint) -> Iterator[str]:
    if new.objects > old.objects:
        yield f"    objects: {old.objects:,} before, {new.objects:,} now"
    new = new.abridged(like=old)
    gains = Counter(new.types) - Counter(old.types)
    # What a new call of `list` or `sorted` iterates over tells less than the list does.
    ranked = sorted(gains, key=lambda kind: (-gains[kind], kind != "list"))
    for kind in ranked[:_MOST_TYPES]:
        yield printable(f"    {kind}: {old.types.get(kind, 0):,} before, {new.types[kind]:,} now")
        yield from _suspects_for_type(rows, old, new, kind)


def growth_in_bytes(rows: Sequence[Row], old: Fingerprint, new: Fingerprint) -> Iterator[str]:
    yield f"    bytes: {old.bytes:,} before, {new.bytes:,} now"
    steady = [row for row in rows if row.bytes and not instance_size_varies(row.type)]
    traced = _traced_rows(steady, old, new, _BYTES_BY_FUNCTION, new.bytes - old.bytes)
    sites = grouped(traced or steady, lambda row: row.place, ALLOCATED)
    yield from _lines([site for site in sites if site.weight >= new.bytes - old.bytes] or sites, bool(traced))
