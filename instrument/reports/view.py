"""What to show of a profile."""

from typing import NamedTuple

FORMATS = ("text", "json", "html", "pprof", "callgrind", "speedscope", "collapsed", "csv", "markdown")
#: These hold weighted stacks, which their readers order and cut.
STACK_FORMATS = ("pprof", "callgrind", "speedscope", "collapsed")
SECTIONS = ("tree", "leaks", "gc", "timeline", "holders")
#: The sections that are made from walks of the heap.
WALKED = ("holders", "leaks")


class View(NamedTuple):
    #: None is text on a stream, and the profile's own format in a file.
    format: str | None = None
    #: 0 shows everything. None keeps to a screen: at most 20 lines, and few that are under 1%.
    top: int | None = None
    #: "function", "type", "site", "package", "process", "thread", "label" or "label:KEY".
    #: None is functions with their lines.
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
    #: Bytes in full, even on a terminal.
    exact: bool = False
    #: Frames of libraries one by one, instead of folded.
    all_frames: bool = False
    #: The profile is saved, so what does not fit a screen can be asked for next.
    is_of_file: bool = False

    @property
    def filters(self) -> list[str]:
        """As they are written on the command line."""
        names = "module", "function", "type", "label", "thread"
        given = [f"--{name} {pattern}" for name in names for pattern in getattr(self, name)]
        return given + [f"--process {self.process}"] * bool(self.process)
