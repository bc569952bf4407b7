"""Chooses what the report on holders leads with. An application has thousands, and most are small."""

from collections.abc import Sequence
from typing import NamedTuple

from ..runtime.profile import holders as groups
from .grouping import limited, sorted_into
from .holders import REST_STEP, Branch, package_of
from .view import View

#: The user can do nothing about these, so they go last, unless one has this share of the heap.
BACKGROUND, _LEADING_BACKGROUND = (groups.OWN_GROUP, groups.INTERPRETER_GROUP, groups.INTERNED_GROUP), 0.5
#: Without --top, this many holders and packages fit a screen. A holder with less than the share is left out,
#: and a package with less than twice that.
_MOST_HOLDERS, _MOST_PACKAGES, _SMALLEST_SHARE = 8, 6, 0.005
#: What is mostly an import's, or shared, is listed by itself only from this share.
_LARGE_START_UP = 0.02


class FirstScreen(NamedTuple):
    """Each branch is in one of these."""

    holders: Sequence[Branch]
    packages: dict[str, list[Branch]]
    rest: Sequence[Branch]
    background: Sequence[Branch]


def joined(some: Sequence[Branch]) -> Branch:
    return Branch((), [holder for branch in some for holder in branch.holders])


def _stands_alone(branch: Branch, whole: int) -> bool:
    """False for what says no more than its package does, such as what importing a module made."""
    if branch.path[0] == groups.SMALL_GROUP or branch.path[0].startswith("__main__"):
        return branch.path[0] != groups.SMALL_GROUP
    imported = sum(holder.bytes for holder in branch.holders if holder.origin and holder.origin.importing)
    is_start_up = (
        branch.path[1:] == (REST_STEP,) or 2 * max(imported, branch.bytes - branch.retained) > branch.bytes
    )
    return not is_start_up or branch.bytes >= _LARGE_START_UP * whole


def first_screen(ranked: Sequence[Branch], whole: int, view: View) -> FirstScreen:
    """Takes the branches in the view's order, and all their bytes."""
    if view.top == 0:
        return FirstScreen(ranked, {}, (), ())
    sides = sorted_into(ranked, lambda b: b.path[0] in BACKGROUND and b.bytes < _LEADING_BACKGROUND * whole)
    least = _SMALLEST_SHARE * whole if view.top is None else 0
    named = [
        branch
        for branch in sides[False]
        if (view.top or _stands_alone(branch, whole)) and branch.bytes >= least
    ]
    shown = limited(named, view.top, _MOST_HOLDERS)
    taken = {branch.path for branch in shown}
    tail = sorted_into(
        (b for b in sides[False] if b.path not in taken), lambda branch: package_of(branch.path)
    )
    sizes = {package: joined(some).bytes for package, some in tail.items()}
    large = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] >= 2 * least]
    packages = {name: tail.pop(name) for name in large[: _MOST_PACKAGES if view.top is None else 0]}
    return FirstScreen(shown, packages, [branch for some in tail.values() for branch in some], sides[True])
