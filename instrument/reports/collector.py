"""`--gc`: whether the garbage collector matters in any process, why, and the sites behind it."""

from collections.abc import Iterator

from ..runtime.model import statistics
from ..runtime.model.by_process import Share, shares
from ..runtime.model.caveats import is_incomplete
from ..runtime.model.grouping import fold_imports, grouped, limited, metric_of
from ..runtime.model.naming import size_text
from ..runtime.model.parts import collecting_share
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Pauses
from .groups import Grouping
from .page import ALERT, DIM, GOOD, PLAIN, Line, Page, Size
from .selection import is_filtered
from .view import View
from .words import IMPORTS_TEXT

HARMLESS_SHARE = 0.05
HARMLESS_PAUSE_NS = 50_000_000
#: A heap is steady while it has at least this share of its most objects.
_STEADY_SHARE = 0.8


def _paused_ns(profile: Profile) -> int:
    return sum(pauses.total_ns for pauses in profile.pauses)


def _worst_ns(profile: Profile) -> int:
    return max((pauses.worst_ns for pauses in profile.pauses), default=0)


def percentiles(profile: Profile, generation: int | None = None) -> list[int | None]:
    """The p50 and p99 of pauses, in nanoseconds, rounded up to two figures. None if they were not kept."""
    prefix = statistics.PAUSE if generation is None else f"{statistics.PAUSE} {generation}"
    lengths = statistics.histogram(profile.statistics, prefix)
    pauses = profile.pauses if generation is None else [profile.pauses[generation]]
    if lengths.total() < sum(one.collections for one in pauses):  # part of the sum is from 0.1.0
        return [None, None]
    worst = max((one.worst_ns for one in pauses), default=0)
    return [found and min(found, worst) for found in (statistics.quantile(lengths, p) for p in (50, 99))]


def _write_pauses(page: Page, profile: Profile) -> None:
    def line(generation: int | None, pauses: Pauses) -> Line:
        times = (pauses.total_ns, *percentiles(profile, generation), pauses.worst_ns)
        texts = ["" if ns is None else f"{ns / 1e6:,.2f}" for ns in times]
        return Line(
            [f"{pauses.collections:,}", *texts], [("all" if generation is None else str(generation), PLAIN)]
        )

    every = Pauses(
        sum(pauses.collections for pauses in profile.pauses), _paused_ns(profile), _worst_ns(profile)
    )
    lines = [*(line(*pair) for pair in enumerate(profile.pauses)), line(None, every)]
    page.table(["Collections", "Total ms", "p50 ms", "p99 ms", "Worst ms", "Generation"], lines)


def _worst_process(found: list[Share]) -> Share:
    """A helper that ran for a moment can have a large share of next to nothing, so that is passed over."""
    most = max(_paused_ns(share.profile) / max(share.profile.processes, 1) for share in found)
    busy = [share for share in found if _paused_ns(share.profile) >= min(most / 10, HARMLESS_PAUSE_NS)]
    worst = max(busy, key=lambda share: collecting_share(share.profile))
    longest = max(found, key=lambda share: _worst_ns(share.profile))
    is_harmless = collecting_share(worst.profile) <= HARMLESS_SHARE
    return longest if is_harmless and _worst_ns(longest.profile) >= HARMLESS_PAUSE_NS else worst


def _saw_full_collection(profile: Profile) -> bool:
    return bool(profile.pauses and profile.pauses[-1].collections) or bool(
        statistics.histogram(profile.statistics, statistics.HEAP)
    )


def _steady_heap(profile: Profile) -> int:
    """Its objects, if most of the cost is that of going over the same heap again. Otherwise 0."""
    sizes = statistics.histogram(profile.statistics, statistics.HEAP)
    if not sizes:
        return 0
    largest, full = max(sizes), profile.pauses[-1]
    is_incremental = sizes.total() > full.collections
    is_by_pause = collecting_share(profile) <= HARMLESS_SHARE and full.worst_ns == _worst_ns(profile)
    if not (is_incremental or is_by_pause or 2 * full.total_ns >= _paused_ns(profile)):
        return 0
    steady = {size: passes for size, passes in sizes.items() if size >= _STEADY_SHARE * largest}
    examined, examined_steady = (sum(size * n for size, n in one.items()) for one in (sizes, steady))
    is_level = sum(steady.values()) >= 3 and 2 * examined_steady >= examined
    was_there = 2 * sum(row.survived for row in profile.rows) < min(sizes)
    return largest if is_level or was_there else 0


def _causes(profile: Profile) -> Iterator[str]:
    survived = sum(row.survived for row in profile.rows)
    collected = sum(row.collected for row in profile.rows if row.counts_objects)
    heap = _steady_heap(profile)
    if heap:
        yield (
            f"A large steady heap: each full collection goes over about {heap:,} objects that stay. Call "
            "gc.freeze() once they are loaded, and before forking workers."
        )
    if collected and (collected >= survived or (heap and collected >= heap)):
        size = sum(row.collected_bytes for row in profile.rows)
        yield (
            f"Cycles: {collected:,} objects{f' and {size_text(size)}' * bool(size)} were freed only by the "
            "collector. Break the cycles made at the sites below, with weakref or by clearing a reference."
        )
    elif survived and not heap:
        yield (
            f"Many survivors: {survived:,} objects outlived a collection, and each such batch sets off more. "
            "Raise gc.set_threshold(), or call gc.disable() while the sites below build their data."
        )


def _write_verdict(page: Page, profile: Profile, view: View) -> None:
    found = shares(profile) or [Share("", profile, 0)]
    worst = _worst_process(found)
    own, share = worst.profile, collecting_share(worst.profile)
    where = f"in {worst.name}, the worst of {profile.processes:,}, " * (len(found) > 1 and own.processes == 1)
    where = where or f"on average over {own.processes:,} processes " * (own.processes > 1)
    facts = f"{where}it took {100 * share:.1f}% of the time, and {_worst_ns(own) / 1e6:,.1f} ms at worst."
    matters = share > HARMLESS_SHARE or _worst_ns(own) >= HARMLESS_PAUSE_NS
    page.blank()
    if is_incomplete(profile.notes):
        page.paragraph(f"No verdict on the collector. In the part that was counted, {facts}", ALERT)
    elif matters:
        page.paragraph(f"The collector matters here: {facts}", ALERT)
    elif not profile.parts and share * own.processes > HARMLESS_SHARE:
        page.paragraph(f"No verdict on the collector: {facts} One of them may have had all of that.", ALERT)
    else:
        page.paragraph(f"The collector is not the problem: {facts}", GOOD)
    if not _saw_full_collection(own if matters else profile):
        page.paragraph(
            "It saw no full collection, so this says nothing of their pauses, which are the longest. Record "
            "for longer to see one.",
            ALERT,
        )
    if matters and not is_filtered(view) and view.measure == "allocated":
        for cause in _causes(own):
            page.paragraph(cause, PLAIN)


def _write_processes(page: Page, profile: Profile, view: View) -> None:
    found = sorted(shares(profile), key=lambda share: -collecting_share(share.profile))
    lines = [
        Line(
            [
                f"{100 * collecting_share(own):.1f}",
                *(f"{ns(own) / 1e6:,.2f}" for ns in (_paused_ns, _worst_ns)),
            ],
            [(name, PLAIN)],
        )
        for name, own, _ in limited(found, view.top)
    ]
    page.table(["% of time", "Total ms", "Worst ms", "Process"], lines)


def _write_groups(page: Page, profile: Profile, view: View) -> None:
    grouping = Grouping(profile, view.by or "site")
    rows = (
        row
        for row in fold_imports(grouping.profile.rows, view.imports, unless_all=True).shown
        if not row.estimated
    )
    groups = grouped(rows, grouping.key, metric_of(profile))
    survivors = sorted(((group.total("survived"), group.key) for group in groups), key=lambda one: -one[0])
    lines = [Line([f"{n:,}"], grouping.words(key)) for n, key in limited(survivors, view.top) if n]
    imports = fold_imports(profile.rows, view.imports, unless_all=True).imports
    if imported := sum(row.survived for row in imports):
        lines.append(Line([f"{imported:,}"], [(IMPORTS_TEXT, DIM)]))
    if lines:
        page.table(["Survived", grouping.title], lines)
    freed = [
        (g.total("collected"), g.total("collected_bytes"), g.key) for g in groups if g.total("collected")
    ]
    freed.sort(key=lambda one: one[:2] if view.sort == "count" else one[1::-1], reverse=True)
    if freed:
        lines = [
            Line([f"{count:,}", Size(size) if size else ""], grouping.words(key))
            for count, size, key in limited(freed, view.top)
        ]
        page.table(["Freed by gc", "Bytes", grouping.title], lines)


def write_summary(page: Page, profile: Profile, view: View) -> None:
    _write_verdict(page, profile, view)
    _write_pauses(page, profile)


def write(page: Page, profile: Profile, view: View) -> None:
    write_summary(page, profile, view)
    if view.by == "process":
        _write_processes(page, profile, view)
    _write_groups(page, profile, view)
