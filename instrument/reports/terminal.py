"""Draws a report as text: right-aligned numbers, and then words that wrap beneath themselves."""

import os
from collections.abc import Iterator, Sequence
from typing import TextIO

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from . import fitting
from .fitting import Name
from .formatting import printable
from .writer import ALERT, DIM, GOOD, MARK, NAME, PLAIN, TYPE, Line, Word, Writer

PIPED_WIDTH, LEAST_WIDTH = 80, 40
#: However wide the numbers are, the words beside them get this many columns.
_LEAST_ROOM = 24
_STYLES = {NAME: "bold", TYPE: "cyan", DIM: "dim", ALERT: "red", GOOD: "green", MARK: "bold yellow"}


class TextWriter(Writer):
    """Collects lines of styled text. Nothing is parsed as markup, and every word is made printable."""

    def __init__(self, stream: TextIO, is_exact: bool = False) -> None:
        """Sizes are rounded, and names are shortened to save a line, only on a terminal."""
        self._stream = stream
        self._console = Console(file=stream, force_jupyter=False)
        self._encoding = self._console.encoding
        # rich takes a pipe for a terminal under FORCE_COLOR, which should only add colours.
        self.is_terminal = self._console.is_terminal and stream.isatty()
        has_width = self.is_terminal or os.environ.get("COLUMNS", "").isdigit()
        self.width = max(self._console.width, LEAST_WIDTH) if has_width else PIPED_WIDTH
        self.is_exact = is_exact or not self.is_terminal
        self.is_unicode = self._encoding.startswith("utf")
        self.lines: list[list[Word]] = []

    def advice(self, text: str) -> str:
        return text

    def blank(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def paragraph(self, text: str, style: str = DIM) -> None:
        self.lines += ([(line, style)] for line in fitting.prose(printable(text), self.width))

    def phrases(self, words: Sequence[Word]) -> None:
        self.lines += self._wrapped(("", PLAIN), words)

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        widths = [
            max(len(title), *(len(self.cell_text(line.numbers[i])) for line in lines if line.numbers), 0)
            for i, title in enumerate(titles[:-1])
        ]
        self.blank()
        heading = Line(titles[:-1], [(titles[-1], NAME)], NAME)
        for line in (heading, *lines) if has_heading else lines:
            cells = zip(map(self.cell_text, line.numbers), widths, strict=bool(line.numbers))
            numbers = " " * line.indent + "".join(f" {text:>{width}} " for text, width in cells)
            depth = min(line.depth, max(self.width - len(numbers) - 1 - _LEAST_ROOM, 0))
            opening = f"{numbers} {' ' * depth}", line.style
            self.lines += (self._prose if line.is_prose else self._wrapped)(opening, line.words)

    def _prose(self, opening: Word, words: Sequence[Word]) -> Iterator[list[Word]]:
        ((text, style),) = words
        for line in fitting.prose(printable(text), max(self.width - len(opening[0]), _LEAST_ROOM)):
            yield [opening, (line, style)]
            opening = " " * len(opening[0]), PLAIN

    def _wrapped(self, opening: Word, words: Sequence[Word]) -> Iterator[list[Word]]:
        words = [(type(text)(printable(text)), style) for text, style in words if text]
        texts, room = [text for text, _ in words], self.width - len(opening[0])
        margin = min(len(opening[0]) + 2, self.width - _LEAST_ROOM)
        if self.is_terminal:
            texts = [Name(t.replace(".<locals>.", ".")) if isinstance(t, Name) else t for t in texts]
            texts = list(fitting.on_one_line(texts, room) or texts)
        if texts and room < min(fitting.width_of(texts[0]), _LEAST_ROOM - 2):
            yield [opening]
            opening, room = (" " * margin, PLAIN), self.width - margin
        for line in fitting.wrapped(texts, room, self.width - margin):
            parts = ((fitting.GAP + text if n else text, words[at][1]) for n, (at, text) in enumerate(line))
            yield [opening, *parts]
            opening = " " * margin, PLAIN

    def text(self) -> str:
        return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in self.lines)

    def print(self) -> None:
        def encodable(text: str) -> str:
            return text.encode(self._encoding, "backslashreplace").decode(self._encoding)

        if self._console.is_terminal:
            segments = (
                Segment(encodable(text), Style.parse(_STYLES.get(style, "none")))
                for line in self.lines
                for text, style in (*line, ("\n", PLAIN))
            )
            self._console.print(Segments(segments), crop=False, end="")
        else:
            self._stream.write(encodable(self.text()))
        self._stream.flush()
