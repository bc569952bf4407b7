"""What `diff --fail-over` judges, and when it cannot. A gate that compared nothing must not pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..runtime.profile import Code, Profile
from ..runtime.profile.holders import OVERHEAD
from ..runtime.system.errors import OptionError
from .compare import growth_percent
from .difference import Difference, HeapDifference, Totals, compared_holders, sides_without_native
from .kept_memory import kept_by_allocators
from .selection import holder_filter, matching_rows
from .view import FILTERS, View

#: Two runs of one program differ by up to this much in their footprints, and so in any estimate.
_NOISE = 2_000_000


class Growth(NamedTuple):
    percent: float
    #: What grew: "total", "footprint", or "request", which is then this value of the label.
    subject: str = "total"
    value: str = ""


def judged_growth(difference: Difference | HeapDifference) -> Growth:
    """Returns the largest growth among the figures that the gate goes by."""
    old, new = difference.totals
    if not (isinstance(difference, Difference) and difference.is_by_request and difference.label):
        view, found = difference.view, [Growth(growth_percent(old.weight, new.weight))]
        # The footprint also has what is in no line, such as imports and copied pages.
        if view.measure == "peak" and not view.is_filtered and new.footprint > old.footprint + _NOISE:
            found.append(Growth(growth_percent(old.footprint, new.footprint), "footprint"))
        return max(found)
    if not (requests := difference.requests()):
        raise OptionError(f"--fail-over has nothing to judge: no {difference.label} is in both profiles.")
    return max(Growth(request.percent, "request", request.value) for request in requests)


class _Figure(NamedTuple):
    """A figure that the gate judges on each side, and the estimates that it leaves out."""

    old: float
    new: float
    old_left_out: float
    new_left_out: float

    @property
    def percent(self) -> float:
        return growth_percent(self.old, self.new)

    @property
    def percent_with_estimates(self) -> float:
        return growth_percent(self.old + self.old_left_out, self.new + self.new_left_out)


def _figures(difference: Difference | HeapDifference) -> Iterator[_Figure]:
    old, new = difference.totals
    if isinstance(difference, HeapDifference):
        if not difference.view.is_filtered:
            outside = _outside_holders(difference.old, old), _outside_holders(difference.new, new)
            yield _Figure(old.weight, new.weight, *outside)
    elif difference.is_by_request and difference.label:
        for request in difference.requests():
            label = difference.label, request.value
            yield _Figure(
                request.old.per_entry("bytes"),
                request.new.per_entry("bytes"),
                _estimates_with(difference.old, label) / request.old.entries,
                _estimates_with(difference.new, label) / request.new.entries,
            )
    else:
        yield _Figure(old.weight, new.weight, old.estimated, new.estimated)


def _outside_holders(profile: Profile, totals: Totals) -> float:
    """Returns the part of the footprint that neither the objects nor what allocators keep account for."""
    kept = sum(kept_by_allocators(heap.walks[-1]) for heap in profile.heaps)
    return max(totals.footprint - OVERHEAD * totals.weight - kept, 0)


def _estimates_with(profile: Profile, label: tuple[str, str]) -> int:
    return sum(row.bytes for row in profile.rows if row.estimated and label in row.labels)


def why_undecided(difference: Difference | HeapDifference, most_percent: float) -> str | None:
    """Returns the reason, if what the gate leaves out could change its result."""
    sides = difference.old, difference.new
    if difference.view.measure == "peak" and len({side.has_note(Code.NO_FOOTPRINT) for side in sides}) > 1:
        return "one profile is from aprof 0.3 or earlier, whose peak is another figure. Record it again."
    figures = list(_figures(difference))
    fails = any(figure.percent > most_percent for figure in figures)
    would_fail = any(figure.percent_with_estimates > most_percent for figure in figures)
    is_per_entry = isinstance(difference, Difference) and difference.is_by_request
    before, after = sum(one.old_left_out for one in figures), sum(one.new_left_out for one in figures)
    if fails == would_fail or (abs(after - before) <= _NOISE and not is_per_entry):
        return None
    what = "memory outside the holders" if isinstance(difference, HeapDifference) else "the estimates"
    return (
        f"{what}, which it leaves out, went from ~{before:,.0f} to ~{after:,.0f} bytes, and that would "
        "change its result. `diff --peak` judges the whole footprint."
    )


def _single_filters(view: View) -> Iterator[tuple[str, View]]:
    """Yields each filter as it was typed, with a view that has no other."""
    for name in FILTERS:
        for pattern in getattr(view, name):
            only_this: dict[str, Any] = {**dict.fromkeys(FILTERS, ()), name: (pattern,)}
            yield f"--{name} {pattern}", view._replace(**only_this)


def _matches_either(old: Profile, new: Profile, view: View) -> bool:
    if view.section == "holders":
        return any(any(map(holder_filter(view), holders)) for holders in compared_holders(old, new))
    return any(any(matching_rows(side.rows, view)) for side in (old, new))


def why_nothing_is_judged(old: Profile, new: Profile, view: View) -> str | None:
    """Returns the reason, if the view's filters leave nothing of these unfiltered profiles to compare.

    It goes by all that was allocated even under --live, since "none of it is alive" is a valid result.
    """
    if not view.is_filtered:
        return None
    typed = dict(_single_filters(view))
    for words, single in typed.items():
        if not _matches_either(old, new, single):
            remedy = "`aprof report` shows the names that they have."
            return f"{words} matches nothing in either profile. {remedy}"
    subject = " with ".join(typed)
    if not _matches_either(old, new, view):
        return f"{subject} matches nothing in either profile. Drop one of them."
    if view.section == "holders":
        return None
    rows = [
        row for row in matching_rows(old.rows + new.rows, view) if view.measure == "peak" or not row.estimated
    ]
    if not rows:
        return f"it goes by exact figures, and {subject} leaves only estimates. Drop one of them."
    if not (rows := [row for row in rows if view.imports or not row.importing]):
        return f"{subject} matches only what imports allocated. Add --imports to compare that."
    if sides_without_native(old, new) and all(row.is_native for row in rows):
        return f"{subject} matches only native memory, which a profile lacks. Record both with --native."
    return None
