"""Standard formats. Each is one function from a profile and a view to the file's contents."""

from collections.abc import Callable
from dataclasses import replace

from ..reports.view import STACK_FORMATS, View
from ..runtime.model import folding
from ..runtime.model.profile import Profile
from ..runtime.model.stacks import with_callees
from . import callgrind, holders, html, pprof, records, stacks, sums

RENDERERS: dict[str | None, Callable[[Profile, View], str | bytes]] = {
    "json": records.to_json,
    "csv": records.to_csv,
    "markdown": records.to_markdown,
    "html": html.render,
    "pprof": pprof.render,
    "callgrind": callgrind.render,
    "speedscope": stacks.to_speedscope,
    "collapsed": stacks.to_collapsed,
}
#: These formats spell out each row's stack, so a deep recursion would make gigabytes. This is how many
#: frames each takes over all rows.
MAX_FRAMES: dict[str | None, int] = {
    "json": 4_000_000,
    **dict.fromkeys(("csv", "html", "pprof", "speedscope", "collapsed"), 16_000_000),
}
#: A stack of up to this many callers is always whole.
MIN_DEPTH = 64


def fitted(profile: Profile, view: View) -> Profile:
    """With the stacks that the view asks for, no deeper than its format can take."""
    if view.section == "holders" and view.format in STACK_FORMATS:
        return sums.top_stacks(holders.as_stacks(profile, view), view)
    if view.format in STACK_FORMATS:
        profile = sums.top_stacks(sums.regrouped_stacks(profile, view), view)
        # These know no sites, so a library's frames go below the one that called it.
        profile = replace(profile, rows=with_callees(profile.rows))
    if view.format not in MAX_FRAMES:
        return profile
    depth = folding.depth_that_fits((len(row.stack) for row in profile.rows), MAX_FRAMES[view.format])
    reason = f"to keep the {view.format} to a usable size. Filter the rows, or use --tree, to see them whole."
    return folding.with_short_stacks(profile, max(depth, MIN_DEPTH), reason)
