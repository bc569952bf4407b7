"""Collects a section's paragraphs and tables as data, for the page to draw."""

from collections.abc import Sequence
from typing import Any

from ..formatting import printable
from ..writer import DIM, Line, Word, Writer


def _words(words: Sequence[Word]) -> list[Word]:
    return [(printable(text), style) for text, style in words if text]


class HtmlWriter(Writer):
    def __init__(self) -> None:
        self.blocks: list[dict[str, Any]] = []

    def paragraph(self, text: str, style: str = DIM) -> None:
        self.phrases([(text, style)])

    def phrases(self, words: Sequence[Word]) -> None:
        if shown := _words(words):
            self.blocks.append({"words": shown})

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        drawn = [{"cells": line.numbers, "words": _words(line.words), "style": line.style} for line in lines]
        self.blocks.append(
            {"titles": list(map(printable, titles)), "hasHeading": has_heading, "lines": drawn}
        )

    def blank(self) -> None:
        """The page's style sheet spaces the blocks."""

    def advice(self, text: str) -> str:
        return ""
