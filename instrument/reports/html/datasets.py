"""Rows as the page reads them: in columns, with a path each, and a name in each way of grouping them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from ...analysis.call_paths import ROOT, CallPaths
from ...analysis.compare import compare
from ...analysis.dimensions import DIMENSIONS, Dimension, dimension
from ...analysis.frames import Frames
from ...analysis.grouping import total
from ...analysis.holders import as_rows
from ...analysis.sites import site_key
from ...analysis.timeline import bucket_of
from ...runtime.profile import Holder, Place, Profile, Row
from ...runtime.profile.rows import COUNTERS, PEAK_FIELDS
from ..formatting import printable
from .places import Places

#: The counters that the page has in another form, or does not need.
_LEFT_OUT = ("count", "live_count", "untouched_bytes", *PEAK_FIELDS)
#: The page's columns of figures. Each count of a row goes to either objects or blocks, as in the text report.
_VALUES: dict[str, Callable[[Row], int]] = {
    **{name: attrgetter(name) for name in COUNTERS if name not in _LEFT_OUT},
    "peak_bytes": attrgetter("peak_resident"),
    "objects": attrgetter("objects"),
    "live_objects": attrgetter("live_objects"),
    "peak_objects": lambda row: row.peak_resident_count if row.counts_objects else 0,
    "blocks": lambda row: 0 if row.counts_objects or row.estimated else row.count,
    "live_blocks": lambda row: 0 if row.counts_objects or row.estimated else row.live_count,
    "peak_blocks": lambda row: 0 if row.counts_objects or row.estimated else row.peak_resident_count,
}


class Located(NamedTuple):
    """A row's site, and the path to it with all frames and with those of libraries folded."""

    site: int
    path: int
    folded_path: int


def _dimension(by: str, title: str, names: Iterable[object]) -> dict[str, Any]:
    numbers: dict[str, int] = {}
    index = [numbers.setdefault(str(name), len(numbers)) for name in names]
    shown = list(map(printable, numbers))
    return {"id": printable(by), "title": printable(title), "names": shown, "index": index}


def _dimensions(rows: Sequence[Row]) -> dict[str, Dimension]:
    """Returns the values of --by that mean something for these rows. The page groups by place itself."""
    keys = sorted({key for labels in {row.labels for row in rows} for key, _ in labels})
    unrecorded = {by for by in ("type", "process", "thread") if not any(getattr(row, by) for row in rows)}
    unrecorded |= set() if len(keys) > 1 else {"label"}
    found = {by: one for by, one in DIMENSIONS.items() if not one.is_place and by not in unrecorded}
    return found | {f"label:{key}": dimension(f"label:{key}")._replace(title=key) for key in keys}


def _locator(
    places: Places, paths: CallPaths[int], profile: Profile, with_text: bool | None = None
) -> Callable[[Row], Located]:
    """Returns a function that finds a row's site and paths.

    `with_text` is given only for a difference, and is whether both sides have source to match sites by.
    """
    frames, text_of = Frames(profile), site_key(profile, bool(with_text))

    @cache
    def site(place: Place) -> int:
        text = None if with_text is None or place.pc is None else text_of(Row(place)).expression
        return places.site(place, profile, frames, text)

    caller = site if with_text is None else cache(lambda place: site(place.whole_function()))
    whole, folded = (paths.finder(frames, is_folded, site, caller) for is_folded in (False, True))
    return lambda row: Located(site(row.place), whole(row)[1], folded(row)[1])


def _dataset(
    paths: CallPaths[int],
    rows: Sequence[Row],
    located: Sequence[Located],
    holder_names: Sequence[str] = (),
    values: Mapping[str, list[int]] | None = None,
) -> dict[str, Any]:
    """`holder_names` is a further way to group the rows, and `values` replaces their own figures."""
    values = values or {name: list(map(value, rows)) for name, value in _VALUES.items()}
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
            "sampled": [int(row.sampled) for row in rows],
        },
        "values": {name: column for name, column in values.items() if any(column)},
        "dimensions": [
            *(_dimension(by, one.title, map(one.key, rows)) for by, one in _dimensions(rows).items()),
            *([_dimension("holder", "Holder", holder_names)] if any(holder_names) else []),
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
    places: Places, profile: Profile, rows: Sequence[Row], extent: tuple[int, int] | None
) -> dict[str, Any]:
    """`extent` is that of the timeline, if there is one."""
    paths = CallPaths[int]()
    document = _dataset(paths, rows, list(map(_locator(places, paths, profile), rows)))
    return document | ({"series": _series(profile, rows, *extent)} if extent else {})


def of_holders(
    places: Places, profile: Profile, groups: Iterable[tuple[str, Sequence[Holder], str | None]]
) -> dict[str, Any]:
    """Takes groups of holders, each with its name and its process.

    A holder's path is that of references, and then the line that made its objects.
    """
    paths, frames = CallPaths[int](), Frames(profile)
    site = cache(lambda place: places.site(place, profile, frames))

    @cache
    def path_of(steps: tuple[str, ...]) -> int:
        return paths.child(path_of(steps[:-1]), places.step(steps)) if steps else ROOT

    rows, located, names = [], [], []
    for name, held, process in groups:
        for holder, row in zip(held, as_rows(held, process), strict=True):
            path = path_of(holder.path)
            path = paths.child(path, site(row.place)) if holder.origin else path
            rows.append(row)
            located.append(Located(site(row.place), path, path))
            names.append(name)
    return _dataset(paths, rows, located, names)


def of_difference(places: Places, old: Profile, new: Profile, fields: Sequence[str]) -> dict[str, Any]:
    """Each field's column holds its change, and `now` holds the new value of the first field."""
    paths, keys = CallPaths[int](), [one.key for one in _dimensions(old.rows + new.rows).values()]

    def key_in(profile: Profile) -> Callable[[Row], tuple[Any, ...]]:
        locate = _locator(places, paths, profile, bool(old.sources and new.sources))
        return lambda row: (locate(row), row.importing, row.estimated, *(key(row) for key in keys))

    changes = compare(old.rows, new.rows, key_in(new), key_in(old))
    values = {field: [change.growth(field) for change in changes] for field in fields}
    values["now"] = [total(change.new, fields[0]) for change in changes]
    rows, located = [one.example for one in changes], [one.key[0] for one in changes]
    return _dataset(paths, rows, located, values=values)
