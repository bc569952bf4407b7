"""How the tables of a report write functions, lines and types."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any

from ...analysis.grouping import grouped
from ...analysis.names import type_name
from ...analysis.native_functions import main_function
from ...runtime.profile import ALLOCATED, Place, Profile, Row, Stack
from ...runtime.profile.native_frames import has_symbol
from ..fitting import Name, Snippet, cut
from ..formatting import counted, location, span
from ..writer import DIM, NAME, PLAIN, TYPE, Cell, Line, Word, Writer

#: One line of a wide terminal.
MAX_EXPRESSION = 120
#: A line that made many types names those with this share of it, and no more than fit beside its code.
_NOTABLE_PART, _MAX_TYPES = 0.15, 3


def function_words(place: Place) -> list[Word]:
    return [(Name(place.name), NAME), (location(place), DIM)]


def expression_text(profile: Profile, place: Place) -> str:
    """Returns the place's source. A store's position covers only its target, so it gets ` = ...` added."""
    text = profile.expression(place)
    is_store = text and place.opcode in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE")
    return cut(f"{text} = ..." if is_store else text, MAX_EXPRESSION)


def expression_word(profile: Profile, place: Place) -> Word:
    return Snippet(expression_text(profile, place)), PLAIN


def site_words(profile: Profile, place: Place, kind: str = "") -> list[Word]:
    return [(Name(kind), TYPE), (Name(place.name), NAME), (span(place), DIM), expression_word(profile, place)]


def native_name(rows: Sequence[Row]) -> str:
    """Returns the name of the native memory that makes up most of these rows, for tables without types."""
    groups = grouped((row for row in rows if row.is_native), type_name, ALLOCATED)
    return groups[0].key if groups and 2 * groups[0].weight > sum(row.bytes for row in rows) else ""


def native_function_words(sampled: Iterable[tuple[Stack, int]], whole: int, most: int = 3) -> list[Word]:
    """Names the native function behind `whole` bytes, from the stacks of some, and up to `most` frames."""
    main = main_function(sampled)
    if not main or main.bytes < _NOTABLE_PART * whole:
        return []
    names = [place for place, _ in groupby(main.frames)]
    shown = [at for at, place in enumerate(names) if has_symbol(place) or not at]
    shown = shown if len(shown) <= most else [*shown[: most - 1], shown[-1]]
    phrases = [f"~{min(main.bytes / whole, 1):.0%} {'in' if main.has_asked else 'under'} {names[0].function}"]
    phrases += (f"{'... ' * (at > inner + 1)}from {names[at].function}" for inner, at in pairwise(shown))
    return [(phrase, PLAIN) for phrase in phrases]


def types_text(ranked: Sequence[tuple[str, int]]) -> Name:
    """Names the main types and counts the others. It takes types with their figures, largest first."""
    names, whole = [name for name, _ in ranked], sum(abs(value) for _, value in ranked)
    notable = sum(abs(value) >= _NOTABLE_PART * whole for _, value in ranked)
    shown = names if len(names) <= 2 else names[: min(max(notable, 1), _MAX_TYPES)]
    endings = {"".join(name.partition(" (via ")[1:]) for name in shown}
    via = endings.pop() if len(endings) == 1 else ""
    others = f" and {counted(len(names) - len(shown), 'other type')}" if names[len(shown) :] else ""
    return Name(", ".join(name.removesuffix(via) for name in shown) + others + via)


def types_word(rows: Sequence[Row], sort: str = "bytes") -> Word:
    groups = grouped(rows, type_name, ALLOCATED, sort)
    return types_text([(g.key, g.tally if sort == "count" else g.weight) for g in groups if g.key]), TYPE


def group_words(profile: Profile, key: Any) -> list[Word]:
    """Returns the words for the key of any dimension: a name, a function, or a site with its type."""
    if isinstance(key, str):
        return [(key if "=" in key else Name(key), TYPE)]  # a label's value is not a name to be shortened
    return function_words(key) if isinstance(key, Place) else site_words(profile, *key)


def imports_line(out: Writer, numbers: Sequence[Cell]) -> Line:
    return Line(numbers, [(f"(imports{out.advice(': --imports expands them')})", DIM)])
