"""How places, sizes and lists are written, in every format. A user's text stays text."""

from collections.abc import Sequence

from ..analysis.names import type_name
from ..analysis.namesakes import short_name
from ..runtime.profile import Place, Row
from ..runtime.profile.native_frames import has_symbol
from ..runtime.profile.rows import NATIVE_FILE

_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}


def printable(text: str) -> str:
    """Turns control characters, bidirectional overrides and lone surrogates into visible escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def location(place: Place) -> str:
    """`cart.py:41`. A function that may share its line with another also gives its column."""
    if not place.file:
        return ""
    if place.file == NATIVE_FILE:
        return place.module if has_symbol(place) else ""
    column = f":{place.first_column}" if place.pc is None and place.first_column else ""
    return f"{short_name(place.file)}:{place.line}{column}"


def span(place: Place) -> str:
    """`cart.py:41:8-23`, with columns as `dis` and `co_positions()` give them."""
    if place.column is None or place.end_column is None:
        return location(place)
    end_line = f"{place.end_line}:" if place.end_line != place.line else ""
    return f"{location(place)}:{place.column}-{end_line}{place.end_column}"


def frame_name(place: Place) -> str:
    """A name for formats that identify a function by its name alone."""
    where = location(place.whole_function())
    return printable(f"{place.name} ({where})" if where else place.name)


def type_frame(row: Row) -> Place:
    """The type as a frame, for formats whose numbers cannot carry the mark of an estimate."""
    return Place(f"~{type_name(row)} (estimated)" if row.estimated else type_name(row))


def size_text(size: float, sign: str = "") -> str:
    """`96.8 MB`, to about three figures. A megabyte is a million bytes."""
    unit = next((u for u in ("B", "kB", "MB") if abs(size) < 999.5 * _UNITS[u]), "GB")
    number = size / _UNITS[unit]
    return f"{number:{sign},.{int(unit != 'B' and abs(number) < 99.95)}f} {unit}"


def percent(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}" if whole else "0.0"


def marked(figure: str, is_estimate: bool) -> str:
    return f"~{figure}" if is_estimate else figure


def counted(number: int, singular: str, plural: str = "") -> str:
    """`1 frame`, or `1,200 frames`."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listed(items: Sequence[str], most: int = 5) -> str:
    """`a, b, c and 4 more`."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")
