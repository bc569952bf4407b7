"""Sums that only rise, in no more samples than pprof back ends take.

A scraper subtracts each sample from the same one in its last reply, so a sample can never be merged or moved.
Detail is given up as a row enters instead: the fuller the table, the less of it a new sample keeps.
"""

from collections.abc import Iterable, Iterator, Sequence

from ..reports.exports import pprof
from ..reports.formatting import frame_name, printable
from ..runtime.merge.reducing import reduced_rows
from ..runtime.profile import Place, Row
from .dump_growth import sample_of

#: How full the table may get with a new sample that is whole, that has a site and labels, or only a site.
#: After that a row keeps only its kind, and there are few of those. Lighter rows leave room for later ones.
#: The key is the least share that a row has of the bytes or the objects that it comes with.
_ROOMS = {0.02: (0.93, 0.95, 0.97), 0.001: (0.8, 0.83, 0.85), 0: (0.6, 0.7, 0.75)}
_ROOMS_FOR_IMPORTS = (0.3, 0.4, 0.4)
#: The most bytes that pprof takes for each of these, apart from text. A place has its function's too.
_SAMPLE_BYTES, _FRAME_BYTES, _LABEL_BYTES, _PLACE_BYTES, _TEXT_BYTES = 50, 3, 10, 64, 4

#: A row without figures, and whether its sums are estimates.
_Key = tuple[Row, bool]


def _forms_of(row: Row) -> Iterator[Row]:
    """Yields the samples that a row may go to, with less detail each time."""
    yield row
    for sites, keeps_labels in ((1, True), (1, False), (0, False)):
        yield reduced_rows([row], 0, sites, stack_depth=2, keeps_labels=keeps_labels)[0]


class LastingSamples:
    def __init__(self, ranks_imports: bool) -> None:
        """Unless it `ranks_imports`, their rows are the first to lose detail."""
        self._ranks_imports = ranks_imports
        #: Objects and bytes. Estimates have fractions, which add up over time.
        self._sums: dict[_Key, list[float]] = {}
        #: Each place once, so that samples from different profiles share them.
        self._places: dict[Place, Place] = {}
        self._texts: set[str] = set()
        self._size = 0
        self.has_lost_detail = False

    def add(self, rows: Iterable[Row], scale: float | None = None) -> None:
        """Adds the rows' objects and bytes. With a `scale`, it adds so many times those, as estimates."""
        for key, row in self._entered([row for row in rows if row.objects or row.bytes], scale is not None):
            sums = self._sums[key]
            sums[0] += row.objects * (1 if scale is None else scale)
            sums[1] += row.bytes * (1 if scale is None else scale)

    def rows(self, alive: Iterable[Row]) -> Iterator[Row]:
        """Yields the sums, and then the live figures of `alive`, under the same samples."""
        live = [
            row._replace(count=row.live_count, bytes=row.live_bytes)
            for row in alive
            if row.live_count or row.live_bytes
        ]
        for (sample, _), row in self._entered(live, is_estimate=False):
            yield sample._replace(live_count=row.count, live_bytes=row.bytes)
        for (sample, is_estimate), (count, size) in self._sums.items():
            mark = (("estimated", "true"),) if is_estimate and not sample.estimated else ()
            yield sample._replace(labels=(*mark, *sample.labels), count=int(count), bytes=int(size))

    def _entered(self, rows: Sequence[Row], is_estimate: bool) -> Iterator[tuple[_Key, Row]]:
        """Yields each row with its sample. The heaviest choose first."""
        objects, size = sum(row.objects for row in rows) or 1, sum(row.bytes for row in rows) or 1

        def weight(row: Row) -> float:
            return max(row.objects / objects, row.bytes / size)

        for row in sorted(rows, key=weight, reverse=True):
            rooms = next(rooms for least, rooms in _ROOMS.items() if weight(row) >= least)
            rooms = _ROOMS_FOR_IMPORTS if row.importing and not self._ranks_imports else rooms
            for sample, room in zip(_forms_of(sample_of(row)), (*rooms, float("inf")), strict=True):
                if (sample, is_estimate) in self._sums or self._admit(sample, is_estimate, room):
                    yield (sample, is_estimate), row
                    break
                self.has_lost_detail = True

    def _admit(self, sample: Row, is_estimate: bool, room: float) -> bool:
        """Adds a new sample, unless that would make the table fuller than `room`."""
        if len(self._sums) >= room * pprof.MAX_SAMPLES:
            return False
        frames = (*sample.callees, sample.place, *sample.stack)
        labels = [*pprof.labels_of(sample), ("label_estimated", "true")]
        places = {place for place in frames if place not in self._places}
        texts = {text for pair in labels for text in pair}
        texts = texts.union(*((frame_name(place), place.file) for place in places)) - self._texts
        size = _SAMPLE_BYTES + _FRAME_BYTES * len(frames) + _LABEL_BYTES * len(labels)
        size += _PLACE_BYTES * len(places) + sum(_TEXT_BYTES + len(printable(t).encode()) for t in texts)
        if self._size + size > room * pprof.MAX_BYTES:
            return False
        self._size += size
        self._texts |= texts
        self._places.update(zip(places, places, strict=True))
        shared = self._places.__getitem__
        stack, callees = tuple(map(shared, sample.stack)), tuple(map(shared, sample.callees))
        self._sums[sample._replace(stack=stack, callees=callees), is_estimate] = [0, 0]
        return True
