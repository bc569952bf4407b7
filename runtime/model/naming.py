"""How places and types are written, so that a user's text stays text."""

import os
from collections.abc import Callable

from .rows import Place, Row

_UNITS = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9}


def printable(text: str) -> str:
    """Control characters, bidirectional overrides and lone surrogates become visible escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def location(place: Place) -> str:
    """`cart.py:41`. A function that may share its line with another also gives its column."""
    if not place.file:
        return ""
    column = f":{place.first_column}" if place.pc is None and place.first_column else ""
    return f"{os.path.basename(place.file)}:{place.line}{column}"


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


def type_and_library(row: Row) -> str:
    return f"{row.type} in {row.library}" if row.library else row.type


def type_and_via(row: Row) -> str:
    """With the package that the call went through, unless the library's name already says it."""
    is_news = row.via and row.via != (row.library or "").partition(".")[0]
    return f"{type_and_library(row)} (via {row.via})" if is_news else type_and_library(row)


def type_name(row: Row) -> str:
    """Also with the package that did the allocating, if that is a further one."""
    if row.library or not row.package or row.package == row.via:
        return type_and_via(row)
    return f"{row.type} in {row.package} (via {row.via})"


def package_name(row: Row) -> str:
    """What did the allocating: a C library, a package that the site called into, or the site's own."""
    return (row.library or row.package or row.via or row.module).partition(".")[0] or row.function


def labels_text(row: Row, only: str = "") -> str:
    return ", ".join(f"{key}={value}" for key, value in row.labels if only in ("", key))


def grouping_by_name(by: str | None) -> tuple[str, Callable[[Row], str]] | None:
    """A title and a key, for those values of `--by` that sum rows under a plain name."""
    what, _, label = (by or "").partition(":")
    keys: dict[str, Callable[[Row], str]] = {
        "label": lambda row: labels_text(row, label) or "(no label)",
        "thread": lambda row: row.thread or "(unnamed)",
        "type": type_and_library,
        "package": package_name,
    }
    return (what.capitalize(), keys[what]) if what in keys else None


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
