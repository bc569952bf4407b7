"""The report on what grew and what shrank between two profiles."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...analysis.compare import Change, compare
from ...analysis.difference import Difference, HeapDifference, RequestChange
from ...analysis.finding_changes import FindingChanges
from ...analysis.grouping import limited, total
from ...analysis.leak_findings import LeakFinding
from ...analysis.names import type_and_via
from ...analysis.per_request import FIGURES
from ...analysis.sites import SiteKey
from ...runtime.profile import INCOMPLETE_PREFIX, Code, Note, Row
from ..caveats import caveats
from ..fitting import Name, Snippet, cut
from ..formatting import listed, location, size_text
from ..terminal import TextWriter
from ..writer import ALERT, DIM, GOOD, NAME, PLAIN, TYPE, Cell, Line, Size, Word, Writer, amount
from . import finding_changes, holder_words, requests
from .headings import title, write_filters
from .legend import write_legend
from .words import MAX_EXPRESSION, types_text

#: Without --top, this many sites or holders fit a screen. The first few holders get details, and each
#: request its first few sites.
_DEFAULT_SITES, _DEFAULT_HOLDERS, _DETAILED_HOLDERS, _SITES_OF_REQUEST = 8, 10, 4, 3
#: A smaller change in a request's bytes may come from its inputs, such as a longer URL, so it is not marked.
_NOTABLE = 0.01

AnyDifference = Difference | HeapDifference


def heading(difference: AnyDifference) -> str:
    return title(difference.new, difference.view, "new against old")


def gaps(difference: AnyDifference) -> list[Note]:
    """Returns the incomplete notes of both sides. A note's code is its side, so that caveats show both."""
    old, new = ([note for note in p.notes if note.is_incomplete] for p in (difference.old, difference.new))
    sides = dict.fromkeys(old, "the old profile") | dict.fromkeys(new, "the new profile")
    sides |= dict.fromkeys(set(old) & set(new), "both profiles")
    texts = ((side, note, note.text.removeprefix(INCOMPLETE_PREFIX)) for note, side in sides.items())
    return [Note(side, n.severity, f"{INCOMPLETE_PREFIX}{text} (In {side}.)") for side, n, text in texts]


def blind_spots(difference: AnyDifference) -> Iterator[str]:
    """Yields sentences on memory that is not compared, though neither profile is incomplete."""
    if isinstance(difference, HeapDifference):
        if (old := len(difference.old.heaps)) != (new := len(difference.new.heaps)):
            yield f"The old heap is of {old:,} processes, and the new one of {new:,}."
        return
    if lacking := difference.without_native:
        who = "neither profile counted" if lacking[1:] else f"the {lacking[0]} profile did not count"
        yield f"Native memory is left out, since {who} all of it. Record both with --native to compare it."
    for side, profile in (("old", difference.old), ("new", difference.new)):
        for note in profile.notes:
            is_outdated = note.code == Code.NO_FOOTPRINT and difference.view.measure != "allocated"
            if is_outdated or note.code in (Code.UNEXPLAINED_MEMORY, Code.OTHER_PROCESSES):
                yield f"{note.text} (In the {side} profile.)"


def _write_footprints(out: Writer, difference: AnyDifference) -> None:
    old, new = (side.footprint for side in difference.totals)
    if old and new:
        change = f"{size_text(old)} to {size_text(new)} ({(new - old) / old:+z.1%})"
        out.paragraph(f"The footprint went from {change}.", NAME)


def _write_totals(out: Writer, difference: AnyDifference) -> None:
    def line(name: str, old: Any, new: Any, show: Callable[[Any], Cell] = "{:,}".format) -> Line:
        return Line([show(old), show(new), f"{(new - old) / old:+z.1%}" if old else ""], [(name, PLAIN)])

    old, new = difference.totals
    if isinstance(difference, HeapDifference):
        lines = [line("bytes held", old.weight, new.weight, Size), line("objects held", old.tally, new.tally)]
    else:
        metric = difference.metric
        lines = [line(metric.weighs.title.lower(), old.weight, new.weight, partial(amount, metric))]
        lines.append(line(metric.tallies.title.lower(), old.tally, new.tally))
        if difference.has_comparable_times:
            times = difference.old.elapsed, difference.new.elapsed
            lines.append(line("seconds elapsed", *times, "{:,.2f}".format))
    if old.imports or new.imports:
        lines.append(line("bytes in imports, not counted above", old.imports, new.imports, Size))
    if old.estimated or new.estimated:
        sizes = Size(old.estimated, is_estimate=True), Size(new.estimated, is_estimate=True)
        lines.append(Line([*sizes, ""], [("estimated bytes, not counted above", PLAIN)]))
    out.table(["Old", "New", "Change", "Total"], lines)


def _expression(difference: Difference, change: Change[SiteKey, Row]) -> Word:
    """Returns the site's source, whose end the key may lack."""
    text = (difference.new if change.new else difference.old).expression(change.example.place)
    text = text if change.key.expression and text.startswith(change.key.expression) else change.key.expression
    return Snippet(cut(text, MAX_EXPRESSION)), PLAIN


def _request_lines(out: Writer, difference: Difference, request: RequestChange) -> Iterator[Line]:
    value, old, new = request
    changes = [requests.figure_cell(name, request.per_entry(name), "+") for name in FIGURES]
    style = PLAIN if abs(request.percent) < 100 * _NOTABLE else ALERT if request.percent > 0 else GOOD
    share = f"{request.percent:+z.1f}%" if old.bytes else ""
    yield Line([f"{old.entries:,} > {new.entries:,}", share, *changes], [(value, TYPE)], style)
    for site, growth in difference.sites_of(request)[:_SITES_OF_REQUEST] if difference.is_by_request else ():
        if abs(growth) >= _NOTABLE * max(old.per_entry("bytes"), new.per_entry("bytes")):
            size = out.cell_text(requests.figure_cell("bytes", growth, "+"))
            words = [(size, DIM), (Name(site.key.type), TYPE), (Name(site.key.function), NAME)]
            yield Line([], [*words, _expression(difference, site)], indent=6)


def _write_requests(out: Writer, difference: Difference) -> None:
    found, key = difference.requests(), difference.label
    shown = limited(found, difference.view.top)
    lines = [line for request in shown for line in _request_lines(out, difference, request)]
    if len(shown) < len(found):
        lines.append(out.more_line([], len(found) - len(shown)))
    if lines:
        titles = [requests.plural(key), "Change", *requests.TITLES.values(), f"Per {requests.noun(key)}"]
        out.table(titles, lines)
    old, new = difference.costs
    for side, own, other in (("old", old, new), ("new", new, old)):
        if alone := [value for value in own if value not in other]:
            out.paragraph(f"Only in the {side} profile, and so not compared: {listed(alone)}.")


def _site_line(difference: Difference, change: Change[SiteKey, Row]) -> Line:
    key, metric, kind = change.key, difference.metric, change.key.type
    if not difference.view.by:
        types = difference.ranked(compare(change.old, change.new, type_and_via))
        kind = types_text([(one.key, difference.size(one)) for one in types])
    weight, tally = (change.growth(quantity.field) for quantity in metric)
    now = amount(metric, total(change.new, metric.weighs.field), key.estimated)
    where = location(change.example.place) if key.function else ""
    return Line(
        [amount(metric, weight, key.estimated, "+"), f"{tally:+,}" if tally else "", now],
        [(Name(key.function), NAME), (where, DIM), _expression(difference, change), (Name(kind), TYPE)],
        ALERT if weight > 0 else GOOD,
    )


def _write_sites(out: Writer, difference: Difference, is_partial: bool) -> None:
    if difference.label:
        out.paragraph(f"The totals below depend on the traffic. --by label:{difference.label} does not.")
    elif difference.is_by_request:
        out.paragraph("These are totals, since the profiles do not both count entries of that label.", ALERT)
    # A call into a library makes dozens of types, so by default a site has one line for all of them.
    changes = difference.changes(with_types=bool(difference.view.by))
    lines = [_site_line(difference, one) for one in limited(changes, difference.view.top, _DEFAULT_SITES)]
    if len(lines) < len(changes):
        lines.append(out.more_line(["", "", ""], len(changes) - len(lines)))
    if lines:
        out.table([*(quantity.title for quantity in difference.metric), "Now", "Change"], lines)
    elif is_partial:
        out.paragraph("The parts that were counted are the same. The rest may differ.", ALERT)
    else:
        out.paragraph("Nothing grew or shrank.", GOOD)


def _holder_lines(difference: HeapDifference, change: LeakFinding, is_detailed: bool) -> Iterator[Line]:
    numbers = Size(change.growth, change.is_estimate, "+"), f"{change.count:+,}"
    style = ALERT if change.growth > 0 else GOOD
    if not change.cause.path:
        yield Line(numbers, [(change.cause.type, TYPE)], style)
        return
    path, held = change.path, change.held
    yield Line(numbers, [(holder_words.path_text(path), NAME), (holder_words.types_text(held), TYPE)], style)
    if is_detailed:
        meaning = holder_words.MEANINGS.get(path[0])
        also = holder_words.also_words(change.changes, path[: len(change.cause.path) + 1])
        origins = holder_words.origin_words(difference.new if change.growth > 0 else difference.old, held)
        details = *([[(meaning, DIM)]] if meaning else []), *also, *origins
        yield from (Line(["", ""], words, depth=2) for words in details)


def _write_holders(out: Writer, difference: HeapDifference) -> None:
    shown = limited(difference.changes, difference.view.top, _DEFAULT_HOLDERS)
    lines: list[Line] = []
    for rank, change in enumerate(shown):
        lines += _holder_lines(difference, change, is_detailed=rank < _DETAILED_HOLDERS)
    if not lines:
        out.paragraph(f"No holder grew or shrank by more than {difference.resolution:,} bytes.", PLAIN)
        return
    if hidden := difference.changes[len(shown) :] + [one for one in difference.small_changes if one.growth]:
        sums: list[Cell] = [
            Size(total(hidden, "growth"), any(one.is_estimate for one in hidden), "+"),
            f"{total(hidden, 'count'):+,}",
        ]
        lines.append(out.more_line(sums, len(hidden)))
    out.table(["Bytes", "Objects", "Type" if difference.view.by else "Holder"], lines)


def write_summary(out: Writer, difference: AnyDifference, findings: FindingChanges | None = None) -> None:
    """Writes all but the list of changes, which the page draws itself."""
    if findings:
        finding_changes.write(out, findings)
    else:
        _write_footprints(out, difference)
    if isinstance(difference, Difference):
        _write_requests(out, difference)
    _write_totals(out, difference)


def write(out: TextWriter, difference: AnyDifference, findings: FindingChanges | None = None) -> None:
    warnings = [*caveats(gaps(difference), "--format json"), *blind_spots(difference)]
    if findings:
        out.alerts(warnings)
        finding_changes.write(out, findings)
        out.paragraph(heading(difference), NAME)
    else:
        out.paragraph(heading(difference), NAME)
        write_filters(out, difference.view)
        out.alerts(warnings)
        _write_footprints(out, difference)
    if isinstance(difference, HeapDifference):
        _write_holders(out, difference)
        _write_totals(out, difference)
    else:
        _write_requests(out, difference)
        if not (difference.label and difference.is_by_request):
            _write_sites(out, difference, is_partial=bool(warnings))
            _write_totals(out, difference)
    write_legend(out)
