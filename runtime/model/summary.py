"""The heaviest lines of a profile as plain cells, for Markdown and for notebooks."""

import html
from collections.abc import Iterator
from dataclasses import replace

from .balances import unexplained
from .by_process import shares
from .caveats import headlines
from .grouping import fold_imports, function_of, grouped, has_estimate, limited, metric_of, ranked
from .naming import grouping_by_name, location, percent, printable, type_name
from .profile import Profile
from .rows import Row

_IMPORTS: tuple[str, ...] = ("(imports)", "", "", "")


def summary(
    profile: Profile,
    by: str | None = None,
    sort: str = "bytes",
    top: int | None = None,
    imports: bool = False,
) -> Iterator[list[str]]:
    """A heading, then lines whose first three cells are numbers, then the total."""
    metric = metric_of(profile)
    total, tally = (sum(map(value, profile.rows)) for value in (metric.weight, metric.tally))

    named = grouping_by_name(by)
    if by == "process":
        rows_of_all = (row._replace(thread=name) for name, part, _ in shares(profile) for row in part.rows)
        profile, named = replace(profile, rows=tuple(rows_of_all)), ("Process", lambda row: row.thread or "")

    def cells(row: Row) -> tuple[str, ...]:
        if named:
            return "", "", named[1](row), ""
        is_site = by == "site" or (row.is_native and by != "function")
        place = row.place if is_site else function_of(row)
        source = profile.expression(place) if is_site else ""
        return place.name, location(place), "" if by == "function" else type_name(row), source

    rows, folded = fold_imports(profile.rows, imports)
    groups = ranked([*grouped(rows, cells, metric), *grouped(folded, lambda row: _IMPORTS, metric)], sort)
    shown = limited(groups, top)
    used = [i for i in range(4) if i == 0 or any(group.key[i] for group in shown)]
    yield [
        "%",
        metric.weighs.title,
        metric.tallies.title,
        *(("Function", "Where", named[0] if named else "Type", "Source")[i] for i in used),
    ]
    for group in shown:
        words = (printable(group.key[i]) for i in used)
        weight = metric.show(group.weight, is_estimate=group.is_estimate)
        has_objects = not all(row.is_native for row in group.rows)
        yield [percent(group.weight, total), weight, f"{group.tally:,}" * has_objects, *words]
    label = "total" if len(shown) == len(groups) else f"total, with {len(groups) - len(shown):,} more lines"
    weight = metric.show(total, is_estimate=has_estimate(profile.rows))
    yield ["", weight, f"{tally:,}", label, *[""] * (len(used) - 1)]


def to_html(profile: Profile) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ("right" if index < 3 else "left" for index in range(len(cells)))
        parts = (
            f'<{tag} style="text-align:{s}">{html.escape(c)}</{tag}>'
            for s, c in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    heading, *lines = summary(profile)
    body = "".join(line("td", cells) for cells in lines)
    alerts = "".join(
        f'<p role="alert"><strong>{html.escape(text)}</strong></p>'
        for text in headlines((*profile.notes, *unexplained(profile)), "`.notes`")
    )
    return f"{alerts}<table><thead>{line('th', heading)}</thead><tbody>{body}</tbody></table>"
