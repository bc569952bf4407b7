"""`--leaks` without walks of the heap: the sites that grow from one full collection to the next."""

from ...analysis.grouping import limited
from ...analysis.leak_judge import LEAST_STEPS
from ...analysis.leaks import SiteLeak, collections_seen, site_leaks
from ...analysis.view import View
from ...runtime.profile import Profile
from ..caveats import is_partial
from ..terminal import TextWriter
from ..writer import ALERT, MARK, PLAIN, Line, Size
from .timeline import SPARKLINE_WIDTH, sparkline
from .words import site_words

_NO_GROWTH = (
    "No site keeps growing from one full collection to the next. That does not rule out a leak: "
    "record with --leaks, which also finds holders and checks resident memory."
)


def _line(out: TextWriter, profile: Profile, leak: SiteLeak) -> Line:
    objects = "" if leak.is_estimate else f"{leak.objects_gained:+,}"
    numbers = Size(leak.growth, leak.is_estimate, "+"), objects, Size(leak.sizes[-1], leak.is_estimate)
    history = sparkline(leak.sizes[:: -(-len(leak.sizes) // SPARKLINE_WIDTH)], out.is_unicode)
    return Line(numbers, [*site_words(profile, leak.place, leak.type), (history, MARK)])


def write(out: TextWriter, profile: Profile, view: View) -> None:
    out.blank()
    if (seen := collections_seen(profile)) <= LEAST_STEPS:
        lack = f"Telling a leak from a cache takes {LEAST_STEPS + 1} full collections, and this profile has"
        out.paragraph(f"{lack} {seen}. Too short to tell: record it with --leaks, which needs none.", ALERT)
    elif found := site_leaks(profile):
        out.paragraph("Sites whose live bytes kept growing through the later half of the run:", PLAIN)
        lines = [_line(out, profile, leak) for leak in limited(found, view.top)]
        out.table(["Growth", "Objects", "Live bytes", "Site"], lines)
    elif is_partial(profile):
        out.paragraph("The part that was counted shows no steady growth. The rest may have a leak.", ALERT)
    else:
        out.paragraph(_NO_GROWTH, PLAIN)
