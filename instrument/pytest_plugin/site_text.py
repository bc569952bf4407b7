"""How a failure or a summary names the places that allocated."""

from collections.abc import Iterable

from ..analysis.dimensions import DIMENSIONS
from ..analysis.grouping import grouped
from ..analysis.names import type_name
from ..reports.fitting import cut
from ..reports.formatting import location, printable
from ..runtime.profile import ALLOCATED, Place, Profile, Row

#: A failure stays short: a few sites, each on about one line.
_MOST_SITES, _MOST_CHARACTERS = 5, 60


def source_of(place: Place) -> str:
    return cut(Profile((Row(place),)).with_sources().expression(place), _MOST_CHARACTERS)


def top_allocators(rows: Iterable[Row], sort: str = "bytes") -> list[str]:
    """Returns a line for each of the heaviest sites."""
    return [
        printable(
            f"{site.weight:>12,} bytes {site.total('count'):>9,} x {type_name(row)}  {row.function}  "
            f"{location(row.place)}  {source_of(row.place)}"
        )
        for site in grouped(rows, DIMENSIONS["site"].key, ALLOCATED, sort)[:_MOST_SITES]
        for row in site.rows[:1]
    ]
