"""Finds a notebook's variables among the holders, with the other names that IPython gives their values."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..runtime.profile import Path
from .grouping import sorted_into
from .holders import REST_STEP, Branch, main_type, other_holders

#: IPython's names for the inputs and for itself.
_IPYTHONS = re.compile(r"_i+h?|_i\d+|_dh|In|get_ipython|exit|quit|open|__\w+__")
#: Its names for results: the last three, and each by its number. `Out` has them all.
_RESULT = re.compile(r"_{1,3}|_(\d+)")
#: How IPython's own objects keep a result. %xdel clears these too.
_INTERNAL = re.compile(r"\.(user_ns_hidden\[\*\]|_{1,3}|last_execution_result\.result|_oh\[\*\])$")
#: A smaller variable is of no interest beside what IPython itself takes.
_LEAST_BYTES = 10_000


class Variable(NamedTuple):
    name: str
    type: str
    branch: Branch
    #: What else keeps its memory: names in the notebook, and paths from elsewhere.
    others: list[str | Path]
    #: Whether those all refer to the variable's own object, so that %xdel removes them.
    has_only_aliases: bool


def _name_of(path: Path) -> str:
    return path[1].removeprefix(".") if path[0] == "__main__" and path[1:] else ""


def _aliases(branch: Branch) -> list[Path]:
    return list(
        dict.fromkeys(p for h in branch.holders if h.count and h.path == branch.path for p in h.other_paths)
    )


def _others(branch: Branch, by_name: dict[str, Branch]) -> Iterator[Path]:
    """Yields the other paths, and the aliases of any other variable in which one of those begins."""
    for path in other_holders(branch.holders, branch.path):
        yield path
        if path[2:] and (sharer := by_name.get(_name_of(path))) and _name_of(path) != "Out":
            yield from _aliases(sharer)


def _variable(branch: Branch, by_name: dict[str, Branch]) -> Variable:
    paths = list(dict.fromkeys(_others(branch, by_name)))
    aliases = [path for path in _aliases(branch) if path in paths]
    names = [_name_of(path) for path in (branch.path, *aliases) if len(path) == 2 and _name_of(path)]
    name = min(names, key=lambda name: bool(_RESULT.fullmatch(name)))
    direct = [_name_of(path) for path in (branch.path, *paths) if len(path) == 2 and _name_of(path)]
    numbers = [found[1] for one in direct if (found := _RESULT.fullmatch(one)) and found[1]]
    others: list[str | Path] = [one for one in direct if one != name]
    has_only_aliases = True
    for path in paths:
        if path[0] == "__main__" and path[1:] == (".Out", "[*]"):
            others += [f"Out[{number}]" for number in numbers] or ["Out"]
        elif not (len(path) == 2 and _name_of(path)) and not _INTERNAL.search("".join(path)):
            others.append("".join(path[1:]).removeprefix(".") if _name_of(path) else path)
            has_only_aliases = False
    others += (
        ["IPython's hidden names"]
        if any(_INTERNAL.search("".join(path)) for path in paths if path[2:])
        else []
    )
    own = [holder for holder in branch.holders if holder.path == branch.path and holder.count]
    own = [holder for holder in own if holder.type != "dict"] or own or branch.holders
    return Variable(name, main_type(own)[0], branch, others, has_only_aliases and len(aliases) == len(paths))


def notebook_variables(ranked: Sequence[Branch]) -> list[Variable]:
    """Returns the variables, largest first. Outside IPython there are none."""
    parts = sorted_into(
        (b for b in ranked if b.path[1:2] != (REST_STEP,)), lambda branch: _name_of(branch.path)
    )
    if not parts.keys() & {"In", "_ih"}:
        return []
    by_name = {
        name: Branch(some[0].path[:2], [holder for branch in some for holder in branch.holders])
        for name, some in parts.items()
        if name and not _IPYTHONS.fullmatch(name)
    }
    large = sorted(
        (name for name in by_name if by_name[name].bytes >= _LEAST_BYTES), key=lambda n: -by_name[n].bytes
    )
    return [_variable(by_name[name], by_name) for name in large]
