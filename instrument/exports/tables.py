"""Formats that are a table of rows: JSON, CSV, Markdown, and the HTML that notebooks display."""

import csv
import html
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from instrument.reports.naming import location, percent, printable, type_name
from instrument.reports.tables import limited
from instrument.reports.transforms import function_of, grouped, metric_of
from instrument.reports.view import View
from runtime.model import Place, Row
from runtime.profile import Profile

JSON_VERSION = 1
_PLACE_KEYS = (
    "function",
    "module",
    "file",
    "first_line",
    "line",
    "column",
    "end_line",
    "end_column",
    "pc",
    "opcode",
)
_ROW_KEYS = {
    "allocations": (
        "type", "kind", "count", "bytes", "live_count", "live_bytes", "peak_count", "peak_bytes", "survived",
        "collected", "via", "importing", "temporary", "thread",
    ),
    "samples": ("kind", "samples", "nanoseconds", "thread"),
    "calls": ("kind", "calls", "nanoseconds", "count", "bytes"),
}  # fmt: skip


def _place_fields(profile: Profile) -> Callable[[Place], dict[str, Any]]:
    @cache
    def fields(place: Place) -> dict[str, Any]:
        return {**{key: getattr(place, key) for key in _PLACE_KEYS}, "source": profile.expression(place)}

    return fields


def _heaviest_first(profile: Profile) -> list[Row]:
    return sorted(profile.rows, key=metric_of(profile).weight, reverse=True)


def to_json(profile: Profile, view: View) -> str:
    fields, keys = _place_fields(profile), _ROW_KEYS[profile.kind]
    place_text = cache(lambda place: json.dumps(fields(place)))
    header = {
        "version": JSON_VERSION,
        **{key: getattr(profile, key) for key in ("kind", "command", "python", "elapsed", "processes")},
        "total_bytes": profile.total_bytes,
        "total_count": profile.total_count,
        "not_measured": profile.not_measured,
        "gc": [pauses._asdict() for pauses in profile.pauses],
    }

    def row_text(row: Row) -> str:
        own = {**fields(row.place), **{key: getattr(row, key) for key in keys}, "labels": dict(row.labels)}
        own.update(
            {name: series for name, series in (("timeline", row.timeline), ("heap", row.heap)) if series}
        )
        return f'{json.dumps(own)[:-1]}, "stack": [{", ".join(map(place_text, row.stack))}]}}'

    rows = ",\n".join(map(row_text, _heaviest_first(profile)))
    return f'{json.dumps(header)[:-1]}, "rows": [\n{rows}\n]}}\n'


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these, unless a quote comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(profile: Profile, view: View) -> str:
    fields, keys = _place_fields(profile), _ROW_KEYS[profile.kind]
    place_cells = cache(lambda place: [_cell(value) for value in fields(place).values()])
    caller = cache(lambda place: f"{place.name} {location(place)}")
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow([*_PLACE_KEYS, "source", *keys, "labels", "stack"])
    for row in _heaviest_first(profile):
        labels = ", ".join(f"{key}={value}" for key, value in row.labels)
        own = (*(getattr(row, key) for key in keys), labels, " < ".join(map(caller, row.stack)))
        writer.writerow([*place_cells(row.place), *map(_cell, own)])
    return stream.getvalue()


def _summary(profile: Profile, view: View) -> Iterator[list[str]]:
    """A heading, then lines whose first three cells are numbers, then the total."""
    metric = metric_of(profile)
    total, tally = (sum(map(value, profile.rows)) for value in (metric.weight, metric.tally))

    def cells(row: Row) -> tuple[str, ...]:
        if row.importing and not view.imports:
            return "(imports)", "", "", ""
        if view.by == "type":
            return "", "", row.type, ""
        place = row.place if view.by == "site" else function_of(row)
        source = profile.expression(place) if view.by == "site" else ""
        return place.name, location(place), "" if view.by == "function" else type_name(row), source

    groups = grouped(profile.rows, cells, metric, view.sort)
    shown = limited(groups, view)
    used = [i for i in range(4) if i == 0 or any(group.key[i] for group in shown)]
    yield [
        "%",
        metric.weight_title,
        metric.tally_title,
        *(("Function", "Where", "Type", "Source")[i] for i in used),
    ]
    for group in shown:
        words = (printable(group.key[i]) for i in used)
        yield [percent(group.weight, total), metric.show(group.weight), f"{group.tally:,}", *words]
    label = "total" if len(shown) == len(groups) else f"total, with {len(groups) - len(shown):,} more lines"
    yield ["", metric.show(total), f"{tally:,}", label, *[""] * (len(used) - 1)]


def to_markdown(profile: Profile, view: View) -> str:
    heading, *lines = _summary(profile, view)
    escape = cache(lambda text: re.sub(r"[\\`*_\[\]<>|&~$!#:@]", r"\\\g<0>", text))
    table = [
        heading,
        ["--:"] * 3 + ["---"] * (len(heading) - 3),
        *([*line[:3], *map(escape, line[3:])] for line in lines),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in table)


def to_html_table(profile: Profile) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ("right" if index < 3 else "left" for index in range(len(cells)))
        parts = (
            f'<{tag} style="text-align:{s}">{html.escape(c)}</{tag}>'
            for s, c in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    heading, *lines = _summary(profile, View())
    body = "".join(line("td", cells) for cells in lines)
    return f"<table><thead>{line('th', heading)}</thead><tbody>{body}</tbody></table>"
