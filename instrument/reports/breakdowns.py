"""The tables of a report: by function, type, site, label or thread, by stack, and as a call tree."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from ..runtime.model.grouping import (
    Group,
    Node,
    call_tree,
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
from ..runtime.model.naming import location, percent, span, type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from ..runtime.model.stacks import with_callees
from .page import DIM, NAME, PLAIN, TYPE, Line, Page, Word
from .view import View

LEADING_LINES = 5
MAX_TYPES = 5
#: A function's lines of native memory each get a line of the report, up to this many, if they matter.
MAX_NATIVE_LINES = 12
MAX_EXPRESSION = 120
#: An untyped row this heavy, as a share of the total, is shown with its source expression.
LARGE_SHARE = 0.05
SMALLEST_BRANCH = 0.005


def function_words(place: Place) -> list[Word]:
    return [(place.name, NAME), (location(place), DIM)]


def expression_word(profile: Profile, place: Place) -> Word:
    text = profile.expression(place)
    return (text if len(text) <= MAX_EXPRESSION else f"{text[: MAX_EXPRESSION - 3]}...", PLAIN)


def site_words(profile: Profile, place: Place, kind: str = "") -> list[Word]:
    return [(kind, TYPE), (place.name, NAME), (span(place), DIM), expression_word(profile, place)]


def native_name(rows: Sequence[Row]) -> str:
    """For tables without types: the native memory that makes up most of these rows, if there is any."""
    groups = grouped((row for row in rows if row.is_native), type_name, ALLOCATED)
    return groups[0].key if groups and 2 * groups[0].weight > sum(row.bytes for row in rows) else ""


def _type_or_native_site(row: Row) -> tuple[str, Place | None]:
    """`<malloc>` and `<resident>` say little about what was made, so their expressions are kept apart."""
    return type_name(row), row.place if row.is_native else None


class Breakdowns:
    def __init__(self, page: Page, profile: Profile, view: View) -> None:
        self._page, self._profile, self._view = page, profile, view
        self._metric = metric = metric_of(profile)
        self.rows, imports = fold_imports(profile.rows, view.imports, unless_all=True)
        self._folded = grouped(imports, lambda row: None, metric)
        self._total = sum(map(metric.weight, profile.rows))
        self._smallest = sum(map(metric.weight, self.rows)) / 100 if view.top is None else 0
        self._titles = ["%", metric.weighs.title, metric.tallies.title]

    def _grouped(self, rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[Group[Any]]:
        return grouped(rows, key, self._metric, self._view.sort)

    def _matters(self, rank: int, weight: int) -> bool:
        return weight >= self._smallest / (20 if rank < LEADING_LINES else 1)

    def _shown(self, groups: Sequence[Group[Any]]) -> Sequence[Group[Any]]:
        top = limited(groups, self._view.top)
        if self._view.sort == "count":
            return top
        return [group for rank, group in enumerate(top) if self._matters(rank, group.weight)]

    def _numbers(self, group: Group[Any], whole: int) -> list[str]:
        blocks_only = not any(row.counts_objects for row in group.rows)
        blocks = sum(row.count for row in group.rows if not row.estimated)
        tally = f"({blocks:,})" if blocks_only else f"{group.tally:,}"
        weight = self._metric.show(group.weight, is_estimate=group.is_estimate)
        return [percent(group.weight, whole), weight, tally if group.has_tally else ""]

    def _finish(self, titles: list[str], lines: list[Line], groups: list[Group[Any]]) -> None:
        """Accounts for all that is not shown, so that the lines add up to the total."""
        padding = [""] * (len(titles) - 4)
        if hidden := groups[len(self._shown(groups)) :]:
            rest = self._grouped([row for group in hidden for row in group.rows], lambda row: None)[0]
            text = f"({len(hidden):,} more: --top shows them)"
            lines.append(Line([*self._numbers(rest, self._total), *padding], [(text, DIM)]))
        for imports in self._folded:
            text = "(imports: --imports expands them)"
            lines.append(Line([*self._numbers(imports, self._total), *padding], [(text, DIM)]))
        tally = sum(map(self._metric.tally, self._profile.rows))
        total = self._metric.show(self._total, is_estimate=has_estimate(self._profile.rows))
        lines.append(Line(["", total, f"{tally:,}", *padding], [("total", NAME)], NAME))
        self._page.table(titles, lines)

    def _type_words(self, group: Group[tuple[str, Place | None]]) -> list[Word]:
        name, native_site = group.key
        words = [(name, TYPE)]
        # What holds the memory at a peak is a line to change, whatever its type.
        if not group.rows[0].counts_objects or self._view.measure != "allocated":
            heaviest = self._grouped(group.rows, attrgetter("place"))[0]
            if native_site.file if native_site else heaviest.weight >= LARGE_SHARE * self._total:
                words += [(f"line {heaviest.key.line}:", DIM), expression_word(self._profile, heaviest.key)]
        return words

    def functions_and_types(self) -> None:
        groups = self._grouped(self.rows, function_of)
        lines = []
        for group in self._shown(groups):
            types = self._grouped(group.rows, _type_or_native_site)
            numbers, words = self._numbers(group, self._total), function_words(group.key)
            if len(types) == 1:
                lines.append(Line(numbers, words + self._type_words(types[0])))
                continue
            lines.append(Line(numbers, words))
            # To keep to one screen, lesser functions' lesser types need a line only if they matter.
            smallest = 2 * self._smallest if len(groups) > LEADING_LINES else 0
            lines += (
                Line(self._numbers(kind, group.weight), self._type_words(kind), DIM, indent=4)
                for rank, kind in enumerate(types[:MAX_NATIVE_LINES])
                if (rank < MAX_TYPES and (rank < 2 or group is groups[0] or kind.weight >= smallest))
                or (kind.key[1] and kind.weight >= self._total / 100)
            )
        self._finish([*self._titles, "Function"], lines, groups)

    def functions(self) -> None:
        groups = self._grouped(self.rows, function_of)
        lines, running = [], 0
        for group in self._shown(groups):
            running += group.weight
            numbers = [*self._numbers(group, self._total), percent(running, self._total)]
            lines.append(Line(numbers, function_words(group.key)))
        self._finish([*self._titles, "Sum %", "Function"], lines, groups)

    def by_name(self, key: Callable[[Row], str], title: str) -> None:
        groups = self._grouped(self.rows, key)
        lines = [
            Line(self._numbers(group, self._total), [(group.key, TYPE)]) for group in self._shown(groups)
        ]
        self._finish([*self._titles, title], lines, groups)

    def sites(self) -> None:
        groups = self._grouped(self.rows, lambda row: (row.place, type_name(row)))
        lines = [
            Line(
                [*self._numbers(group, self._total), "" if group.key[0].pc is None else str(group.key[0].pc)],
                site_words(self._profile, *group.key),
            )
            for group in self._shown(groups)
        ]
        self._finish([*self._titles, "PC", "Site"], lines, groups)

    def stacks(self) -> None:
        """Each instruction's own weight, and the weight at and below it."""
        rows = with_callees(self.rows) if self._view.sort == "stack" else self.rows
        current = {group.key: group.weight for group in self._grouped(rows, attrgetter("place"))}
        below = inclusive(rows, self._metric.weight)
        sizes = {
            place: (below[place], current.get(place, 0)) for place in below if below[place] >= self._smallest
        }
        order = sorted(
            sizes, key=lambda place: sizes[place][:: 1 if self._view.sort == "stack" else -1], reverse=True
        )
        show, total = self._metric.show, self._total
        estimates = [row for row in rows if row.estimated and row.bytes]
        estimated_at, estimated_below = (
            {row.place for row in estimates},
            inclusive(estimates, self._metric.weight),
        )
        lines = [
            Line(
                [
                    show(own, is_estimate=place in estimated_at),
                    percent(own, total),
                    show(all_below, is_estimate=place in estimated_below),
                    percent(all_below, total),
                ],
                site_words(self._profile, place),
            )
            for place in limited(order, self._view.top)
            for all_below, own in [sizes[place]]
        ]
        self._page.table(["Current", "Cur %", "Stack", "Stack %", "Instruction"], lines)

    def times(self) -> None:
        """Functions of a sampled or traced run, with their own share and the share with their callees."""
        metric, traced = self._metric, ALLOCATED in kind_of(self._profile).metrics
        own = {group.key: group for group in self._grouped(self.rows, function_of)}
        below = inclusive(self.rows, metric.weight, Place.whole_function)
        bytes_below = inclusive(self.rows, attrgetter("bytes"), Place.whole_function) if traced else {}
        by_stack = sorted(below, key=below.__getitem__, reverse=True)
        order = by_stack if self._view.sort == "stack" else list(dict.fromkeys([*own, *by_stack]))
        order = [place for rank, place in enumerate(order) if self._matters(rank, below[place])]
        lines = []
        for place in limited(order, self._view.top):
            group = own.get(place, Group(place))
            if traced:
                numbers = [f"{group.tally:,}", metric.show(group.weight), metric.show(below[place]),
                           f"{group.total('bytes'):,}", f"{bytes_below[place]:,}"]  # fmt: skip
                lines.append(Line(numbers, function_words(place)))
            else:
                numbers = [
                    percent(group.weight, self._total),
                    percent(below[place], self._total),
                    f"{group.tally:,}",
                ]
                lines.append(Line(numbers, [*function_words(place), (self._first_line(place), PLAIN)]))
        titles = (
            ["Calls", "Self ms", "Total ms", "Self B", "Total B"]
            if traced
            else ["Self %", "Total %", "Samples"]
        )
        self._page.table([*titles, "Function"], lines)

    def _first_line(self, place: Place) -> str:
        source = self._profile.source_of(place)
        opening = [source.lines.get(place.line + i, "").strip() for i in range(3)] if source else []
        return (
            next((text for text in opening if not text.startswith("@")), "")[:MAX_EXPRESSION] or "<no source>"
        )

    def tree(self) -> None:
        root = call_tree(with_callees(self.rows), self._metric)
        smallest = SMALLEST_BRANCH * root.weight if self._view.top != 0 else 0
        lines = [
            Line(
                [
                    percent(node.weight, self._total),
                    self._metric.show(node.weight, is_estimate=node.is_estimate),
                    f"{node.own_tally:,}",
                ],
                function_words(node.place),
                depth=min(depth, 24),
            )
            for node, depth in _branches(root, smallest)
        ]
        self._page.table(
            [*self._titles[:2], f"Own {self._titles[2].lower()}", "Callers above callees"], lines
        )


def _branches(root: Node, smallest: float) -> Iterator[tuple[Node, int]]:
    waiting = [(root, -1)]
    while waiting:
        node, depth = waiting.pop()
        if node is not root:
            yield node, depth
        children = sorted(node.children.values(), key=attrgetter("weight"))
        waiting += ((child, depth + 1) for child in children if child.weight >= smallest)
