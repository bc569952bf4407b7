"""`--leaks` without walks of the heap: the sites that grow from one full collection to the next."""

from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

from ..runtime.model.caveats import has_unexplained_memory, is_incomplete
from ..runtime.model.grouping import grouped, limited, metric_of
from ..runtime.model.naming import type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .page import ALERT, MARK, PLAIN, Line, Page, Size
from .timeline import SPARKLINE_WIDTH, sparkline
from .view import View
from .words import site_words

MIN_COLLECTIONS = 4
#: A leak grows in at least this share of the steps in the later half of a run, and in its last quarter.
STEADY_SHARE = 0.6


class Leak(NamedTuple):
    place: Place
    type: str
    #: Live bytes after each noted collection.
    sizes: list[int]
    objects_gained: int
    is_estimate: bool = False

    @property
    def growth(self) -> int:
        """Over the later half, by which time caches have filled."""
        return self.sizes[-1] - self.sizes[(len(self.sizes) - 1) // 2]


def _site_and_type(row: Row) -> tuple[Place, str]:
    return row.place, type_name(row)


def _heap_steps(profile: Profile) -> int:
    """Merged workers each count their own collections, so the longest history sets the length."""
    noted = max((row.heap[-1][0] for row in profile.rows if row.heap), default=0)
    counted = profile.pauses[-1].collections // max(profile.processes, 1) if profile.pauses else 0
    return -(-max(noted, counted) // profile.heap_step)


def find_leaks(profile: Profile) -> list[Leak]:
    steps = _heap_steps(profile)
    width = profile.heap_step * -(-steps // 1024) if steps else 1  # bounds the work for any file
    steps = -(-steps * profile.heap_step // width)
    middle = (steps - 1) // 2
    leaks = []
    for group in grouped((row for row in profile.rows if row.heap), _site_and_type, metric_of(profile)):
        changes, gained = [0] * steps, 0
        for at, objects, size in (point for row in group.rows for point in row.heap):
            step = min(max(at - 1, 0) // width, steps - 1)
            changes[step] += size
            gained += objects if step > middle else 0
        leak = Leak(*group.key, list(accumulate(changes)), gained, group.rows[0].estimated)
        later = leak.sizes[middle:]
        rises = sum(after > before for before, after in pairwise(later))
        still_rising = later[-1] > later[(len(later) - 1) // 2]
        if leak.growth > 0 and still_rising and rises >= STEADY_SHARE * (len(later) - 1):
            leaks.append(leak)
    return sorted(leaks, key=attrgetter("growth"), reverse=True)


def leaks(page: Page, profile: Profile, view: View) -> None:
    page.blank()
    if _heap_steps(profile) < MIN_COLLECTIONS:
        page.paragraph(
            f"Telling a leak from a cache takes {MIN_COLLECTIONS} full collections, and this profile has "
            f"{_heap_steps(profile)}. Too short to tell: record it with --leaks, which needs none.",
            ALERT,
        )
        return
    found = find_leaks(profile)
    if not found and (is_incomplete(profile.notes) or has_unexplained_memory(profile.notes)):
        page.paragraph("The part that was counted shows no steady growth. The rest may have a leak.", ALERT)
        return
    if not found:
        page.paragraph(
            "No site keeps growing from one full collection to the next. That does not rule out a leak: "
            "record with --leaks, which also finds holders and checks resident memory.",
            PLAIN,
        )
        return
    page.paragraph("Sites whose live bytes kept growing through the later half of the run:", PLAIN)
    lines = [
        Line(
            [
                Size(leak.growth, leak.is_estimate, "+"),
                "" if leak.is_estimate else f"{leak.objects_gained:+,}",
                Size(leak.sizes[-1], leak.is_estimate),
            ],
            [
                *site_words(profile, leak.place, leak.type),
                (sparkline(leak.sizes[:: -(-len(leak.sizes) // SPARKLINE_WIDTH)], page.is_unicode), MARK),
            ],
        )
        for leak in limited(found, view.top)
    ]
    page.table(["Growth", "Objects", "Live bytes", "Site"], lines)
