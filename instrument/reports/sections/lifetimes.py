"""`--leaks` without walks of the heap: the sites that grow from one full collection to the next."""

from ...analysis.grouping import limited
from ...analysis.leak_judge import LEAST_STEPS
from ...analysis.leaks import collections_seen, site_leaks
from ...analysis.view import View
from ...runtime.profile import Profile
from ..caveats import is_partial
from ..terminal import TextWriter
from ..writer import ALERT, MARK, PLAIN, Line, Size
from .timeline import SPARKLINE_WIDTH, sparkline
from .words import site_words


def write(out: TextWriter, profile: Profile, view: View) -> None:
    out.blank()
    if collections_seen(profile) <= LEAST_STEPS:
        out.paragraph(
            f"Telling a leak from a cache takes {LEAST_STEPS + 1} full collections, and this profile has "
            f"{collections_seen(profile)}. Too short to tell: record it with --leaks, which needs none.",
            ALERT,
        )
        return
    found = site_leaks(profile)
    if not found and is_partial(profile):
        out.paragraph("The part that was counted shows no steady growth. The rest may have a leak.", ALERT)
        return
    if not found:
        out.paragraph(
            "No site keeps growing from one full collection to the next. That does not rule out a leak: "
            "record with --leaks, which also finds holders and checks resident memory.",
            PLAIN,
        )
        return
    out.paragraph("Sites whose live bytes kept growing through the later half of the run:", PLAIN)
    lines = [
        Line(
            [
                Size(leak.growth, leak.is_estimate, "+"),
                "" if leak.is_estimate else f"{leak.objects_gained:+,}",
                Size(leak.sizes[-1], leak.is_estimate),
            ],
            [
                *site_words(profile, leak.place, leak.type),
                (sparkline(leak.sizes[:: -(-len(leak.sizes) // SPARKLINE_WIDTH)], out.is_unicode), MARK),
            ],
        )
        for leak in limited(found, view.top)
    ]
    out.table(["Growth", "Objects", "Live bytes", "Site"], lines)
