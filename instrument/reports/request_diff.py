"""Compares two profiles for each request, so that their traffic need not be the same."""

from collections import Counter
from collections.abc import Callable, Iterator

from ..runtime.model.grouping import limited
from ..runtime.model.per_request import FIGURES, Cost, costs
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row
from .fitting import Code, Name
from .page import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Page
from .requests import TITLES, figure_cell, noun, plural
from .view import View
from .words import more_line

#: A site's function, expression and type.
Site = tuple[str, str, str]
_SITES_EACH = 3
#: Sites are listed for a change of at least this share.
_NOTABLE = 0.01


def growth_percent(old: float, new: float) -> float:
    if not old:
        return float("inf") if new else 0.0
    return 100 * (new - old) / old


class RequestDifference:
    def __init__(
        self,
        old: Profile,
        new: Profile,
        key: str,
        view: View,
        site_of: Callable[[Profile], Callable[[Row], Site]],
    ) -> None:
        self.key, self._view = key, view
        self._site_of = site_of(old), site_of(new)
        self._old, self._new = costs(old, key, view.imports), costs(new, key, view.imports)
        pairs = {value: (self._old[value], cost) for value, cost in self._new.items() if value in self._old}
        figure = "objects" if view.sort == "count" else "bytes"
        self.pairs = dict(sorted(pairs.items(), key=lambda item: -abs(self._change(item[1], figure))))

    @staticmethod
    def _change(pair: tuple[Cost, Cost], figure: str) -> float:
        return pair[1].per_entry(figure) - pair[0].per_entry(figure)

    @staticmethod
    def _growth(pair: tuple[Cost, Cost]) -> float:
        return growth_percent(*(cost.per_entry("bytes") for cost in pair))

    @property
    def worst(self) -> tuple[str, float]:
        """The value whose bytes for each entry grew by the greatest percentage."""
        return max(
            ((value, self._growth(pair)) for value, pair in self.pairs.items()), key=lambda one: one[1]
        )

    def _sites(self, pair: tuple[Cost, Cost]) -> list[tuple[Site, float]]:
        sizes = Counter[Site](), Counter[Site]()
        for cost, site_of, sums in zip(pair, self._site_of, sizes, strict=True):
            for row in cost.rows:
                sums[site_of(row)] += row.bytes
        changes = (
            (site, sizes[1][site] / pair[1].entries - sizes[0][site] / pair[0].entries)
            for site in sizes[0] | sizes[1]
        )
        return sorted((change for change in changes if change[1]), key=lambda change: -abs(change[1]))

    def to_document(self) -> list[dict[str, object]]:
        def side(found: dict[str, Cost], value: str) -> object:
            return found[value].to_document() if value in found else None

        return [
            {"key": self.key, "value": value, "old": side(self._old, value), "new": side(self._new, value)}
            for value in {**self.pairs, **self._new, **self._old}
        ]

    def _lines(self, page: Page, value: str, pair: tuple[Cost, Cost], with_sites: bool) -> Iterator[Line]:
        changes = [figure_cell(name, self._change(pair, name), "+") for name in FIGURES]
        growth = self._growth(pair)
        share = f"{growth:+z.1f}%" if pair[0].bytes else ""
        style = PLAIN if abs(growth) < 100 * _NOTABLE else ALERT if growth > 0 else GOOD
        yield Line([f"{pair[0].entries:,} > {pair[1].entries:,}", share, *changes], [(value, TYPE)], style)
        least = _NOTABLE * max(cost.per_entry("bytes") for cost in pair)
        for (function, expression, kind), change in self._sites(pair)[:_SITES_EACH] if with_sites else ():
            if abs(change) >= least:
                size = page.cell_text(figure_cell("bytes", change, "+"))
                words = [(size, DIM), (Name(kind), TYPE), (Name(function), NAME), (Code(expression), PLAIN)]
                yield Line([], words, indent=6)

    def write(self, page: Page, with_sites: bool) -> None:
        shown = limited(list(self.pairs.items()), self._view.top)
        lines = [line for value, pair in shown for line in self._lines(page, value, pair, with_sites)]
        if len(shown) < len(self.pairs):
            lines.append(more_line([], len(self.pairs) - len(shown)))
        if lines:
            page.table([plural(self.key), "Change", *TITLES.values(), f"Per {noun(self.key)}"], lines)
        for side, own, other in (("old", self._old, self._new), ("new", self._new, self._old)):
            if alone := [value for value in own if value not in other]:
                more = f" and {len(alone) - 5:,} more" * (len(alone) > 5)
                page.paragraph(
                    f"Only in the {side} profile, and so not compared: {', '.join(alone[:5])}{more}."
                )
