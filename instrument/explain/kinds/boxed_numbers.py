"""`boxed-numbers`: long lists and object columns in which each number is an object."""

from collections.abc import Iterator

from ..case import Case, Sighting
from ..fields import by_change
from ..proposal import Proposal
from ..wording import inside, short_type


def _with_items(sighting: Sighting) -> Sighting:
    """The change is to be made where the numbers are, which may not be where their list is."""
    path, name = (*sighting.clue.path, "[*]"), sighting.clue.text("item_type")
    items = [h for h in sighting.walk.holders if h.path == path and short_type(h.type).startswith(name)]
    return sighting._replace(holders=items or sighting.holders)


def find(case: Case) -> Iterator[Proposal]:
    for fields in by_change(
        case,
        map(_with_items, case.sightings("numbers")),
        lambda clue: clue.number("bytes"),
        lambda clue: (clue.text("item_type"), clue.text("type")),
    ):
        are_floats, container = fields.main.text("item_type") == "float", short_type(fields.main.text("type"))
        numbers = f"{fields.count('items')} {'floats' if are_floats else 'integers'}"
        if container == "ndarray":
            where, dtype = "with dtype=object", "float64" if are_floats else "int64"
            change = f'Give it `dtype="{dtype}"` when it is made, or convert it with `astype("{dtype}")`.'
            library = "" if fields.library == "pandas" else fields.library
        else:
            where = f"in a {container}" if fields.main.number("count") == 1 else f"in {container}s"
            change = f"Collect them in an `array.array('{'d' if are_floats else 'q'}')`, or in a NumPy array."
            library = fields.library
        evidence = f"{fields.text} {fields.verb('holds', 'hold')} {numbers} {where}, each as an object."
        yield fields.proposal(evidence, inside(library, change))
