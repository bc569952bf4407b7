"""Takes what a text report writes as data, so that the page shows the very same verdicts and figures."""

import io
from collections.abc import Sequence
from typing import Any

from rich.style import Style

from ...reports import page
from ...reports.page import DIM, Line, Page, Word
from ...runtime.model.naming import printable

_STYLES = {page.NAME: "name", page.TYPE: "type", DIM: "dim", page.ALERT: "alert", page.GOOD: "good"}


def _without_advice(text: str) -> str:
    """The page's own table does what these options do."""
    return printable(text).replace(": --top shows them", "").replace(" (--by type lists them all)", "")


def _words(words: Sequence[Word]) -> list[tuple[str, str]]:
    return [(_without_advice(text), _STYLES.get(style, "")) for text, style in words if text]


class Outline(Page):
    def __init__(self) -> None:
        super().__init__(io.StringIO())
        self.blocks: list[dict[str, Any]] = []

    def paragraph(self, text: str, style: Style = DIM) -> None:
        self.phrases([(text, style)])

    def phrases(self, words: Sequence[Word]) -> None:
        if shown := _words(words):
            self.blocks.append({"words": shown})

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        self.blocks.append(
            {
                "titles": list(map(_without_advice, titles)),
                "hasHeading": has_heading,
                "lines": [
                    {"cells": line.numbers, "words": _words(line.words), "style": _STYLES.get(line.style, "")}
                    for line in lines
                ],
            }
        )
