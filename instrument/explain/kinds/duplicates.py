"""`duplicates`: equal values that are separate objects."""

from collections.abc import Iterator

from ...analysis.grouping import sorted_into, total
from ...analysis.holders import other_holder
from ...reports.formatting import counted
from ...runtime.profile import Clue
from ..case import Case, Sighting, holders_of, room_of
from ..fields import Fields, by_change
from ..proposal import Proposal
from ..wording import and_listed, container_of, holder_name, inside, short_type

#: Two counts within this share of each other are taken to be of the same objects.
_SAME_SHARE = 0.02
_PLURALS = {
    "str": "strings",
    "bytes": "bytes objects",
    "int": "integers",
    "float": "floats",
    "tuple": "tuples",
}


def _gain(clue: Clue) -> int:
    return clue.number("bytes") - clue.number("table_bytes")


def _columns(clue: Clue) -> str:
    """Says in which columns of records the values are. Keys that came from data are never named."""
    names, count = clue.texts.get("names", ()), clue.number("columns")
    if not count or len(names) != count:
        return f", under {counted(count, 'key')}" if count and not any(map(str.isdecimal, names)) else ""
    if all(map(str.isdecimal, names)):
        return f", at index {and_listed(names)}" if count <= 3 else ""
    return f", under {and_listed(list(map(repr, names)))}"


def _from_its_line(sighting: Sighting) -> Sighting:
    """A field may be filled by several lines, of which one makes the copies. Their number tells which."""
    count, size = sighting.clue.number("count"), sighting.clue.number("bytes")
    by_line = sorted_into(sighting.holders, lambda one: one.origin and one.origin.place).values()
    alike = [some for some in by_line if abs(total(some, "count") - count) <= _SAME_SHARE * count]
    return sighting._replace(
        holders=min(alike, key=lambda some: abs(room_of(some) - size), default=sighting.holders)
    )


def _change(case: Case, fields: Fields) -> str:
    if fields.library == "pandas":
        return 'Make such columns categorical as they are made: `dtype="category"`, or `astype("category")`.'
    holders, is_text = holders_of(fields.sightings), fields.main.text("type") == "str"
    how = "`sys.intern(value)` or an Enum" if is_text else "`value = seen.setdefault(value, value)`"
    # The program can share what its own code makes, whoever keeps it.
    own = (one for one in holders if one.origin and not one.origin.via and case.is_programs(one.origin.place))
    library = "" if 2 * total(own, "bytes") > total(holders, "bytes") else fields.library
    also = other_holder(holders, fields.main.path)
    before = f", before {holder_name(container_of(also))} gets them too" if also else ""
    return inside(library, f"Share them as they are made, with {how}{before}.")


def find(case: Case) -> Iterator[Proposal]:
    sightings = map(_from_its_line, case.sightings("duplicates"))
    for fields in by_change(case, sightings, _gain, lambda clue: clue.text("type")):
        name = fields.main.text("type")
        objects = f"{fields.count('count')} {_PLURALS.get(name, f'{short_type(name)} objects')}"
        distinct = counted(
            max(min(fields.once("distinct"), round(fields.once("count") * (fields.scale or 1))), 1), "value"
        )
        columns = "" if fields.names[1:] else _columns(fields.main)
        evidence = (
            f"{fields.text} {fields.verb('holds', 'hold')} {objects}{columns}, with {distinct} among them."
        )
        yield fields.proposal(evidence, _change(case, fields) + fields.hint)
