"""Which holders grew, and which shrank, between two heaps."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..runtime.model.caveats import caveats, is_incomplete
from ..runtime.model.findings import Finding
from ..runtime.model.grouping import limited
from ..runtime.model.growth import Cause, cause_finder, changes, seen_from
from ..runtime.model.holders import BLOCK_GROUPS, GARBAGE_GROUP, OWN_GROUP, Holder, Walk
from ..runtime.model.profile import Profile
from .diff import Comparison, total_line
from .holder_words import MEANINGS, also_words, main_type, origin_words, path_text, types_text
from .page import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Page, Size
from .selection import holder_filter
from .view import View
from .words import more_line

DEFAULT_CHANGES, DETAILED_CHANGES = 10, 4


def is_held(holder: Holder) -> bool:
    """Blocks with no object are known only while counting, which one side may not have been."""
    return holder.path[0] not in (OWN_GROUP, GARBAGE_GROUP, *BLOCK_GROUPS)


class HeapDifference(Comparison):
    """Its totals are of the objects that the program holds."""

    def __init__(self, old: Profile, new: Profile, view: View) -> None:
        self._old, self._new, self._view = old, new, view
        is_wanted = holder_filter(view)
        walks = [Walk(holders=tuple(filter(is_held, profile.holders))) for profile in (old, new)]
        cause_of, shrunk_cause_of = cause_finder(*walks), cause_finder(*walks[::-1])
        before, after = ([holder for holder in walk.holders if is_wanted(holder)] for walk in walks)
        self.old_total, self.new_total = (sum(holder.bytes for holder in side) for side in (before, after))
        self._counts = sum(holder.count for holder in before), sum(holder.count for holder in after)
        alike = defaultdict[Cause, list[Holder]](list)
        for change in changes(before, after):
            if view.by == "type":
                alike[Cause((), change.type)].append(change)
            else:
                grown, shrunk = cause_of(change).path, shrunk_cause_of(change).path
                cause = Cause(shrunk if grown[: len(shrunk)] == shrunk else grown)
                alike[cause].append(seen_from(cause, change))
        # Anything smaller may only have moved between a holder that is listed and one that is not.
        self._resolution = 0 if view.top == 0 or view.by else min(self.new_total, self.old_total) // 1000
        found = (Finding(cause, holders) for cause, holders in alike.items())
        self.changes = sorted(
            (finding for finding in found if abs(finding.growth) > self._resolution),
            key=lambda finding: -abs(_count(finding) if view.sort == "count" else finding.growth),
        )

    @property
    def blind_spots(self) -> list[str]:
        old, new = len(self._old.heaps), len(self._new.heaps)
        return [f"The old heap is of {old:,} processes, and the new one of {new:,}."] * (old != new)

    def _resident(self) -> tuple[int, int]:
        old, new = (sum(heap.walks[-1].resident for heap in side.heaps) for side in (self._old, self._new))
        return old, new

    def to_document(self) -> dict[str, Any]:
        sides = zip(
            (self._old, self._new),
            (self.old_total, self.new_total),
            self._counts,
            self._resident(),
            strict=True,
        )
        old, new = (
            {
                "bytes": size,
                "count": count,
                "resident": resident,
                "incomplete": is_incomplete(profile.notes),
                "notes": [note._asdict() for note in profile.notes],
            }
            for profile, size, count, resident in sides
        )
        listed = [
            {
                "holder": "".join(change.path) if change.cause.path else None,
                "type": main_type(change.changes)[0],
                "bytes": change.growth,
                "count": _count(change),
            }
            for change in self.changes[: self._view.top or None]
        ]
        return {"old": old, "new": new, "changes": listed}

    def _lines(self, change: Finding, is_detailed: bool) -> Iterator[Line]:
        numbers = Size(change.growth, sign="+"), f"{_count(change):+,}"
        style = ALERT if change.growth > 0 else GOOD
        if not change.cause.path:
            yield Line(numbers, [(change.cause.type, TYPE)], style)
            return
        path, held = change.path, change.held
        yield Line(numbers, [(path_text(path), NAME), (types_text(held), TYPE)], style)
        if is_detailed:
            meaning = [[(MEANINGS[path[0]], DIM)]] if path[0] in MEANINGS else []
            also = also_words(change.changes, path[: len(change.cause.path) + 1])
            origins = origin_words(self._new if change.growth > 0 else self._old, held)
            yield from (Line(["", ""], words, depth=2) for words in (*meaning, *also, *origins))

    def write(self, page: Page) -> None:
        self._write_heading(page)
        page.alerts([*caveats(self.gaps, "--format json"), *self.blind_spots])
        shown = limited(self.changes, DEFAULT_CHANGES if self._view.top is None else self._view.top)
        lines = [
            line for rank, change in enumerate(shown) for line in self._lines(change, rank < DETAILED_CHANGES)
        ]
        if len(shown) < len(self.changes):
            lines.append(more_line(["", ""], len(self.changes) - len(shown)))
        if lines:
            page.table(["Bytes", "Objects", "Type" if self._view.by else "Holder"], lines)
        else:
            page.paragraph(f"No holder grew or shrank by more than {self._resolution:,} bytes.", PLAIN)
        self.write_summary(page)

    def write_summary(self, page: Page) -> None:
        summary = [
            total_line("bytes held", self.old_total, self.new_total, Size),
            total_line("objects held", *self._counts),
            total_line("bytes resident", *self._resident(), Size),
        ]
        page.table(["Old", "New", "Change", "Total"], summary)


def _count(change: Finding) -> int:
    return sum(holder.count for holder in change.changes)
