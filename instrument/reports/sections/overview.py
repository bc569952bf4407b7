"""The default table: each function, with the lines in it to change.

A line's figures are the sum of all that its expression made, and of nothing else. So a function's own
line carries no line number, unless one expression made all of it.
"""

from collections.abc import Iterator
from typing import Any

from ...analysis.grouping import Group
from ...analysis.names import type_name
from ...analysis.sites import expression_of, function_of
from ...runtime.profile import Place
from ...runtime.profile.native_frames import native_frames
from ..fitting import Name
from ..formatting import location
from ..writer import DIM, NAME, TYPE, Line, Word
from .breakdowns import Table
from .words import expression_word, native_function_words, types_word

#: Without --top, no further function is begun after this many lines, so that the report fits a screen.
_SCREEN_LINES = 14
#: A function's further lines are listed if fixing one would be noticed: if it has this share of the report,
#: or this part of the function. No function gets so many lines that it fills the screen.
_NOTABLE_SHARE, _NOTABLE_PART, _MAX_LINES = 0.02, 0.25, 12
#: A line with this share of the report is likely to be the answer, so each large part of it gets a figure.
_LARGE_SHARE, _LARGE_PART = 0.2, 0.2
_INTERPRETER = Place("<interpreter>")


class Overview(Table):
    def write(self) -> None:
        groups = self._grouped(self.rows, function_of)
        # The user cannot change what the interpreter allocated, so that goes last, unless it is most of all.
        groups.sort(key=lambda group: group.key == _INTERPRETER and 2 * self._rank(group) < self._whole)
        lines: list[Line] = []
        shown = set()
        for group in self._shown(groups):
            if self._view.top is not None or len(lines) < _SCREEN_LINES:
                lines += self._function_lines(group)
                shown.add(group.key)
        hidden = [group for group in groups if group.key not in shown]
        self._finish([*self._titles, "Function, and its lines"], lines, hidden)

    def _function_lines(self, function: Group[Place]) -> Iterator[Line]:
        name = Name(function.key.name), NAME
        sites = self._grouped(function.rows, lambda row: expression_of(row.place))
        if len(sites) == 1:
            yield from self._site_lines(sites[0], [name], 0)
            return
        yield Line(self._numbers(function), [name])
        for rank, site in enumerate(sites):
            value = self._rank(site)
            is_notable = value >= min(_NOTABLE_SHARE * self._whole, _NOTABLE_PART * self._rank(function))
            is_listed = is_notable and rank < _MAX_LINES and self._matters(0, value)
            if is_listed or not rank or self._view.top == 0:
                yield from self._site_lines(site, [], 2)

    def _site_lines(self, site: Group[Place], name: list[Word], depth: int) -> Iterator[Line]:
        words = [*name, (location(site.key), DIM), expression_word(self._profile, site.key)]
        types = self._listed_types(site)
        summary = [] if types else [types_word(site.rows, self._view.sort)]
        yield Line(self._numbers(site), [*words, *summary], depth=depth)
        for kind in types:
            yield Line(self._numbers(kind), [(Name(kind.key), TYPE)], DIM, depth=depth + 2)
        native = [row for row in site.rows if row.library]
        size = sum(row.bytes for row in native)
        if size >= max(_NOTABLE_SHARE * self._total, _LARGE_PART * site.weight, 1):
            sampled = ((native_frames(row), row.bytes) for row in native)
            if words := native_function_words(sampled, site.weight):
                yield Line([""] * len(self._titles), words, DIM, depth=depth + 2)

    def _listed_types(self, site: Group[Place]) -> list[Group[Any]]:
        """Returns the types that get lines of their own. If there are none, the site's line names them."""
        types = self._grouped(site.rows, type_name)
        if self._view.top == 0:
            return types if len(types) > 1 else []
        if not site.key.file or self._rank(site) < _LARGE_SHARE * self._whole:
            return []
        large = [kind for kind in types if self._rank(kind) >= _LARGE_PART * self._rank(site)]
        return large if len(large) > 1 else []
