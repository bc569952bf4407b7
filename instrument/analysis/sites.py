"""When two rows are of the same place: within one profile, and across two versions of a program."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..runtime.profile import Place, Profile, Row
from .names import type_and_via

#: Expressions are matched by their start alone, since a profile may lack the end of a long one.
_MATCHED_CHARACTERS = 120


def function_of(row: Row) -> Place:
    return row.place.whole_function()


def expression_of(place: Place) -> Place:
    """Returns one place for all the instructions of an expression, such as a comprehension."""
    opcode = place.opcode if place.opcode.startswith("STORE_") else ""  # reports show a store as `x = ...`
    return place._replace(pc=0, opcode=opcode) if place.file else place


class SiteKey(NamedTuple):
    """Holds no line, PC or path, so that it survives edits elsewhere in the file and a moved checkout."""

    function: str = ""
    expression: str = ""
    type: str = ""
    estimated: bool = False


def site_key(profile: Profile, use_source: bool = True) -> Callable[[Row], SiteKey]:
    """Returns the function that gives the profile's rows their keys. Without source, it goes by columns."""

    @cache
    def describe(place: Place) -> str:
        text = profile.expression(place)[:_MATCHED_CHARACTERS] if use_source else ""
        return text or (f"{place.opcode} at column {place.column}" if place.opcode else "")

    return lambda row: SiteKey(row.place.name, describe(row.place), type_and_via(row), row.estimated)
