"""The query that every report is made from: what to select, how to group it, and in which format."""

from typing import NamedTuple

FORMATS = ("text", "json", "html", "pprof", "callgrind", "speedscope", "collapsed", "csv", "markdown")
#: These can carry the findings of `explain`.
EXPLAINED_FORMATS = ("text", "json", "markdown", "html")
#: These formats hold only weighted stacks. The programs that read them do the sorting and the cutting.
STACK_FORMATS = ("pprof", "callgrind", "speedscope", "collapsed")
SECTIONS = ("tree", "leaks", "gc", "timeline", "holders", "explain")
#: The sections that are made from walks of the heap.
WALKED = ("holders", "leaks", "explain")

#: The fields of a view that hold patterns. Each is also the name of its option.
FILTERS = ("module", "function", "type", "label", "thread")


class View(NamedTuple):
    #: None is text on a stream, and the profile's own format in a file.
    format: str | None = None
    #: 0 shows everything. None keeps to a screen: at most 20 lines, and few that are under 1%.
    top: int | None = None
    #: A name in dimensions.DIMENSIONS, or "label:KEY". None is functions with their lines.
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
    #: Whether the profile is in a file, so that a further command can show what does not fit the screen.
    is_of_file: bool = False

    @property
    def filters(self) -> list[str]:
        """The filters, as they are written on the command line."""
        given = [f"--{name} {pattern}" for name in FILTERS for pattern in getattr(self, name)]
        return [*given, f"--process {self.process}"] if self.process else given

    @property
    def is_filtered(self) -> bool:
        """Whether any pattern narrows the rows. Choosing a process keeps all of that process's rows."""
        return any(getattr(self, name) for name in FILTERS)
