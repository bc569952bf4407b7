"""All that the page shows of a profile, or of the difference between two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...analysis.combinations import asks_for_explanation
from ...analysis.difference import Difference, HeapDifference
from ...analysis.finding_changes import FindingChanges
from ...analysis.grouping import kind_of, metric_of
from ...analysis.holders import branches, held_by_process
from ...analysis.leaks import Leaks
from ...analysis.processes import rows_by_process
from ...analysis.selection import at_peak, has_walks
from ...analysis.timeline import after_exits, footprint_buckets, timeline_extent
from ...analysis.view import View
from ...runtime.merge.parts import is_whole
from ...runtime.merge.sums import least_stack_depth
from ...runtime.profile import Code, Note, Profile
from ..caveats import caveats, sentence
from ..formatting import printable
from ..sections import balance, collector, diff, holders, leaks, processes, requests
from ..sections.headings import run_text, title
from ..sections.holder_words import MEANINGS, path_text
from ..sections.legend import PLACEHOLDERS
from ..sections.report import nothing_to_show
from ..writer import DIM, Line, Word, Writer
from . import datasets, findings
from .places import Places

Document = dict[str, Any]
#: A profile has at most about half as many steps, so each gets a point of its own.
_TIMELINE_POINTS = 512
_MEASURES = {"allocated": "", "live": "live_", "peak": "peak_"}


def _quantity(id: str, title: str, unit: str, column: str, **more: object) -> Document:
    return {"id": id, "title": title, "unit": unit, "column": column, **more}


def _memory_quantities(prefix: str = "") -> list[Document]:
    return [
        _quantity("bytes", "Bytes", "bytes", f"{prefix}bytes"),
        _quantity("count", "Count", "objects", f"{prefix}objects", blocks=f"{prefix}blocks"),
    ]


def _words(words: Sequence[Word]) -> list[Word]:
    return [(printable(text), style) for text, style in words if text]


class _HtmlWriter(Writer):
    """Collects a section's paragraphs and tables as data, for the page to draw."""

    def __init__(self) -> None:
        self.blocks: list[Document] = []

    def paragraph(self, text: str, style: str = DIM) -> None:
        self.phrases([(text, style)])

    def phrases(self, words: Sequence[Word]) -> None:
        if shown := _words(words):
            self.blocks.append({"words": shown})

    def table(self, titles: Sequence[str], lines: Sequence[Line], has_heading: bool = True) -> None:
        rows = [{"cells": line.numbers, "words": _words(line.words), "style": line.style} for line in lines]
        self.blocks.append({"titles": list(map(printable, titles)), "hasHeading": has_heading, "lines": rows})

    def blank(self) -> None:
        """The page's style sheet spaces the blocks."""

    def advice(self, text: str) -> str:
        return ""


def _blocks(write: Callable[..., None], *arguments: object) -> list[Document]:
    """Returns what a section writes, as data."""
    write(out := _HtmlWriter(), *arguments)
    return out.blocks


def _header(profile: Profile, view: View, notes: Sequence[Note]) -> Document:
    return {
        "run": printable(run_text(profile, view._replace(section=None if profile.rows else view.section))),
        "filters": list(map(printable, view.filters)),
        "alerts": [
            *caveats(notes, "Notes"),
            *(sentence(note) for note in notes if note.is_urgent and not note.is_incomplete),
        ],
        "notes": list(map(sentence, notes)),
        "legend": PLACEHOLDERS,
        "groups": {name: f"{name}: {text}." for name, text in MEANINGS.items()},
        "nothing": nothing_to_show(profile) if profile.started_ns else "Nothing was counted.",
        "hasStacks": profile.stack_depth > 1 or any(row.callees for row in profile.rows),
    }


def _initial(view: View, measure: str, profile: Profile) -> Document:
    """Returns the state that the page opens in, which is that of the command's options."""
    is_all_imports = bool(profile.rows) and all(row.importing for row in profile.rows)
    return {
        "measure": measure,
        "by": printable(view.by or ""),
        "unit": "count" if view.sort == "count" else "",
        "sort": "inclusive" if view.sort == "stack" or view.section == "tree" else "",
        "top": view.top,
        "imports": view.imports or is_all_imports,
        "fold": not view.all_frames,
        "exact": view.exact,
        "notes": view.notes,
    }


class _ProfileDocument:
    def __init__(self, profile: Profile, view: View) -> None:
        self._profile = profile
        #: Findings are about the holders at the peak.
        self._walked = at_peak(profile) if profile.explanation else profile
        self._view = view._replace(measure="allocated", section=None, by=None, sort="bytes")
        self.places = Places()
        self.datasets: dict[str, Document] = {}
        self.extent = timeline_extent(profile, _TIMELINE_POINTS) if profile.timeline_step_ns else None

    def _measure(self, id: str, name: str, dataset: str, quantities: list[Document], **more: Any) -> Document:
        view = self._view._replace(measure=id) if id in _MEASURES else self._view._replace(section=id)
        names = {"id": id, "title": name, "heading": title(self._profile, view)}
        return {**names, "dataset": dataset, "quantities": quantities, **more}

    def _balance(self, measure: str) -> Document:
        moment = "live" if measure == "live" else "peak"
        remarks = balance.remarks(self._profile, moment, self._view.is_filtered) if measure == moment else ()
        causes = balance.causes(self._profile, moment) if measure == moment else ()
        return {"parts": balance.parts(self._profile, moment), "remarks": [*remarks, *causes]}

    def _of_time(self) -> Iterator[Document]:
        time = _quantity("time", "Time", "nanoseconds", "nanoseconds")
        if self._profile.kind == "calls":
            # A function's calls are not made up of its callees' calls, so they are never summed upward.
            calls = _quantity("calls", "Calls", "calls", "calls", isOwnOnly=True)
            yield self._measure("allocated", "Traced", "main", [time, calls, *_memory_quantities()])
        else:
            samples = _quantity("count", "Samples", "samples", "samples")
            yield self._measure("allocated", "Sampled", "main", [time, samples])

    def _of_memory(self) -> Iterator[Document]:
        profile, view = self._profile, self._view
        is_nested = profile.has_note(Code.NESTED_WINDOW)
        for id, prefix in _MEASURES.items():
            if id != "peak" or not is_nested:
                more = {"balance": self._balance(id), "foldsImports": True}
                yield self._measure(id, id.capitalize(), "main", _memory_quantities(prefix), **more)
        if not is_nested:
            quantities = [
                _quantity("survived", "Survived", "objects", "survived"),
                _quantity("count", "Freed", "blocks", "collected"),
                _quantity("bytes", "Bytes freed", "bytes", "collected_bytes"),
            ]
            summary = _blocks(collector.write_summary, profile, view)
            yield self._measure("gc", "Collector", "main", quantities, summary=summary, foldsImports=True)

    def _of_rows(self) -> Iterator[Document]:
        profile = self._profile
        self.datasets["main"] = datasets.of_rows(self.places, profile, profile.rows, self.extent)
        if profile.parts:
            split = datasets.of_rows(self.places, profile, rows_by_process(profile), self.extent)
            self.datasets["processes"] = split | {"isOutline": not all(map(is_whole, profile.parts))}
        for measure in self._of_memory() if kind_of(profile).has_lifetimes else self._of_time():
            yield measure | ({"processDataset": "processes"} if profile.parts else {})

    def _of_holders(self) -> Document:
        profile, view = self._walked, self._view._replace(top=None)
        held = held_by_process(profile, view)
        # Branches are found over all processes, so that a holder has the same name in each.
        found = branches([holder for some in held.values() for holder in some])
        names = {holder.path: path_text(branch.path) for branch in found for holder in branch.holders}
        groups = ((names[h.path], [h], who if len(held) > 1 else None) for who in held for h in held[who])
        self.datasets["holders"] = datasets.of_holders(self.places, profile, groups)
        summary = _blocks(holders.write, profile, view) if names else []
        measure = self._measure("holders", "Holders", "holders", _memory_quantities(), summary=summary)
        return measure | {"heading": title(profile, view._replace(section="holders"))}

    def explanation(self) -> Document | None:
        if not (explanation := self._profile.explanation):
            return None
        held = {holder.path for some in held_by_process(self._walked, self._view).values() for holder in some}
        return findings.of_explanation(self.places, self._walked, explanation, held)

    def _of_leaks(self) -> Document:
        found = Leaks(self._profile, self._view)
        groups = ((leaks.short_name(finding), finding.holders, None) for finding in found.listed)
        self.datasets["leaks"] = datasets.of_holders(self.places, self._profile, groups)
        summary = _blocks(leaks.write, found)
        return self._measure("leaks", "Leaks", "leaks", _memory_quantities(), summary=summary, isGrowth=True)

    def measures(self) -> Iterator[Document]:
        profile = self._profile
        # A profile that is only a heap has no measures of rows. One that a filter emptied keeps them.
        if profile.rows or not profile.heaps or profile.has_note(Code.NO_MATCH):
            yield from self._of_rows()
        if profile.heaps:
            yield self._of_holders()
        if has_walks(profile):
            yield self._of_leaks()

    def further_tables(self) -> Document:
        """Returns the tables that some dimensions add: the cost of each entry, or each process's size."""
        profile, view = self._profile, self._view._replace(top=0)
        keys = {key for statistic in profile.statistics for key, _ in statistic.labels}
        found = {key: _blocks(requests.write, profile, view, key) for key in keys}
        tables = {printable(f"label:{key}"): blocks for key, blocks in sorted(found.items()) if blocks}
        if profile.parts:
            tables["process"] = _blocks(processes.write, profile, self._view)
        return tables

    def timeline(self) -> Document | None:
        if not self.extent:
            return None
        count, end = self.extent
        footprint = footprint_buckets(self._profile, count, end)
        return {"steps": count, "seconds": (end - self._profile.started_ns) / 1e9, "footprint": footprint}


def of_profile(profile: Profile, view: View) -> Document:
    built = _ProfileDocument(after_exits(profile), view)
    measures = list(built.measures())
    offered = [measure["id"] for measure in measures]
    wanted = view.section if view.section in ("holders", "leaks", "gc") else view.measure
    wanted = wanted if wanted in offered else offered[0]
    explanation = built.explanation()
    return {
        **_header(profile, view, profile.notes),
        "explanation": explanation,
        "measures": measures,
        "datasets": built.datasets,
        **built.places.to_document(),
        "furtherTables": built.further_tables(),
        "timeline": built.timeline(),
        "initial": _initial(
            view, "findings" if explanation and asks_for_explanation(view) else wanted, profile
        ),
    }


def _at_one_depth(old: Profile, new: Profile) -> tuple[Profile, Profile]:
    """Cuts both sides' stacks to the same depth, since stacks of different depths would differ everywhere."""
    depth = min(map(least_stack_depth, (old, new)))

    def shortened(profile: Profile) -> Profile:
        rows = (row._replace(stack=row.stack[: depth - 1], callees=()) for row in profile.rows)
        return replace(profile, rows=tuple(rows), stack_depth=depth, least_stack_depth=0)

    return (old, new) if old.stack_depth == new.stack_depth == depth else (shortened(old), shortened(new))


def of_difference(difference: Difference | HeapDifference, changes: FindingChanges | None = None) -> Document:
    old, new, view = difference.old, difference.new, difference.view
    if isinstance(difference, HeapDifference):
        places, small = Places(), "" if view.by else "(small changes)"
        groups = [(path_text(c.path) if c.cause.path else "", c.changes, None) for c in difference.changes]
        groups += ((small, change.changes, None) for change in difference.small_changes)
        dataset = datasets.of_holders(places, new, groups)
        quantities = [_memory_quantities()[0], _quantity("count", "Count", "objects", "objects")]
    else:
        places, metric = Places(is_by_text=True), metric_of(new)
        old, new = _at_one_depth(old, new)
        dataset = datasets.of_difference(places, old, new, [quantity.field for quantity in metric])
        weighs, tally = metric.weighs, metric.tallies.field
        quantities = [
            _quantity("bytes", "Bytes" if metric.is_memory else "Time", weighs.unit, weighs.field),
            _quantity("count", metric.tallies.title, tally, tally, isOwnOnly=tally == "calls"),
            _quantity("now", "Now", weighs.unit, "now", isOwnOnly=True, isUnsigned=True),
        ]
    measure = {
        "id": "diff",
        "title": "Difference",
        "heading": diff.heading(difference),
        "dataset": "diff",
        "quantities": quantities,
        "isGrowth": True,
        "isDifference": True,
        "foldsImports": isinstance(difference, Difference),
        "summary": _blocks(diff.write_summary, difference, changes),
    }
    header = _header(new, view, diff.gaps(difference))
    header["alerts"] += map(printable, diff.blind_spots(difference))
    is_partial = bool(header["alerts"])
    return {
        **header,
        "run": printable(new.command),
        "nothing": "The parts that were counted are the same." if is_partial else "Nothing grew or shrank.",
        "explanation": None,
        "measures": [measure],
        "datasets": {"diff": dataset},
        **places.to_document(old),
        "furtherTables": {},
        "timeline": None,
        "initial": _initial(view, "diff", new),
    }
