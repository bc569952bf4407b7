"""Standard formats. Each is one function from a profile and a view to the file's contents."""

from collections.abc import Callable
from dataclasses import replace

from ...analysis.view import STACK_FORMATS, View
from ...runtime.merge import reducing
from ...runtime.profile import Profile
from ...runtime.profile.stacks import with_callees
from .. import html
from . import arranging, callgrind, json_document, markdown, pprof, stacks, tables

RENDERERS: dict[str | None, Callable[[Profile, View], str | bytes]] = {
    "json": json_document.of_profile,
    "csv": tables.to_csv,
    "markdown": markdown.render,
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
#: A stack of up to this many callers is never shortened: only recursion goes deeper.
MIN_DEPTH = 64


def fitted(profile: Profile, view: View) -> Profile:
    """Returns the profile with the stacks that the view asks for, no deeper than its format can take."""
    if view.format in STACK_FORMATS:
        profile = arranging.as_stacks(profile, view)
        # These formats know no sites, so a library's frames go below the line that called it.
        profile = replace(profile, rows=with_callees(profile.rows))
    if view.format not in MAX_FRAMES:
        return profile
    depth = reducing.depth_that_fits((len(row.stack) for row in profile.rows), MAX_FRAMES[view.format])
    reason = f"to keep the {view.format} to a usable size. Filter the rows, or use --tree, to see them whole."
    return reducing.with_short_stacks(profile, max(depth, MIN_DEPTH), reason)
