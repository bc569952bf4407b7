"""How findings name what they are about, in the program's own terms."""

import re
from collections.abc import Sequence

from ..reports.formatting import listed
from ..reports.sections.holder_words import path_text
from ..runtime.profile import Clue, Path
from ..runtime.profile.holders import ANONYMOUS_GROUPS, is_item

#: It leads from a DataFrame or a Series to its arrays.
PANDAS_STEP = "._mgr"


def short_type(name: str) -> str:
    return name.rpartition(".")[2]


def and_listed(items: Sequence[str], most: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 4 more`."""
    if 1 < len(items) <= most:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return listed(items, most)


def holder_name(path: Path) -> str:
    """Names a path as the script's author would: `rows[*]` for a global, `load(): rows[*]` for a local."""
    if not path:
        return "the heap"
    if path[0] in ANONYMOUS_GROUPS and path[1:]:
        return f"<a {short_type(path[1].strip())} being built>{path_text(path[2:])}"
    text = re.sub(r"\.<(list|dict|set)comp>", "", path_text(path)).removeprefix("__main__.")
    if path[0].endswith("()"):  # no variable has it yet
        function, _, steps = text.partition("()")
        return f"<what {short_type(function)}() builds>{steps}".replace("<module>()", "the script")
    return text


def container_of(path: Path) -> Path:
    """Drops the steps to a container's items from the end of a path."""
    while path[1:] and is_item(path[-1]):
        path = path[:-1]
    return path


def field_name(clue: Clue) -> str:
    """Names the field of a clue: `Order.city`, or the whole path if that leads through no instance."""
    owner = clue.text("owner")
    if PANDAS_STEP in clue.path:
        return holder_name(clue.path[: clue.path.index(PANDAS_STEP)])
    if not owner:
        return holder_name(clue.path)
    # Deep in a tree, one step stands for several ways down.
    is_deep = any(step.endswith("|...)*") for step in clue.path[-1:])
    return "the tree under " * is_deep + short_type(owner) + clue.text("steps")


def inside(library: str, change: str, meanwhile: str = "make fewer, or ") -> str:
    """Returns a change as it is, or for waste in a library, as one that its authors would have to make."""
    if not library:
        return change
    return f"This is inside {library}, so {meanwhile}ask its authors to {change[0].lower()}{change[1:]}"
