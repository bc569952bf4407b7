"""Source code with its counts and bytes in the margin."""

import os
from collections.abc import Sequence
from itertools import takewhile
from operator import attrgetter
from typing import Any

from ...analysis.grouping import Group, grouped, limited, metric_of, sorted_into, split_imports
from ...analysis.view import View
from ...runtime.merge.source_files import without_version
from ...runtime.profile import Profile, sources
from ...runtime.system.errors import OptionError
from ..caveats import caveats
from ..fitting import cut, width_of
from ..formatting import printable
from ..terminal import TextWriter
from ..writer import ALERT, DIM, MARK, NAME, PLAIN, TYPE, amount
from .balance import write_balance
from .headings import write_heading
from .legend import write_legend
from .report import nothing_to_show
from .words import types_word

#: Without --top, the excerpts of this many files fit a few screens.
DEFAULT_FILES = 3
#: A file's text, or None if it cannot be read.
Lines = list[str] | None


def _shared_tail(recorded: str, given: str) -> int:
    parts = [os.path.abspath(path).split(os.sep)[::-1] for path in (without_version(recorded), given)]
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*parts, strict=False)))


def _recorded_as(
    profile: Profile, files: Sequence[Group[str]], path: str, on_disk: Lines
) -> list[Group[str]]:
    """Returns the files of that name that have the text now on disk, or else whose paths are most alike."""
    checksum = sources.checksum(on_disk or [])

    def likeness(group: Group[str]) -> tuple[bool, int]:
        source = profile.sources.get(group.key)
        return bool(source and source.checksum == checksum), _shared_tail(group.key, path)

    alike = sorted_into((group for group in files if _shared_tail(group.key, path)), likeness)
    return alike[max(alike)] if alike else []


def _weight_text(out: TextWriter, profile: Profile, group: Group[Any]) -> str:
    return out.cell_text(amount(metric_of(profile), group.weight, group.is_estimate))


def annotate(out: TextWriter, profile: Profile, view: View, paths: tuple[str, ...]) -> None:
    """Writes the files at `paths` whole, or without any, the measured lines of the heaviest files."""
    with_file = [row for row in profile.rows if row.file]
    rows = split_imports(with_file or profile.rows, view.imports, unless_all=True).shown
    files = grouped(rows, attrgetter("file"), metric_of(profile), view.sort)
    write_heading(out, profile, view, "beside the source")
    out.alerts(said := caveats(profile.notes, "`aprof report --notes`"))
    out.alerts(note.text for note in profile.notes if note.is_urgent and not note.is_incomplete)
    write_balance(out, profile, view)
    lineless = (row for row in profile.rows if row.is_native and not row.file)
    for owner in grouped(lineless, attrgetter("function"), metric_of(profile))[:DEFAULT_FILES]:
        size = _weight_text(out, profile, owner) + (" bytes" if out.is_exact else "")
        out.paragraph(f"{size} of native memory belong to no line, but to {owner.key}.")
    if not files and not paths:
        out.paragraph(nothing_to_show(profile), ALERT)
    for path in paths:
        on_disk = sources.read_lines(path)
        if not (found := _recorded_as(profile, files, path, on_disk)):
            problem = f"the profile has nothing in {path}. `report --by site` shows the files that it has."
            raise OptionError(" ".join([problem, *said[:1]]))
        if len(found) == 1:
            _annotate_file(out, profile, found[0], path, on_disk, whole=True)
        else:
            for group in found:
                _annotate_file(out, profile, group, group.key, sources.read_lines(group.key), whole=True)
    for group in limited(files, view.top, DEFAULT_FILES) if not paths else ():
        _annotate_file(out, profile, group, group.key, sources.read_lines(group.key), whole=False)
    write_legend(out)


def _annotate_file(
    out: TextWriter, profile: Profile, group: Group[str], path: str, on_disk: Lines, whole: bool
) -> None:
    metric = metric_of(profile)
    recorded = profile.sources.get(group.key)
    lines = dict(enumerate(on_disk or (), 1))
    out.blank()
    out.paragraph(path, NAME)
    if recorded and on_disk is None:
        lines = dict(recorded.lines)
    elif recorded and on_disk is not None and sources.checksum(on_disk) != recorded.checksum:
        is_same_path = os.path.abspath(path) == without_version(group.key)
        problem = (
            "has changed since the profile" if is_same_path else f"differs from {group.key} in the profile"
        )
        out.alerts([f"Warning: this file {problem}. These are the lines as recorded."])
        lines = dict(recorded.lines)
    elif not recorded and on_disk is not None:
        out.alerts(["Warning: the profile holds no source, so the file may have changed since."])
    by_line = {line.key: line for line in grouped(group.rows, attrgetter("line"), metric)}
    near = {number + offset for number in by_line for offset in range(-2, 3)}
    numbers = sorted(number for number in lines.keys() | by_line.keys() if whole or number in near)
    left = max(5, *(len(_weight_text(out, profile, line)) for line in by_line.values()))
    right = max(len(f"{group.tally:,}"), 7)
    out.lines.append([(f"{metric.weighs.title:>{left}}  {metric.tallies.title:>{right}}   Line", NAME)])
    for before, number in zip([numbers[0] - 1, *numbers], numbers, strict=False):
        if number != before + 1:
            out.lines.append([(" " * (left + right + 6) + "...", DIM)])
        line = by_line.get(number)
        weight = _weight_text(out, profile, line) if line else ""
        tally = f"{line.tally:,}" if line and line.tally else ""
        types = types_word(line.rows)[0] if line else ""
        margin = [(f"{weight:>{left}}  {tally:>{right}}", MARK), (f" {number:>6}  ", DIM)]
        code = printable(lines.get(number, "<no source>").expandtabs(4))
        remark = printable(f"  # {types}") if types else ""
        if out.is_terminal:
            room = out.width - sum(len(text) for text, _ in margin)
            code = cut(code, room)
            remark = remark if width_of(code + remark) <= room else ""
        out.lines.append([*margin, (code, PLAIN if line else DIM), (remark, TYPE)])
