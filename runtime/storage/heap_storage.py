"""The part of a profile file that holds heaps. Like rows, holders are stored column by column."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

from ..profile import Heap, Holder, Path, Row, Walk
from ..profile.holders import FIGURES, MAX_OTHER_PATHS, MAX_STEPS, figures_of
from . import layout

#: Over all walks. It keeps a damaged or hostile file from exhausting the reader's memory.
MAX_HOLDERS = 1 << 20


def to_document(heaps: Sequence[Heap]) -> tuple[dict[str, Any], list[Row]]:
    """Returns the heaps as JSON data, and their origins, which the caller stores as it does rows."""
    texts, paths, origins, others = (defaultdict[Any, int](count().__next__) for _ in range(4))
    origins[None]  # takes index 0, which then stands for a holder without an origin

    def columns(holders: Sequence[Holder]) -> list[list[int]]:
        stored = (
            (
                paths[h.path],
                texts[h.type],
                h.sole_steps,
                paths[h.also],
                origins[h.origin],
                *figures_of(h),
                others[h.others],
            )
            for h in holders
        )
        return [layout.counts(list(column)) for column in zip(*stored, strict=True)]

    def stored(walk: Walk) -> list[Any]:
        return [columns(value) if name == "holders" else value for name, value in walk._asdict().items()]

    processes = [[heap.pid, heap.is_watched, list(map(stored, heap.walks)), heap.family] for heap in heaps]
    sets = [[paths[path] for path in some] for some in others]
    steps = [[texts[step] for step in path] for path in paths]
    document = {"processes": processes, "paths": steps, "others": sets, "texts": list(texts)}
    stored_origins = list(origins)[1:]
    from_document(document, stored_origins)  # so that nothing is written that cannot be read
    return document, stored_origins


def from_document(document: Any, origins: Sequence[Row]) -> tuple[Heap, ...]:
    texts = layout.checked(document["texts"], {str})
    if max(map(len, document["paths"]), default=0) > MAX_STEPS:
        raise ValueError("a holder's path is too long")
    paths: list[Path] = [tuple(map(texts.__getitem__, layout.counts(path))) for path in document["paths"]]
    tables: list[Sequence[Any] | None] = [paths, texts, None, paths, [None, *origins]]
    if max(map(len, document["others"]), default=0) > MAX_OTHER_PATHS:
        raise ValueError("a holder has too many other paths")
    others = [tuple(map(paths.__getitem__, layout.counts(some))) for some in document["others"]]
    tables += [*[None] * len(FIGURES), others]
    room = MAX_HOLDERS

    def walk(*values: Any) -> Walk:
        nonlocal room
        fields = dict(zip(Walk._fields, values, strict=True))
        columns = fields.pop("holders")
        room -= len(columns[0]) if columns else 0
        if room < 0:
            raise ValueError(f"it has more than {MAX_HOLDERS:,} holders")
        looked_up = (
            map(table.__getitem__, layout.counts(column)) if table is not None else layout.counts(column)
            for column, table in zip(columns, tables if columns else (), strict=True)
        )
        holders = tuple(map(Holder._make, zip(*looked_up, strict=True)))
        if not all(holder.path for holder in holders):
            raise ValueError("a holder has no path")
        layout.checked([value for name, value in fields.items() if name.startswith("is_")], {bool})
        layout.counts([value for name, value in fields.items() if not name.startswith("is_")])
        return Walk(**fields, holders=holders)

    def heap(pid: Any, is_watched: Any, walks: Any, family: Any) -> Heap:
        if not layout.checked(walks, {list}):
            raise ValueError("a heap was never walked")
        layout.counts([pid, family])
        layout.checked([is_watched], {bool})
        return Heap(pid, is_watched, tuple(walk(*item) for item in walks), family)

    return tuple(heap(*item) for item in layout.checked(document["processes"], {list}))
