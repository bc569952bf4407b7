"""The heaviest lines of a profile as plain cells, for Markdown and for notebooks."""

import html
from collections.abc import Iterator

from ..analysis.balance import unexplained
from ..analysis.dimensions import dimension
from ..analysis.grouping import grouped, has_estimate, limited, metric_of
from ..analysis.holders import Branch, branches, selected_holders
from ..analysis.names import type_name
from ..analysis.sites import function_of
from ..analysis.view import View
from ..runtime.profile import Profile, Row
from . import explanations
from .caveats import headlines
from .formatting import location, percent, printable
from .writer import Size, amount

_IMPORTS: tuple[str, ...] = ("(imports)", "", "", "")


def _of_holders(profile: Profile, view: View) -> Iterator[list[str]]:
    def cells(branch: Branch) -> list[str]:
        return [Size(branch.bytes, branch.is_estimate).text(), f"{branch.count:,}"]

    whole = Branch((), selected_holders(profile, view))
    yield ["%", "Bytes", "Count", "Holder"]
    for branch in limited(branches(whole.holders, view.sort), view.top):
        yield [percent(branch.bytes, whole.bytes), *cells(branch), printable("".join(branch.path))]
    yield ["", *cells(whole), "total"]


def _of_rows(profile: Profile, view: View) -> Iterator[list[str]]:
    metric, by = metric_of(profile), dimension(view.by)
    total, tally = (sum(map(value, profile.rows)) for value in (metric.weight, metric.tally))

    def cells(row: Row) -> tuple[str, ...]:
        if row.importing and not view.imports:
            return _IMPORTS
        if not by.is_place:
            return "", "", str(by.key(row)), ""
        is_site = view.by == "site" or (row.is_native and view.by != "function")
        place = row.place if is_site else function_of(row)
        source = profile.expression(place) if is_site else ""
        return place.name, location(place), "" if view.by == "function" else type_name(row), source

    def weight_text(weight: int, is_estimate: bool) -> str:
        cell = amount(metric, weight, is_estimate)
        return cell if isinstance(cell, str) else cell.text()

    groups = grouped(by.rows_of(profile), cells, metric, view.sort)
    shown = limited(groups, view.top)
    titles = "Function", "Where", "Type" if by.is_place else by.title, "Source"
    used = [i for i in range(4) if i == 0 or any(group.key[i] for group in shown)]
    yield ["%", metric.weighs.title, metric.tallies.title, *(titles[i] for i in used)]
    for group in shown:
        count = f"{group.tally:,}" if group.tally or not all(row.is_native for row in group.rows) else ""
        words = [printable(group.key[i]) for i in used]
        yield [percent(group.weight, total), weight_text(group.weight, group.is_estimate), count, *words]
    label = "total" if len(shown) == len(groups) else f"total, with {len(groups) - len(shown):,} more lines"
    yield ["", weight_text(total, has_estimate(profile.rows)), f"{tally:,}", label, *[""] * (len(used) - 1)]


def summary(profile: Profile, view: View) -> Iterator[list[str]]:
    """Yields a heading, then lines whose first three cells are numbers, and then the total."""
    return (_of_holders if view.section == "holders" else _of_rows)(profile, view)


def to_html(profile: Profile) -> str:
    def line(tag: str, cells: list[str]) -> str:
        starts = (f'<{tag} style="text-align:{"right" if at < 3 else "left"}">' for at in range(len(cells)))
        parts = (f"{start}{html.escape(cell)}</{tag}>" for start, cell in zip(starts, cells, strict=True))
        return f"<tr>{''.join(parts)}</tr>"

    heading, *lines = summary(profile, View())
    body = "".join(line("td", cells) for cells in lines)
    said = headlines((*profile.notes, *unexplained(profile)), "`.notes`")
    alerts = "".join(f'<p role="alert"><strong>{html.escape(text)}</strong></p>' for text in said)
    table = f"<table><thead>{line('th', heading)}</thead><tbody>{body}</tbody></table>"
    if not profile.explanation:
        return alerts + table
    folded = f"<details><summary>What was allocated</summary>{table}</details>" if profile.rows else ""
    return alerts + explanations.to_html(profile, profile.explanation) + folded
