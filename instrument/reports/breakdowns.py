"""The tables that sum rows under one key: a function, a type, a site, a label and so on."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any

from ..runtime.model.grouping import (
    Group,
    fold_imports,
    function_of,
    grouped,
    has_estimate,
    inclusive,
    kind_of,
    limited,
    metric_of,
)
from ..runtime.model.kinds import ALLOCATED
from ..runtime.model.naming import percent
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .fitting import Code
from .groups import Grouping
from .page import DIM, NAME, PLAIN, Cell, Line, Page, Size, amount
from .view import View
from .words import IMPORTS_TEXT, MAX_EXPRESSION, function_words, more_line

LEADING_LINES = 5
#: Without --top, a table's first lines need this share of the total. In order of count, every line does.
_LEADING_SHARE, _COUNTED_SHARE = 0.005, 0.0005


class Table:
    """The rows of a view, with what every table of them needs. Percentages are of all, imports included."""

    def __init__(self, page: Page, profile: Profile, view: View) -> None:
        self._page, self._profile, self._view = page, profile, view
        self._metric = metric = metric_of(profile)
        self.rows, imports = fold_imports(profile.rows, view.imports, unless_all=True)
        self._folded = grouped(imports, lambda row: None, metric)
        self._total = sum(map(metric.weight, profile.rows))
        self._titles = ["%", metric.weighs.title, metric.tallies.title]
        #: What the view is ordered by, and its sum over the rows that are not folded.
        self._rank = attrgetter("tally" if view.sort == "count" else "weight")
        self._whole = sum(map(metric.tally if view.sort == "count" else metric.weight, self.rows))

    def _grouped(self, rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[Group[Any]]:
        return grouped(rows, key, self._metric, self._view.sort)

    def _matters(self, rank: int, value: int) -> bool:
        """Anything with 1% of the rows that are not folded does."""
        if self._view.top is not None or value >= self._whole / 100:
            return True
        if self._view.sort == "count":
            return value >= _COUNTED_SHARE * self._whole
        return rank < LEADING_LINES and value >= _LEADING_SHARE * self._total

    def _shown(self, groups: Sequence[Group[Any]]) -> list[Group[Any]]:
        top = limited(groups, self._view.top)
        return [group for rank, group in enumerate(top) if self._matters(rank, self._rank(group)) or not rank]

    def _numbers(self, group: Group[Any]) -> list[Cell]:
        blocks_only = not any(row.counts_objects for row in group.rows)
        blocks = sum(row.count for row in group.rows if not row.estimated)
        tally = f"({blocks:,})" if blocks_only else f"{group.tally:,}"
        weight = amount(self._metric, group.weight, group.is_estimate)
        return [percent(group.weight, self._total), weight, tally if group.has_tally else ""]

    def _finish(self, titles: list[str], lines: list[Line], hidden: Sequence[Group[Any]]) -> None:
        """Accounts for all that is not shown, so that the lines add up to the total."""
        padding = [""] * (len(titles) - 4)
        for rest in self._grouped([row for group in hidden for row in group.rows], lambda row: None):
            lines.append(more_line([*self._numbers(rest), *padding], len(hidden)))
        for imports in self._folded:
            lines.append(Line([*self._numbers(imports), *padding], [(IMPORTS_TEXT, DIM)]))
        tally = sum(map(self._metric.tally, self._profile.rows))
        total = amount(self._metric, self._total, has_estimate(self._profile.rows))
        lines.append(Line(["", total, f"{tally:,}", *padding], [("total", NAME)], NAME))
        self._page.table(titles, lines)


class Breakdowns(Table):
    def functions(self) -> None:
        groups = self._grouped(self.rows, function_of)
        lines, running = [], 0
        for group in self._shown(groups):
            running += group.weight
            numbers = [*self._numbers(group), percent(running, self._total)]
            lines.append(Line(numbers, function_words(group.key)))
        self._finish([*self._titles, "Sum %", "Function"], lines, groups[len(lines) :])

    def by_name(self, by: str) -> None:
        grouping = Grouping(self._profile, by)
        groups = self._grouped(self.rows, grouping.key)
        lines = [Line(self._numbers(group), grouping.words(group.key)) for group in self._shown(groups)]
        self._finish([*self._titles, grouping.title], lines, groups[len(lines) :])

    def sites(self) -> None:
        grouping = Grouping(self._profile, "site")
        groups = self._grouped(self.rows, grouping.key)
        lines = [
            Line([*self._numbers(group), "" if pc is None else str(pc)], grouping.words(group.key))
            for group in self._shown(groups)
            for pc in [group.key[0].pc]
        ]
        self._finish([*self._titles, "PC", "Site"], lines, groups[len(lines) :])

    def times(self) -> None:
        """Functions of a sampled or traced run, with their own share and the share with their callees."""
        metric, traced = self._metric, ALLOCATED in kind_of(self._profile).metrics
        own = {group.key: group for group in self._grouped(self.rows, function_of)}
        below = inclusive(self.rows, metric.weight, Place.whole_function)
        bytes_below = inclusive(self.rows, attrgetter("bytes"), Place.whole_function) if traced else {}
        by_stack = sorted(below, key=below.__getitem__, reverse=True)
        order = by_stack if self._view.sort == "stack" else list(dict.fromkeys([*own, *by_stack]))
        if self._view.sort != "count":
            order = [place for rank, place in enumerate(order) if self._matters(rank, below[place])]
        lines = []
        for place in limited(order, self._view.top):
            group = own.get(place, Group(place))
            if traced:
                times = metric.show(group.weight), metric.show(below[place])
                sizes = Size(group.total("bytes")), Size(bytes_below[place])
                lines.append(Line([f"{group.tally:,}", *times, *sizes], function_words(place)))
            else:
                shares = percent(group.weight, self._total), percent(below[place], self._total)
                words = [*function_words(place), (Code(self._first_line(place)), PLAIN)]
                lines.append(Line([*shares, f"{group.tally:,}"], words))
        titles = (
            ["Calls", "Self ms", "Total ms", "Self B", "Total B"]
            if traced
            else ["Self %", "Total %", "Samples"]
        )
        self._page.table([*titles, "Function"], lines)

    def _first_line(self, place: Place) -> str:
        if place.function == "<module>":  # its first line says nothing about it
            return ""
        source = self._profile.source_of(place)
        opening = [source.lines.get(place.line + i, "").strip() for i in range(3)] if source else []
        return (
            next((text for text in opening if not text.startswith("@")), "")[:MAX_EXPRESSION] or "<no source>"
        )
