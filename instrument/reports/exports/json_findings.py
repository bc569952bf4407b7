"""The keys of JSON that hold an explanation, and what became of its findings in another profile."""

from collections.abc import Sequence
from typing import Any

from ...analysis.finding_changes import FindingChanges, Unmatched, saving_of
from ...runtime.profile import Explanation, Finding, Place

Fields = dict[str, Any]


def _place_fields(place: Place | None) -> Fields:
    return {"file": (place.file or None) if place else None, "line": (place.line or None) if place else None}


def _finding_fields(finding: Finding) -> Fields:
    return {
        "kind": finding.kind,
        "saving": finding.saving,
        "estimated": finding.estimated,
        "holder": finding.holder or None,
        **_place_fields(finding.place),
        "text": finding.text,
        "subject": finding.subject,
        "evidence": finding.evidence,
        "change": finding.change,
    }


def of_explanation(explanation: Explanation) -> Fields:
    rest = [
        {"bytes": one.bytes, "estimated": one.estimated, "name": one.name, **_place_fields(one.place)}
        for one in explanation.rest
    ]
    return {
        "findings": list(map(_finding_fields, explanation.findings)),
        "explanation": {
            "opening": explanation.opening,
            "footprint": explanation.footprint,
            "rest": rest,
            "checked": explanation.checked,
            "left_out": explanation.left_out,
        },
    }


def of_changes(changes: FindingChanges) -> Fields:
    def with_reasons(unmatched: Sequence[Unmatched]) -> list[Fields]:
        return [_finding_fields(one) | {"unseen_because": reason or None} for one, reason in unmatched]

    remaining = [
        {
            "kind": new[0].kind,
            "subject": ", ".join(one.subject for one in new),
            "old_saving": saving_of(old),
            "new_saving": saving_of(new),
            "old": list(map(_finding_fields, old)),
            "new": list(map(_finding_fields, new)),
        }
        for old, new in changes.remaining
    ]
    findings = {
        "old_footprint": changes.footprints[0],
        "new_footprint": changes.footprints[1],
        "saved": changes.saved,
        "predicted": changes.predicted,
        "went": list(map(_finding_fields, changes.went)),
        "remaining": remaining,
        "unchecked": with_reasons(changes.unchecked),
        "new": with_reasons(changes.new),
    }
    return {"findings": findings}
