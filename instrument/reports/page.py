"""A report as lines of styled text: right-aligned numbers, then words that wrap beneath themselves."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from ..runtime.model.naming import printable

PIPED_WIDTH = 80
PLAIN, NAME, TYPE, DIM, HEADING, ALERT, GOOD, MARK = (
    Style.parse(style)
    for style in ("none", "bold", "cyan", "dim", "bold underline", "red", "green", "bold yellow")
)
Word = tuple[str, Style]


class Line(NamedTuple):
    #: A line without any starts at its indent, and has the whole width.
    numbers: Sequence[str]
    words: Sequence[Word]
    style: Style = PLAIN
    #: Spaces before the numbers, and between the numbers and the words.
    indent: int = 0
    depth: int = 0


class Page:
    """Nothing is parsed as markup, and every word passes through `printable`."""

    def __init__(self, stream: TextIO, coloured: bool | None = None) -> None:
        self._stream = stream
        self._console = Console(file=stream, force_terminal=coloured, force_jupyter=False)
        self.width = max(self._console.width, 40) if self._console.is_terminal else PIPED_WIDTH
        self.lines: list[list[Word]] = []

    def blank(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append([])

    def paragraph(self, text: str, style: Style = DIM) -> None:
        self.lines += (
            [(line, style)] for line in textwrap.wrap(printable(text), self.width, break_on_hyphens=False)
        )

    def phrases(self, words: Sequence[Word]) -> None:
        """A paragraph that breaks only between its phrases."""
        self.lines += self._wrapped([("", PLAIN)], words)

    def alerts(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.paragraph(text, ALERT)

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        """The last title is that of the words."""
        widths = [
            max(len(title), *(len(line.numbers[i]) for line in lines if line.numbers), 0)
            for i, title in enumerate(titles[:-1])
        ]
        self.blank()
        for line in (*[Line(titles[:-1], [(titles[-1], NAME)], NAME)] * has_heading, *lines):
            numbers = " " * line.indent + "".join(
                f" {n:>{w}} " for n, w in zip(line.numbers, widths, strict=bool(line.numbers))
            )
            self.lines += self._wrapped([(f"{numbers} {' ' * line.depth}", line.style)], line.words)

    def _wrapped(self, line: list[Word], words: Sequence[Word]) -> Iterator[list[Word]]:
        used = len(line[0][0])
        margin = min(used + 2, self.width - 24)
        for text, style in ((printable(text), style) for text, style in words if text):
            gap = "  " if len(line) > 1 else ""
            size = len(text) if text.isascii() else cell_len(text)
            if used + len(gap) + size > self.width and gap:
                yield line
                line, used, gap = [(" " * margin, PLAIN)], margin, ""
            while used + size > self.width:  # too long even alone: break after a dot or space if possible
                head = chop_cells(text, max(self.width - used, 8))[0]
                cut = max(head.rfind("."), head.rfind(" ")) + 1
                head = head[:cut] if cut > len(head) // 2 else head
                yield [*line, (head, style)]
                line, used, text = [(" " * margin, PLAIN)], margin, text[len(head) :]
                size = cell_len(text)
            line.append((gap + text, style))
            used += len(gap) + size
        yield line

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
