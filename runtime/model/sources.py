"""Copies source lines into a profile, so that reports need no access to the program.

Profiles get shared, and settings stand at the top level of modules and classes. So there, only what was
measured is copied. In a function the lines around it are too.
"""

import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from io import TextIOWrapper
from tokenize import detect_encoding

from .masking import masked
from .rows import Place, Source

CONTEXT_LINES = 2
MAX_EXPRESSION_LINES = 12
MAX_LINE_LENGTH = 2000
_STATEMENTS = ("for ", "with ", "def ", "class ", "async ", "while ", "if ", "except", "match ")
_COMPOUND = r"(?:for|with|def|class|async|while|if|elif|try|except|match)\b"
#: How far a `def` or `class` may be below its first decorator.
_MAX_DECORATOR_LINES = 30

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


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Excerpt:
    """Chooses the lines of one file. A line that is not given is taken to be blank."""

    def __init__(self, lines: Mapping[int, str]) -> None:
        self._lines = lines
        self.numbers: set[int] = set()
        #: For a line of which only a name was measured: the column at which that ends.
        self.ends: dict[int, int] = {}
        self._floors: dict[tuple[str, int], int | None] = {}

    def _line(self, number: int) -> str:
        return self._lines.get(number, "")

    def _open(self, place: Place) -> int | None:
        """Takes the heading of a place's function or class, and gives a function body's least indentation."""
        name = place.function.rpartition(".")[2]
        if name.startswith("<"):  # a lambda or a comprehension, which may be in a function
            return _indentation(self._line(place.first_line)) if "<locals>" in place.function else None
        for number in range(place.first_line, place.first_line + _MAX_DECORATOR_LINES):
            heading = re.match(r"\s*(?:async\s+)?(def|class)\s+(\w+)", self._line(number))
            if heading and heading[2] == name:
                if heading[1] == "class":
                    self.numbers.add(number)
                    return None
                floor = _indentation(heading[0]) + 1
                self.numbers.update(range(place.first_line, min(number, place.first_line + CONTEXT_LINES)))
                self.numbers.update((number,), self._neighbours(number, 1, floor))
                return floor
        return None

    def _neighbours(self, number: int, step: int, floor: int) -> Iterator[int]:
        """The next few lines in one direction, up to the end of the function's body."""
        blank: list[int] = []
        for near in range(number + step, number + step * (CONTEXT_LINES + 1), step):
            if not self._line(near).strip():
                blank.append(near)
            elif _indentation(self._line(near)) < floor:
                return
            else:
                yield from (*blank, near)
        yield from blank * (_indentation(self._line(near + step)) >= floor)

    def add(self, place: Place) -> None:
        function = place.function, place.first_line
        if function not in self._floors:
            self._floors[function] = self._open(place)
        last = max(min(place.end_line, place.line + MAX_EXPRESSION_LINES), place.line)
        if (floor := self._floors[function]) is not None:
            self.numbers.update(range(place.line, last + 1))
            self.numbers.update(self._neighbours(place.line, -1, floor), self._neighbours(last, 1, floor))
        elif place.opcode != "RESUME" and (
            place.pc is not None or place.line != place.first_line or place.function != "<module>"
        ):
            self._add_outside_function(place, last)

    def _add_outside_function(self, place: Place, last: int) -> None:
        opening = self._line(place.line).encode(errors="surrogatepass")[place.column or 0 :].lstrip()
        if re.match(_COMPOUND, opening.decode(errors="replace")):  # its position spans its whole body
            self.numbers.add(place.line)
        elif place.opcode.startswith("STORE_") and place.end_column is not None:
            # The namespace grew as it got this name. The value had no part in that.
            self.ends[place.line] = max(self.ends.get(place.line, 0), place.end_column * (last == place.line))
        else:
            self.numbers.update(range(place.line, last + 1))


def chosen_lines(lines: Mapping[int, str], places: Iterable[Place]) -> dict[int, str]:
    """The lines that a profile holds for these places, by number."""
    chosen = _Excerpt(lines)
    for place in places:
        chosen.add(place)
    shown = {n: lines[n] for n in sorted(chosen.numbers | chosen.ends.keys()) if n in lines}
    for number in chosen.ends.keys() & shown.keys() - chosen.numbers:
        shown[number] = (
            shown[number].encode(errors="surrogatepass")[: chosen.ends[number]].decode(errors="ignore")
        )
    return {number: line[:MAX_LINE_LENGTH] for number, line in shown.items()}


def excerpt(lines: list[str], places: Iterable[Place]) -> dict[int, str]:
    """The chosen lines of a whole file, with their secrets masked."""
    return chosen_lines(dict(enumerate(masked(lines), 1)), places)


def by_file(places: Iterable[Place]) -> dict[str, list[Place]]:
    files = defaultdict(list)
    for place in places:
        files[place.file].append(place)
    return files


def capture(places: Iterable[Place]) -> dict[str, Source]:
    return {
        file: Source(checksum(lines), excerpt(lines, in_file))
        for file, in_file in by_file(places).items()
        if (lines := read_lines(file)) is not None
    }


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
