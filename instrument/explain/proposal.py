"""What a kind of finding yields: changes to propose, and sentences on what it did or could not check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import add

from ..runtime.profile import Holder, Path, Place
from .course import Curve


@dataclass(frozen=True, eq=False, kw_only=True)
class Proposal:
    """A finding before its saving is settled. `Finding` describes the fields that the two share."""

    subject: str
    path: Path
    place: Place | None
    evidence: str
    change: str
    #: The bytes that the change would free at each moment of `Case.course`. None if it saves time instead.
    gain: Curve | None
    estimated: bool = False
    #: The objects that it shrinks or frees, so that what is left of them can be told.
    holders: Sequence[Holder] = ()
    #: For a change that shrinks objects: the bytes that it saves at the peak, by their path.
    shrinks: Mapping[Path, float] = field(default_factory=dict)
    #: For a change that frees all that some paths lead to: those paths.
    frees: Sequence[Path] = ()
    #: Whether its gain at the peak is its saving, however small, and whatever the other moments are.
    is_unconditional: bool = False
    #: Whether it gets only what is left by the changes that it overlaps, even if it is the larger.
    gives_way: bool = False
    #: Whether it removes the cause of what other changes would free, and so is settled before them.
    goes_first: bool = False

    def joined(self, other: "Proposal") -> "Proposal":
        """Returns the same change for the objects of both, as of two processes."""
        gain = list(map(add, self.gain or (), other.gain or ()))
        return replace(
            self,
            gain=gain,
            holders=(*self.holders, *other.holders),
            estimated=self.estimated or other.estimated,
        )


class Checked(str):
    """A sentence on something that was found well."""


class LeftOut(str):
    """A sentence on something that could not be checked, and how to get it."""


Outcome = Proposal | Checked | LeftOut
