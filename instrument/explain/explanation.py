"""Puts an explanation together from what each kind of finding yields."""

from ..reports.formatting import size_text
from ..runtime.profile import PROFILE_KINDS, Explanation, Finding, Profile, replace, sources
from ..runtime.system.errors import OptionError
from . import overview
from .case import Case
from .course import Course
from .kinds import KINDS
from .proposal import Checked, LeftOut, Proposal
from .savings import settle

#: With less than this share of its gain at the peak, a finding says why.
_MOST_OF_IT = 0.8


def _finding(kind: str, one: Proposal, saving: int | None, course: Course) -> Finding:
    evidence = one.evidence.replace("the tree", "The tree", one.evidence.startswith("the tree "))
    if one.gain and saving and saving < _MOST_OF_IT * one.gain[0]:
        is_alone = course.demand[0] - course.peak_after(one.gain) < _MOST_OF_IT * one.gain[0]
        reason = "another moment is then the peak" if is_alone else "the other changes save the rest"
        evidence += f" It would free {size_text(one.gain[0])}, but {reason}."
    return Finding(kind, saving, one.estimated, one.subject, one.path, one.place, evidence, one.change)


def explained(
    profile: Profile, with_source: bool = True, name: str = "", has_exited_with_error: bool = False
) -> Profile:
    """Returns the profile with its explanation. One that it has already is kept."""
    if profile.explanation:
        return profile
    if not PROFILE_KINDS[profile.kind].has_lifetimes:
        raise OptionError(f"this is a profile of {profile.kind}. Run `aprof explain` on the program instead.")
    case = Case(profile)
    outcomes = [(kind, outcome) for kind, find in KINDS.items() for outcome in find(case)]
    kinds = {outcome: kind for kind, outcome in outcomes if isinstance(outcome, Proposal)}
    savings = settle({one: one.gain for one in kinds if one.gain}, case.course, case.least)
    findings = [
        _finding(kinds[one], one, savings[one], case.course)
        for one in sorted(savings, key=lambda p: -savings[p])
    ]
    findings += (_finding(kind, one, None, case.course) for one, kind in kinds.items() if not one.gain)
    sentences = [*overview.gaps(case), *(outcome for _, outcome in outcomes)]
    if has_exited_with_error and not findings:
        sentences.append(LeftOut("The program exited with an error, so it may not have done its work."))
    explanation = Explanation(
        case.footprint,
        overview.opening(case, name),
        tuple(findings),
        overview.rest(case, savings),
        tuple(str(one) for one in sentences if isinstance(one, Checked)),
        tuple(str(one) for one in sentences if isinstance(one, LeftOut)),
    )
    known = dict(profile.sources)
    places = (place for place in explanation.places() if with_source and case.source.text(place.file))
    for file, source in sources.capture(places).items():
        known[file] = source._replace(lines={**known.get(file, source).lines, **source.lines})
    return replace(profile, explanation=explanation, sources=known)
