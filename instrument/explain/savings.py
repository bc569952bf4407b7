"""Settles what each proposal saves, so that the savings add up to what all the changes save together."""

from collections.abc import Mapping
from operator import add

from ..runtime.profile import Path
from .course import Course, Curve
from .proposal import Proposal


def _is_under(path: Path, proposal: Proposal) -> bool:
    return any(path[: len(start)] == start for start in proposal.frees)


def _parts(proposal: Proposal, gain: Curve) -> Mapping[Path, float]:
    return proposal.shrinks or dict.fromkeys(proposal.frees, gain[0] / max(len(proposal.frees), 1))


def _overlap(one: Proposal, gain: Curve, other: Proposal, others_gain: Curve) -> float:
    """Returns the bytes at the peak that both would save."""
    parts, others_parts = _parts(one, gain), _parts(other, others_gain)
    return max(
        sum(size for path, size in parts.items() if _is_under(path, other)),
        sum(size for path, size in others_parts.items() if _is_under(path, one)),
        sum(min(size, other.shrinks.get(path, 0)) for path, size in one.shrinks.items()),
    )


def _further_gain(one: Proposal, gain: Curve, taken: Mapping[Proposal, Curve]) -> Curve:
    """Returns the gain that the changes which were taken before leave."""
    left = gain
    for other, others_gain in taken.items():
        if others_gain[0] > 0 and (shared := _overlap(one, gain, other, others_gain)):
            share = min(shared / others_gain[0], 1)
            left = [max(own - share * theirs, 0) for own, theirs in zip(left, others_gain, strict=True)]
    return left


def settle(gains: Mapping[Proposal, Curve], course: Course, least: float) -> dict[Proposal, int]:
    """Takes the best change again and again, and returns the savings of those that reach `least`."""
    waiting = {one: gain for one, gain in gains.items() if gain[0] >= least or one.is_unconditional}
    taken: dict[Proposal, Curve] = {}
    savings, together = {}, course.constant(0)
    while waiting:
        further = {one: _further_gain(one, gain, taken) for one, gain in waiting.items()}
        peak = course.peak_after(together)
        offers = {
            one: gain[0] if one.is_unconditional else peak - course.peak_after(list(map(add, together, gain)))
            for one, gain in further.items()
        }
        worthy = [one for one, size in offers.items() if size >= (1 if one.is_unconditional else least)]
        if not worthy:
            break
        best = max(worthy, key=lambda one: (one.goes_first, not one.gives_way, offers[one]))
        savings[best], taken[best] = round(offers[best]), waiting.pop(best)
        together = list(map(add, together, further[best]))
    return savings
