"""`dict-records`: many dicts with the same keys, which could be instances of a class with slots."""

from collections.abc import Iterator
from dataclasses import replace

from ...analysis.grouping import sorted_into
from ...reports.formatting import size_text
from ...runtime.profile import Clue
from ..case import Case, sum_of
from ..fields import by_change
from ..proposal import Proposal
from ..wording import and_listed, field_name, inside

#: A set of keys is a record's if this many dicts have it, and this share of those in their field.
_LEAST_COUNT, _LEAST_SHARE = 100, 0.1
#: Otherwise a field's dicts are maps, whose keys are data.
_LEAST_SHARE_TOGETHER = 0.6


def _gain(clue: Clue) -> int:
    return clue.number("bytes") + clue.number("key_bytes") - clue.number("slots_bytes")


def find(case: Case) -> Iterator[Proposal]:
    common = (
        one
        for one in case.sightings("records")
        if one.clue.number("count") >= max(_LEAST_COUNT, _LEAST_SHARE * one.clue.number("all"))
        # C code that keeps a dict without an attribute for it can take nothing else.
        and not one.clue.path[-1].startswith(".<")
    )
    records = [
        one
        for some in sorted_into(common, lambda one: (id(one.walk), field_name(one.clue))).values()
        if sum_of(some, "count") >= _LEAST_SHARE_TOGETHER * some[0].figure("all")
        for one in some
    ]
    for fields in by_change(case, records, _gain, lambda clue: None):
        shapes = {(one.clue.number("keys"), one.clue.texts.get("names", ())) for one in fields.sightings}
        count, names = fields.main.number("keys"), fields.main.texts.get("names", ())
        keys = f"the same {count} keys" if count > 1 else "the same key"
        keys = f"{len(shapes)} sets of keys" if len(shapes) > 1 else keys
        keys += f": {and_listed(names, 5)}" if names and len(shapes) == 1 else ""
        evidence = f"{fields.text} {fields.verb('is', 'are')} {fields.count('count')} dicts with {keys}."
        if (copied := sum_of(fields.sightings, "key_bytes") * fields.scale) >= case.least:
            evidence += (
                f" Each has its own copies of them ({size_text(copied)}), which `sys.intern` would share."
            )
        change = (
            "Make each an instance of a `@dataclass(slots=True)` as it is made, with a field for each key."
        )
        proposal = fields.proposal(evidence, inside(fields.library, change) + fields.hint)
        # Each dict may also have copies of its keys, which `duplicates` finds too.
        copies = {
            (*one.clue.path, ".keys()"): one.figure("key_bytes") * fields.scale for one in fields.sightings
        }
        yield replace(proposal, shrinks={**proposal.shrinks, **copies})
