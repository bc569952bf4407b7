"""One test's line in a baseline: how it is made from runs of the test, and how a run is judged by it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from ..analysis.grouping import grouped
from ..analysis.sites import site_key
from ..reports.formatting import printable
from ..runtime.profile import ALLOCATED, Profile, Row
from .fingerprint import CHECKSUM_PATTERN, OTHERS, Fingerprint, growth_in_bytes, growth_in_objects
from .row_filters import instance_size_varies
from .site_text import top_allocators

_VARIES = "varies"


def _byte_tolerance(size: int) -> int:
    """Returns how far a test's bytes may rise on unchanged code: by 1%, or by about one small dict.

    The room that the interpreter gives a table of attributes depends on the instances that came before.
    """
    return max(size // 100, 256)


class Tolerance(NamedTuple):
    percent: float = 0
    counts_only: bool = False

    def is_over(self, recorded: int, now: int) -> bool:
        return 100 * now > recorded * (100 + self.percent)


class BaselineLine(NamedTuple):
    """A test whose objects vary has no fingerprint. One whose bytes alone vary is held to its objects."""

    fingerprint: Fingerprint | None
    bytes_vary: bool = False

    @property
    def varies(self) -> bool:
        return self.fingerprint is None or self.bytes_vary

    def joined(self, other: "BaselineLine") -> "BaselineLine":
        """Returns the line that holds for both of two measurements of the same code."""
        mine, theirs = self.fingerprint, other.fingerprint
        if not (mine and theirs and mine.listed().types == theirs.listed().types):
            return BaselineLine(None)
        less, more = sorted((mine, theirs), key=attrgetter("bytes"))
        # Half the tolerance is kept in hand, so that a later run still passes.
        differ = more.bytes - less.bytes > _byte_tolerance(less.bytes) / 2
        return BaselineLine(more, differ or self.bytes_vary or other.bytes_vary)

    def is_like(self, other: "BaselineLine") -> bool:
        """Whether they differ only by a few bytes."""
        if not (self.fingerprint and other.fingerprint) or self.joined(other).varies:
            return False
        return self.fingerprint.object_checksums == other.fingerprint.object_checksums

    def allows(self, now: Fingerprint, tolerance: Tolerance) -> bool:
        return not self._has_more_objects(now, tolerance) and not self._has_more_bytes(now, tolerance)

    def _has_more_objects(self, now: Fingerprint, tolerance: Tolerance) -> bool:
        if not (old := self.fingerprint):
            return False
        types = now.abridged(old).types
        return any(tolerance.is_over(old.types.get(name, 0), count) for name, count in types.items())

    def _has_more_bytes(self, now: Fingerprint, tolerance: Tolerance) -> bool:
        if not (old := self.fingerprint) or tolerance.counts_only or self.bytes_vary:
            return False
        return tolerance.is_over(old.bytes + _byte_tolerance(old.bytes), now.bytes)

    def excesses(self, rows: Sequence[Row], now: Fingerprint, tolerance: Tolerance) -> Iterator[str]:
        if self.fingerprint and self._has_more_objects(now, tolerance):
            yield from growth_in_objects(rows, self.fingerprint, now)
        elif self.fingerprint and self._has_more_bytes(now, tolerance):
            yield from growth_in_bytes(rows, self.fingerprint, now)

    def to_text(self) -> str:
        if not self.fingerprint:
            return _VARIES
        types, size, checksums = self.fingerprint.listed()
        objects = self.fingerprint.objects
        names = sorted(types, key=lambda name: (name == OTHERS, -types[name], name))
        listed = ", ".join(f"{name} {types[name]}" for name in names)
        if self.bytes_vary:  # the bytes and their checksum would change the line at each update
            return f"{objects} objects, bytes vary: {listed} #{self.fingerprint.object_checksums}000"
        return f"{objects} objects, {size} bytes: {listed} #{checksums}"


class Version1Line(NamedTuple):
    """The first format counts blocks with objects, and all that one run of the test's call made."""

    count: int  # type: ignore[assignment]
    bytes: int
    #: The count and bytes, by the site's name. Once a file has been updated, it has only the totals.
    sites: Mapping[str, Mapping[str, int]] = {}

    def excesses(self, rows: Sequence[Row], tolerance: Tolerance) -> Iterator[str]:
        now = {
            "count": sum(row.count for row in rows),
            "bytes": sum(row.bytes for row in rows if not instance_size_varies(row.type)),
        }
        for figure in ("count",) if tolerance.counts_only else ("count", "bytes"):
            if tolerance.is_over(before := getattr(self, figure), now[figure]):
                yield f"    {figure} grew from {before:,} to {now[figure]:,}:"
                yield from self._grown_sites(rows, figure) if self.sites else top_allocators(rows, figure)

    def _grown_sites(self, rows: Sequence[Row], figure: str) -> Iterator[str]:
        for group in grouped(rows, site_key(Profile(tuple(rows)).with_sources()), ALLOCATED):
            name = f"{group.key.function}: {group.key.expression} -> {group.key.type}"
            is_left_out = figure == "bytes" and instance_size_varies(group.rows[0].type)
            if not is_left_out and group.total(figure) > (before := self.sites.get(name, {}).get(figure, 0)):
                yield printable(f"        {name}: {before:,} before, {group.total(figure):,} now")

    def to_text(self) -> str:
        return f"version 1: {self.count} blocks, {self.bytes} bytes"


def parse_line(text: str) -> BaselineLine | Version1Line:
    if text == _VARIES:
        return BaselineLine(None)
    if found := re.fullmatch(r"version 1: (\d+) blocks, (\d+) bytes", text):
        return Version1Line(int(found[1]), int(found[2]))
    found = re.fullmatch(rf"(\d+) objects, (?:(\d+) bytes|bytes vary): (.*) #({CHECKSUM_PATTERN})", text)
    if not found:
        raise ValueError(f"{text[:80]!r} is not a test's figures")
    types = {name: int(count) for name, count in re.findall(r"(\S+) (\d+)(?:, |$)", found[3])}
    if int(found[1]) != sum(types.values()):
        raise ValueError(f"its types do not add up to its {found[1]} objects")
    return BaselineLine(Fingerprint(types, int(found[2] or 0), found[4]), bytes_vary=not found[2])
