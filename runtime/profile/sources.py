"""Copies source lines into a profile, so that reports need no access to the program.

Profiles get shared, and secrets are mostly written at the top level of a module or class. So there, only the
measured expression is copied. Inside a function, the lines around the expression are copied too.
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

#: Enough to recognize a line by, on each side of it.
CONTEXT_LINES = 2
#: These keep a large literal or a generated file from bloating the profile.
MAX_EXPRESSION_LINES, MAX_LINE_LENGTH = 12, 2000
_STATEMENTS = ("for ", "with ", "def ", "class ", "async ", "while ", "if ", "except", "match ")
_COMPOUND = r"(?:for|with|def|class|async|while|if|elif|try|except|match)\b"
#: How far a `def` or `class` may be below its first decorator.
_MAX_DECORATOR_LINES = 30

#: The paths of installed code, with console scripts in `bin/`. The files may be on another machine.
INSTALLED = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|^<frozen |/bin/[^/.]+$")

_texts_without_file: dict[str, str] = {}


def register(name: str, text: str) -> None:
    """Records the text of code that has no file, such as the argument of `-c`."""
    _texts_without_file[name] = text


def read_lines(file: str) -> list[str] | None:
    try:
        if file in _texts_without_file:
            return _texts_without_file[file].split("\n")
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
        #: For lines that are copied only up to the name that they assign: the column at which it ends.
        self.ends: dict[int, int] = {}
        self._body_indents: dict[tuple[str, int], int | None] = {}

    def _line(self, number: int) -> str:
        return self._lines.get(number, "")

    def _add_heading(self, place: Place) -> int | None:
        """Chooses the heading of a place's function or class. Returns a function body's least indentation."""
        name = place.function.rpartition(".")[2]
        if name.startswith("<"):  # a lambda or a comprehension, which may be in a function
            return _indentation(self._line(place.first_line)) if "<locals>" in place.function else None
        for number in range(place.first_line, place.first_line + _MAX_DECORATOR_LINES):
            heading = re.match(r"\s*(?:async\s+)?(def|class)\s+(\w+)", self._line(number))
            if heading and heading[2] == name:
                if heading[1] == "class":
                    self.numbers.add(number)
                    return None
                body_indent = _indentation(heading[0]) + 1
                self.numbers.update(range(place.first_line, min(number, place.first_line + CONTEXT_LINES)))
                self.numbers.update((number,), self._context(number, 1, body_indent))
                return body_indent
        return None

    def _context(self, number: int, step: int, body_indent: int) -> Iterator[int]:
        """The next few lines in one direction, up to the end of the function's body."""
        blank: list[int] = []
        for near in range(number + step, number + step * (CONTEXT_LINES + 1), step):
            if not self._line(near).strip():
                blank.append(near)
            elif _indentation(self._line(near)) < body_indent:
                return
            else:
                yield from (*blank, near)
        if _indentation(self._line(near + step)) >= body_indent:
            yield from blank

    def add(self, place: Place) -> None:
        function = place.function, place.first_line
        if function not in self._body_indents:
            self._body_indents[function] = self._add_heading(place)
        last = max(min(place.end_line, place.line + MAX_EXPRESSION_LINES), place.line)
        if (body_indent := self._body_indents[function]) is not None:
            before, after = self._context(place.line, -1, body_indent), self._context(last, 1, body_indent)
            self.numbers.update(before, range(place.line, last + 1), after)
        elif place.opcode != "RESUME" and (
            place.pc is not None or place.line != place.first_line or place.function != "<module>"
        ):
            self._add_outside_function(place, last)

    def _add_outside_function(self, place: Place, last: int) -> None:
        opening = self._line(place.line).encode(errors="surrogatepass")[place.column or 0 :].lstrip()
        if re.match(_COMPOUND, opening.decode(errors="replace")):  # its position spans its whole body
            self.numbers.add(place.line)
        elif place.opcode.startswith("STORE_") and place.end_column is not None:
            # A store allocates only by growing the namespace, so the value, maybe a secret, is left out.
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
        raw = shown[number].encode(errors="surrogatepass")
        shown[number] = raw[: chosen.ends[number]].decode(errors="ignore")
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
    """Whether the source is the place's own. Generated code shares the name `<string>` with `-c`."""
    name = place.function.rpartition(".")[2]
    opening = "".join(source.lines.get(place.first_line + i, "") for i in range(CONTEXT_LINES + 1))
    if not place.file.startswith("<string>") or place.function == "<module>":
        return True
    return place.module == "__main__" and (name.startswith("<") or f" {name}" in opening)


def split_line(source: Source, place: Place, number: int) -> tuple[str, str, str]:
    """One line of a place's expression, as the text before, in and after it."""
    raw = source.lines.get(number, "").encode(errors="surrogatepass")
    start = place.column if number == place.line and place.column is not None else 0
    end = place.end_column if number == place.end_line and place.end_column is not None else len(raw)
    before, inside, after = raw[:start], raw[start:end], raw[end:]
    return before.decode(errors="replace"), inside.decode(errors="replace"), after.decode(errors="replace")


def expression(source: Source, place: Place) -> str:
    """The source text of a place, on one line."""
    last = min(place.end_line, place.line + MAX_EXPRESSION_LINES)
    opening = split_line(source, place, place.line)[1].strip()
    if opening.endswith(":") and opening.startswith(_STATEMENTS):  # its position spans the whole body
        return opening
    text = " ".join(split_line(source, place, n)[1].strip() for n in range(place.line, last + 1))
    return text + (" ..." if last < place.end_line else "")
