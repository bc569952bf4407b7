"""The table that `--watch` and `top` show again and again."""

import time
from typing import TextIO

from ..runtime.model.caveats import headlines
from ..runtime.model.grouping import fold_imports, function_of, grouped, has_estimate, limited, metric_of
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place
from .breakdowns import function_words, native_name
from .page import DIM, NAME, TYPE, Line, Page
from .selection import select
from .text import heading, nothing_to_show, write_balance
from .view import View

_CLEAR_SCREEN = "\x1b[H\x1b[J"


class LiveTable:
    def __init__(self, view: View, stream: TextIO, in_place: bool) -> None:
        """`in_place` redraws the terminal, which is for when no program is writing to it."""
        self._view, self._stream, self._in_place = view, stream, in_place
        self._before: dict[Place, int] = {}
        self._updated_at = time.monotonic()

    def update(self, profile: Profile) -> None:
        profile = select(profile, self._view._replace(section=None))
        metric = metric_of(profile)
        rows = fold_imports(profile.rows, self._view.imports).shown
        groups = grouped(rows, function_of, metric)
        now = time.monotonic()
        rates = {
            g.key: (g.weight - self._before.get(g.key, 0)) / max(now - self._updated_at, 1e-3) for g in groups
        }
        self._before, self._updated_at = {group.key: group.weight for group in groups}, now
        groups.sort(key=lambda group: rates[group.key], reverse=True)
        lines = [
            Line(
                [
                    metric.show(round(rates[g.key]), is_estimate=g.is_estimate),
                    metric.show(g.weight, is_estimate=g.is_estimate),
                    f"{g.tally:,}",
                    "~" * has_estimate(g.rows, "live_bytes") + f"{g.total('live_bytes'):,}",
                ],
                [*function_words(g.key), (native_name(g.rows), TYPE)],
            )
            for g in limited(groups, self._view.top)
        ]
        page = Page(self._stream)
        page.paragraph(heading(profile, self._view), NAME)
        page.alerts(said := headlines(profile.notes, "a report with --notes"))
        write_balance(page, profile, self._view)
        if lines:
            page.table(
                [f"{metric.weighs.title}/s", metric.weighs.title, metric.tallies.title, "Live", "Function"],
                lines,
            )
        else:
            page.paragraph(nothing_to_show(profile) if said else "Nothing has been counted yet.", DIM)
        page.blank()
        if self._in_place and self._stream.isatty():
            self._stream.write(_CLEAR_SCREEN)
        page.print()
