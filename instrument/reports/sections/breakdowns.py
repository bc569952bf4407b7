"""The tables that sum rows under one key: a function, a type, a site, a label and so on."""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any

from ...analysis.dimensions import dimension
from ...analysis.grouping import Group, grouped, has_estimate, inclusive, limited, metric_of, split_imports
from ...analysis.sites import function_of
from ...analysis.view import View
from ...runtime.profile import Place, Profile, Row
from ..fitting import Snippet
from ..formatting import percent
from ..writer import NAME, PLAIN, Cell, Line, Size, Writer, amount
from .words import MAX_EXPRESSION, function_words, group_words, imports_line

#: Without --top, a line needs 1% to be shown. So that a table is never nearly empty, its first few lines
#: need only this share. In order of count, which is more evenly spread, any line needs only the last share.
_LEADING_LINES, _LEADING_SHARE, _COUNTED_SHARE = 5, 0.005, 0.0005


class Table:
    """The rows of a view, with what every table of them needs. Percentages are of all, imports included."""

    def __init__(self, out: Writer, profile: Profile, view: View) -> None:
        self._out, self._profile, self._view = out, profile, view
        self._metric = metric = metric_of(profile)
        self._by = dimension(view.by)
        self.rows, imports = split_imports(self._by.rows_of(profile), view.imports, unless_all=True)
        self._imports = grouped(imports, lambda row: None, metric)
        self._total = sum(map(metric.weight, profile.rows))
        self._titles = ["%", metric.weighs.title, metric.tallies.title]
        #: What the view is ordered by, and its sum over the rows outside imports.
        self._rank = attrgetter("tally" if view.sort == "count" else "weight")
        self._whole = sum(map(metric.tally if view.sort == "count" else metric.weight, self.rows))

    def _grouped(self, rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[Group[Any]]:
        return grouped(rows, key, self._metric, self._view.sort)

    def _matters(self, rank: int, value: int) -> bool:
        """Whether a line with this rank and value is shown."""
        if self._view.top is not None or value >= self._whole / 100:
            return True
        if self._view.sort == "count":
            return value >= _COUNTED_SHARE * self._whole
        return rank < _LEADING_LINES and value >= _LEADING_SHARE * self._total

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
        """Writes the table, with lines for all that is not shown, so that it adds up to its total."""
        padding = [""] * (len(titles) - 4)
        for rest in self._grouped([row for group in hidden for row in group.rows], lambda row: None):
            lines.append(self._out.more_line([*self._numbers(rest), *padding], len(hidden)))
        for imports in self._imports:
            lines.append(imports_line(self._out, [*self._numbers(imports), *padding]))
        tally = sum(map(self._metric.tally, self._profile.rows))
        total = amount(self._metric, self._total, has_estimate(self._profile.rows))
        lines.append(Line(["", total, f"{tally:,}", *padding], [("total", NAME)], NAME))
        self._out.table(titles, lines)


class Breakdowns(Table):
    def groups(self) -> None:
        """Writes a line for each group. Functions also get a running sum, and sites their PC."""
        groups = self._grouped(self.rows, self._by.key)
        further = {"Function": ["Sum %"], "Site": ["PC"]}.get(self._by.title, [])
        lines, running = [], 0
        for group in self._shown(groups):
            running += group.weight
            pc = group.rows[0].place.pc
            cells = {"Sum %": percent(running, self._total), "PC": "" if pc is None else str(pc)}
            numbers = [*self._numbers(group), *(cells[title] for title in further)]
            lines.append(Line(numbers, group_words(self._profile, group.key)))
        self._finish([*self._titles, *further, self._by.title], lines, groups[len(lines) :])

    def times(self) -> None:
        """Writes the functions of a sampled or traced run, each alone and with its callees."""
        metric, traced = self._metric, self._profile.kind == "calls"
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
                times = amount(metric, group.weight), amount(metric, below[place])
                sizes = Size(group.total("bytes")), Size(bytes_below[place])
                lines.append(Line([f"{group.tally:,}", *times, *sizes], function_words(place)))
            else:
                shares = percent(group.weight, self._total), percent(below[place], self._total)
                words = [*function_words(place), (Snippet(self._first_line(place)), PLAIN)]
                lines.append(Line([*shares, f"{group.tally:,}"], words))
        if traced:
            self._out.table(["Calls", "Self ms", "Total ms", "Self B", "Total B", "Function"], lines)
        else:
            self._out.table(["Self %", "Total %", "Samples", "Function"], lines)

    def _first_line(self, place: Place) -> str:
        if place.function == "<module>":  # its first line says nothing about it
            return ""
        source = self._profile.source_of(place)
        opening = [source.lines.get(place.line + i, "").strip() for i in range(3)] if source else []
        first = next((text for text in opening if not text.startswith("@")), "")
        return first[:MAX_EXPRESSION] or "<no source>"
