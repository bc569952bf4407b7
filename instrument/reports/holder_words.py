"""Phrases on a set of holders: what the objects are, who holds them, and where they were made."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from ..runtime.model import holders as groups
from ..runtime.model.holders import Holder, Path
from ..runtime.model.naming import labels_text, location, size_text
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .fitting import Code, cut
from .frames import is_installed
from .page import DIM, NAME, PLAIN, Word

_K = TypeVar("_K", bound=Hashable)
#: A part of a holder is mentioned if it has this share of the bytes.
NOTABLE_SHARE = 0.25
#: With less than this share, a type or a line does not stand for a holder on its own.
_NEARLY_ALL = 0.95
MAX_EXPRESSION = 70
MAX_CALLERS = 3
MAX_PATH_TEXT = 150

#: What each group is, for where it stands alone.
MEANINGS = {
    groups.OWN_GROUP: "the profiler's own objects",
    groups.INTERPRETER_GROUP: "built-in types, and the interpreter's constants and caches",
    groups.INTERNED_GROUP: "strings that were interned, which this Python never frees",
    groups.UNREFERENCED_GROUP: "no Python object refers to these: a call or C code has them, or lost them",
    groups.C_CODE_GROUP: "C code holds these, or has lost a reference; no variable leads to them",
    groups.GARBAGE_GROUP: "unreachable, and waiting for the collector",
    groups.SMALL_GROUP: "modules and functions that each hold too little to list",
    groups.BUFFER_GROUP: "memory from Python's allocators that no object is known to own: C code has it",
    groups.MALLOC_GROUP: "a C library got this from malloc, and has not freed it",
    groups.RESIDENT_GROUP: "resident growth in no counted block, as from mmap or a library's own allocator",
}


def path_text(path: Path) -> str:
    """A long one loses its middle. Its start says where to look, and its end what is held."""
    head, tail = list(path[:3]), list(path[3:])
    while len(tail) > 3 and len("".join(head + tail)) > MAX_PATH_TEXT:
        del tail[0]
    text = "".join(head) + " ... " * (len(head) + len(tail) < len(path)) + "".join(tail)
    return text.replace(".<locals>.", ".")


def heaviest(holders: Iterable[Holder], key: Callable[[Holder], _K]) -> list[tuple[_K, int]]:
    """Keys with their bytes, largest first. A difference counts whichever way it goes."""
    sizes = Counter[_K]()
    for holder in holders:
        sizes[key(holder)] += holder.bytes
    return sorted(sizes.items(), key=lambda item: -abs(item[1]))


def main_type(holders: Sequence[Holder]) -> tuple[str, int]:
    """The type with the most bytes, and its count."""
    name = heaviest(holders, lambda holder: holder.type)[0][0]
    return name, sum(holder.count for holder in holders if holder.type == name)


def types_text(holders: Sequence[Holder]) -> str:
    name, count = main_type(holders)
    own, whole = (sum(abs(h.bytes) for h in holders if h.type == name or is_all) for is_all in (False, True))
    return (f"{abs(count):,} {name}" if count else name) + " and other types" * (own < _NEARLY_ALL * whole)


def other_holder(holders: Sequence[Holder], path: Path) -> Path:
    """What else keeps most of these alive, or for garbage their cycle. Empty if nothing does."""
    is_garbage = path[0] == groups.GARBAGE_GROUP
    total = abs(sum(holder.bytes for holder in holders))
    shared = (
        holder
        for holder in holders
        if holder.also
        and (is_garbage or not (holder.is_retained_by(len(path)) or holder.also[: len(path)] == path))
    )
    also, size = next(iter(heaviest(shared, lambda holder: holder.also)), ((), 0))
    return also if abs(size) >= NOTABLE_SHARE * total else ()


def cycle_text(also: Path) -> str:
    return f"{path_text(also[1:]).lstrip()} leads back to itself"


def _where(place: Place) -> str:
    function = re.sub(r"\.<locals>(\.<(list|dict|set)comp>$)?", "", place.function)
    package = f"{place.module.replace('.', '/')}/" * place.file.endswith("__init__.py")
    return f"{package}{location(place)} in {function}" if place.file else function


def main_origins(holders: Sequence[Holder]) -> Iterator[tuple[Place, list[Holder]]]:
    """The lines that made a notable share."""
    total = abs(sum(holder.bytes for holder in holders))

    def line_of(holder: Holder) -> tuple[str, str, int] | None:
        return holder.origin and (holder.origin.file, holder.origin.function, holder.origin.line)

    for rank, (line, size) in enumerate(heaviest((h for h in holders if h.origin), line_of)[:2]):
        if abs(size) >= total * (NOTABLE_SHARE if rank else NOTABLE_SHARE / 5):
            made = [holder for holder in holders if line_of(holder) == line]
            place = heaviest(made, lambda holder: holder.origin and holder.origin.place)[0][0]
            assert place
            yield place, made


def _usual(made: Sequence[Holder], detail: Callable[[Row], _K]) -> tuple[_K, bool]:
    """The heaviest value of a detail of the origins, and whether nearly all have it."""
    ranked = heaviest(made, lambda holder: detail(holder.origin or Row(Place(""))))
    return ranked[0][0], abs(ranked[0][1]) >= 0.9 * sum(abs(size) for _, size in ranked)


def _telling_callers(row: Row) -> list[Place]:
    """The nearest caller, and then only the user's: a framework's frames are the same for every request."""
    outer = (place for place in row.stack[1:] if is_installed(row.place) or not is_installed(place))
    return [*row.stack[:1], *islice(outer, MAX_CALLERS - 1)]


def origin_words(profile: Profile, holders: Sequence[Holder], is_brief: bool = False) -> Iterator[list[Word]]:
    origins = list(main_origins(holders))[: 1 if is_brief else None]
    for place, made in origins:
        text = "" if is_brief else profile.expression(place)
        size, whole = (abs(sum(holder.bytes for holder in some)) for some in (made, holders))
        share = f"{size_text(size)} " if len(origins) > 1 or size < _NEARLY_ALL * whole else ""
        words = [
            (f"{share}made at {_where(place)}", PLAIN),
            (Code(cut(text, MAX_EXPRESSION)), DIM),
        ]
        for detail, phrase in (
            (lambda row: "" if row.library else row.via or "", "(via {})"),
            (labels_text, "for {}"),
            (lambda row: row.thread or "", "in thread {}"),
            (lambda row: ", from ".join(map(_where, _telling_callers(row))), "called from {}"),
        ):
            value, is_usual = _usual(made, detail)
            if value:
                words.append((("" if is_usual else "most of all ") + phrase.format(value), PLAIN))
        yield words


def holder_words(path: Path, meanings: Mapping[str, str]) -> Iterator[list[Word]]:
    """Who holds them, line by line."""
    if path[0] in meanings:
        yield [(meanings[path[0]], NAME)]
        if len(path) > 2:
            yield [(f"through {path_text(path[1:]).lstrip()}", PLAIN)]
    else:
        yield [(f"held by {path_text(path)}", NAME)]


def also_words(holders: Sequence[Holder], path: Path) -> Iterator[list[Word]]:
    if also := other_holder(holders, path):
        is_cycle = path[0] == groups.GARBAGE_GROUP
        yield [(f"a cycle: {cycle_text(also)}" if is_cycle else f"also held by {path_text(also)}", PLAIN)]
