"""How the tables of a report write functions, lines and types."""

from collections.abc import Sequence

from ..runtime.model.grouping import grouped
from ..runtime.model.kinds import ALLOCATED
from ..runtime.model.naming import location, span, type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .fitting import Code, Name, cut
from .page import DIM, NAME, PLAIN, TYPE, Cell, Line, Word

MAX_EXPRESSION = 120
#: Of many types, those are named that have this part of a line, up to this many.
_NOTABLE_PART, _MAX_TYPES = 0.15, 3
IMPORTS_TEXT = "(imports: --imports expands them)"


def function_words(place: Place) -> list[Word]:
    return [(Name(place.name), NAME), (location(place), DIM)]


def expression_text(profile: Profile, place: Place) -> str:
    """A store's position is only that of its target, which alone would read as a load."""
    text = profile.expression(place)
    is_store = text and place.opcode in ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE")
    return cut(text + " = ..." * bool(is_store), MAX_EXPRESSION)


def expression_word(profile: Profile, place: Place) -> Word:
    return Code(expression_text(profile, place)), PLAIN


def site_words(profile: Profile, place: Place, kind: str = "") -> list[Word]:
    return [(Name(kind), TYPE), (Name(place.name), NAME), (span(place), DIM), expression_word(profile, place)]


def native_name(rows: Sequence[Row]) -> str:
    """For tables without types: the native memory that makes up most of these rows, if there is any."""
    groups = grouped((row for row in rows if row.is_native), type_name, ALLOCATED)
    return groups[0].key if groups and 2 * groups[0].weight > sum(row.bytes for row in rows) else ""


def types_text(ranked: Sequence[tuple[str, int]]) -> Name:
    """Takes types with their figures, largest first. It names the main ones, and counts the others."""
    names, whole = [name for name, _ in ranked], sum(abs(value) for _, value in ranked)
    notable = sum(abs(value) >= _NOTABLE_PART * whole for _, value in ranked)
    shown = names if len(names) <= 2 else names[: min(max(notable, 1), _MAX_TYPES)]
    endings = {"".join(name.partition(" (via ")[1:]) for name in shown}
    via = endings.pop() if len(endings) == 1 else ""
    others = f" and {len(names) - len(shown):,} more" * (len(shown) < len(names))
    return Name(", ".join(name.removesuffix(via) for name in shown) + others + via)


def types_word(rows: Sequence[Row], sort: str = "bytes") -> Word:
    groups = grouped(rows, type_name, ALLOCATED, sort)
    return types_text([(g.key, g.tally if sort == "count" else g.weight) for g in groups if g.key]), TYPE


def more_line(numbers: Sequence[Cell], count: int) -> Line:
    return Line(numbers, [(f"({count:,} more: --top shows them)", DIM)])
