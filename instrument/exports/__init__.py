"""Standard formats. Each is one function from a profile and a view to the file's contents."""

from collections.abc import Callable

from instrument.exports import callgrind, html, pprof, stacks, tables
from instrument.reports.view import View
from runtime.profile import Profile

RENDERERS: dict[str | None, Callable[[Profile, View], str | bytes]] = {
    "json": tables.to_json,
    "csv": tables.to_csv,
    "markdown": tables.to_markdown,
    "html": html.render,
    "pprof": pprof.render,
    "callgrind": callgrind.render,
    "speedscope": stacks.to_speedscope,
    "collapsed": stacks.to_collapsed,
}
