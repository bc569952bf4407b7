"""The format that is one table: CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import cache

from ...analysis.grouping import kind_of
from ...analysis.holders import selected_holders
from ...analysis.names import labels_text
from ...analysis.view import View
from ...runtime.profile import OncePerStack, Profile
from ..formatting import location, printable
from .arranging import groups, in_order
from .json_document import PLACE_KEYS, place_fields


def _cell(value: object) -> object:
    """Puts a quote before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _holder_lines(profile: Profile, view: View) -> Iterator[Iterable[object]]:
    yield "holder", "type", "count", "bytes", "estimated", "also", "function", "file", "line", "labels"
    for holder in selected_holders(profile, view)[: view.top or None]:
        row = holder.origin
        made = (row.place.name, row.file, row.line, labels_text(row)) if row else ("",) * 4
        own = (holder.name, holder.type, holder.count, holder.bytes, holder.estimated, "".join(holder.also))
        yield map(_cell, (*own, *made))


def _row_lines(profile: Profile, view: View) -> Iterator[Iterable[object]]:
    fields, keys, last_keys = place_fields(profile), kind_of(profile).columns, kind_of(profile).last_columns
    place_cells = cache(lambda place: [_cell(value) for value in fields(place).values()])
    caller = cache(lambda place: f"{place.name} {location(place)}")
    callers = OncePerStack(lambda stack: " < ".join(map(caller, stack)))
    yield *PLACE_KEYS, "source", *keys, "labels", "stack", *last_keys, *(["group"] if view.by else [])
    named = groups(profile, view) if view.by else [("", row) for row in in_order(profile, view)]
    for name, row in named[: view.top or None]:
        own = (*(getattr(row, key) for key in keys), labels_text(row), callers(row.stack))
        last = (*(getattr(row, key) for key in last_keys), *([name] if view.by else []))
        yield *place_cells(row.place), *map(_cell, own), *map(_cell, last)


def to_csv(profile: Profile, view: View) -> str:
    stream = io.StringIO()
    csv.writer(stream).writerows((_holder_lines if view.section == "holders" else _row_lines)(profile, view))
    return stream.getvalue()
