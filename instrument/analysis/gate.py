"""What `diff --fail-over` judges, and when it cannot. A gate that compared nothing must not pass."""

from collections.abc import Iterator
from typing import Any

from ..runtime.profile import Profile
from ..runtime.system.errors import OptionError
from .compare import growth_percent
from .difference import Difference, HeapDifference, is_compared, sides_without_native
from .selection import holder_filter, matching_rows
from .view import FILTERS, View


def judged_growth(difference: Difference | HeapDifference) -> tuple[str | None, float]:
    """Returns the value of the label that grew most, or None for the total, and its growth in percent."""
    if not (isinstance(difference, Difference) and difference.is_by_request and difference.label):
        return None, growth_percent(*(side.weight for side in difference.totals))
    if not (requests := difference.requests()):
        raise OptionError(f"--fail-over has nothing to judge: no {difference.label} is in both profiles.")
    worst = max(requests, key=lambda request: request.percent)
    return worst.value, worst.percent


def _single_filters(view: View) -> Iterator[tuple[str, View]]:
    """Yields each filter as it was typed, with a view that has no other."""
    for name in FILTERS:
        for pattern in getattr(view, name):
            only_this: dict[str, Any] = {**dict.fromkeys(FILTERS, ()), name: (pattern,)}
            yield f"--{name} {pattern}", view._replace(**only_this)


def _matches(profile: Profile, view: View) -> bool:
    if view.section == "holders":
        return any(map(holder_filter(view), filter(is_compared, profile.holders)))
    return any(matching_rows(profile.rows, view))


def why_nothing_is_judged(old: Profile, new: Profile, view: View) -> str | None:
    """Returns the reason, if the view's filters leave nothing of these unfiltered profiles to compare.

    It goes by all that was allocated even under --live, since "none of it is alive" is a valid result.
    """
    if not view.is_filtered:
        return None
    typed = dict(_single_filters(view))
    for words, single in typed.items():
        if not (_matches(old, single) or _matches(new, single)):
            remedy = "`aprof report` shows the names that they have."
            return f"{words} matches nothing in either profile. {remedy}"
    subject = " with ".join(typed)
    if not (_matches(old, view) or _matches(new, view)):
        return f"{subject} matches nothing in either profile. Drop one of them."
    if view.section == "holders":
        return None
    rows = [row for row in matching_rows(old.rows + new.rows, view) if not row.estimated]
    if not rows:
        return f"it goes by exact figures, and {subject} leaves only estimates. Drop one of them."
    if not (rows := [row for row in rows if view.imports or not row.importing]):
        return f"{subject} matches only what imports allocated. Add --imports to compare that."
    if sides_without_native(old, new) and all(row.is_native for row in rows):
        return f"{subject} matches only native memory, which a profile lacks. Record both with --native."
    return None
