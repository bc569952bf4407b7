"""The tables that follow callers: the call tree, and each line with all that it calls."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from ...analysis.call_paths import ROOT, CallPaths
from ...analysis.frames import CUT_SHORT, Frames, has_overflowed, package_of
from ...analysis.grouping import grouped, has_estimate, inclusive, limited, sorted_into, sums_by_key
from ...analysis.sites import expression_of
from ...analysis.view import View
from ...runtime.profile import Code, Place, Profile, Row, Stack
from ...runtime.profile.rows import NATIVE_FILE
from ...runtime.profile.stacks import with_callees
from ..formatting import counted, location, percent
from ..writer import DIM, Cell, Line, Word, Writer, amount
from .breakdowns import Table
from .words import expression_word, function_words, site_words

#: Without --top, the tree leaves out branches too small to matter, and keeps to about one screen.
_SMALLEST_BRANCH, _TREE_LINES = 0.005, 30
#: The stack table is this short when it only follows another table.
_SECOND_TABLE_LINES = 8


def _is_estimate(row: Row) -> bool:
    """Whether what the row adds to a caller's sum is an estimate."""
    return (row.estimated or row.sampled) and row.bytes > 0


def _folded_word(frames: Stack) -> Word:
    packages = [name for name, _ in Counter(map(package_of, frames)).most_common(2) if name]
    return f"+{counted(len(frames), 'frame')} in {', '.join(packages) or 'libraries'}", DIM


class StackTables(Table):
    def __init__(self, out: Writer, profile: Profile, view: View) -> None:
        super().__init__(out, profile, view)
        self._frames = Frames(profile)
        self._has_folded = False

    def hints(self) -> Iterator[str]:
        if self._has_folded:
            yield "Frames of libraries are folded: --all-frames lists them."
        if self._frames.has_samples and not self._profile.has_note(Code.SAMPLED_STACKS):
            yield "There were too many distinct stacks to keep them all, so later callers are sampled."
        cut = [row for row in self.rows if self._frames.is_cut_short(row)]
        if self._total and (share := sum(map(self._metric.weight, cut)) / self._total) >= 0.1:
            depth, remedy = self._profile.stack_depth, ": record with --stack sampled, or --stack all"
            if any(map(has_overflowed, cut)):
                lack, remedy = "stacks were too deep or too many to keep", ""
            elif depth == self._frames.depth > 1:
                lack = f"stacks end at {depth:,} frames"
            else:
                lack = "callers were not all recorded"
            yield f"For {share:.0%} of the total, {lack}, so outer callers lack their share{remedy}."

    def _roots(self, paths: CallPaths[Place]) -> Iterator[tuple[int, Sequence[Row]]]:
        """Yields the path that each set of rows goes beneath: with --by, their group's name."""
        if self._by.is_place:
            yield ROOT, self.rows
        else:
            for group in grouped(self.rows, self._by.key, self._metric):
                yield paths.child(ROOT, Place(str(group.key))), group.rows

    def tree(self) -> None:
        identity = cache(expression_of if self._view.by == "site" else Place.whole_function)
        paths = CallPaths[Place]()
        found: list[tuple[Row, int, int]] = []
        for root, rows in self._roots(paths):
            paths_of = paths.finder(self._frames, not self._view.all_frames, identity, identity, root)
            found += ((row, *paths_of(row)) for row in rows)
        weights, tallies, estimates = (
            paths.totals((path, value(row)) for row, _, path in found)
            for value in (self._metric.weight, self._metric.tally, _is_estimate)
        )
        own = sums_by_key((site, self._metric.tally(row)) for row, site, _ in found)
        sampled_sites = {site for row, site, _ in found if row.sampled}
        lines = []
        for path, depth in self._branches(paths.parents, tallies if self._view.sort == "count" else weights):
            place, size = (
                paths.keys[path],
                amount(
                    self._metric, weights[path], estimates[path] > 0 or paths.keys[path].file == NATIVE_FILE
                ),
            )
            words = [(place.name, DIM)] if place == CUT_SHORT else function_words(place)
            if folded := paths.folded.get(path, ()):
                words[1:], self._has_folded = [_folded_word(folded)], True
            elif self._view.by == "site":
                words.append(expression_word(self._profile, place))
            tally = f"{'~' * (path in sampled_sites)}{own[path]:,}" if path in own else ""
            numbers = [percent(weights[path], self._total), size, tally]
            lines.append(Line(numbers, words, depth=depth))
        if hidden := len(paths.parents) - len(lines):
            lines.append(self._out.more_line(["", "", ""], hidden))
        titles = [*self._titles[:2], f"Own {self._titles[2].lower()}", "Callers above callees"]
        self._finish(titles, lines, ())

    def _branches(self, parents: Sequence[int], values: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Yields the heaviest paths, each after its parent, and their depths."""
        top = self._view.top
        least = _SMALLEST_BRANCH * values[ROOT] if top is None else 0
        # A parent weighs at least as much as its child, and has a lower number, so it is never left out.
        ranked = heapq.nsmallest(
            _TREE_LINES if top is None else top or len(parents),
            (path for path in range(len(parents)) if values[path] >= least),
            key=lambda path: (-values[path], path),
        )
        children = sorted_into(reversed(ranked), parents.__getitem__)
        waiting = [(path, 0) for path in children[ROOT]]
        while waiting:
            yield (next_one := waiting.pop())
            waiting += ((child, next_one[1] + 1) for child in children[next_one[0]])

    def stacks(self) -> None:
        """Writes each line's own weight, and its weight with all that it calls. A library gets one line."""
        view, is_main = self._view, self._view.sort == "stack"
        rows = with_callees(self.rows) if view.all_frames else self.rows
        identity = cache(Place.whole_function if view.by == "function" else expression_of)
        current = {group.key: group for group in self._grouped(rows, lambda row: identity(row.place))}
        below = inclusive(rows, self._metric.weight, identity)
        estimated = inclusive([row for row in rows if _is_estimate(row)], lambda row: 1, identity)
        # A library's own line is listed only if much is charged to it, since it had no caller in scope.
        heavy = {place for place, site in current.items() if site.weight >= self._whole / 100}
        places = [one for one in below if view.all_frames or one in heavy or not self._frames.is_closed(one)]

        def order(place: Place) -> tuple[int, ...]:
            own = current[place].weight if place in current else 0
            is_users = bool(place.file) and not self._frames.is_library(place)
            is_first = (view.all_frames or is_users) and below[place] >= self._whole / 100
            return (is_first, below[place], -own) if is_main else (own, below[place])

        places.sort(key=order, reverse=True)
        lines: list[Line] = []
        for place in limited(places, view.top if is_main or view.top is not None else _SECOND_TABLE_LINES):
            if lines and not self._matters(len(places), below[place]):
                continue
            own = current[place].rows if place in current else ()
            weight = sum(map(self._metric.weight, own))
            is_estimate = any(map(_is_estimate, own)) if view.all_frames else has_estimate(own)
            numbers = self._cells(weight, is_estimate)
            numbers += self._cells(below[place], place in estimated if below[place] > weight else is_estimate)
            words = function_words(place) if view.by == "function" else self._line_words(place)
            lines.append(Line(numbers, words))
        if is_main and not view.all_frames:
            lines += self._library_lines()
        title = "Function" if view.by == "function" else "Line"
        self._out.table(["Current", "Cur %", "Stack", "Stack %", f"{title}, and all that it calls"], lines)

    def _cells(self, weight: int, is_estimate: bool) -> list[Cell]:
        return [amount(self._metric, weight, is_estimate), percent(weight, self._total)]

    def _line_words(self, place: Place) -> list[Word]:
        name, span, expression = site_words(self._profile, place)[1:]
        return [name, span if self._view.by == "site" else (location(place), DIM), expression]

    def _library_lines(self) -> Iterator[Line]:
        def key(place: Place) -> Place:
            return Place(package_of(place) if self._frames.is_closed(place) else "")

        rows = with_callees(self.rows)
        below = inclusive(rows, self._metric.weight, key)
        estimated = inclusive([row for row in rows if _is_estimate(row)], lambda row: 1, key)
        packages = sorted((place for place in below if place.function), key=below.__getitem__, reverse=True)
        for place in limited(packages, self._view.top)[:3]:
            if below[place] >= self._whole / 100:
                self._has_folded = True
                words = [(f"(frames of {place.function})", DIM)]
                yield Line(["", "", *self._cells(below[place], place in estimated)], words)
