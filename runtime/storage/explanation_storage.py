"""The part of a profile file that holds what `explain` concluded."""

from typing import Any

from ..profile import Explanation, Finding, Place
from ..profile.explanation import Remainder
from . import layout


def _place(values: Any) -> Place | None:
    if values is None:
        return None
    return Place._make(
        layout.place_column(name, [value])[0] for name, value in zip(Place._fields, values, strict=True)
    )


def _finding(values: Any) -> Finding:
    one = Finding._make(values)
    layout.checked([one.kind, one.subject, one.evidence, one.change], {str})
    layout.checked([one.estimated], {bool})
    layout.counts([] if one.saving is None else [one.saving])
    return one._replace(path=tuple(layout.checked(one.path, {str})), place=_place(one.place))


def _remainder(values: Any) -> Remainder:
    one = Remainder._make(values)
    layout.counts([one.bytes])
    layout.checked([one.estimated], {bool})
    layout.checked([one.name], {str})
    return one._replace(place=_place(one.place))


def from_document(values: Any) -> Explanation:
    """Takes an explanation as JSON gives it back. Raises one of `layout.MALFORMED`."""
    footprint, opening, findings, rest, checked, left_out = layout.checked(values, {int, str, list})
    return Explanation(
        layout.counts([footprint])[0],
        layout.checked([opening], {str})[0],
        tuple(map(_finding, layout.checked(findings, {list}))),
        tuple(map(_remainder, layout.checked(rest, {list}))),
        tuple(layout.checked(checked, {str})),
        tuple(layout.checked(left_out, {str})),
    )
