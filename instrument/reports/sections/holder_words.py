"""Phrases on a set of holders: what the objects are, who holds them, and where they were made."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby, islice
from typing import TypeVar

from ...analysis.frames import is_installed
from ...analysis.grouping import total
from ...analysis.holders import heaviest, main_origins, main_type, other_holders
from ...analysis.names import labels_text
from ...runtime.profile import Holder, Path, Place, Profile, Row
from ...runtime.profile import holders as groups
from ...runtime.profile.native_frames import native_frames
from ..fitting import Snippet, cut
from ..formatting import counted, location, size_text
from ..writer import DIM, PLAIN, Word
from .words import native_function_words

_K = TypeVar("_K", bound=Hashable)
#: With less than this share of the bytes, a type, a line or a label does not stand for a holder on its own.
_NEARLY_ALL = 0.95
#: These keep an expression to one line of 80 columns, and the callers or a path to two.
MAX_EXPRESSION, MAX_CALLERS, MAX_PATH_TEXT = 70, 3, 150
#: An object's own parts have its path.
_PARTS = ("dict", "str", "tuple", "cell")
_UNHELD = (groups.UNREFERENCED_GROUP, groups.C_CODE_GROUP, groups.LIBRARY_GROUP, *groups.BLOCK_GROUPS)

#: What each group is, for where it stands alone.
MEANINGS = {
    groups.OWN_GROUP: "the profiler's own objects",
    groups.INTERPRETER_GROUP: "built-in types, and the interpreter's constants and caches",
    groups.INTERNED_GROUP: "strings that were interned, which this Python never frees",
    groups.UNREFERENCED_GROUP: "no Python object refers to these: a call or C code has them, or lost them",
    groups.C_CODE_GROUP: "C code holds these, or has lost a reference; no variable leads to them",
    groups.GARBAGE_GROUP: "unreachable, and waiting for the collector",
    groups.FROZEN_GROUP: "unreachable, but never freed: gc.freeze() hid it. Call gc.collect() before that",
    groups.UNTRAVERSABLE_GROUP: "unreachable, but never freed: this type hides a cycle from the collector",
    groups.SMALL_GROUP: "modules and functions that each hold too little to list",
    groups.BUFFER_GROUP: "memory from Python's allocators that no object is known to own: C code has it",
    groups.MALLOC_GROUP: "from malloc, and in use by a call, a thread or memory that cannot be followed",
    groups.LOST_GROUP: "lost: nothing points to this, so the code that asked for it never freed it",
    groups.LIBRARY_GROUP: "the library itself keeps this: only its own global variables lead to it",
    groups.RESIDENT_GROUP: "growth in no counted block, as from mmap or a library's own allocator",
}


def path_text(path: Path) -> str:
    """Returns a path as text. A long one keeps its start, which says where to look, and its end."""
    head, tail = list(path[:3]), list(path[3:])
    while len(tail) > 3 and len("".join(head + tail)) > MAX_PATH_TEXT:
        del tail[0]
    text = "".join(head) + (" ... " if len(head) + len(tail) < len(path) else "") + "".join(tail)
    return text.replace(".<locals>.", ".")


def _objects_text(holders: Sequence[Holder]) -> str:
    name, count = main_type(holders)
    own, whole = (sum(abs(h.bytes) for h in holders if h.type == name or is_all) for is_all in (False, True))
    text = f"{abs(count):,} {name}" if count else name
    if count and name == "bytes":  # "20 bytes" would read as a size
        text = counted(abs(count), "bytes object")
    return f"{text} and other types" if own < _NEARLY_ALL * whole else text


def types_text(holders: Sequence[Holder]) -> str:
    """Names the main type. Where that is native memory, the objects that own it come first."""
    holders = [holder for holder in holders if holder.type != groups.HEADERS_TYPE] or holders
    native = [holder for holder in holders if holder.is_native]
    if 2 * abs(total(native, "bytes")) <= abs(total(holders, "bytes")):
        return _objects_text(holders)
    path = heaviest(native, lambda holder: holder.path)[0][0]
    is_librarys = path[0] == groups.LIBRARY_GROUP and not path[2:]
    owners = [holder for holder in holders if holder.count and holder.path == path and not is_librarys]
    owners = [holder for holder in owners if holder.type not in _PARTS] or owners
    name = heaviest(native, lambda holder: holder.type)[0][0]
    return f"{_objects_text(owners).removesuffix(' and other types')} with {name}" if owners else name


def cycle_text(also: Path) -> str:
    return f"{path_text(also[1:]).lstrip()} leads back to itself"


def _where(place: Place) -> str:
    function = re.sub(r"\.<locals>(\.<(list|dict|set)comp>$)?", "", place.function)
    package = f"{place.module.replace('.', '/')}/" if place.file.endswith("__init__.py") else ""
    return f"{package}{location(place)} in {function}" if place.file else function


def _usual(made: Sequence[Holder], detail: Callable[[Row], _K]) -> tuple[_K, bool]:
    """Returns the heaviest value of one detail of the origins, and whether nearly all of them have it."""
    ranked = heaviest(made, lambda holder: detail(holder.origin or Row(Place(""))))
    return ranked[0][0], abs(ranked[0][1]) >= _NEARLY_ALL * sum(abs(size) for _, size in ranked)


def _telling_callers(row: Row) -> list[Place]:
    """Returns the nearest caller, and then only the user's: a framework's are the same for every request."""
    # Before Python 3.12 a comprehension has a frame, whose caller reads the same as it does.
    distinct = (next(same) for _, same in groupby((row.place, *row.stack), _where))
    stack = list(distinct)[1:] if row.place.function.endswith("comp>") else row.stack
    outer = (place for place in stack[1:] if is_installed(row.place) or not is_installed(place))
    return [*stack[:1], *islice(outer, MAX_CALLERS - 1)]


def origin_words(profile: Profile, holders: Sequence[Holder], is_brief: bool = False) -> Iterator[list[Word]]:
    origins = list(main_origins(holders))
    for place, made in origins:
        text = "" if is_brief else profile.expression(place)
        size, whole = (
            abs(sum(h.bytes for h in some if h.type != groups.HEADERS_TYPE)) for some in (made, holders)
        )
        share = f"{size_text(size)} " if len(origins) > 1 or size < _NEARLY_ALL * whole else ""
        words = [(f"{share}made at {_where(place)}", PLAIN), (Snippet(cut(text, MAX_EXPRESSION)), DIM)]
        mark = " (sampled)" if any(holder.origin and holder.origin.sampled for holder in made) else ""
        for detail, phrase in (
            (lambda row: "" if row.library else row.via or "", "(via {})"),
            (labels_text, "for {}"),
            (lambda row: row.thread or "", "in thread {}"),
            (lambda row: ", from ".join(map(_where, _telling_callers(row))), "called from {}" + mark),
        ):
            value, is_usual = _usual(made, detail)
            if value:
                words.append((("" if is_usual else "most of all ") + phrase.format(value), PLAIN))
        yield words
        traced = [(native_frames(h.origin), h.bytes) for h in made if h.origin and h.origin.callees]
        # Of malloc's blocks nearly all have a stack. Of objects only a few do, and they stand for the rest.
        whole = sum(holder.bytes for holder in made if holder.is_native) or sum(size for _, size in traced)
        is_main = 2 * sum(h.bytes for h in made if h.is_native or h.path[0] in _UNHELD) >= size
        if is_main and (words := native_function_words(traced, whole, 3 if is_brief else 6)):
            yield words


def also_words(holders: Sequence[Holder], path: Path, most: int | None = None) -> Iterator[list[Word]]:
    """Yields every other path that has to go before the objects are freed."""
    if not (others := other_holders(holders, path)[:most]):
        return
    if path[0] in groups.CYCLE_GROUPS:
        yield [(f"a cycle: {cycle_text(others[0])}", PLAIN)]
        return
    first, *rest = map(path_text, others)
    more = ["and perhaps more"] if len(others) >= groups.MAX_OTHER_PATHS else []
    yield [(text, PLAIN) for text in (f"also held by {first}", *(f"and {text}" for text in rest), *more)]
