"""Source code with its counts and bytes in the margin."""

import os
from itertools import takewhile
from operator import attrgetter
from typing import Any

from ..runtime.errors import OptionError
from ..runtime.model import sources
from ..runtime.model.caveats import caveats
from ..runtime.model.grouping import Group, fold_imports, grouped, limited, metric_of
from ..runtime.model.naming import printable
from ..runtime.model.profile import Profile
from .fitting import cut, width_of
from .headings import write_balance, write_heading
from .page import ALERT, DIM, MARK, NAME, PLAIN, TYPE, Page, amount
from .text import nothing_to_show
from .view import View
from .words import types_word

DEFAULT_FILES = 3


def _shared_tail(left: str, right: str) -> int:
    parts = [os.path.abspath(path).split(os.sep)[::-1] for path in (left, right)]
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*parts, strict=False)))


def _weight_text(page: Page, profile: Profile, group: Group[Any]) -> str:
    return page.cell_text(amount(metric_of(profile), group.weight, group.is_estimate))


def annotate(page: Page, profile: Profile, view: View, paths: tuple[str, ...]) -> None:
    """Without `paths`, the lines that count in the heaviest files. With them, those files whole."""
    rows = fold_imports(
        [row for row in profile.rows if row.file] or profile.rows, view.imports, unless_all=True
    ).shown
    files = grouped(rows, attrgetter("file"), metric_of(profile), view.sort)
    write_heading(page, profile, view, "beside the source")
    page.alerts(said := caveats(profile.notes, "`aprof report --notes`"))
    page.alerts(note.text for note in profile.notes if note.is_urgent and not note.is_incomplete)
    write_balance(page, profile, view)
    lineless = (row for row in profile.rows if row.is_native and not row.file)
    for owner in grouped(lineless, attrgetter("function"), metric_of(profile))[:DEFAULT_FILES]:
        size = _weight_text(page, profile, owner) + " bytes" * page.is_exact
        page.paragraph(f"{size} of native memory belong to no line, but to {owner.key}.")
    if not files and not paths:
        page.paragraph(nothing_to_show(profile), ALERT)
    for path in paths:
        group = max(files, key=lambda group: _shared_tail(group.key, path), default=None)
        if group is None or not _shared_tail(group.key, path):
            problem = f"the profile has nothing in {path}. `report --by site` shows the files that it has."
            raise OptionError(" ".join([problem, *said[:1]]))
        _annotate_file(page, profile, group, path, whole=True)
    for group in limited(files, DEFAULT_FILES if view.top is None else view.top) if not paths else ():
        _annotate_file(page, profile, group, group.key, whole=False)


def _annotate_file(page: Page, profile: Profile, group: Group[str], path: str, whole: bool) -> None:
    metric = metric_of(profile)
    recorded, on_disk = profile.sources.get(group.key), sources.read_lines(path)
    lines = dict(enumerate(on_disk or (), 1))
    page.blank()
    page.paragraph(path, NAME)
    if recorded and on_disk is not None and sources.checksum(on_disk) != recorded.checksum:
        page.paragraph(
            "Warning: this file has changed since the profile. These are the lines as recorded.", ALERT
        )
    elif not recorded and on_disk is not None:
        page.paragraph("Warning: the profile holds no source, so the file may have changed since.", ALERT)
    if recorded and (on_disk is None or sources.checksum(on_disk) != recorded.checksum):
        lines = dict(recorded.lines)
    by_line = {line.key: line for line in grouped(group.rows, attrgetter("line"), metric)}
    near = {number + offset for number in by_line for offset in range(-2, 3)}
    numbers = sorted(number for number in lines.keys() | by_line.keys() if whole or number in near)
    width = (
        max(5, *(len(_weight_text(page, profile, line)) for line in by_line.values())),
        max(len(f"{group.tally:,}"), 7),
    )
    page.lines.append(
        [(f"{metric.weighs.title:>{width[0]}}  {metric.tallies.title:>{width[1]}}   Line", NAME)]
    )
    for before, number in zip([numbers[0] - 1, *numbers], numbers, strict=False):
        if number != before + 1:
            page.lines.append([(" " * (sum(width) + 6) + "...", DIM)])
        line = by_line.get(number)
        weight = _weight_text(page, profile, line) if line else ""
        tally = f"{line.tally:,}" if line and line.tally else ""
        types = types_word(line.rows)[0] if line else ""
        margin = [(f"{weight:>{width[0]}}  {tally:>{width[1]}}", MARK), (f" {number:>6}  ", DIM)]
        code, remark = (
            printable(lines.get(number, "<no source>").expandtabs(4)),
            printable(f"  # {types}") * bool(types),
        )
        if page.is_terminal:
            room = page.width - sum(len(text) for text, _ in margin)
            code = cut(code, room)
            remark *= width_of(code + remark) <= room
        page.lines.append([*margin, (code, PLAIN if line else DIM), (remark, TYPE)])
