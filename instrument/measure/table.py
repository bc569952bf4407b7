"""Statements side by side: what one run of each allocates, and how long it takes."""

from collections.abc import Callable, Sequence
from functools import partial

from ..analysis.grouping import limited
from ..reports.fitting import Name, Snippet
from ..reports.sections.legend import PLACEHOLDERS, write_legend
from ..reports.terminal import TextWriter
from ..reports.writer import DIM, NAME, PLAIN, TYPE, Line, Size, Word
from .result import Measurement, Range, duration_text

#: Without --top, this many types fit a screen.
_DEFAULT_TYPES = 10


def _range_text(figure: Range, show: Callable[[int], str] = "{:,}".format) -> str:
    return "-".join(dict.fromkeys(map(show, (figure.least, figure.most))))


def write(out: TextWriter, sources: Sequence[str], results: Sequence[Measurement], top: int | None) -> None:
    def size(figure: Range) -> str:
        return _range_text(figure, lambda value: out.cell_text(Size(value)))

    def of_type(result: Measurement, name: str) -> tuple[str, str]:
        if name not in result.types:
            return "", ""
        count = _range_text(result.types[name].count)
        return f"({count})" if name.startswith(tuple(PLACEHOLDERS)) else count, size(result.types[name].bytes)

    def line(cells: Callable[[Measurement], tuple[str, str]], word: Word) -> Line:
        style = NAME if word[1] == NAME else PLAIN
        return Line([cell for result in results for cell in cells(result)], [word], style)

    marks = [f"{number}: " if len(results) > 1 else "" for number in range(1, len(results) + 1)]
    for mark, statement in zip(marks, sources, strict=True):
        out.phrases([(Snippet(mark + "; ".join(statement.splitlines())), NAME)])
    heaviest: dict[str, int] = {}
    for name, figures in (item for result in results for item in result.types.items()):
        heaviest[name] = max(heaviest.get(name, 0), figures.bytes.most)
    names = sorted(heaviest, key=lambda name: -heaviest[name])
    shown = limited(names, top, _DEFAULT_TYPES)
    lines = [
        line(lambda one: (_range_text(one.objects), size(one.bytes)), ("in all", NAME)),
        line(lambda one: ("", size(one.peak)), ("alive at the peak", NAME)),
        line(
            lambda one: ("", "" if one.seconds is None else duration_text(one.seconds)),
            ("time, with the profiler off", NAME),
        ),
        *(line(partial(of_type, name=name), (Name(name), TYPE)) for name in shown),
    ]
    if len(shown) < len(names):
        lines.append(out.more_line([""] * 2 * len(results), len(names) - len(shown)))
    out.table([*(title for mark in marks for title in (f"{mark}Count", "Bytes")), "Per call"], lines)
    write_legend(out)
    remarks = []
    if any(figure.least < figure.most for one in results for figure in (one.objects, one.bytes, one.peak)):
        remarks.append("A range is that of the calls that were counted.")
    remarks += (f"{mark}{note}" for mark, one in zip(marks, results, strict=True) for note in one.notes)
    if remarks:
        out.blank()
        out.paragraph(" ".join(remarks), DIM)
