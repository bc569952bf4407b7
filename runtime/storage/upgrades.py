"""Brings what earlier releases stored up to date, one version at a time.

To change the file's layout, append a step. It gets the decoded JSON of the version before, and fills in
whatever the new version adds. The reader itself knows only the newest layout.
"""

from collections.abc import Callable
from typing import Any

from ..profile import INCOMPLETE_PREFIX, Code, Note
from ..profile.notes import NO_FOOTPRINT
from ..profile.rows import HEAP_PEAK, OWN_PEAK
from . import layout

Document = dict[str, Any]

#: Version 1 stored notes as plain sentences. These openings tell the ones that reports act on.
_OPENINGS = {
    INCOMPLETE_PREFIX: Code.OTHER_INCOMPLETE,
    "The build in ": Code.UNUSABLE_BUILD,
    "Peaks and collector pauses belong to the outermost window": Code.NESTED_WINDOW,
}
_VERSION_1_VALUES = {
    "count", "bytes", "live_count", "live_bytes", "peak_count", "peak_bytes", "survived", "collected",
    "samples", "calls", "nanoseconds", "timeline", "heap",
}  # fmt: skip


def _note_from_sentence(text: str) -> Note:
    code = next((code for opening, code in _OPENINGS.items() if text.startswith(opening)), Code.OTHER)
    return code.note("")._replace(text=text)


def _to_version_2(document: Document) -> None:
    """Notes have a code and a severity. Rows have their names in a table, and their flags as numbers.

    Rows also have a library, and the profile has each process's resident memory.
    """
    document.update(host="", clock="", pid=0, is_cumulative=False, is_window=False, memory=[], statistics=[])
    if document["kind"] == "samples":
        is_cpu = any("by CPU time" in text for text in document["not_measured"])
        document["clock"] = "cpu" if is_cpu else "wall"
    document["notes"] = [list(_note_from_sentence(text)) for text in document.pop("not_measured")]
    rows, names = document["rows"], dict[str | None, int]()
    rows["library"] = [None] * len(rows["type"])
    for column in ("type", "kind", "via", "thread", "library"):
        rows[column] = [names.setdefault(name, len(names)) for name in layout.names(rows[column])]
    document["names"] = list(names)
    for column in ("importing", "temporary"):
        rows[column] = list(map(int, layout.checked(rows[column], {bool})))
    if missing := _VERSION_1_VALUES - rows.keys():  # from version 2 on, a missing column means zeros
        raise ValueError(f"its rows have no {min(missing)}")


def _to_version_3(document: Document) -> None:
    """Rows have their bytes at the footprint's peak. Balances, walks and holders say what is shared.

    The heap's peak stands in for that peak, and the resident size for the footprint.
    """
    for profile in (document, *document.get("parts", ())):
        rows = profile["rows"]
        rows |= {new: rows[old] for old, new in zip(HEAP_PEAK, OWN_PEAK, strict=True) if old in rows}
        for record in profile["memory"]:
            start, peak, end = record[4:7]
            peak += [0] * 4
            end += [0] * 4
            record += [start, 0, 0, False, 0, 0, [0] * len(peak), False]
        heaps = profile.get("heaps") or {"processes": ()}
        heaps["others"] = [[]]
        for heap in heaps["processes"]:
            heap.append(0)
            for walk in heap[2]:
                columns = walk[-1]
                columns += [[0] * len(columns[0])] * 5 if columns else []
                walk += [False] * 3 + [0] * 12
    if document["kind"] == "allocations":
        document["notes"].append(list(NO_FOOTPRINT))


_STEPS: tuple[Callable[[Document], None], ...] = (_to_version_2, _to_version_3)
VERSION = 1 + len(_STEPS)


def upgrade(document: Document, version: int) -> None:
    if version < 1:
        raise ValueError(f"there is no version {version}")
    for step in _STEPS[version - 1 :]:
        step(document)
