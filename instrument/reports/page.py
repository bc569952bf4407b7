"""A report as lines of styled text: right-aligned numbers, then words that wrap beneath themselves."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from ..runtime.model.kinds import Metric
from ..runtime.model.naming import printable, size_text
from . import fitting

PIPED_WIDTH, LEAST_WIDTH = 80, 40
#: However wide the numbers are, the words beside them get this many columns.
_LEAST_ROOM = 24
PLAIN, NAME, TYPE, DIM, HEADING, ALERT, GOOD, MARK = (
    Style.parse(style)
    for style in ("none", "bold", "cyan", "dim", "bold underline", "red", "green", "bold yellow")
)
Word = tuple[str, Style]


class Size(NamedTuple):
    """Bytes, which a page writes exactly or rounded."""

    value: int
    is_estimate: bool = False
    #: "+" for a change.
    sign: str = ""

    def text(self, is_exact: bool) -> str:
        figure = f"{self.value:{self.sign},}" if is_exact else size_text(self.value, self.sign)
        return "~" * self.is_estimate + figure


Cell = str | Size


def amount(metric: Metric, weight: int, is_estimate: bool = False, sign: str = "") -> Cell:
    return Size(weight, is_estimate, sign) if metric.is_memory else metric.show(weight, sign)


class Line(NamedTuple):
    #: A line without any starts at its indent, and has the whole width.
    numbers: Sequence[Cell]
    words: Sequence[Word]
    style: Style = PLAIN
    #: Spaces before the numbers, and between the numbers and the words.
    indent: int = 0
    depth: int = 0


class Page:
    """Nothing is parsed as markup, and every word passes through `printable`."""

    def __init__(self, stream: TextIO, is_exact: bool = False) -> None:
        """Sizes are rounded, and names are shortened to save a line, only on a terminal."""
        self._stream = stream
        self._console = Console(file=stream, force_jupyter=False)
        # FORCE_COLOR gives a pipe colours, and nothing else.
        self.is_terminal = self._console.is_terminal and stream.isatty()
        has_width = self.is_terminal or os.environ.get("COLUMNS", "").isdigit()
        self.width = max(self._console.width, LEAST_WIDTH) if has_width else PIPED_WIDTH
        self.is_exact = is_exact or not self.is_terminal
        self.lines: list[list[Word]] = []

    def blank(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def paragraph(self, text: str, style: Style = DIM) -> None:
        self.lines += ([(line, style)] for line in fitting.prose(printable(text), self.width))

    def phrases(self, words: Sequence[Word]) -> None:
        """A paragraph that breaks only between its phrases."""
        self.lines += self._wrapped(("", PLAIN), words)

    def alerts(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.paragraph(text, ALERT)

    def cell_text(self, cell: Cell) -> str:
        return cell if isinstance(cell, str) else cell.text(self.is_exact)

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        """The last title is that of the words."""
        widths = [
            max(len(title), *(len(self.cell_text(line.numbers[i])) for line in lines if line.numbers), 0)
            for i, title in enumerate(titles[:-1])
        ]
        self.blank()
        for line in (*[Line(titles[:-1], [(titles[-1], NAME)], NAME)] * has_heading, *lines):
            cells = zip(map(self.cell_text, line.numbers), widths, strict=bool(line.numbers))
            numbers = " " * line.indent + "".join(f" {text:>{width}} " for text, width in cells)
            depth = min(line.depth, max(self.width - len(numbers) - 1 - _LEAST_ROOM, 0))
            self.lines += self._wrapped((f"{numbers} {' ' * depth}", line.style), line.words)

    def _wrapped(self, opening: Word, words: Sequence[Word]) -> Iterator[list[Word]]:
        words = [(type(text)(printable(text)), style) for text, style in words if text]
        texts, room = [text for text, _ in words], self.width - len(opening[0])
        margin = min(len(opening[0]) + 2, self.width - _LEAST_ROOM)
        if self.is_terminal:
            texts = [
                type(text)(text.replace(".<locals>.", ".")) if isinstance(text, fitting.Name) else text
                for text in texts
            ]
            texts = list(fitting.on_one_line(texts, room) or texts)
        if texts and room < min(fitting.width_of(texts[0]), _LEAST_ROOM - 2):
            yield [opening]
            opening, room = (" " * margin, PLAIN), self.width - margin
        for line in fitting.wrapped(texts, room, self.width - margin):
            yield [
                opening,
                *((fitting.GAP * (n > 0) + text, words[at][1]) for n, (at, text) in enumerate(line)),
            ]
            opening = " " * margin, PLAIN

    def text(self) -> str:
        return "".join("".join(text for text, _ in line).rstrip() + "\n" for line in self.lines)

    def print(self) -> None:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"

        def encodable(text: str) -> str:
            return text.encode(encoding, "backslashreplace").decode(encoding)

        if self._console.is_terminal:
            segments = (
                Segment(encodable(text), style)
                for line in self.lines
                for text, style in (*line, ("\n", PLAIN))
            )
            self._console.print(Segments(segments), crop=False, end="")
        else:
            self._stream.write(encodable(self.text()))
        self._stream.flush()

    @property
    def is_unicode(self) -> bool:
        return (getattr(self._stream, "encoding", None) or "utf-8").lower().startswith("utf")
