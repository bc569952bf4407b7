"""An explanation as the page reads it, with the site and the holder that each of its parts leads to."""

from typing import Any

from ...analysis.frames import Frames
from ...runtime.profile import Explanation, Finding, Path, Place, Profile
from ..explanations import pieces
from ..formatting import printable
from ..sections.explain import rest_title, verdict
from ..sections.holder_words import path_text
from .places import Places

_NONE = -1


def of_explanation(
    places: Places, at_peak: Profile, explanation: Explanation, held: set[Path]
) -> dict[str, Any]:
    """`held` has the paths of the holders that the page shows."""
    frames = Frames(at_peak)
    listed = {path[:steps] for path in held for steps in range(1, len(path) + 1)}

    def site(place: Place | None) -> int:
        return places.site(place, at_peak, frames) if place else _NONE

    def step(path: Path) -> int:
        """Objects that are too small to list count under the longest start of their path that is listed."""
        starts = (path[:steps] for steps in range(len(path), 0, -1))
        return next((places.step(start) for start in starts if start in listed), _NONE)

    def finding_fields(finding: Finding) -> dict[str, Any]:
        return {
            "kind": printable(finding.kind),
            "saving": finding.saving,
            "estimated": finding.estimated,
            "evidence": pieces(finding.evidence),
            "change": pieces(finding.change),
            "holder": printable(path_text(finding.path)),
            "step": step(finding.path),
            "site": site(finding.place),
        }

    return {
        "opening": pieces(explanation.opening),
        "footprint": explanation.footprint,
        "findings": list(map(finding_fields, explanation.findings)),
        "verdict": verdict(explanation),
        "restTitle": rest_title(explanation),
        "rest": [
            {"bytes": size, "estimated": estimated, "name": printable(name), "site": site(place)}
            for size, estimated, name, place in explanation.rest
        ],
        "checked": list(map(pieces, explanation.checked)),
        "leftOut": list(map(pieces, explanation.left_out)),
    }
