"""Formats that are a table of rows: JSON, CSV and Markdown."""

import csv
import io
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from ..reports import leaks
from ..reports.collector import percentiles
from ..reports.selection import holder_filter, is_filtered
from ..reports.view import View
from ..runtime.model.by_process import Share, shares
from ..runtime.model.caveats import caveats, is_incomplete, sentence
from ..runtime.model.grouping import kind_of
from ..runtime.model.holders import Holder
from ..runtime.model.memory import Memory
from ..runtime.model.naming import labels_text, location, printable
from ..runtime.model.parts import is_whole
from ..runtime.model.per_request import costs
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from ..runtime.model.stacks import OncePerStack
from ..runtime.model.statistics import entered_keys
from ..runtime.model.summary import summary
from . import holders, preamble, sums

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


def _place_fields(profile: Profile) -> Callable[[Place], dict[str, Any]]:
    @cache
    def fields(place: Place) -> dict[str, Any]:
        return {**{key: getattr(place, key) for key in _PLACE_KEYS}, "source": profile.expression(place)}

    return fields


def _memory_fields(record: Memory) -> dict[str, Any]:
    balances = {"peak": record.peak, "end": record.end}
    return record._asdict() | {name: {"resident": b.resident, **b._asdict()} for name, b in balances.items()}


def _gc_fields(profile: Profile) -> list[dict[str, Any]]:
    return [
        pauses._asdict() | dict(zip(("p50_ns", "p99_ns"), percentiles(profile, generation), strict=True))
        for generation, pauses in enumerate(profile.pauses)
    ]


def _has_totals(profile: Profile, view: View) -> bool:
    """A filter cannot be applied to a process of which the sum has only an outline."""
    return not is_filtered(view) or all(map(is_whole, profile.parts))


def _process_fields(share: Share) -> dict[str, Any]:
    own = share.profile
    return {
        "pid": own.pid or None,
        **{
            key: getattr(own, key)
            for key in ("host", "command", "processes", "elapsed", "total_bytes", "total_count")
        },
        "live_bytes": sum(row.live_bytes for row in own.rows if not row.estimated),
        "resident": share.resident or None,
        "gc": _gc_fields(own),
    }


def _walked_fields(profile: Profile, view: View) -> dict[str, Any]:
    fields = _place_fields(profile)

    def origin_fields(holder: Holder) -> dict[str, Any] | None:
        if not (row := holder.origin):
            return None
        details = {key: getattr(row, key) for key in ("via", "package", "importing", "thread", "library")}
        return {
            **fields(row.place),
            **details,
            "labels": dict(row.labels),
            "stack": list(map(fields, row.stack)),
        }

    def holder_fields(holder: Holder) -> dict[str, Any]:
        return {
            "holder": holder.name,
            **{key: getattr(holder, key) for key in ("path", "type", "count", "bytes", "estimated")},
            "retained_by_step": [holder.is_retained_by(steps + 1) for steps in range(len(holder.path))],
            "also": "".join(holder.also) or None,
            "origin": origin_fields(holder),
        }

    if view.section == "leaks":
        report = leaks.Report(profile, holder_filter(view), is_filtered(view))
        return {"leaks": report.to_document(origin_fields, view.top)}
    listed = holders.selected(profile, view)[: view.top or None]
    return {"holders": list(map(holder_fields, listed))} if profile.heaps else {}


def to_json(profile: Profile, view: View) -> str:
    fields, keys = _place_fields(profile), kind_of(profile).columns + kind_of(profile).last_columns
    place_text = cache(lambda place: json.dumps(fields(place)))
    # With --by, --top is of the groups. The rows stay whole.
    listed = sums.in_order(profile, view)[: None if view.by else view.top or None]

    def row_fields(row: Row) -> dict[str, Any]:
        return {**fields(row.place), **{key: getattr(row, key) for key in keys}, "labels": dict(row.labels)}

    header = {
        "version": JSON_VERSION,
        **{key: getattr(profile, key) for key in ("kind", "command", "python", "elapsed", "processes")},
        "total_bytes": profile.total_bytes,
        "estimated_bytes": profile.estimated_bytes,
        "total_count": profile.total_count,
        "incomplete": is_incomplete(profile.notes),
        "not_measured": profile.not_measured,
        "notes": [note._asdict() for note in profile.notes],
        "gc": _gc_fields(profile),
        "host": profile.host,
        "cumulative": profile.is_cumulative,
        "by_process": [_process_fields(share) for share in shares(profile)]
        if _has_totals(profile, view)
        else None,
        "per_request": [
            {"key": key, "value": value, **cost.to_document()}
            for key in entered_keys(profile.statistics) * (view.measure == "allocated")
            for value, cost in costs(profile, key, view.imports).items()
        ],
        "memory": list(map(_memory_fields, profile.memory)),
        "filters": view.filters,
        "rows_left_out": len(profile.rows) - len(listed),
        **_walked_fields(profile, view),
    }
    if view.by:
        header["groups"] = [{"group": name, **row_fields(row)} for name, row in sums.groups(profile, view)]

    def row_text(row: Row) -> str:
        own = row_fields(row)
        own.update(
            {name: series for name, series in (("timeline", row.timeline), ("heap", row.heap)) if series}
        )
        stack, callees = (", ".join(map(place_text, places)) for places in (row.stack, row.callees))
        return f'{json.dumps(own)[:-1]}, "stack": [{stack}], "callees": [{callees}]}}'

    rows = ",\n".join(map(row_text, listed))
    return f'{json.dumps(header)[:-1]}, "rows": [\n{rows}\n]}}\n'


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts with one of these, unless a quote comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _holders_to_csv(profile: Profile, view: View) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(
        ["holder", "type", "count", "bytes", "estimated", "also", "function", "file", "line", "labels"]
    )
    for holder in holders.selected(profile, view)[: view.top or None]:
        row = holder.origin
        made = (row.place.name, row.file, row.line, labels_text(row)) if row else ("",) * 4
        own = (holder.name, holder.type, holder.count, holder.bytes, holder.estimated, "".join(holder.also))
        writer.writerow(map(_cell, (*own, *made)))
    return stream.getvalue()


def to_csv(profile: Profile, view: View) -> str:
    if view.section == "holders":
        return _holders_to_csv(profile, view)
    fields, keys = _place_fields(profile), kind_of(profile).columns
    place_cells = cache(lambda place: [_cell(value) for value in fields(place).values()])
    caller = cache(lambda place: f"{place.name} {location(place)}")
    callers = OncePerStack(lambda stack: " < ".join(map(caller, stack)))
    stream = io.StringIO()
    writer = csv.writer(stream)
    last_keys = kind_of(profile).last_columns
    writer.writerow(
        [*_PLACE_KEYS, "source", *keys, "labels", "stack", *last_keys, *["group"] * bool(view.by)]
    )
    named = sums.groups(profile, view) if view.by else [("", row) for row in sums.in_order(profile, view)]
    for name, row in named[: view.top or None]:
        own = (*(getattr(row, key) for key in keys), labels_text(row), callers(row.stack))
        last = (*(getattr(row, key) for key in last_keys), *[name] * bool(view.by))
        writer.writerow([*place_cells(row.place), *map(_cell, own), *map(_cell, last)])
    return stream.getvalue()


def to_markdown(profile: Profile, view: View) -> str:
    heading, *lines = (
        holders.summary(profile, view)
        if view.section == "holders"
        else summary(profile, view.by, view.sort, view.top, view.imports)
    )
    escape = cache(lambda text: re.sub(r"[\\`*_\[\]<>|&~$!#:@]", r"\\\g<0>", text))
    table = [
        heading,
        ["--:"] * 3 + ["---"] * (len(heading) - 3),
        *([*line[:3], *map(escape, line[3:])] for line in lines),
    ]
    said = [] if view.notes else caveats(profile.notes)
    said += (sentence(n) for n in profile.notes if view.notes or (n.is_urgent and not n.is_incomplete))
    said += (*preamble.filters(view), *preamble.balance(profile, view))
    # A colon that ends a word starts no emoji or link, and scripts search for "Incomplete:".
    alerts = "".join("> " + escape(text).replace("\\: ", ": ") + "\n\n" for text in said)
    return alerts + "".join(f"| {' | '.join(line)} |\n" for line in table)
