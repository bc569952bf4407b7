"""Brings what earlier releases stored up to date, one version at a time.

To change the file's layout, append a step. It gets the decoded JSON of the version before, and fills in
whatever the new version adds. The reader itself knows only the newest layout.
"""

from collections.abc import Callable
from typing import Any

from . import layout
from .notes import INCOMPLETE_PREFIX, Code, Note

Document = dict[str, Any]

#: How the sentences began that release 0.1.0 acted on.
_OPENINGS = {
    INCOMPLETE_PREFIX: Code.OTHER_INCOMPLETE,
    "The build in ": Code.UNUSABLE_BUILD,
    "Peaks and collector pauses belong to the outermost window": Code.NESTED_WINDOW,
}
_VERSION_1_VALUES = {
    "count", "bytes", "live_count", "live_bytes", "peak_count", "peak_bytes", "survived", "collected",
    "samples", "calls", "nanoseconds", "timeline", "heap",
}  # fmt: skip


def note_from_sentence(text: str) -> Note:
    """For a version 1 file, and for a program that gives `Profile` its own `not_measured`."""
    code = next((code for opening, code in _OPENINGS.items() if text.startswith(opening)), Code.OTHER)
    return code.note("")._replace(text=text)


def _to_version_2(document: Document) -> None:
    """Notes have a code and a severity. Rows have their names in a table, and their flags as numbers.

    Rows also have a library, and the profile has each process's resident memory.
    """
    if document["kind"] == "samples":
        document["clock"] = (
            "cpu" if any("by CPU time" in text for text in document["not_measured"]) else "wall"
        )
    document["notes"] = [list(note_from_sentence(text)) for text in document.pop("not_measured")]
    document["memory"] = []
    rows, names = document["rows"], dict[str | None, int]()
    rows["library"] = [None] * len(rows["type"])
    for column in ("type", "kind", "via", "thread", "library"):
        rows[column] = [names.setdefault(name, len(names)) for name in layout.names(rows[column])]
    document["names"] = list(names)
    for column in ("importing", "temporary"):
        rows[column] = list(map(int, layout.checked(rows[column], {bool})))
    if missing := _VERSION_1_VALUES - rows.keys():  # from version 2 on, a missing column means zeros
        raise ValueError(f"its rows have no {min(missing)}")


_STEPS: tuple[Callable[[Document], None], ...] = (_to_version_2,)
VERSION = 1 + len(_STEPS)


def upgrade(document: Document, version: int) -> None:
    if version < 1:
        raise ValueError(f"there is no version {version}")
    for step in _STEPS[version - 1 :]:
        step(document)
