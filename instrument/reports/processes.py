"""`--by process`: which process holds the memory, and which of its lines."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter

from ..runtime.model.by_process import Share, shares
from ..runtime.model.grouping import fold_imports, grouped, has_estimate, kind_of, limited, metric_of
from ..runtime.model.holders import Holder
from ..runtime.model.naming import location, percent, size_text
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row
from .page import ALERT, DIM, NAME, PLAIN, TYPE, Cell, Line, Page, Size, Word, amount
from .selection import is_filtered
from .view import View
from .words import IMPORTS_TEXT, more_line

#: A process stands out with this many times the most that a usual one has, and this many bytes more.
_LIVE_MARGIN, _RESIDENT_MARGIN = (2, 100_000), (1.5, 20_000_000)


def _total(rows: Sequence[Row], field: str) -> int:
    return sum(map(attrgetter(field), rows))


def _own_rows(share: Share, view: View) -> Sequence[Row]:
    return fold_imports(share.profile.rows, view.imports).shown


def _outlier(sizes: dict[int, int], margin: tuple[float, int]) -> tuple[int, int] | None:
    """The position of the largest, if it stands out, and the most that a usual process has.

    A median would not do: an idle master or a worker that has just begun makes every busy one look large.
    """
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    for smallest_unusual, usual in list(pairwise(sizes[at] for at in ranked))[: max(1, len(ranked) // 4)]:
        if smallest_unusual >= max(usual * margin[0], usual + margin[1]):
            return ranked[0], usual
    return None


def _standing_out(found: list[Share], view: View) -> tuple[int, str] | None:
    singles = {at: share for at, share in enumerate(found) if share.profile.processes == 1}
    live = {
        at: sum(row.live_bytes for row in _own_rows(share, view) if not row.estimated)
        for at, share in singles.items()
    }
    resident = {at: share.resident for at, share in singles.items() if share.resident}
    for sizes, margin, what in (
        (live, _LIVE_MARGIN, "still alive" + " outside imports" * (not view.imports)),
        (resident, _RESIDENT_MARGIN, "resident"),
    ):
        if outlier := _outlier(sizes, margin):
            at, usual = outlier
            share = found[at]
            opens = (
                f"--process {share.profile.pid} --live shows its lines."
                if sizes is live
                else (f"`aprof heap {share.profile.pid}` shows who holds that, if it is still running.")
            )
            return at, (
                f"{share.name[0].upper()}{share.name[1:]} stands out: {size_text(sizes[at])} {what}, against "
                f"at most {size_text(usual)} for the usual process. {opens * bool(share.profile.pid)}"
            )
    return None


def _heaviest_line(share: Share, view: View) -> list[Word]:
    metrics = kind_of(share.profile).metrics
    metric = (
        metrics[-1] if kind_of(share.profile).has_lifetimes and view.measure == "allocated" else metrics[0]
    )
    groups = grouped(_own_rows(share, view), attrgetter("place"), metric)
    return [(location(groups[0].key), DIM)] if groups and groups[0].weight else []


def write(page: Page, profile: Profile, view: View) -> None:
    metric, has_lifetimes = metric_of(profile), kind_of(profile).has_lifetimes
    order = metric.tallies.field if view.sort == "count" else metric.weighs.field
    is_all_imports = all(row.importing for row in profile.rows)
    view = view._replace(imports=view.imports or is_all_imports)
    found = sorted(shares(profile), key=lambda share: -_total(_own_rows(share, view), order))
    is_of_live = has_lifetimes and view.measure == "allocated"
    if is_of_live and not is_filtered(view) and (verdict := _standing_out(found, view)):
        page.blank()
        page.paragraph(verdict[1], ALERT)
        if view.sort != "count":
            found.insert(0, found.pop(verdict[0]))
    total = _total(profile.rows, metric.weighs.field)

    def numbers(rows: Sequence[Row], resident: int = 0) -> list[Cell]:
        weight = _total(rows, metric.weighs.field)
        live = Size(_total(rows, "live_bytes"), has_estimate(rows, "live_bytes"))
        return [
            percent(weight, total),
            amount(metric, weight, has_estimate(rows)),
            f"{_total(rows, metric.tallies.field):,}",
            *([live, Size(resident) if resident else ""] if has_lifetimes else []),
        ]

    shown = limited(found, view.top)
    lines = [
        Line(numbers(_own_rows(s, view), s.resident), [(s.name, TYPE), *_heaviest_line(s, view)])
        for s in shown
    ]
    if hidden := found[len(shown) :]:
        rest = [row for share in hidden for row in _own_rows(share, view)]
        lines.append(more_line(numbers(rest), len(hidden)))
    if imports := fold_imports(profile.rows, view.imports).imports:
        lines.append(Line(numbers(imports), [(IMPORTS_TEXT, DIM)]))
    lines.append(Line(["", *numbers(profile.rows)[1:]], [("total", NAME)], NAME))
    titles = ["%", metric.weighs.title, metric.tallies.title, *(["Live", "Resident"] * has_lifetimes)]
    page.table([*titles, "Process, and most live" if is_of_live else "Process, and top line"], lines)


def write_heaps(page: Page, profile: Profile, is_wanted: Callable[[Holder], bool], view: View) -> None:
    held = {heap.pid: list(filter(is_wanted, heap.walks[-1].holders)) for heap in profile.heaps}
    sizes = {pid: sum(holder.bytes for holder in holders) for pid, holders in held.items()}
    counts = {pid: sum(holder.count for holder in holders) for pid, holders in held.items()}
    order = counts if view.sort == "count" else sizes
    lines = [
        Line(
            [
                percent(sizes[pid], sum(sizes.values())),
                Size(sizes[pid], any(holder.estimated for holder in held[pid])),
                f"{counts[pid]:,}",
            ],
            [(f"process {pid}", PLAIN)],
        )
        for pid in limited(sorted(order, key=order.__getitem__, reverse=True), view.top)
    ]
    page.table(["%", "Bytes", "Count", "Process"], lines)
