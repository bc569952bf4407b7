"""The screen of `explain`: how big the program was, what to change, and what fills the rest."""

from collections.abc import Iterator

from ...runtime.profile import Explanation, Finding, Place, Profile
from ..fitting import Name, Snippet, cut
from ..formatting import counted, location, size_text
from ..writer import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Line, Word, Writer
from .holder_words import MAX_EXPRESSION

#: This many findings fit a screen.
_MOST_FINDINGS = 6
NOTHING_TO_CHANGE = "There is nothing to change: no finding would save 1% of that, and 1 MB."
_NO_SAVING = "No change that aprof knows of would save memory here, but this would save time."
_NOTHING_FOUND = "No change was found, but not everything could be checked: see the last lines."


def saving_text(finding: Finding) -> str:
    return "time" if finding.saving is None else "~" * finding.estimated + size_text(finding.saving)


def verdict(explanation: Explanation) -> str:
    """Returns what stands in for the savings, if there are none."""
    if explanation.findings:
        return "" if any(one.saving for one in explanation.findings) else _NO_SAVING
    return _NOTHING_FOUND if explanation.left_out else NOTHING_TO_CHANGE


def rest_title(explanation: Explanation) -> str:
    return "What fills it" if verdict(explanation) else "The rest"


def _place_words(profile: Profile, place: Place | None) -> list[Word]:
    if not place:
        return []
    return [(location(place), NAME), (Snippet(cut(profile.expression(place), MAX_EXPRESSION)), DIM)]


def _finding_lines(profile: Profile, finding: Finding) -> Iterator[Line]:
    yield Line([saving_text(finding)], [(finding.evidence, PLAIN)], NAME, is_prose=True)
    yield Line([""], [(finding.change, GOOD)], is_prose=True)
    if words := _place_words(profile, finding.place):
        yield Line([""], words)


def write(out: Writer, profile: Profile, explanation: Explanation) -> None:
    out.paragraph(explanation.opening, NAME)
    if text := verdict(explanation):
        out.blank()
        out.paragraph(text, GOOD)
    shown, hidden = explanation.findings[:_MOST_FINDINGS], explanation.findings[_MOST_FINDINGS:]
    if lines := [line for finding in shown for line in _finding_lines(profile, finding)]:
        if hidden:
            more = f"({counted(len(hidden), 'more change')}{out.advice(': --format markdown lists all')})"
            lines.append(
                Line(
                    [size_text(size) if (size := sum(one.saving or 0 for one in hidden)) else ""],
                    [(more, DIM)],
                )
            )
        out.table(["Saves", "Change"], lines)
    if explanation.rest:
        lines = [
            Line(
                ["~" * one.estimated + size_text(one.bytes)],
                [(Name(one.name), TYPE), *_place_words(profile, one.place)],
            )
            for one in explanation.rest
        ]
        out.table(["Takes", rest_title(explanation)], lines)
    out.blank()
    out.paragraph(" ".join(explanation.checked), PLAIN)
    out.paragraph(" ".join(explanation.left_out), ALERT)
