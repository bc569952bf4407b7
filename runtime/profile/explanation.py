"""What `explain` concluded. It is stored, since it rests on source files that a reader may not have."""

import os
from typing import NamedTuple

from .rows import Place


class Finding(NamedTuple):
    """One change to make, and what it saves."""

    #: Such as "duplicates". docs/explain.md lists them.
    kind: str
    #: By how many bytes the peak footprint falls, beyond what the findings before this one save. None if the
    #: change saves time instead.
    saving: int | None
    #: Whether that rests on memory whose size was inferred, or on a walk that saw only part of it.
    estimated: bool
    #: What it is about, such as "Order.city". With `kind`, it identifies the finding in another run.
    subject: str
    #: The path to the objects, as in `Holder.path`, or () if it has none.
    path: tuple[str, ...]
    #: Where to make the change, or for waste inside a library, the program's call.
    place: Place | None
    evidence: str
    change: str

    @property
    def holder(self) -> str:
        return "".join(self.path)

    @property
    def text(self) -> str:
        return f"{self.evidence} {self.change}"


class Remainder(NamedTuple):
    """A part of the footprint that would be left after all the changes."""

    bytes: int
    estimated: bool
    #: The main type of what a line made, or else what the memory is, such as a holder.
    name: str
    place: Place | None


class Explanation(NamedTuple):
    #: The footprint that the savings are of.
    footprint: int
    #: How big the program was, and where it was then.
    opening: str
    #: Largest first.
    findings: tuple[Finding, ...]
    rest: tuple[Remainder, ...]
    #: Sentences on what was checked and found well, and on what could not be checked, with how to get it.
    checked: tuple[str, ...]
    left_out: tuple[str, ...]

    def without_name(self, command: str) -> "Explanation":
        """Returns a copy whose opening does not begin with the name of the program."""
        for name in (command, os.path.basename(command), command.removeprefix("-m ")):
            if name and self.opening.startswith(f"{name} "):
                return self._replace(opening=f"The program{self.opening.removeprefix(name)}")
        return self

    def places(self) -> set[Place]:
        return {one.place for some in (self.findings, self.rest) for one in some if one.place}
