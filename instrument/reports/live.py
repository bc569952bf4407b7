"""The table that `--watch` and `top` show again and again."""

import time
from collections.abc import Hashable
from typing import TextIO

from ..runtime.model.caveats import headlines
from ..runtime.model.grouping import fold_imports, grouped, has_estimate, limited, metric_of
from ..runtime.model.profile import Profile
from .groups import Grouping
from .headings import write_balance, write_heading
from .page import DIM, TYPE, Line, Page, Size, amount
from .selection import select
from .text import nothing_to_show
from .view import View
from .words import native_name

_CLEAR_SCREEN = "\x1b[H\x1b[J"


class LiveTable:
    def __init__(self, view: View, stream: TextIO, in_place: bool) -> None:
        """`in_place` redraws the terminal, which is for when no program is writing to it."""
        self._view, self._stream, self._in_place = view, stream, in_place
        self._before: dict[Hashable, tuple[int, int]] = {}
        self._updated_at = time.monotonic()

    def update(self, profile: Profile) -> None:
        profile = select(profile, self._view._replace(section=None))
        metric = metric_of(profile)
        grouping = Grouping(profile, self._view.by or "function")
        groups = grouped(fold_imports(grouping.profile.rows, self._view.imports).shown, grouping.key, metric)
        before, now = self._before, time.monotonic()
        seconds = max(now - self._updated_at, 1e-3)
        self._before, self._updated_at = {g.key: (g.weight, g.tally) for g in groups}, now
        rates = {g.key: (g.weight - before.get(g.key, (0, 0))[0]) / seconds for g in groups}
        order = int(self._view.sort == "count")
        groups.sort(key=lambda g: self._before[g.key][order] - before.get(g.key, (0, 0))[order], reverse=True)
        lines = [
            Line(
                [
                    amount(metric, round(rates[g.key]), g.is_estimate),
                    amount(metric, g.weight, g.is_estimate),
                    f"{g.tally:,}",
                    Size(g.total("live_bytes"), has_estimate(g.rows, "live_bytes")),
                ],
                [*grouping.words(g.key), (native_name(g.rows) * (grouping.title == "Function"), TYPE)],
            )
            for g in limited(groups, self._view.top)
        ]
        page = Page(self._stream, self._view.exact)
        write_heading(page, profile, self._view._replace(section=None))
        page.alerts(said := headlines(profile.notes, "a report with --notes"))
        write_balance(page, profile, self._view)
        if lines:
            page.table(
                [
                    f"{metric.weighs.title}/s",
                    metric.weighs.title,
                    metric.tallies.title,
                    "Live",
                    grouping.title,
                ],
                lines,
            )
        else:
            page.paragraph(nothing_to_show(profile) if said else "Nothing has been counted yet.", DIM)
        page.blank()
        if self._in_place and self._stream.isatty():
            self._stream.write(_CLEAR_SCREEN)
        page.print()
