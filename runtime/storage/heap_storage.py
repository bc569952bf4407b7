"""The part of a profile file that holds heaps. Like rows, holders are stored column by column."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

from ..profile import Clue, Heap, Holder, Path, Row, Walk
from ..profile.holders import MAX_OTHER_PATHS, MAX_STEPS, Life, Series
from . import layout

#: Over all walks. It keeps a damaged or hostile file from exhausting the reader's memory.
MAX_HOLDERS = 1 << 20
#: A stored walk has these, and then its clues if it has any.
_WALK_FIELDS = tuple(name for name in Walk._fields if name != "clues")


def holders_in_series(heaps: Sequence[Heap]) -> int:
    lives = (life for heap in heaps if heap.series for life in heap.series.lives)
    return sum(len(walk.holders) for life in lives for walk in life.heap.walks)


def to_document(heaps: Sequence[Heap]) -> tuple[dict[str, Any], list[Row]]:
    """Returns the heaps as JSON data, and their origins, which the caller stores as it does rows."""
    texts, paths, origins, others = (defaultdict[Any, int](count().__next__) for _ in range(4))
    origins[None]  # takes index 0, which then stands for a holder without an origin
    tables = {"path": paths, "type": texts, "also": paths, "origin": origins, "others": others}

    def column(holders: Sequence[Holder], name: str) -> list[int]:
        values = map(attrgetter(name), holders)
        return list(map(tables[name].__getitem__, values) if name in tables else values)

    def stored(walk: Walk) -> list[Any]:
        columns = [column(walk.holders, name) for name in Holder._fields] if walk.holders else []
        clues = [[clue.to_json() for clue in walk.clues]] if walk.clues else []
        return [*(columns if name == "holders" else getattr(walk, name) for name in _WALK_FIELDS), *clues]

    def process(heap: Heap) -> list[Any]:
        return [heap.pid, heap.is_watched, list(map(stored, heap.walks)), heap.family]

    def rounds(series: Series) -> list[Any]:
        return [[[process(life.heap), *life[1:]] for life in series.lives], *series[1:]]

    processes = [process(heap) + ([rounds(heap.series)] if heap.series else []) for heap in heaps]
    sets = [[paths[path] for path in some] for some in others]
    steps = [[texts[step] for step in path] for path in paths]
    document = {"processes": processes, "paths": steps, "others": sets, "texts": list(texts)}
    _check(document)  # so that nothing is written that cannot be read
    return document, list(origins)[1:]


def _fields_of(walk: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(_WALK_FIELDS, walk[: len(_WALK_FIELDS)], strict=True))


def _clues_of(walk: Sequence[Any]) -> tuple[Clue, ...]:
    (clues,) = walk[len(_WALK_FIELDS) :] or [[]]
    return tuple(map(Clue.from_json, layout.checked(clues, {dict})))


def _with_series(processes: Any) -> Iterator[Any]:
    """Yields the first four fields of each process, and the processes of its series, which it checks."""
    for process in layout.checked(processes, {list}):
        yield process[:4]
        if len(process) > 4:
            ((lives, *figures),) = process[4:]
            series = Series((), *layout.counts(figures, len(Series._fields) - 1))
            if not (layout.checked(lives, {list}) and series.stride):
                raise ValueError("a series of walks is empty")
            for heap, first, last in lives:
                if not layout.counts([first, last])[0] <= last < series.rounds:
                    raise ValueError("a process has impossible rounds")
                ages = [_fields_of(walk)["progress"] for walk in heap[2]]
                if ages != sorted(set(ages)):
                    raise ValueError("a process's walks are out of order")
                yield heap


def _check(document: Any) -> None:
    """Checks the types and the limits. It makes no holders, since the profiled process runs it too."""
    layout.checked(document["texts"], {str})
    if max(map(len, map(layout.counts, document["paths"])), default=0) > MAX_STEPS:
        raise ValueError("a holder's path is too long")
    if max(map(len, map(layout.counts, document["others"])), default=0) > MAX_OTHER_PATHS:
        raise ValueError("a holder has too many other paths")
    holders = 0
    for pid, is_watched, walks, family in _with_series(document["processes"]):
        if not layout.checked(walks, {list}):
            raise ValueError("a heap was never walked")
        layout.counts([pid, family])
        layout.checked([is_watched], {bool})
        for fields in map(_fields_of, walks):
            paths, *_ = [layout.counts(column) for column in fields.pop("holders")] or [[]]
            if (holders := holders + len(paths)) > MAX_HOLDERS:
                raise ValueError(f"it has more than {MAX_HOLDERS:,} holders")
            if not all(map(document["paths"].__getitem__, paths)):
                raise ValueError("a holder has no path")
            layout.checked([value for name, value in fields.items() if name.startswith("is_")], {bool})
            layout.counts([value for name, value in fields.items() if not name.startswith("is_")])


def from_document(document: Any, origins: Sequence[Row]) -> tuple[Heap, ...]:
    _check(document)
    texts = document["texts"]
    paths: list[Path] = [tuple(map(texts.__getitem__, path)) for path in document["paths"]]
    others = [tuple(map(paths.__getitem__, some)) for some in document["others"]]
    tables = {"path": paths, "type": texts, "also": paths, "origin": [None, *origins], "others": others}

    def walk(stored: Sequence[Any]) -> Walk:
        fields = _fields_of(stored)
        columns = fields.pop("holders")
        looked_up = (
            map(tables[name].__getitem__, column) if name in tables else column
            for name, column in zip(Holder._fields if columns else (), columns, strict=True)
        )
        holders = tuple(map(Holder._make, zip(*looked_up, strict=True)))
        return Walk(**fields, holders=holders, clues=_clues_of(stored))

    def heap(pid: int, is_watched: bool, walks: Any, family: int) -> Heap:
        return Heap(pid, is_watched, tuple(map(walk, walks)), family)

    def series(lives: Any, *figures: int) -> Series:
        return Series(tuple(Life(heap(*process), *rounds) for process, *rounds in lives), *figures)

    return tuple(
        heap(*process[:4])._replace(series=series(*process[4]) if process[4:] else None)
        for process in document["processes"]
    )
