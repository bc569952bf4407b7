"""What grew and what shrank between two profiles."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from ..runtime.errors import OptionError
from ..runtime.model.balances import counts_native
from ..runtime.model.caveats import caveats, is_incomplete
from ..runtime.model.grouping import Group, fold_imports, grouped, limited, metric_of
from ..runtime.model.naming import grouping_by_name, location, printable, type_and_via
from ..runtime.model.notes import INCOMPLETE_PREFIX, Code, Note
from ..runtime.model.per_request import usual_key
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .fitting import Code as Source
from .fitting import Name
from .headings import title, write_filters
from .page import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Cell, Line, Page, Size, amount
from .request_diff import RequestDifference, Site, growth_percent
from .requests import noun
from .selection import has_walks
from .view import View
from .words import MAX_EXPRESSION, more_line, types_text

_DEFAULT_CHANGES = 8


class Key(NamedTuple):
    """Holds no line, PC or path, so that it survives edits elsewhere in the file and a moved checkout."""

    function: str = ""
    expression: str = ""
    type: str = ""
    estimated: bool = False


class Change(NamedTuple):
    key: Key
    place: Place
    weight: int
    tally: int
    new_weight: int


def site_key(profile: Profile, use_source: bool = True) -> Callable[[Row], Key]:
    @cache
    def describe(place: Place) -> str:
        text = profile.expression(place)[:MAX_EXPRESSION] if use_source else ""
        return text or (f"{place.opcode} at column {place.column}" if place.opcode else "")

    return lambda row: Key(row.place.name, describe(row.place), type_and_via(row), row.estimated)


def _without_native(profile: Profile) -> Profile:
    return replace(profile, rows=tuple(row for row in profile.rows if not row.is_native))


def why_native_is_left_out(old: Profile, new: Profile) -> str | None:
    """None if both sides counted it, or if neither has any to leave out."""
    lacking = [side for side, profile in (("old", old), ("new", new)) if not counts_native(profile)]
    has_any = any(r.native for r in old.memory + new.memory) or any(r.is_native for r in old.rows + new.rows)
    if not lacking or not has_any:
        return None
    who = "neither profile counted" if lacking[1:] else f"the {lacking[0]} profile did not count"
    return f"Native memory is left out, since {who} all of it. Record both with --native to compare it."


def total_line(name: str, old: Any, new: Any, show: Callable[[Any], Cell] = "{:,}".format) -> Line:
    return Line([show(old), show(new), f"{(new - old) / old:+z.1%}" if old else ""], [(name, PLAIN)])


def _how_recorded(profile: Profile) -> tuple[object, ...]:
    """All that changes a run's time, besides the program."""
    details = profile.stack_depth, bool(profile.timeline_step_ns), bool(profile.heap_step), has_walks(profile)
    return profile.python, profile.host, profile.processes, counts_native(profile), details


def are_times_comparable(old: Profile, new: Profile) -> bool:
    """Only whole runs of the same work, recorded alike. A window is as long as someone asked for."""
    if any(p.is_window or p.is_cumulative or is_incomplete(p.notes) or not p.elapsed for p in (old, new)):
        return False
    key = usual_key(old, new)
    return _how_recorded(old) == _how_recorded(new) and (not key or old.entries(key) == new.entries(key))


class Comparison:
    """What `diff --fail-over` judges by, whether sites or holders are compared."""

    _old: Profile
    _new: Profile
    _view: View
    old_total: int
    new_total: int

    @property
    def sides(self) -> tuple[Profile, Profile]:
        """The old and the new profile, with only what is compared."""
        return self._old, self._new

    @property
    def heading(self) -> str:
        return title(self._new, self._view, "new against old")

    def _write_heading(self, page: Page) -> None:
        page.paragraph(self.heading, NAME)
        write_filters(page, self._view)

    @property
    def growth_percent(self) -> float:
        return growth_percent(self.old_total, self.new_total)

    @property
    def judged(self) -> tuple[str, float]:
        """What `--fail-over` goes by, and by what percentage it grew."""
        return "the total", self.growth_percent

    @property
    def gaps(self) -> list[Note]:
        """The incomplete notes of both profiles, each with its side. That is also its code, so both show."""
        old, new = ([note for note in p.notes if note.is_incomplete] for p in (self._old, self._new))
        sides = dict.fromkeys(old, "the old profile") | dict.fromkeys(new, "the new profile")
        sides |= dict.fromkeys(set(old) & set(new), "both profiles")
        return [
            Note(
                side,
                note.severity,
                f"{INCOMPLETE_PREFIX}{note.text.removeprefix(INCOMPLETE_PREFIX)} (In {side}.)",
            )
            for note, side in sides.items()
        ]


class Difference(Comparison):
    """Its totals are exact, and of what both sides measured. Estimates are listed, and stay out of them."""

    def __init__(self, old: Profile, new: Profile, view: View) -> None:
        if old.kind != new.kind:
            raise OptionError(f"a profile of {old.kind} cannot be compared with one of {new.kind}.")
        self.left_out = why_native_is_left_out(old, new)
        if self.left_out:
            old, new = _without_native(old), _without_native(new)
        self._old, self._new, self._view = old, new, view
        self._metric = metric = metric_of(new)
        before, after = ({group.key: group for group in self._groups(profile)} for profile in (old, new))
        self.old_total, self.new_total = (
            sum(g.weight for g in groups.values() if not g.key.estimated) for groups in (before, after)
        )
        self._estimates = [
            sum(g.weight for g in groups.values() if g.key.estimated) for groups in (before, after)
        ]
        self._tallies = [sum(g.tally for g in groups.values()) for groups in (before, after)]
        self._imports = [
            sum(metric.weight(row) for row in fold_imports(p.rows, view.imports).imports if not row.estimated)
            for p in (old, new)
        ]
        changes = []
        for key in after | before:
            was, now = before.get(key, Group(key)), after.get(key, Group(key))
            place = (now.rows or was.rows)[0].place
            changes.append(Change(key, place, now.weight - was.weight, now.tally - was.tally, now.weight))
        self._every_site, self.changes = changes, self._ranked(changes)
        by, _, label = (view.by or "").partition(":")
        self._is_by_request = by == "label" and view.measure == "allocated"
        self._requests = (
            self._by_request(label or usual_key(old, new)) if view.measure == "allocated" else None
        )

    def _size(self, change: Change) -> int:
        return change.tally if self._view.sort == "count" else change.weight

    def _ranked(self, changes: Iterable[Change]) -> list[Change]:
        return sorted(
            (one for one in changes if one.weight or one.tally), key=lambda one: -abs(self._size(one))
        )

    def _by_expression(self) -> list[Change]:
        """A call into a library makes dozens of types, and it is their sum that changed."""
        alike = defaultdict[Key, list[Change]](list)
        for change in self._every_site:
            alike[change.key._replace(type="")].append(change)
        return self._ranked(
            Change(
                key._replace(
                    type=types_text([(one.key.type, self._size(one)) for one in self._ranked(parts)])
                ),
                parts[0].place,
                *(sum(figures) for figures in list(zip(*parts, strict=True))[2:]),
            )
            for key, parts in alike.items()
        )

    def _site_key(self, profile: Profile) -> Callable[[Row], Key]:
        return site_key(profile, bool(self._old.sources and self._new.sources))

    def _by_request(self, label: str | None) -> RequestDifference | None:
        def site_of(profile: Profile) -> Callable[[Row], Site]:
            key = self._site_key(profile)
            return lambda row: key(row)[:3]

        if not (label and self._old.entries(label) and self._new.entries(label)):
            return None
        return RequestDifference(self._old, self._new, label, self._view, site_of)

    @property
    def judged(self) -> tuple[str, float]:
        if not (self._is_by_request and self._requests):
            return super().judged
        key = self._requests.key
        if not self._requests.pairs:
            raise OptionError(f"--fail-over has nothing to judge: no {key} is in both profiles.")
        value, growth = self._requests.worst
        return f"the bytes per {noun(key)} of {key}={printable(value)}", growth

    def _groups(self, profile: Profile) -> Iterable[Group[Key]]:
        keys: dict[str | None, Callable[[Row], Key]] = {
            "function": lambda row: Key(function=row.place.name, estimated=row.estimated),
        }
        if named := grouping_by_name(self._view.by):
            keys[self._view.by] = lambda row: Key(type=named[1](row), estimated=row.estimated)
        key = keys.get(self._view.by) or self._site_key(profile)
        return grouped(fold_imports(profile.rows, self._view.imports).shown, key, self._metric)

    @property
    def blind_spots(self) -> list[str]:
        """Sentences on memory that is not compared, though neither profile is incomplete for it."""
        unexplained = [
            f"{note.text} (In the {side} profile.)"
            for side, profile in (("old", self._old), ("new", self._new))
            for note in profile.notes
            if note.code in (Code.UNEXPLAINED_MEMORY, Code.OTHER_PROCESSES)
        ]
        return [self.left_out, *unexplained] if self.left_out else unexplained

    def to_document(self) -> dict[str, object]:
        weight, tally = self._metric.weighs.field, self._metric.tallies.title.lower()

        def side(profile: Profile, total: int, count: int, estimate: int) -> dict[str, object]:
            return {
                weight: total,
                tally: count,
                "estimated_bytes": estimate,
                "elapsed": profile.elapsed,
                "incomplete": is_incomplete(profile.notes),
                "notes": [note._asdict() for note in profile.notes],
            }

        return {
            "old": side(self._old, self.old_total, self._tallies[0], self._estimates[0]),
            "new": side(self._new, self.new_total, self._tallies[1], self._estimates[1]),
            "native": counts_native(self._old) and counts_native(self._new),
            "elapsed_is_comparable": are_times_comparable(self._old, self._new),
            "changes": [
                {**change.key._asdict(), weight: change.weight, tally: change.tally}
                for change in self.changes[: self._view.top or None]
            ],
            **({"per_request": self._requests.to_document()} if self._requests else {}),
        }

    def write(self, page: Page) -> None:
        metric = self._metric
        self._write_heading(page)
        page.alerts(said := [*caveats(self.gaps, "--format json"), *self.blind_spots])
        if self._requests:
            self._requests.write(page, with_sites=self._is_by_request)
            if self._is_by_request:
                return
            page.paragraph(
                f"The totals below depend on the traffic. --by label:{self._requests.key} does not."
            )
        elif self._is_by_request:
            page.paragraph(
                "These are totals, since the profiles do not both count entries of that label.", ALERT
            )
        changes = self.changes if self._view.by else self._by_expression()
        lines = [
            Line(
                [
                    amount(metric, weight, key.estimated, "+"),
                    f"{tally:+,}" if tally else "",
                    amount(metric, new_weight, key.estimated),
                ],
                [
                    (Name(key.function), NAME),
                    (key.function and location(place), DIM),
                    (Source(key.expression), PLAIN),
                    (Name(key.type), TYPE),
                ],
                ALERT if weight > 0 else GOOD,
            )
            for key, place, weight, tally, new_weight in limited(
                changes, _DEFAULT_CHANGES if self._view.top is None else self._view.top
            )
        ]
        if len(lines) < len(changes):
            lines.append(more_line(["", "", ""], len(changes) - len(lines)))
        if lines:
            page.table([metric.weighs.title, metric.tallies.title, "Now", "Change"], lines)
        elif said:
            page.paragraph("The parts that were counted are the same. The rest may differ.", ALERT)
        else:
            page.paragraph("Nothing grew or shrank.", GOOD)
        self._write_totals(page)

    def write_summary(self, page: Page) -> None:
        """All but the list of changes."""
        if self._requests:
            self._requests.write(page, with_sites=self._is_by_request)
        self._write_totals(page)

    def _write_totals(self, page: Page) -> None:
        metric = self._metric
        summary = [
            total_line(metric.weighs.title.lower(), self.old_total, self.new_total, partial(amount, metric)),
            total_line(metric.tallies.title.lower(), self._tallies[0], self._tallies[1]),
        ]
        if are_times_comparable(self._old, self._new):
            summary.append(
                total_line("seconds elapsed", self._old.elapsed, self._new.elapsed, "{:,.2f}".format)
            )
        if any(self._imports):
            name = "bytes in imports, not counted above"
            summary.append(total_line(name, self._imports[0], self._imports[1], Size))
        if any(self._estimates):
            sizes = [Size(size, is_estimate=True) for size in self._estimates]
            summary.append(Line([*sizes, ""], [("estimated bytes, not counted above", PLAIN)]))
        page.table(["Old", "New", "Change", "Total"], summary)
