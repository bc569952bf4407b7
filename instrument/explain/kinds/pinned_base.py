"""`pinned-base`: small views that keep large arrays or buffers alive."""

from collections.abc import Iterator
from dataclasses import replace

from ...reports.formatting import counted, size_text
from ...runtime.profile import Clue
from ..case import Case, Sighting, holders_of, sum_of
from ..fields import by_change
from ..proposal import Proposal
from ..wording import inside, short_type


def _gain(clue: Clue) -> int:
    return clue.number("bytes") - clue.number("view_bytes")


def _with_bases(sighting: Sighting) -> Sighting:
    path, name = sighting.clue.path, sighting.clue.text("base_type")
    bases = [h for h in sighting.walk.holders if h.type == name and h.path[: len(path)] == path != h.path]
    bases = bases or [h for h in sighting.walk.holders if h.type == name and h.path[: len(path)] == path]
    return sighting._replace(holders=bases or sighting.holders)


def find(case: Case) -> Iterator[Proposal]:
    views = list(case.sightings("views"))
    for fields in by_change(case, map(_with_bases, views), _gain, lambda clue: clue.text("type")):
        seen, is_array = fields.sightings, fields.main.text("type") != "memoryview"
        bases = counted(sum_of(seen, "count"), short_type(fields.main.text("base_type")) + " object")
        evidence = (
            f"{fields.text} keeps {bases} of {size_text(sum_of(seen, 'bytes'))} alive, through "
            f"{counted(sum_of(seen, 'views'), 'view')} of {size_text(sum_of(seen, 'view_bytes'))}."
        )
        change = f"Keep a copy of the part instead, with `{'part.copy()' if is_array else 'bytes(part)'}`."
        proposal = fields.proposal(
            evidence, inside("" if fields.library == "pandas" else fields.library, change)
        )
        # The newest base has to be there until its part is copied.
        largest, is_growing = fields.main.number("largest"), case.course.is_growing(holders_of(seen))
        gain = [
            max(size - largest * grows, 0)
            for size, grows in zip(proposal.gain or (), is_growing, strict=True)
        ]
        made = holders_of(one for one in views if any(one.clue is other.clue for other in seen))
        yield replace(proposal, gain=gain, place=case.place_of(made) or proposal.place)
