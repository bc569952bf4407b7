"""Formats that are a list of weighted stacks, outermost frame first and the type as the leaf."""

import json
import re
from collections import Counter
from functools import cache

from ..reports.view import View
from ..runtime.model.grouping import metric_of
from ..runtime.model.naming import frame_name, printable, type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row

_whole_function = cache(Place.whole_function)


def frames_of(row: Row) -> tuple[Place, ...]:
    """A type is a frame that has no file."""
    functions = map(_whole_function, (*reversed(row.stack), row.place))
    return (*functions, Place(type_name(row))) if row.type else tuple(functions)


def _weights(profile: Profile) -> dict[tuple[Place, ...], int]:
    weights, weight = Counter[tuple[Place, ...]](), metric_of(profile).weight
    for row in profile.rows:
        weights[frames_of(row)] += weight(row)
    return +weights


def to_collapsed(profile: Profile, view: View) -> str:
    @cache
    def name(place: Place) -> str:
        # The format has no escapes, and readers give a meaning to a final number or `_[x]`.
        return re.sub(r"(\s[\d.]+|_\[\w\])$", r"\1_", frame_name(place).replace(";", ":"))

    return "".join(
        f"{';'.join(map(name, frames))} {weight}\n" for frames, weight in _weights(profile).items()
    )


def to_speedscope(profile: Profile, view: View) -> str:
    weights = _weights(profile)
    numbers: dict[Place, int] = {}
    samples = [[numbers.setdefault(place, len(numbers)) for place in frames] for frames in weights]
    frames = [
        {"name": printable(place.name)}
        | (
            {"file": printable(place.file), "line": place.line, "col": place.first_column}
            if place.file
            else {}
        )
        for place in numbers
    ]
    name = printable(profile.command) or "aprof"
    sampled = {
        "type": "sampled",
        "name": name,
        "unit": metric_of(profile).weighs.unit,
        "startValue": 0,
        "endValue": sum(weights.values()),
        "samples": samples,
        "weights": list(weights.values()),
    }
    schema = "https://www.speedscope.app/file-format-schema.json"
    return json.dumps(
        {
            "$schema": schema,
            "name": name,
            "exporter": "aprof",
            "shared": {"frames": frames},
            "profiles": [sampled],
        }
    )
