"""`--gc`: whether the garbage collector matters in any process, why, and the sites behind it."""

from collections.abc import Iterator

from ...analysis.collector import CollectorVerdict, Outcome, judge_collector, paused_ns, percentiles, worst_ns
from ...analysis.dimensions import dimension
from ...analysis.grouping import grouped, limited, metric_of, split_imports, total
from ...analysis.processes import processes_of
from ...analysis.view import View
from ...runtime.merge.parts import collecting_share
from ...runtime.profile import Pauses, Profile
from ..formatting import size_text
from ..writer import ALERT, GOOD, PLAIN, Line, Size, Writer
from .words import group_words, imports_line

_VERDICTS = {
    Outcome.MATTERS: "The collector matters here: {}",
    Outcome.HARMLESS: "The collector is not the problem: {}",
    Outcome.INCOMPLETE: "No verdict on the collector. In the part that was counted, {}",
    Outcome.ONLY_AVERAGE: "No verdict on the collector: {} One of them may have had all of that.",
}


def causes(verdict: CollectorVerdict, sites: str = "the sites below") -> Iterator[str]:
    """Yields each cause with its remedy. `sites` stands for where the objects are made."""
    if verdict.steady_heap:
        yield (
            f"A large steady heap: each full collection goes over about {verdict.steady_heap:,} objects that "
            "stay. Call gc.freeze() once they are loaded, and before forking workers."
        )
    if verdict.cycles:
        size = total(verdict.worst.profile.rows, "collected_bytes")
        with_size = f" and {size_text(size)}" if size else ""
        yield (
            f"Cycles: {verdict.cycles:,} objects{with_size} were freed only by the "
            f"collector. Break the cycles made at {sites}, with weakref or by clearing a reference."
        )
    if verdict.survivors:
        remedy = f"Raise gc.set_threshold(), or call gc.disable() while {sites} build their data."
        if 2 * verdict.imported > verdict.survivors:
            remedy = (
                f"Imports made {verdict.imported:,} of them. Call gc.disable() before the imports, and "
                "gc.freeze() and gc.enable() after them."
            )
        yield (
            f"Many survivors: {verdict.survivors:,} objects outlived a collection, and each such batch sets "
            f"off more. {remedy}"
        )


def _write_verdict(out: Writer, profile: Profile, view: View) -> None:
    verdict = judge_collector(profile)
    own = verdict.worst.profile
    facts = f"it took {collecting_share(own):.1%} of the time, and {worst_ns(own) / 1e6:,.1f} ms at worst."
    if own.processes > 1:
        facts = f"on average over {own.processes:,} processes {facts}"
    elif verdict.has_others:
        facts = f"in {verdict.worst.name}, the worst of {profile.processes:,}, {facts}"
    out.blank()
    style = GOOD if verdict.outcome is Outcome.HARMLESS else ALERT
    out.paragraph(_VERDICTS[verdict.outcome].format(facts), style)
    if not verdict.saw_full_collection:
        gap = "It saw no full collection, so this says nothing of their pauses, which are the longest."
        out.paragraph(f"{gap} Record for longer to see one.", ALERT)
    for cause in () if view.is_filtered else causes(verdict):
        out.paragraph(cause, PLAIN)


def _milliseconds(*times: int | None) -> list[str]:
    return ["" if ns is None else f"{ns / 1e6:,.2f}" for ns in times]


def write_summary(out: Writer, profile: Profile, view: View) -> None:
    """Writes the verdict, and the pauses of each generation."""

    def line(generation: int | None, pauses: Pauses) -> Line:
        times = _milliseconds(pauses.total_ns, *percentiles(profile, generation), pauses.worst_ns)
        name = "all" if generation is None else str(generation)
        return Line([f"{pauses.collections:,}", *times], [(name, PLAIN)])

    _write_verdict(out, profile, view)
    every = Pauses(total(profile.pauses, "collections"), paused_ns(profile), worst_ns(profile))
    lines = [*(line(*pair) for pair in enumerate(profile.pauses)), line(None, every)]
    out.table(["Collections", "Total ms", "p50 ms", "p99 ms", "Worst ms", "Generation"], lines)


def _write_processes(out: Writer, profile: Profile, view: View) -> None:
    found = sorted(processes_of(profile), key=lambda part: -collecting_share(part.profile))
    lines = []
    for name, own, *_ in limited(found, view.top):
        times = _milliseconds(paused_ns(own), worst_ns(own))
        lines.append(Line([f"{100 * collecting_share(own):.1f}", *times], [(name, PLAIN)]))
    out.table(["% of time", "Total ms", "Worst ms", "Process"], lines)


def write(out: Writer, profile: Profile, view: View) -> None:
    write_summary(out, profile, view)
    if view.by == "process":
        _write_processes(out, profile, view)
    by = dimension(view.by or "site")
    rows, imports = split_imports(by.rows_of(profile), view.imports, unless_all=True)
    groups = grouped((row for row in rows if not row.estimated), by.key, metric_of(profile))
    survivors = sorted(((group.total("survived"), group.key) for group in groups), key=lambda one: -one[0])
    lines = [Line([f"{n:,}"], group_words(profile, key)) for n, key in limited(survivors, view.top) if n]
    if imported := total(imports, "survived"):
        lines.append(imports_line(out, [f"{imported:,}"]))
    if lines:
        out.table(["Survived", by.title], lines)
    freed = [(count, g.total("collected_bytes"), g.key) for g in groups if (count := g.total("collected"))]
    freed.sort(key=lambda one: one[:2] if view.sort == "count" else one[1::-1], reverse=True)
    if freed:
        lines = [
            Line([f"{count:,}", Size(size) if size else ""], group_words(profile, key))
            for count, size, key in limited(freed, view.top)
        ]
        out.table(["Freed by gc", "Bytes", by.title], lines)
