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
_STAND_INS = {"list": "`()` or None", "set": "`None`, or one shared `frozenset()`,"}


def _bytes(clue: Clue) -> int:
    return clue.number("bytes")


def _type(clue: Clue) -> str:
    return short_type(clue.text("type"))


def _empty(case: Case) -> Iterator[Proposal]:
    sightings = (s for s in case.sightings("empty") if s.figure("count") >= _LEAST_SHARE * s.figure("all"))
    for fields in by_change(case, sightings, _bytes, _type):
        name, is_all = _type(fields.main), sum_of(fields.sightings, "count") == sum_of(fields.sightings, "all")
        how_many = f"all {fields.count('count')}" if is_all else f"{fields.count('count')} of {fields.count('all')}"
        evidence = f"{fields.text} {fields.verb('is', 'are')} an empty {name} in {how_many}."
        change = f"Use {_STAND_INS.get(name, '`None`')} until one is needed."
        yield fields.proposal(evidence.replace("in all about", "in all of about"), inside(fields.library, change))


def _emptied(case: Case) -> Iterator[Proposal]:
    for fields in by_change(case, case.sightings("emptied"), _bytes, _type):
        name, entries = _type(fields.main), counted(sum_of(fields.sightings, "entries"), "entry", "entries")
        evidence = f"{fields.text} {fields.verb('has', 'have')} only {entries} left in a {name}'s table, which never shrinks."
        change = f"Copy it once the others are removed, as in `table = {name if name == 'set' else 'dict'}(table)`."
        change = change if name in ("set", "dict") else change.replace("dict(table)", "table.copy()")
        proposal = fields.proposal(evidence, inside(fields.library, change))
        # While the table was full, there was nothing to save.
        yield replace(proposal, gain=case.course.since_last_fall(sum_of(fields.sightings, "bytes")))


def find(case: Case) -> Iterator[Proposal]:
    yield from _empty(case)
    yield from _emptied(case)
