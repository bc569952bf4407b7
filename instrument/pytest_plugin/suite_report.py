"""What `--aprof` prints after a suite, and what `--aprof-output` saves."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..analysis.grouping import grouped
from ..analysis.sites import expression_of
from ..measure.meter import RowKey
from ..reports.caveats import sentence
from ..reports.formatting import counted, location, percent
from ..reports.sections.words import expression_word, types_word
from ..reports.terminal import TextWriter
from ..reports.writer import DIM, NAME, PLAIN, Line, Size, Writer
from ..runtime.profile import ALLOCATED, Profile, Row
from ..runtime.profile.statistics import ENTERED, Statistic
from .budgets import Budget
from .counter import AllocationCounter
from .row_filters import has_caller_in_scope, is_made_by_pytest
from .site_text import top_allocators

LABEL = "test"
_PLAIN = Budget()
#: With their headings, the two tables fit on one screen.
_TESTS, _SITES = 6, 6


@dataclass(slots=True)
class _Tally:
    is_counted: bool
    counts_objects: bool
    count: int = 0
    bytes: int = 0


class SiteTotals:
    """Sums each site over the tests of one process.

    This loop is most of what `--aprof` adds to counting, so it adds numbers in place and makes no rows.
    """

    def __init__(self) -> None:
        self._tallies: dict[RowKey, _Tally] = {}

    def add(self, run: AllocationCounter, with_details: bool) -> dict[str, Any]:
        """Adds a test's run, and returns its own totals."""
        objects = total = 0
        tallies = self._tallies
        for key, count, size in run.reading.gains():
            if not (tally := tallies.get(key)):
                is_counted = has_caller_in_scope(key.row) and bool(_PLAIN.counted([key.row]))
                tally = tallies[key] = _Tally(is_counted, key.row.counts_objects)
            if tally.is_counted:
                tally.count += count
                tally.bytes += size
                objects += count * tally.counts_objects
                total += size
        notes = list(dict.fromkeys(map(sentence, run.reading.notes)))
        top = top_allocators(run.budget.counted(run.rows)) if with_details else []
        return {"objects": objects, "bytes": total, "notes": notes, "top": top}

    def profile(self) -> Profile:
        rows = (key.row._replace(count=t.count, bytes=t.bytes) for key, t in self._tallies.items() if t.bytes)
        return Profile(tuple(rows))


def labelled(test: str, profile: Profile) -> Profile:
    """Returns a test's own rows, under a label that names it."""
    rows = tuple(
        row._replace(labels=tuple(sorted({**dict(row.labels), LABEL: test}.items())))
        for row in profile.rows
        if has_caller_in_scope(row) and not is_made_by_pytest(row)
    )
    return replace(profile, rows=rows, statistics=(Statistic(ENTERED + LABEL, ((LABEL, test),), 1),))


def _write_tests(out: Writer, tests: Mapping[str, Mapping[str, Any]], total: int) -> None:
    def numbers(some: Iterable[str]) -> list[str | Size]:
        size, objects = (sum(tests[test][name] for test in some) for name in ("bytes", "objects"))
        return [percent(size, total), Size(size), f"{objects:,}"]

    ranked = sorted(tests, key=lambda test: -tests[test]["bytes"])
    lines = [Line(numbers([test]), [(test, PLAIN)]) for test in ranked[:_TESTS]]
    if rest := ranked[_TESTS:]:
        lines.append(Line(numbers(rest), [(f"({counted(len(rest), 'more test')}: -v lists them)", DIM)]))
    lines.append(Line(["", *numbers(ranked)[1:]], [("total", NAME)], NAME))
    out.table(["%", "Bytes", "Count", "Heaviest tests"], lines)


def _write_sites(out: Writer, rows: Iterable[Row], total: int) -> None:
    sites = grouped(rows, lambda row: expression_of(row.place), ALLOCATED)[:_SITES]
    shown = Profile(tuple(site.rows[0] for site in sites)).with_sources()
    lines = []
    for site in sites:
        place = site.rows[0].place
        words = [(location(place), DIM), expression_word(shown, place), types_word(site.rows)]
        lines.append(Line([percent(site.weight, total), Size(site.weight), f"{site.tally:,}"], words))
    out.table(["%", "Bytes", "Count", "Heaviest lines, over all tests"], lines)


def one_screen(tests: Mapping[str, Mapping[str, Any]], sites: Profile, width: int, is_exact: bool) -> str:
    if not tests:
        return "No test was measured."
    out = TextWriter(io.StringIO())
    out.width, out.is_exact = max(width, 40), is_exact
    total = sum(test["bytes"] for test in tests.values())
    _write_tests(out, tests, total)
    _write_sites(out, sites.rows, total)
    noted: dict[str, list[str]] = {}
    for name, test in sorted(tests.items()):
        for note in test["notes"]:
            noted.setdefault(note, []).append(name)
    for note, names in noted.items():
        others = f" and {counted(len(names) - 1, 'other test')}" if names[1:] else ""
        out.paragraph(f"In {names[0]}{others}: {note}")
    return out.text().rstrip()
