"""Rows as the page reads them: in columns, with a path each, and a name in each way of grouping them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from ...reports.call_paths import ROOT, CallPaths
from ...reports.diff import site_key
from ...reports.frames import Frames
from ...reports.selection import as_rows
from ...reports.timeline import bucket_of
from ...runtime.model.holders import Holder
from ...runtime.model.naming import grouping_by_name, printable
from ...runtime.model.profile import Profile
from ...runtime.model.rows import Place, Row
from .places import Places

#: The page's columns of figures. Blocks are counted apart from objects, as in the text report.
_VALUES: dict[str, Callable[[Row], int]] = {
    **{
        name: attrgetter(name)
        for name in (
            "bytes", "objects", "live_bytes", "live_objects", "peak_bytes", "survived", "collected",
            "collected_bytes", "samples", "calls", "nanoseconds",
        )
    },
    "peak_objects": lambda row: row.peak_count * row.counts_objects,
    "blocks": lambda row: row.count * (not row.counts_objects and not row.estimated),
    "live_blocks": lambda row: row.live_count * (not row.counts_objects and not row.estimated),
    "peak_blocks": lambda row: row.peak_count * (not row.counts_objects and not row.estimated),
}  # fmt: skip


class Located(NamedTuple):
    """A row's site, and the path to it with all frames and with those of libraries folded."""

    site: int
    path: int
    folded_path: int


def _dimension(by: str, title: str, names: Iterable[str]) -> dict[str, Any]:
    numbers: dict[str, int] = {}
    index = [numbers.setdefault(name, len(numbers)) for name in names]
    return {
        "id": printable(by),
        "title": printable(title),
        "names": list(map(printable, numbers)),
        "index": index,
    }


def groupings(rows: Sequence[Row]) -> dict[str, tuple[str, Callable[[Row], str]]]:
    """The values of --by that mean something for these rows, each with its title and its key."""
    keys = sorted({key for labels in {row.labels for row in rows} for key, _ in labels})
    wanted = [
        *["type"] * any(row.type for row in rows),
        "package",
        *(f"label:{key}" for key in keys),
        *["label"] * (len(keys) > 1),
        *["thread"] * any(row.thread for row in rows),
    ]
    found = {by: named for by in wanted if (named := grouping_by_name(by))}
    return {by: (by.partition(":")[2] or title, key) for by, (title, key) in found.items()}


class Dataset:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._paths = CallPaths[int]()

    def locator(self, profile: Profile, with_text: bool | None = None) -> Callable[[Row], Located]:
        """For a difference, `with_text` is whether both sides have source, and callers are functions."""
        frames, text_of = Frames(profile), site_key(profile, bool(with_text))

        @cache
        def site(place: Place) -> int:
            text = None if with_text is None or place.pc is None else text_of(Row(place)).expression
            return self._places.site(place, profile, frames, text)

        caller = site if with_text is None else cache(lambda place: site(place.whole_function()))
        whole, folded = (self._paths.finder(frames, is_folded, site, caller) for is_folded in (False, True))
        return lambda row: Located(site(row.place), whole(row)[1], folded(row)[1])

    def holder_locator(self, profile: Profile) -> Callable[[Holder, Row], Located]:
        """A holder's path is that of its references, and then the line that made the objects."""
        frames = Frames(profile)
        site = cache(lambda place: self._places.site(place, profile, frames))

        @cache
        def path_of(steps: tuple[str, ...]) -> int:
            return self._paths.child(path_of(steps[:-1]), self._places.step(steps)) if steps else ROOT

        def located(holder: Holder, row: Row) -> Located:
            path = path_of(holder.path)
            path = self._paths.child(path, site(row.place)) if holder.origin else path
            return Located(site(row.place), path, path)

        return located

    def to_document(
        self,
        rows: Sequence[Row],
        located: Sequence[Located],
        names: Mapping[str, Sequence[str]] | None = None,
        values: Mapping[str, list[int]] | None = None,
    ) -> dict[str, Any]:
        """`names` has further ways to group the rows, and `values` replaces their own figures."""
        values = values or {name: list(map(value, rows)) for name, value in _VALUES.items()}
        paths = self._paths
        return {
            "paths": {
                "parent": paths.parents,
                "site": paths.keys,
                "folded": [len(paths.folded.get(path, ())) for path in range(len(paths.keys))],
            },
            "rows": {
                "site": [one.site for one in located],
                "path": [one.path for one in located],
                "foldedPath": [one.folded_path for one in located],
                "importing": [int(row.importing) for row in rows],
                "estimated": [int(row.estimated) for row in rows],
            },
            "values": {name: column for name, column in values.items() if any(column)},
            "dimensions": [
                *(_dimension(by, title, map(key, rows)) for by, (title, key) in groupings(rows).items()),
                *(_dimension(by, by.capitalize(), given) for by, given in (names or {}).items()),
            ],
        }


def _series(profile: Profile, rows: Sequence[Row], count: int, end: int) -> dict[str, list[int]]:
    """Row n has the points from `start[n]` up to `start[n + 1]`."""
    points = [point for row in rows for point in row.timeline]
    step = cache(lambda at: bucket_of(profile, at, count, end))
    return {
        "start": list(accumulate((len(row.timeline) for row in rows), initial=0)),
        "step": [step(point[0]) for point in points],
        "allocated": [point[1] for point in points],
        "live": [point[2] for point in points],
    }


def of_rows(
    places: Places,
    profile: Profile,
    extent: tuple[int, int] | None,
    names: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """`extent` is that of the timeline, if there is one."""
    dataset = Dataset(places)
    document = dataset.to_document(profile.rows, list(map(dataset.locator(profile), profile.rows)), names)
    return document | ({"series": _series(profile, profile.rows, *extent)} if extent else {})


def of_holders(
    places: Places, profile: Profile, holders: Sequence[Holder], names: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    dataset, rows = Dataset(places), as_rows(holders)
    return dataset.to_document(rows, list(map(dataset.holder_locator(profile), holders, rows)), names)


def of_difference(places: Places, old: Profile, new: Profile, fields: Sequence[str]) -> dict[str, Any]:
    """Each field's column holds its change, and `now` the new value of the first."""
    dataset = Dataset(places)
    keys = [key for _, key in groupings(old.rows + new.rows).values()]
    sums: dict[tuple[Any, ...], tuple[Row, list[int]]] = {}
    # The new side goes first, so that a site which both have is shown where it now is.
    for profile, sign in ((new, 1), (old, -1)):
        locate = dataset.locator(profile, bool(old.sources and new.sources))
        for row in profile.rows:
            identity = locate(row), row.importing, row.estimated, *(key(row) for key in keys)
            figures = sums.setdefault(identity, (row, [0] * (len(fields) + 1)))[1]
            for at, field in enumerate(fields):
                figures[at] += sign * getattr(row, field)
            figures[-1] += getattr(row, fields[0]) * (sign > 0)
    values = {name: [found[at] for _, found in sums.values()] for at, name in enumerate((*fields, "now"))}
    rows = [row for row, _ in sums.values()]
    return dataset.to_document(rows, [identity[0] for identity in sums], values=values)
