"""`no-slots`: many instances of a class that could have `__slots__`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...analysis.grouping import sorted_into
from ...runtime.profile import Clue, Place
from ..case import Case
from ..class_source import Declaration, declaration_of, is_used_as_open
from ..fields import Fields
from ..program_source import place_of_statement
from ..proposal import Proposal
from ..wording import and_listed, inside, short_type

_LEAST_COUNT, _POINTER, _STEP = 100, 8, 16
#: Without one of these in the program, something unknown has asked for the instances' `__dict__`.
_COPIERS = ("copy", "pickle", "multiprocessing")


def _chain(clue: Clue) -> list[tuple[str, ...]]:
    """Returns the module, the name and the file of each class that would need slots."""
    return list(zip(*(clue.texts.get(name, ()) for name in ("modules", "classes", "files")), strict=False))


def _gain(slots: int, clue: Clue) -> int:
    size = clue.number("fixed_size") + _POINTER * slots
    return clue.number("bytes") - clue.number("count") * (size + -size % _STEP)


def _unmangled(name: str) -> str:
    return re.sub(r"^_[^\W_]\w*?(?=__\w)", "", name) if not name.endswith("__") else name


def _is_closed_at_run_time(case: Case, clue: Clue, initial: set[str]) -> bool:
    """Whether no walk saw a weak reference, or an attribute that the constructors do not set."""
    names = {clue.text("type"), *(f"{module}.{name}" for module, name, _ in _chain(clue))}
    return not any(
        one.number("weakly_held")
        or one.number("has_odd_attributes")
        or {name for name in one.texts.get("attributes", ()) if initial.isdisjoint((name, _unmangled(name)))}
        for one in case.all_clues["instances"]
        if one.text("type") in names
    )


def _is_closed_in_source(case: Case, clue: Clue, attributes: Sequence[str]) -> bool:
    """Whether no file would do so either, in a part that has not run."""
    name, source = short_type(clue.text("type")), case.source
    files = {file: source.tree(file) for _, _, file in _chain(clue)}
    files |= source.mentioning(name, name.lower())
    if not all(tree and not is_used_as_open(tree, name, attributes) for tree in files.values()):
        return False
    texts = [source.text(file) or "" for file in files]
    # A weak container takes its items with no call that names them. Other classes' may be what it is for.
    has_other_weak = any(
        one.number("weakly_held") for one in case.all_clues["instances"] if one.number("is_programs")
    )
    if any(re.search(r"\bWeak[A-Z]", text) for text in texts) and not has_other_weak:
        return False
    is_dict_made_anyway = clue.number("has_builtin_base")
    return (
        is_dict_made_anyway > 0
        or not clue.number("real_dict")
        or any(w in t for t in texts for w in _COPIERS)
    )


def _declarations(case: Case, clue: Clue) -> list[Declaration] | None:
    """Returns the classes to change, or None unless that is safe."""
    trees = ((case.source.tree(file or "<string>"), name) for _, name, file in _chain(clue))
    found = [one for tree, name in trees if tree and (one := declaration_of(tree, name))]
    if not found or len(found) < len(_chain(clue)):
        return None
    attributes = [name for one in found for name in one.attributes]
    # Two bases that both have slots cannot be combined, and a slot cannot share its name with a default.
    has_conflict = (
        sum(len(one.node.bases) > 1 for one in found) and sum(bool(one.attributes) for one in found) > 1
    )
    defaults = set(clue.texts.get("shadowed", ())).difference(
        *(one.initial for one in found if one.decorator)
    )
    is_safe = (
        not has_conflict
        and not defaults
        and _is_closed_at_run_time(case, clue, {name for one in found for name in one.initial})
        and _is_closed_in_source(case, clue, attributes)
    )
    return found if is_safe else None


def _edits(declarations: Sequence[Declaration]) -> Iterator[str]:
    inherited: set[str] = set()
    for one in reversed(declarations):
        slots = tuple(name for name in one.attributes if name not in inherited)
        edit = (
            f"use `@{one.decorator}(slots=True)` on" if one.decorator else f"add `__slots__ = {slots!r}` to"
        )
        yield f"{edit} {one.node.name}"
        inherited.update(slots)


def find(case: Case) -> Iterator[Proposal]:
    for sightings in sorted_into(case.sightings("instances"), lambda one: one.clue.text("type")).values():
        clue = max((one.clue for one in sightings), key=lambda one: one.number("count"))
        is_many = (
            clue.number("count") >= _LEAST_COUNT
            and sum(s.figure("bytes") for s in sightings) > case.least / 2
        )
        if not is_many or clue.number("obstacle") or not (declarations := _declarations(case, clue)):
            continue
        slots = len({name for one in declarations for name in one.attributes})
        fields = Fields(case, sightings, partial(_gain, slots))
        name, (module, qualified_name, file) = short_type(clue.text("type")), _chain(clue)[0]
        library = next(filter(None, (case.library_of(module) for module, _, _ in _chain(clue))), "")
        change = and_listed(list(_edits(declarations)), 4)
        bases = " and its bases" * (len(declarations) > 1)
        change = inside(
            library, f"Give it{bases} `__slots__`." if library else f"{change[0].upper()}{change[1:]}."
        )
        proposal = fields.proposal(f"{name} has {fields.count('count')} instances and no __slots__.", change)
        node = declarations[0].node
        heading = place_of_statement(node, Place(qualified_name, module, file or "<string>", node.lineno))
        yield replace(proposal, subject=name, place=proposal.place if library else heading)
