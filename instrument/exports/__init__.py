"""Standard formats. Each is one function from a profile and a view to the file's contents."""

from collections.abc import Callable

from ..reports.view import View
from ..runtime.model.profile import Profile
from . import callgrind, html, pprof, records, stacks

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
