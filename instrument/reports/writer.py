"""What a section of a report is written in: paragraphs and tables. The terminal and the page draw them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..runtime.profile import Metric
from .formatting import marked, size_text

#: The roles that text can have. Each writer has its own look for them.
PLAIN, NAME, TYPE, DIM, ALERT, GOOD, MARK = "", "name", "type", "dim", "alert", "good", "mark"
#: A text and its role.
Word = tuple[str, str]


class Size(NamedTuple):
    """Bytes, which a writer shows exactly or rounded."""

    value: int
    is_estimate: bool = False
    #: "+" for a change.
    sign: str = ""

    def text(self, is_exact: bool = True) -> str:
        figure = f"{self.value:{self.sign},}" if is_exact else size_text(self.value, self.sign)
        return marked(figure, self.is_estimate)


Cell = str | Size


def amount(metric: Metric, weight: int, is_estimate: bool = False, sign: str = "") -> Cell:
    """Returns a weight as bytes, or as milliseconds."""
    return Size(weight, is_estimate, sign) if metric.is_memory else f"{weight / 1e6:{sign},.1f}"


class Line(NamedTuple):
    """One line of a table."""

    #: A line without numbers starts at its indent, and has the whole width.
    numbers: Sequence[Cell]
    words: Sequence[Word]
    style: str = PLAIN
    #: Spaces before the numbers, and between the numbers and the words.
    indent: int = 0
    depth: int = 0
    #: Whether its one word is sentences, whose further lines begin beneath the first.
    is_prose: bool = False


class Writer(ABC):
    is_exact = True

    @abstractmethod
    def paragraph(self, text: str, style: str = DIM) -> None: ...

    @abstractmethod
    def phrases(self, words: Sequence[Word]) -> None:
        """Adds a paragraph that breaks only between its phrases."""

    @abstractmethod
    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        """Adds a table. The last title is that of the lines' words."""

    @abstractmethod
    def blank(self) -> None:
        """Sets what follows apart from what came before."""

    @abstractmethod
    def advice(self, text: str) -> str:
        """Returns advice on a command-line option, or "" if the reader has a control for that instead."""

    def alerts(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.paragraph(text, ALERT)

    def cell_text(self, cell: Cell) -> str:
        return cell if isinstance(cell, str) else cell.text(self.is_exact)

    def more_line(self, numbers: Sequence[Cell], count: int) -> Line:
        """Returns the line that stands for those that a table has no room for."""
        return Line(numbers, [(f"({count:,} more{self.advice(': --top 0 shows them')})", DIM)])
