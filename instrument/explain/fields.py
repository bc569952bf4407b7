"""What the kinds that shrink the objects of a field have in common."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from ..analysis.grouping import sorted_into, sums_by_key
from ..runtime.profile import Clue
from .case import Case, Sighting, holders_of
from .proposal import Proposal
from .wording import and_listed, field_name

#: A walk that saw less than this share of the objects at the peak gives only an estimate.
_MOSTLY_SEEN = 0.75
#: Of several fields in one finding, those with less than this share of it are left out.
_LEAST_PART = 0.02
#: A count that is within this share of a round one lacks only strays.
_STRAY_SHARE = 0.001
#: An attribute that more classes have is probably their base's, and is changed there once.
_FEW_CLASSES = 2


class Fields:
    """The fields that one change applies to, largest first."""

    def __init__(self, case: Case, sightings: Sequence[Sighting], gain_of: Callable[[Clue], float]) -> None:
        self._case, self._gain_of = case, gain_of
        self.sightings = sorted(sightings, key=lambda one: (-self._gain(one), field_name(one.clue)))
        self.main = self.sightings[0].clue
        self.names = list(dict.fromkeys(field_name(one.clue) for one in self.sightings))
        self.library = case.library_holding(self.main.path, self.main.text("owner"))

    def _gain(self, sighting: Sighting) -> float:
        return sighting.weight * self._gain_of(sighting.clue)

    @property
    def text(self) -> str:
        return and_listed(self.names)

    @property
    def hint(self) -> str:
        """Says how to reach the objects, if a parser makes them."""
        made = sums_by_key((h.origin and h.origin.via, h.bytes) for h in holders_of(self.sightings))
        is_parsed = not self.library and 2 * made["json"] > made.total()
        return " An `object_hook` can do that for `json`." * is_parsed

    def verb(self, singular: str, plural: str) -> str:
        return plural if self.names[1:] else singular

    @property
    def scale(self) -> float:
        """How many times as many there were at the peak as the walk found."""
        return self._case.course.shares(holders_of(self.sightings))[0]

    def once(self, name: str) -> int:
        """Returns a sum of the clues, without the objects that forked workers have from their parent."""
        own = (one.clue for one in self.sightings if not one.walk.is_fork)
        parents = sums_by_key((field_name(clue), clue.number(name)) for clue in own)
        forks = (one for one in self.sightings if one.walk.is_fork)
        return parents.total() + sum(
            max(one.clue.number(name) - parents[field], 0)
            if (field := field_name(one.clue)) in parents
            else round(one.figure(name))
            for one in forks
        )

    def count(self, name: str) -> str:
        """Returns a sum of the clues as it was at the peak. It is marked if the walk came before that."""
        found, scale = self.once(name), self.scale
        rounded = float(f"{found * (scale or 1):.2g}")
        # A few of them have a shorter path, such as the last that a loop's variable holds.
        is_whole = not 0 < rounded - found <= _STRAY_SHARE * found
        return f"{found:,}" if is_whole and (abs(scale - 1) < 0.005 or not scale) else f"about {rounded:,.0f}"

    def proposal(self, evidence: str, change: str) -> Proposal:
        holders, scale = holders_of(self.sightings), self.scale
        shrinks = sums_by_key((one.clue.path, round(self._gain(one) * scale)) for one in self.sightings)
        return Proposal(
            subject=", ".join(self.names),
            path=self.main.path,
            place=self._case.place_of(holders),
            evidence=evidence,
            change=change,
            gain=self._case.course.following(holders, sum(map(self._gain, self.sightings))),
            estimated=scale * _MOSTLY_SEEN > 1,
            holders=holders,
            shrinks=shrinks,
        )


def by_change(
    case: Case,
    sightings: Iterable[Sighting],
    gain_of: Callable[[Clue], float],
    variety: Callable[[Clue], Hashable],
) -> list[Fields]:
    """Joins the fields of one variety that are of one class or library, or that classes have in common."""
    worthwhile = [one for one in sightings if one.weight * gain_of(one.clue) > 0]
    owners = sorted_into(worthwhile, lambda one: (one.clue.text("steps"), variety(one.clue)))

    def key(one: Sighting) -> Hashable:
        owner, steps = one.clue.text("owner"), one.clue.text("steps")
        is_common = (
            len({other.clue.text("owner") for other in owners[steps, variety(one.clue)]}) > _FEW_CLASSES
        )
        holder = case.library_holding(one.clue.path, owner) or (not is_common and owner) or steps
        return holder, variety(one.clue)

    found = []
    for alike in sorted_into(worthwhile, key).values():
        gains = sums_by_key((one.clue.text("steps"), round(one.weight * gain_of(one.clue))) for one in alike)
        least = min(_LEAST_PART * gains.total(), max(gains.values()))
        found.append(Fields(case, [one for one in alike if gains[one.clue.text("steps")] >= least], gain_of))
    return found
