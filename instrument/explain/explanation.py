"""Puts an explanation together from what each kind of finding yields."""

from ..runtime.profile import PROFILE_KINDS, Explanation, Finding, Profile, replace, sources
from ..runtime.system.errors import OptionError
from . import overview
from .case import Case
from .kinds import KINDS
from .proposal import Checked, LeftOut, Proposal
from .savings import settle


def _finding(kind: str, one: Proposal, saving: int | None) -> Finding:
    return Finding(kind, saving, one.estimated, one.subject, one.path, one.place, one.evidence, one.change)


def explained(profile: Profile, with_source: bool = True, name: str = "") -> Profile:
    """Returns the profile with its explanation. One that it has already is kept."""
    if profile.explanation:
        return profile
    if not PROFILE_KINDS[profile.kind].has_lifetimes:
        raise OptionError(f"this is a profile of {profile.kind}. Run `aprof explain` on the program instead.")
    case = Case(profile)
    outcomes = [(kind, outcome) for kind, find in KINDS.items() for outcome in find(case)]
    kinds = {outcome: kind for kind, outcome in outcomes if isinstance(outcome, Proposal)}
    savings = settle({one: one.gain for one in kinds if one.gain}, case.course, case.least)
    findings = [_finding(kinds[one], one, savings[one]) for one in sorted(savings, key=lambda p: -savings[p])]
    findings += (_finding(kind, one, None) for one, kind in kinds.items() if not one.gain)
    sentences = [*overview.gaps(case), *(outcome for _, outcome in outcomes)]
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
