"""One offline HTML page: a flame graph, a sortable table, source, and the timeline."""

import base64
import json
import os
import re
import zlib
from functools import cache
from typing import Any

from ...reports.lifetimes import resident_buckets, timeline_buckets, timeline_extent
from ...reports.selection import is_filtered
from ...reports.text import heading
from ...reports.view import View
from ...runtime.model import balances
from ...runtime.model.caveats import caveats, sentence
from ...runtime.model.grouping import grouped, has_estimate, kind_of, metric_of
from ...runtime.model.naming import location, printable, span, type_name
from ...runtime.model.profile import Profile
from ...runtime.model.rows import Place
from ...runtime.model.stacks import OncePerStack, Stack

TIMELINE_POINTS = 240


def _asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as stream:
        return stream.read()


def _timeline(profile: Profile) -> dict[str, Any] | None:
    if not profile.timeline_step_ns:
        return None
    count, end = timeline_extent(profile, TIMELINE_POINTS)
    allocated, alive = timeline_buckets(profile, profile.rows, count, end)
    return {
        "seconds": (end - profile.started_ns) / 1e9,
        "allocated": allocated,
        "live": alive,
        "resident": resident_buckets(profile, count, end),
        "isEstimate": has_estimate(profile.rows),
    }


def _balance(profile: Profile, view: View) -> list[str]:
    """That of the peak, unless the page is about the end."""
    measure = "live" if view.measure == "live" else "peak"
    return balances.sentences(profile, measure, is_filtered(view)) if kind_of(profile).has_lifetimes else []


def _document(profile: Profile, view: View) -> dict[str, Any]:
    metric = metric_of(profile)
    numbers: dict[Place, int] = {}
    stacks: dict[tuple[int, int], int] = {}  # (place, the caller's entry or -1): stacks share their callers
    rows = []
    types: dict[str, int] = {}
    whole = cache(Place.whole_function)  # a flame graph needs no more

    @OncePerStack
    def entry_of(stack: Stack) -> int:
        entry = -1
        for caller in map(whole, reversed(stack)):
            entry = stacks.setdefault((numbers.setdefault(caller, len(numbers)), entry), len(stacks))
        return entry

    for group in grouped(
        profile.rows, lambda row: (row.place, type_name(row), entry_of(row.stack), row.importing), metric
    ):
        place, kind, entry, importing = group.key
        values = group.weight, group.tally, group.total("live_bytes"), group.total("live_objects")
        indexes = numbers.setdefault(place, len(numbers)), entry
        rows.append(
            [
                *indexes,
                types.setdefault(kind, len(types)),
                int(importing),
                int(group.rows[0].estimated),
                *values,
            ]
        )

    def name_of(place: Place) -> str:
        is_step = profile.kind == "holders" and not place.file
        return place.module + place.function if is_step else place.name

    files = {file: index for index, file in enumerate(profile.sources)}
    return {
        "heading": printable(heading(profile, view)),
        "titles": [metric.weighs.title, metric.tallies.title],
        "isTime": not metric.is_memory,
        "hasLive": kind_of(profile).has_lifetimes and view.measure == "allocated",
        "imports": view.imports,
        "alerts": [
            *caveats(profile.notes, "the end of this page"),
            *(sentence(note) for note in profile.notes if note.is_urgent and not note.is_incomplete),
        ],
        "balance": _balance(profile, view),
        "notes": list(map(sentence, profile.notes)),
        "rows": rows,
        "types": list(map(printable, types)),
        "stacks": list(stacks),
        "places": [
            [
                *map(
                    printable, (place.function, name_of(place), location(place.whole_function()), span(place))
                ),
                files[place.file] if profile.source_of(place) else -1,
                *place[5:9],
            ]
            for place in numbers
        ],
        "sources": [[printable(file), source.lines] for file, source in profile.sources.items()],
        "timeline": _timeline(profile),
    }


def render(profile: Profile, view: View) -> str:
    # In base64 the data cannot close its script element. The page shows it only as text nodes.
    text = json.dumps(_document(profile, view), separators=(",", ":"))
    data = base64.b64encode(zlib.compress(text.encode())).decode()
    return re.sub(
        r"\{\{([\w.-]+)\}\}",
        lambda found: data if found[1] == "data" else _asset(found[1]),
        _asset("page.html"),
    )
