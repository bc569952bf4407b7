"""What grew and what shrank between two profiles."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..runtime.errors import OptionError
from ..runtime.model.balances import counts_native
from ..runtime.model.caveats import caveats, is_incomplete
from ..runtime.model.grouping import Group, fold_imports, grouped, limited, metric_of
from ..runtime.model.naming import grouping_by_name, location, printable, type_and_via
from ..runtime.model.notes import INCOMPLETE_PREFIX, Code, Note
from ..runtime.model.per_request import usual_key
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .breakdowns import MAX_EXPRESSION
from .page import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Page
from .request_diff import RequestDifference, Site, growth_percent
from .requests import noun
from .view import View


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


def _why_native_is_left_out(old: Profile, new: Profile) -> str | None:
    """None if both sides counted it, or if neither has any to leave out."""
    lacking = [side for side, profile in (("old", old), ("new", new)) if not counts_native(profile)]
    has_any = any(r.native for r in old.memory + new.memory) or any(r.is_native for r in old.rows + new.rows)
    if not lacking or not has_any:
        return None
    who = "neither profile counted" if lacking[1:] else f"the {lacking[0]} profile did not count"
    return f"Native memory is left out, since {who} all of it. Record both with --native to compare it."


class Comparison:
    """What `diff --fail-over` judges by, whether sites or holders are compared."""

    _old: Profile
    _new: Profile
    old_total: int
    new_total: int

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
        self.left_out = _why_native_is_left_out(old, new)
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
        self.changes = sorted(
            (change for change in changes if change.weight or change.tally),
            key=lambda change: -abs(change.tally if view.sort == "count" else change.weight),
        )
        by, _, label = (view.by or "").partition(":")
        self._is_by_request = by == "label" and view.measure == "allocated"
        self._requests = (
            self._by_request(label or usual_key(old, new)) if view.measure == "allocated" else None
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
        if self._view.by in ("type", "package") and (named := grouping_by_name(self._view.by)):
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
            "changes": [{**c.key._asdict(), weight: c.weight, tally: c.tally} for c in self.changes],
            **({"per_request": self._requests.to_document()} if self._requests else {}),
        }

    def write(self, page: Page) -> None:
        metric = self._metric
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
        lines = [
            Line(
                [
                    metric.show(weight, "+", key.estimated),
                    "" if key.estimated else f"{tally:+,}",
                    metric.show(new_weight, "", key.estimated),
                ],
                [
                    (key.type, TYPE),
                    (key.function, NAME),
                    (key.function and location(place), DIM),
                    (key.expression, PLAIN),
                ],
                ALERT if weight > 0 else GOOD,
            )
            for key, place, weight, tally, new_weight in limited(self.changes, self._view.top)
        ]
        if len(lines) < len(self.changes):
            lines.append(
                Line(["", "", ""], [(f"({len(self.changes) - len(lines):,} more: --top shows them)", DIM)])
            )
        if lines:
            page.table([metric.weighs.title, metric.tallies.title, "Now", "Change"], lines)
        elif said:
            page.paragraph("The parts that were counted are the same. The rest may differ.", ALERT)
        else:
            page.paragraph("Nothing grew or shrank.", GOOD)
        totals: list[tuple[str, float, float, Callable[[float], str]]] = [
            (
                metric.weighs.title.lower(),
                self.old_total,
                self.new_total,
                lambda value: metric.show(int(value)),
            ),
            (metric.tallies.title.lower(), self._tallies[0], self._tallies[1], "{:,}".format),
            ("seconds elapsed", self._old.elapsed, self._new.elapsed, "{:,.2f}".format),
        ]
        if any(self._imports):
            totals.append(
                ("bytes in imports, not counted above", self._imports[0], self._imports[1], "{:,}".format)
            )
        summary = [
            Line([show(old), show(new), f"{(new - old) / old:+.1%}" if old else ""], [(name, PLAIN)])
            for name, old, new, show in totals
        ]
        if any(self._estimates):
            sizes = [metric.show(size, is_estimate=True) for size in self._estimates]
            summary.append(Line([*sizes, ""], [("estimated bytes, not counted above", PLAIN)]))
        page.table(["Old", "New", "Change", "Total"], summary)
