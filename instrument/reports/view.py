"""What to show of a profile."""

from typing import NamedTuple

FORMATS = ("text", "json", "html", "pprof", "callgrind", "speedscope", "collapsed", "csv", "markdown")
SECTIONS = ("tree", "leaks", "gc", "timeline", "holders")
#: The sections that are made from walks of the heap.
WALKED = ("holders", "leaks")


class View(NamedTuple):
    #: None is text on a stream, and the profile's own format in a file.
    format: str | None = None
    #: 0 shows everything. None keeps to a screen: at most 20 lines, and few that are under 1%.
    top: int | None = None
    #: "function", "type", "site", "package", "process", "thread", "label" or "label:KEY".
    #: None is functions with their types.
    by: str | None = None
    #: "bytes", "count" or "stack".
    sort: str = "bytes"
    imports: bool = False
    #: "allocated", "live" or "peak".
    measure: str = "allocated"
    #: One of SECTIONS, in place of the table.
    section: str | None = None
    module: tuple[str, ...] = ()
    function: tuple[str, ...] = ()
    type: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    thread: tuple[str, ...] = ()
    source: bool = True
    notes: bool = False
    #: The PID of one process of a sum.
    process: int | None = None
