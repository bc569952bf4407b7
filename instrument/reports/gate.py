"""Why `diff --fail-over` cannot judge two profiles. A gate that compared nothing must not pass."""

from collections.abc import Iterator
from typing import Any

from ..runtime.model.caveats import caveats, is_incomplete
from ..runtime.model.notes import INCOMPLETE_PREFIX
from ..runtime.model.profile import Profile
from .diff import why_native_is_left_out
from .heap_diff import is_held
from .selection import holder_filter, is_filtered, matching_rows
from .view import View

_FILTERS = ("module", "function", "type", "label", "thread")


def why_incomplete(profiles: dict[str, Profile]) -> str | None:
    """Says so if some of the profiles, which are given by path, are incomplete."""
    short = {path: profile for path, profile in profiles.items() if is_incomplete(profile.notes)}
    if not short:
        return None
    cause = caveats(next(iter(short.values())).notes)[0].removeprefix(INCOMPLETE_PREFIX)
    return (
        f"--fail-over cannot pass, because {' and '.join(short)} {'is' if len(short) == 1 else 'are'} "
        f"incomplete: {cause} Record again, or give --allow-incomplete to judge what was counted."
    )


def _single_filters(view: View) -> Iterator[tuple[str, View]]:
    """Gives each filter as it was typed, with a view that has no other."""
    for name in _FILTERS:
        for pattern in getattr(view, name):
            only_this: dict[str, Any] = {**dict.fromkeys(_FILTERS, ()), name: (pattern,)}
            yield f"--{name} {pattern}", view._replace(**only_this)


def _matches(profile: Profile, view: View) -> bool:
    if view.section == "holders":
        return any(map(holder_filter(view), filter(is_held, profile.holders)))
    return any(matching_rows(profile.rows, view))


def why_nothing_is_judged(old: Profile, new: Profile, view: View) -> str | None:
    """Says so if the view's filters leave nothing of these whole profiles to compare.

    It goes by all that was allocated, since it is a fair result that none of that is live.
    """
    if not is_filtered(view):
        return None
    typed = dict(_single_filters(view))
    for words, single in typed.items():
        if not (_matches(old, single) or _matches(new, single)):
            return (
                f"{words} matches nothing in either profile. `aprof report` shows the names that they have."
            )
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
    if (left_out := why_native_is_left_out(old, new)) and all(row.is_native for row in rows):
        return f"{subject} matches only native memory. {left_out}"
    return None
