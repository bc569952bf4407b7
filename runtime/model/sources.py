"""Copies source lines into a profile, so that reports need no access to the program."""

import os
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable
from io import TextIOWrapper
from tokenize import detect_encoding

from .rows import Place, Source

CONTEXT_LINES = 2
MAX_EXPRESSION_LINES = 12
MAX_LINE_LENGTH = 2000
_STATEMENTS = ("for ", "with ", "def ", "class ", "async ", "while ", "if ", "except", "match ")

_unfiled: dict[str, str] = {}


def register(name: str, text: str) -> None:
    """Gives the text of code that has no file, such as the argument of `-c`."""
    _unfiled[name] = text


def read_lines(file: str) -> list[str] | None:
    try:
        if file in _unfiled:
            return _unfiled[file].split("\n")
        if os.path.isfile(file):
            with open(file, "rb") as stream:
                encoding = detect_encoding(stream.readline)[0]
                stream.seek(0)
                with TextIOWrapper(stream, encoding) as text:
                    return text.read().removesuffix("\n").split("\n")
    except (OSError, SyntaxError, ValueError):
        return None
    # Notebooks and doctests leave their text with linecache.
    entry = getattr(sys.modules.get("linecache"), "cache", {}).get(file, ())
    return [line.rstrip("\n") for line in entry[2]] if len(entry) == 4 and file != "<string>" else None


def checksum(lines: list[str]) -> int:
    return zlib.crc32("\n".join(lines).encode(errors="surrogatepass"))


def capture(places: Iterable[Place]) -> dict[str, Source]:
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for place in places:
        last = min(place.end_line, place.line + MAX_EXPRESSION_LINES)
        wanted[place.file].update(range(place.line - CONTEXT_LINES, last + CONTEXT_LINES + 1))
        wanted[place.file].update(range(place.first_line, place.first_line + CONTEXT_LINES + 1))
    sources = {}
    for file, numbers in wanted.items():
        if (lines := read_lines(file)) is not None:
            kept = {n: lines[n - 1][:MAX_LINE_LENGTH] for n in sorted(numbers) if 0 < n <= len(lines)}
            sources[file] = Source(checksum(lines), kept)
    return sources


def describes(source: Source, place: Place) -> bool:
    """False for generated code that only shares the name `<string>` with the text of `-c`."""
    name = place.function.rpartition(".")[2]
    opening = "".join(source.lines.get(place.first_line + i, "") for i in range(CONTEXT_LINES + 1))
    if place.file != "<string>" or place.function == "<module>":
        return True
    return place.module == "__main__" and (name.startswith("<") or f" {name}" in opening)


def split_line(source: Source, place: Place, number: int) -> tuple[str, str, str]:
    """One line of a place's expression, as the text before, in and after it."""
    raw = source.lines.get(number, "").encode(errors="surrogatepass")
    start = place.column if number == place.line and place.column is not None else 0
    end = place.end_column if number == place.end_line and place.end_column is not None else len(raw)
    before, inside, after = (
        part.decode(errors="replace") for part in (raw[:start], raw[start:end], raw[end:])
    )
    return before, inside, after


def expression(source: Source, place: Place) -> str:
    """The source text of a place, on one line."""
    last = min(place.end_line, place.line + MAX_EXPRESSION_LINES)
    opening = split_line(source, place, place.line)[1].strip()
    if opening.endswith(":") and opening.startswith(_STATEMENTS):  # its position spans the whole body
        return opening
    text = " ".join(split_line(source, place, n)[1].strip() for n in range(place.line, last + 1))
    return text + (" ..." if last < place.end_line else "")
