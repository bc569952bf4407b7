"""The opening of `diff` for two explained profiles: what was saved, and what became of each finding."""

from collections.abc import Iterator, Sequence

from ...analysis.finding_changes import FindingChanges, saving_of
from ...runtime.profile import Finding
from ..formatting import counted, location, marked, size_text
from ..writer import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Cell, Line, Size, Word, Writer


def _outcome(changes: FindingChanges) -> str:
    old, new = map(size_text, changes.footprints)
    text = f"The {'peak ' * changes.is_of_peaks}footprint went from {old} to {new}"
    if changes.saved is None:
        return f"{text}, in what was recorded."
    share = f" ({abs(changes.saved) / changes.footprints[0]:.1%})" if changes.footprints[0] else ""
    if changes.saved > 0:
        return f"{text}: {size_text(changes.saved)} saved{share}."
    return f"{text}: {size_text(-changes.saved)} more{share}." if changes.saved else f"{text}: nothing saved."


def _prediction(changes: FindingChanges) -> str:
    if not changes.went:
        has_any = changes.remaining or changes.new or changes.unchecked
        return (
            "" if changes.unchecked else "No finding went." if has_any else "Neither profile has a finding."
        )
    went = f"The {counted(len(changes.went), 'finding').removeprefix('1 ')} that went"
    if saving_of(changes.went) is None:
        return f"{went} predicted less time in pauses, and no saving of memory."
    is_estimate = any(one.estimated for one in changes.went)
    return f"{went} had predicted a saving of {marked(size_text(changes.predicted), is_estimate)}."


def _saving(findings: Sequence[Finding]) -> Cell:
    saving = saving_of(findings)
    return "" if saving is None else Size(saving, any(one.estimated for one in findings))


def _words(fate: str, style: str, findings: Sequence[Finding]) -> list[Word]:
    subject, place = ", ".join(one.subject for one in findings), findings[0].place
    return [(fate, style), (findings[0].kind, TYPE), (subject, NAME), (location(place) if place else "", DIM)]


def _lines(changes: FindingChanges) -> Iterator[Line]:
    for finding in changes.went:
        yield Line([_saving([finding]), ""], _words("Went:", GOOD, [finding]))
    for old, new in changes.remaining:
        yield Line([_saving(old), _saving(new)], _words("Remains:", PLAIN, new))
    for finding, _ in changes.unchecked:
        yield Line([_saving([finding]), "?"], _words("Not checked:", ALERT, [finding]))
    for finding, unseen_because in changes.new:
        fate = "Now seen:" if unseen_because else "New:"
        yield Line(["?" if unseen_because else "", _saving([finding])], _words(fate, ALERT, [finding]))
        yield Line(["", ""], [(finding.text, DIM)], is_prose=True)


def write(out: Writer, changes: FindingChanges) -> None:
    out.paragraph(_outcome(changes), NAME)
    out.paragraph(_prediction(changes), PLAIN)
    if lines := list(_lines(changes)):
        out.table(["Old", "New", "Finding, with what it would save"], lines)
    out.blank()
    for side, unmatched in (("new", changes.unchecked), ("old", changes.new)):
        for reason in dict.fromkeys(one.unseen_because for one in unmatched if one.unseen_because):
            out.paragraph(f"The {side} profile could not have seen what has a ?, since {reason}.", ALERT)
    out.blank()
