"""`duplicates`: equal values that are separate objects."""

from collections.abc import Iterator

from ...reports.formatting import counted
from ...runtime.profile import Clue
from ..case import Case
from ..fields import Fields, by_change
from ..proposal import Proposal
from ..wording import and_listed, inside, short_type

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


def _change(fields: Fields) -> str:
    if fields.library == "pandas":
        return 'Make such columns categorical: `astype("category")`, or `dtype="category"` as they are read.'
    if fields.main.text("type") == "str":
        return inside(fields.library, "Share them as they are stored, with `sys.intern(value)` or an Enum.")
    return inside(
        fields.library, "Share them as they are stored, with `value = seen.setdefault(value, value)`."
    )


def find(case: Case) -> Iterator[Proposal]:
    for fields in by_change(case, case.sightings("duplicates"), _gain, lambda clue: clue.text("type")):
        name = fields.main.text("type")
        objects = f"{fields.count('count')} {_PLURALS.get(name, f'{short_type(name)} objects')}"
        distinct = counted(max(fields.once("distinct"), 1), "value")
        columns = "" if fields.names[1:] else _columns(fields.main)
        evidence = (
            f"{fields.text} {fields.verb('holds', 'hold')} {objects}{columns}, with {distinct} among them."
        )
        yield fields.proposal(evidence, _change(fields) + fields.hint)
