"""What rows can be grouped by. An entry here is a value of `--by` in every command, format and the page."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ..runtime.profile import Profile, Row, type_and_library
from .names import labels_text, package_name, type_name
from .processes import rows_by_process
from .sites import function_of


class Dimension(NamedTuple):
    title: str
    #: Gives a row's group: a name, unless `is_place`.
    key: Callable[[Row], Hashable]
    #: Whether groups are places in the code. A report can put stacks beneath any other group.
    is_place: bool = False
    #: Gives the rows that have what `key` needs.
    rows_of: Callable[[Profile], Sequence[Row]] = lambda profile: profile.rows


DIMENSIONS = {
    "function": Dimension("Function", function_of, is_place=True),
    "type": Dimension("Type", type_and_library),
    "site": Dimension("Site", lambda row: (row.place, type_name(row)), is_place=True),
    "package": Dimension("Package", package_name),
    "process": Dimension("Process", lambda row: row.process, rows_of=rows_by_process),
    "thread": Dimension("Thread", lambda row: row.thread or "(unnamed)"),
    "label": Dimension("Label", lambda row: labels_text(row) or "(no label)"),
}


def dimension(by: str | None) -> Dimension:
    """Returns the dimension for a value of `--by`, which may be `label:KEY`. The default is functions."""
    name, _, label = (by or "function").partition(":")
    if label:
        return DIMENSIONS[name]._replace(key=lambda row: labels_text(row, label) or "(no label)")
    return DIMENSIONS[name]
