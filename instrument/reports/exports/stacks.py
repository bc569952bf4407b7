"""Formats that are a list of weighted stacks, outermost frame first and the type as the leaf."""

import json
import re
from collections import Counter
from functools import cache

from ...analysis.grouping import grouped, metric_of
from ...analysis.view import View
from ...runtime.profile import Place, Profile, Row
from ...runtime.profile.stacks import by_stack
from ..caveats import headlines
from ..formatting import frame_name, printable, type_frame
from . import preamble


def _weights(profile: Profile, view: View) -> dict[tuple[Place, ...], int]:
    """Returns the weight of each stack. Frames are functions, or with --by site lines, and then the type."""
    weights, metric = Counter[tuple[Place, ...]](), metric_of(profile)

    @cache
    def whole(place: Place) -> Place:
        line = place.line if view.by == "site" else place.first_line
        return place._replace(first_line=line).whole_function()

    def leaves(row: Row) -> tuple[Place, ...]:
        has_type = row.type and (view.by != "function" or row.estimated)  # only the type can mark an estimate
        return (whole(row.place), type_frame(row)) if has_type else (whole(row.place),)

    for stack, rows in by_stack(profile.rows):
        callers = tuple(map(whole, reversed(stack)))
        for group in grouped(rows, leaves, metric):
            weights[callers + group.key] += group.weight
    return {frames: weight for frames, weight in weights.items() if weight > 0}


def to_collapsed(profile: Profile, view: View) -> str:
    @cache
    def name(place: Place) -> str:
        # The format has no escapes, and readers give a meaning to a final number or `_[x]`.
        return re.sub(r"(\s[\d.]+|_\[\w\])$", r"\1_", frame_name(place).replace(";", ":"))

    weights = _weights(profile, view)
    return "".join(f"{';'.join(map(name, frames))} {weight}\n" for frames, weight in weights.items())


def _speedscope_frame(place: Place) -> dict[str, object]:
    where = {"file": printable(place.file), "line": place.line, "col": place.first_column}
    return {"name": printable(place.name), **(where if place.file else {})}


def to_speedscope(profile: Profile, view: View) -> str:
    weights = _weights(profile, view)
    numbers: dict[Place, int] = {}
    samples = [[numbers.setdefault(place, len(numbers)) for place in frames] for frames in weights]
    # The name is all that speedscope shows beside the frames.
    said = headlines(profile.notes, "`aprof report --notes`")
    name = " ".join([*said, printable(profile.command) or "aprof", *preamble.filters(view)])
    sampled = {
        "type": "sampled",
        "name": name,
        "unit": metric_of(profile).weighs.unit,
        "startValue": 0,
        "endValue": sum(weights.values()),
        "samples": samples,
        "weights": list(weights.values()),
    }
    head = {"$schema": "https://www.speedscope.app/file-format-schema.json", "name": name}
    shared = {"frames": list(map(_speedscope_frame, numbers))}
    return json.dumps({**head, "exporter": "aprof", "shared": shared, "profiles": [sampled]})
