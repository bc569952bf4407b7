"""Notes say what a profile leaves out or gets only roughly. Programs go by the code, people by the text."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Self


class Severity(StrEnum):
    #: Listed on request.
    INFO = "info"
    #: Always shown.
    WARNING = "warning"
    #: Always shown, and means that the totals are too low.
    INCOMPLETE = "incomplete"


class Note(NamedTuple):
    """One thing that a profile leaves out, or has only roughly."""

    #: Strings, not the enums, so that a code from a later release survives reading and merging.
    code: str
    severity: str
    text: str

    @property
    def is_incomplete(self) -> bool:
        return self.severity == Severity.INCOMPLETE

    @property
    def is_urgent(self) -> bool:
        return self.severity != Severity.INFO


#: How the text of an incomplete note starts. Scripts search reports for it.
INCOMPLETE_PREFIX = "Incomplete: "


class Code(StrEnum):
    """The kinds of note, which the manual lists. Files store them, so a code never changes its meaning."""

    severity: Severity

    def __new__(cls, code: str, severity: Severity = Severity.INFO) -> Self:
        member = str.__new__(cls, code)
        member._value_, member.severity = code, severity
        return member

    def note(self, text: str) -> Note:
        prefix = INCOMPLETE_PREFIX if self.severity is Severity.INCOMPLETE else ""
        return Note(self.value, self.severity.value, prefix + text)

    HOOKS_REMOVED = "hooks-removed", Severity.INCOMPLETE
    OUT_OF_MEMORY = "out-of-memory", Severity.INCOMPLETE
    WORKER_MISSING = "worker-missing", Severity.INCOMPLETE
    UNFINISHED = "unfinished", Severity.INCOMPLETE
    TRACE_TOO_DEEP = "trace-too-deep", Severity.INCOMPLETE
    OTHER_INCOMPLETE = "other-incomplete", Severity.INCOMPLETE
    UNUSABLE_BUILD = "unusable-build", Severity.WARNING
    OTHER_PROCESSES = "other-processes", Severity.WARNING
    NO_MATCH = "no-match", Severity.WARNING
    UNEXPLAINED_MEMORY = "unexplained-memory", Severity.WARNING
    WALK_FAILED = "walk-failed", Severity.WARNING
    DUMP = "dump", Severity.WARNING
    NO_FOOTPRINT = "no-footprint"
    ROUGH_FOOTPRINT = "rough-footprint"
    PROGRAM_FAILED = "program-failed"
    NATIVE_MEMORY = "native-memory"
    RECYCLED_OBJECTS = "recycled-objects"
    UNKNOWN_SIZES = "unknown-sizes"
    NO_PROBES = "no-probes"
    UNMATCHED_SCOPE = "unmatched-scope"
    NESTED_WINDOW = "nested-window"
    SEVERAL_WINDOWS = "several-windows"
    OVERFLOW = "overflow"
    OUTLINE = "outline"
    METHOD = "method"
    SAMPLED_STACKS = "sampled-stacks"
    ANNOTATOR_FAILED = "annotator-failed"
    OTHER = "other"


NO_FOOTPRINT = Code.NO_FOOTPRINT.note(
    "aprof 0.3 or earlier recorded this, so its footprint includes the pages of files, and shared pages "
    "once for each process. The lines of its peak are from when the most bytes were allocated, in memory or "
    "not."
)
ROUGH_FOOTPRINT = Code.ROUGH_FOOTPRINT.note(
    "This ran on a kernel, such as gVisor, that counts memory in pieces of 2 MB, so the footprint is an "
    "estimate. It lacks shared memory, which counts as a mapped file, and a file counts in full once touched."
)


def is_incomplete(notes: Iterable[Note]) -> bool:
    return any(note.is_incomplete for note in notes)
