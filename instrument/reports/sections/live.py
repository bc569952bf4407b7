"""The table that `--watch` and `top` show again and again."""

import time
from collections.abc import Hashable
from typing import TextIO

from ...analysis.dimensions import dimension
from ...analysis.grouping import grouped, has_estimate, limited, metric_of, split_imports
from ...analysis.selection import select
from ...analysis.view import View
from ...runtime.profile import Profile
from ..caveats import headlines
from ..terminal import TextWriter
from ..writer import DIM, TYPE, Line, Size, amount
from .balance import write_balance
from .headings import write_heading
from .legend import write_legend
from .report import nothing_to_show
from .words import group_words, native_name

_CLEAR_SCREEN = "\x1b[H\x1b[J"


class LiveTable:
    def __init__(self, view: View, stream: TextIO, in_place: bool) -> None:
        """With `in_place` it clears the terminal for each table, so no program may be writing there."""
        self._view, self._stream, self._in_place = view, stream, in_place
        self._before: dict[Hashable, tuple[int, int]] = {}
        self._updated_at = time.monotonic()

    def update(self, profile: Profile) -> None:
        profile = select(profile, self._view._replace(section=None))
        metric, by = metric_of(profile), dimension(self._view.by)
        groups = grouped(split_imports(by.rows_of(profile), self._view.imports).shown, by.key, metric)
        before, now = self._before, time.monotonic()
        seconds = max(now - self._updated_at, 1e-3)
        self._before, self._updated_at = {g.key: (g.weight, g.tally) for g in groups}, now
        order = int(self._view.sort == "count")
        groups.sort(key=lambda g: self._before[g.key][order] - before.get(g.key, (0, 0))[order], reverse=True)
        lines = []
        for group in limited(groups, self._view.top):
            rate = round((group.weight - before.get(group.key, (0, 0))[0]) / seconds)
            weights = (amount(metric, weight, group.is_estimate) for weight in (rate, group.weight))
            live = Size(group.total("live_bytes"), has_estimate(group.rows, "live_bytes"))
            kind = native_name(group.rows) if by.title == "Function" else ""
            words = [*group_words(profile, group.key), (kind, TYPE)]
            lines.append(Line([*weights, f"{group.tally:,}", live], words))
        out = TextWriter(self._stream, self._view.exact)
        write_heading(out, profile, self._view._replace(section=None))
        out.alerts(said := headlines(profile.notes, "a report with --notes"))
        write_balance(out, profile, self._view)
        if lines:
            titles = f"{metric.weighs.title}/s", metric.weighs.title, metric.tallies.title, "Live", by.title
            out.table(titles, lines)
        else:
            out.paragraph(nothing_to_show(profile) if said else "Nothing has been counted yet.", DIM)
        write_legend(out)
        out.blank()
        if self._in_place and self._stream.isatty():
            self._stream.write(_CLEAR_SCREEN)
        out.print()
