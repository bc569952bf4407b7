"""`empty-containers`: many containers with nothing in them, and tables that were mostly emptied."""

from collections.abc import Iterator
from dataclasses import replace

from ...reports.formatting import counted
from ...runtime.profile import Clue
from ..case import Case, sum_of
from ..fields import by_change
from ..proposal import Proposal
from ..wording import inside, short_type

#: If fewer of a field's containers are empty, they are probably only waiting to be filled.
_LEAST_SHARE = 1 / 3
_STAND_INS = {"list": "`()` or `None`", "set": "`None`, or one shared `frozenset()`,"}


def _bytes(clue: Clue) -> int:
    return clue.number("bytes")


def _type(clue: Clue) -> str:
    return short_type(clue.text("type"))


def _empty(case: Case) -> Iterator[Proposal]:
    sightings = (s for s in case.sightings("empty") if s.figure("count") >= _LEAST_SHARE * s.figure("all"))
    for fields in by_change(case, sightings, _bytes, _type):
        name, share = _type(fields.main), sum_of(fields.sightings, "count") / sum_of(fields.sightings, "all")
        others = "and no other" if share == 1 else f"{min(share, 0.99):.0%} of the {name}s there"
        evidence = (
            f"{fields.text} {fields.verb('holds', 'hold')} {fields.count('count')} empty {name}s, {others}."
        )
        change = f"Use {_STAND_INS.get(name, '`None`')} until one is needed."
        yield fields.proposal(evidence, inside(fields.library, change))


def _emptied(case: Case) -> Iterator[Proposal]:
    for fields in by_change(case, case.sightings("emptied"), _bytes, _type):
        name, entries = _type(fields.main), counted(sum_of(fields.sightings, "entries"), "entry", "entries")
        evidence = f"{fields.text} has only {entries} left, and a {name}'s table does not shrink by itself."
        copy = "set(table)" if name == "set" else "table.copy()"
        change = f"Copy it once the others are removed, as in `table = {copy}`."
        proposal = fields.proposal(evidence, inside(fields.library, change))
        # While the table was full, there was nothing to save.
        yield replace(proposal, gain=case.course.since_last_fall(sum_of(fields.sightings, "bytes")))


def find(case: Case) -> Iterator[Proposal]:
    yield from _empty(case)
    yield from _emptied(case)
