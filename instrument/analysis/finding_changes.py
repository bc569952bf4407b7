"""What became of the findings of one explained profile in another, and what was really saved."""

from collections.abc import Iterable
from typing import NamedTuple

from ..runtime.profile import Code, Finding, Profile, is_incomplete
from .leaks import Leaks
from .selection import has_walks
from .view import View


def saving_of(findings: Iterable[Finding]) -> int | None:
    """Returns the sum of the savings, or None if none of the findings saves memory."""
    savings = [one.saving for one in findings if one.saving is not None]
    return sum(savings) if savings else None


class Remaining(NamedTuple):
    """One finding on both sides. A side has several if it lists apart what the other lists together."""

    old: list[Finding]
    new: list[Finding]


class Unmatched(NamedTuple):
    """A finding that only one side has."""

    finding: Finding
    #: Why the other side could not have seen it, as a clause about that profile. Empty if it could.
    unseen_because: str


def _is_same(one: Finding, other: Finding) -> bool:
    return one.kind == other.kind and not set(one.subject.split(", ")).isdisjoint(other.subject.split(", "))


def _remaining(old: Iterable[Finding], new: tuple[Finding, ...]) -> list[Remaining]:
    """Pairs findings so that each is in one pair at most, and no saving counts twice."""
    pairs: list[Remaining] = []
    for finding in old:
        if same := [one for one in new if _is_same(finding, one)]:
            linked = [pair for pair in pairs if not set(same).isdisjoint(pair.new)]
            pairs = [pair for pair in pairs if pair not in linked]
            before = [*(one for pair in linked for one in pair.old), finding]
            after = [one for one in new if one in same or any(one in pair.new for pair in linked)]
            pairs.append(Remaining(before, after))
    return sorted(pairs, key=lambda pair: -(saving_of(pair.new) or 0))


def _why_partial(profile: Profile) -> str:
    if profile.has_note(Code.PROGRAM_FAILED):
        return "its program failed"
    return "it is incomplete" if is_incomplete(profile.notes) else ""


def _why_unseen(profile: Profile, kind: str) -> str:
    """Returns why the profile could lack a finding of this kind, though its program has the fault."""
    if reason := _why_partial(profile):
        return reason
    if not any(walk.clues for heap in profile.heaps for walk in heap.walks):
        return "no walk of its heap looked for waste"
    if kind == "leak" and not (
        has_walks(profile) and Leaks(profile, View()).outcome.verdict in ("leak", "no leak")
    ):
        return "it has no verdict on leaks"
    if kind == "collector" and (not profile.pauses or profile.has_note(Code.NESTED_WINDOW)):
        return "it did not time the collector"
    return ""


def _unmatched(own: Profile, other: Profile) -> list[Unmatched]:
    alone = [one for one in own.findings if not any(_is_same(one, found) for found in other.findings)]
    reasons = {kind: _why_unseen(other, kind) for kind in {one.kind for one in alone}}
    return [Unmatched(one, reasons[one.kind]) for one in alone]


class FindingChanges:
    """Compares two profiles that both have an explanation, and that still have all their walks."""

    def __init__(self, old: Profile, new: Profile) -> None:
        assert old.explanation and new.explanation
        self.footprints = old.explanation.footprint, new.explanation.footprint
        #: False if a side is of a running process, as it was when it was asked.
        self.is_of_peaks = all(any(record.peak.resident for record in side.memory) for side in (old, new))
        #: By how much the footprint fell. None if a side may have missed its peak.
        self.saved = (
            None if _why_partial(old) or _why_partial(new) else self.footprints[0] - self.footprints[1]
        )
        only_old = _unmatched(old, new)
        self.went = [one.finding for one in only_old if not one.unseen_because]
        self.unchecked = [one for one in only_old if one.unseen_because]
        self.remaining = _remaining(old.findings, new.findings)
        self.new = _unmatched(new, old)
        #: What the findings that went were to save.
        self.predicted = saving_of(self.went) or 0
