"""Sentences below a report: what its marks and terms mean, and which option would show more."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ...runtime.profile import Profile, Row
from ..terminal import TextWriter

#: What stands in for the type of memory that is not an object.
PLACEHOLDERS = {
    "<buffer>": "<buffer> is memory that is not an object, such as a dict's table or scratch space.",
    "<growth>": "<growth> is what resizing added to a block, as when a list is appended to.",
    "<malloc>": "<malloc> is what a C library got from malloc or new.",
    "<resident>": (
        "<resident> is how much the process grew beyond all counted blocks: through mmap, or a library's own "
        "allocator, which may keep what was freed."
    ),
}
#: Each sentence is shown if its pattern is in the report.
_LEGEND = PLACEHOLDERS | {
    "<malloc headers>": "<malloc headers> is what malloc takes beside the blocks that it gives out.",
    r"~\d+% (in|under) ": "The functions after a share are native ones, from a sample of stacks.",
    r"[\dB] +\([\d,]+\)": "Counts in parentheses are of blocks, not objects, and are not in the total.",
    r"~[+-]?\d": "~ marks an estimate, or a sum that includes one.",
    r"\(via\s": "(via X) means that the line called X, which did the allocating.",
    r"<overflow>": "<overflow> stands for detail that was dropped to save room. Totals are exact.",
    r"\[\*\]": "[*] stands for every item of a container.",
    r"\([.\[]\S+\)\*": "(...)* is a step that repeats, as in a linked list or a tree.",
    r" Keeps +With its": "Keeps is what an import left alive. A package counts for its first importer.",
    r" PC +Site": "PC is the instruction's offset, as `dis` prints it.",
    r" Current +Cur %": "Current is the line's own, and Stack includes all that it calls.",
    r" Own \w+ +Callers": "The Own column leaves out what a function's callees did.",
    r" Survived ": "Survived counts the objects that a collection examined and could not free.",
    r" Retained +Objects": "Retained is what dropping the holder would free. Its other bytes are shared.",
}
#: A wider scope is suggested for a package that has this share of the rows, and this share of the process.
#: Below either, looking inside the package would not answer why the process is large.
_SHARE_OF_ROWS, _SHARE_OF_PROCESS = 0.2, 0.1
#: The size of a bare interpreter, with its code.
_SMALL_PROCESS = 10_000_000
#: Blocks this large are arrays or buffers, about which a wider scope would say nothing more.
_LARGE_BLOCK = 1_000_000


def write_legend(out: TextWriter) -> None:
    """Explains the marks and terms that are in what has been written so far."""
    shown = out.text()
    if sentences := [text for pattern, text in _LEGEND.items() if re.search(pattern, shown)]:
        out.blank()
        out.paragraph(" ".join(sentences))


def scope_hints(profile: Profile, rows: Sequence[Row]) -> Iterator[str]:
    made = Counter[str]()
    for row in rows:
        is_opaque = row.is_native or row.bytes >= _LARGE_BLOCK * row.count > 0
        made["" if is_opaque else row.package or row.via or ""] += row.bytes
    footprint = sum(record.in_peak.footprint for record in profile.memory if record.is_in_peak)
    total = sum(row.bytes for row in profile.rows)
    for package, size in made.most_common(3):
        is_large = size >= max(_SHARE_OF_ROWS * total, _SHARE_OF_PROCESS * max(footprint, _SMALL_PROCESS))
        if is_large and package not in ("", "importlib"):
            share = size / total
            yield f"{share:.0%} of these bytes were allocated in {package}: --include {package} opens it up."
