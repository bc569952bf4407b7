"""One test's line in a baseline: how it is made from runs of the test, and how a run is judged by it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from ..analysis.grouping import grouped
from ..analysis.sites import site_key
from ..reports.formatting import printable
from ..runtime.profile.kinds import ALLOCATED
from ..runtime.profile.profile import Profile
from ..runtime.profile.rows import Row
from .counted import instance_size_varies, top_allocators
from .figures import CHECKSUM_PATTERN, OTHERS, Figures, growth_in_bytes, growth_in_objects

_VARIES = "varies"


def _play(size: int) -> int:
    """How far bytes may rise on unchanged code. The room that the interpreter gives a table of attributes,
    for one, depends on the instances that came before."""
    return max(size // 100, 256)


class Slack(NamedTuple):
    percent: float = 0
    counts_only: bool = False

    def is_over(self, recorded: int, now: int) -> bool:
        return 100 * now > recorded * (100 + self.percent)


class Entry(NamedTuple):
    """A test whose objects vary has no figures. One whose bytes alone vary is held to its objects."""

    figures: Figures | None
    do_bytes_vary: bool = False

    @property
    def varies(self) -> bool:
        return self.figures is None or self.do_bytes_vary

    def joined(self, other: "Entry") -> "Entry":
        """What holds for two measurements of the same code."""
        if not (self.figures and other.figures and self.figures.has_objects_of(other.figures)):
            return Entry(None)
        less, more = sorted((self.figures, other.figures), key=attrgetter("bytes"))
        differ = more.bytes - less.bytes > _play(less.bytes) / 2
        return Entry(more, differ or self.do_bytes_vary or other.do_bytes_vary)

    def is_like(self, other: "Entry") -> bool:
        """Whether they differ only by a few bytes."""
        if not (self.figures and other.figures) or self.joined(other).varies:
            return False
        return self.figures.checksums[:-3] == other.figures.checksums[:-3]

    def allows(self, now: Figures, slack: Slack) -> bool:
        return not self._grown(now, slack)

    def _grown(self, now: Figures, slack: Slack) -> str:
        if not self.figures:
            return ""
        recorded = self.figures.types
        if any(
            slack.is_over(recorded.get(name, 0), n) for name, n in now.abridged(self.figures).types.items()
        ):
            return "objects"
        has_bytes = not (slack.counts_only or self.do_bytes_vary)
        return "bytes" * (
            has_bytes and slack.is_over(self.figures.bytes + _play(self.figures.bytes), now.bytes)
        )

    def excesses(self, rows: Sequence[Row], now: Figures, slack: Slack) -> Iterator[str]:
        if self.figures and (grown := self._grown(now, slack)):
            yield from (growth_in_objects if grown == "objects" else growth_in_bytes)(rows, self.figures, now)

    def to_text(self) -> str:
        if not self.figures:
            return _VARIES
        types, size, checksums = self.figures.listed()
        listed = ", ".join(
            f"{name} {types[name]}"
            for name in sorted(types, key=lambda name: (name == OTHERS, -types[name], name))
        )
        if self.do_bytes_vary:  # without figures that would change the line at each update
            return f"{self.figures.objects} objects, bytes vary: {listed} #{checksums[:-3]}000"
        return f"{self.figures.objects} objects, {size} bytes: {listed} #{checksums}"


class Version1Entry(NamedTuple):
    """The first format counts blocks with objects, and all that one run of the test's call made."""

    count: int  # type: ignore[assignment]
    bytes: int
    #: Figures by the site's name. Once a file has been updated, it has only the totals.
    sites: Mapping[str, Mapping[str, int]] = {}

    def excesses(self, rows: Sequence[Row], slack: Slack) -> Iterator[str]:
        now = {
            "count": sum(row.count for row in rows),
            "bytes": sum(row.bytes for row in rows if not instance_size_varies(row.type)),
        }
        for figure, before in (("count", self.count), *[("bytes", self.bytes)] * (not slack.counts_only)):
            if slack.is_over(before, now[figure]):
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


def entry_from(text: str) -> Entry | Version1Entry:
    if text == _VARIES:
        return Entry(None)
    if found := re.fullmatch(r"version 1: (\d+) blocks, (\d+) bytes", text):
        return Version1Entry(int(found[1]), int(found[2]))
    if not (
        found := re.fullmatch(rf"(\d+) objects, (?:(\d+) bytes|bytes vary): (.*) #({CHECKSUM_PATTERN})", text)
    ):
        raise ValueError(f"{text[:80]!r} is not a test's figures")
    types = {name: int(count) for name, count in re.findall(r"(\S+) (\d+)(?:, |$)", found[3])}
    if int(found[1]) != sum(types.values()):
        raise ValueError(f"its types do not add up to its {found[1]} objects")
    return Entry(Figures(types, int(found[2] or 0), found[4]), do_bytes_vary=not found[2])
