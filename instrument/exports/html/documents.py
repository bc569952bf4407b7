"""All that the page shows of a profile, or of the difference between two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...reports import collector, holders, leaks, processes, requests
from ...reports.diff import Difference
from ...reports.groups import Grouping
from ...reports.headings import run_text, title
from ...reports.heap_diff import HeapDifference
from ...reports.holder_words import MEANINGS, path_text
from ...reports.page import Page
from ...reports.selection import has_walks, holder_filter, is_filtered
from ...reports.text import nothing_to_show
from ...reports.timeline import after_exits, resident_buckets, timeline_extent
from ...reports.view import View
from ...runtime.model import balances
from ...runtime.model.caveats import caveats, sentence
from ...runtime.model.grouping import kind_of, metric_of
from ...runtime.model.kinds import ROW_KINDS
from ...runtime.model.naming import printable
from ...runtime.model.notes import Code, Note
from ...runtime.model.parts import is_whole
from ...runtime.model.profile import Profile
from . import datasets
from .outline import Outline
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


def _blocks(write: Callable[[Page], None]) -> list[Document]:
    outline = Outline()
    write(outline)
    return outline.blocks


def _header(profile: Profile, view: View, notes: Sequence[Note]) -> Document:
    legend = {kind.placeholder: kind.explanation for kind in ROW_KINDS.values() if kind.placeholder}
    return {
        "run": printable(run_text(profile, view._replace(section=None if profile.rows else view.section))),
        "filters": list(map(printable, view.filters)),
        "alerts": [
            *caveats(notes, "Notes"),
            *(sentence(note) for note in notes if note.is_urgent and not note.is_incomplete),
        ],
        "notes": list(map(sentence, notes)),
        "legend": {name: f"{name} {text}" for name, text in legend.items()},
        "groups": {name: f"{name}: {text}." for name, text in MEANINGS.items()},
        "nothing": nothing_to_show(profile) if profile.started_ns else "Nothing was counted.",
        "hasStacks": profile.stack_depth > 1,
    }


def _initial(view: View, measure: str, profile: Profile) -> Document:
    """The options of the command are the view that the page opens with."""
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
        self._profile, self._view = (
            profile,
            view._replace(measure="allocated", section=None, by=None, sort="bytes"),
        )
        self.places = Places()
        self.datasets: dict[str, Document] = {}
        self.extent = timeline_extent(profile, _TIMELINE_POINTS) if profile.timeline_step_ns else None

    def _measure(self, id: str, name: str, dataset: str, quantities: list[Document], **more: Any) -> Document:
        view = self._view._replace(measure=id) if id in _MEASURES else self._view._replace(section=id)
        heading = title(self._profile, view)
        return {
            "id": id,
            "title": name,
            "heading": heading,
            "dataset": dataset,
            "quantities": quantities,
            **more,
        }

    def _balance(self, measure: str) -> Document:
        moment = "live" if measure == "live" else "peak"
        remarks = balances.remarks(self._profile, moment, is_filtered(self._view))
        return {
            "parts": balances.parts(self._profile, moment),
            "remarks": list(remarks) * (measure == moment),
        }

    def _of_time(self) -> Iterator[Document]:
        time = _quantity("time", "Time", "nanoseconds", "nanoseconds")
        if self._profile.kind == "calls":
            # A function's calls are not made up of its callees' calls, so they are never summed upward.
            calls = _quantity("calls", "Calls", "calls", "calls", isOwnOnly=True)
            yield self._measure("allocated", "Traced", "main", [time, calls, *_memory_quantities()])
        else:
            yield self._measure(
                "allocated", "Sampled", "main", [time, _quantity("count", "Samples", "samples", "samples")]
            )

    def _of_memory(self) -> Iterator[Document]:
        profile, view = self._profile, self._view
        is_nested = any(note.code == Code.NESTED_WINDOW for note in profile.notes)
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
            summary = _blocks(lambda page: collector.write_summary(page, profile, view))
            yield self._measure("gc", "Collector", "main", quantities, summary=summary, foldsImports=True)

    def _of_rows(self) -> Iterator[Document]:
        profile = self._profile
        self.datasets["main"] = datasets.of_rows(self.places, profile, self.extent)
        if profile.parts:
            by_process = Grouping(profile, "process")
            names = {"process": [str(by_process.key(row)) for row in by_process.profile.rows]}
            self.datasets["processes"] = datasets.of_rows(self.places, by_process.profile, self.extent, names)
            self.datasets["processes"]["isOutline"] = not all(map(is_whole, profile.parts))
        for measure in self._of_memory() if kind_of(profile).has_lifetimes else self._of_time():
            yield measure | ({"processDataset": "processes"} if profile.parts else {})

    def _of_holders(self) -> Document:
        profile, view, is_wanted = self._profile, self._view, holder_filter(self._view)
        # Each gets an identity of its own, since two processes can have equal ones.
        process_of = {}
        held = []
        for heap in profile.heaps:
            for holder in filter(is_wanted, heap.walks[-1].holders):
                held.append(holder._replace())
                process_of[id(held[-1])] = f"process {heap.pid}"
        pairs = [
            (path_text(entry.path), holder) for entry in holders.entries(held) for holder in entry.holders
        ]
        names = {"holder": [name for name, _ in pairs]}
        if profile.heaps[1:]:
            names["process"] = [process_of[id(holder)] for _, holder in pairs]
        self.datasets["holders"] = datasets.of_holders(self.places, profile, [h for _, h in pairs], names)
        listed = list(filter(is_wanted, profile.holders))
        view = view._replace(top=None)
        summary = (
            _blocks(lambda page: holders.write(page, profile, listed, view, is_filtered(view)))
            if listed
            else []
        )
        return self._measure("holders", "Holders", "holders", _memory_quantities(), summary=summary)

    def _of_leaks(self) -> Document:
        report = leaks.Report(self._profile, holder_filter(self._view), is_filtered(self._view))
        pairs = [
            (leaks.short_name(finding), holder)
            for finding in report.listed
            for holder in (*finding.changes, *finding.companions)
        ]
        names = {"holder": [name for name, _ in pairs]}
        self.datasets["leaks"] = datasets.of_holders(self.places, self._profile, [h for _, h in pairs], names)
        summary = _blocks(lambda page: report.write(page, self._view.top))
        return self._measure("leaks", "Leaks", "leaks", _memory_quantities(), summary=summary, isGrowth=True)

    def measures(self) -> Iterator[Document]:
        profile = self._profile
        if profile.rows or not profile.heaps:
            yield from self._of_rows()
        if profile.heaps:
            yield self._of_holders()
        if has_walks(profile):
            yield self._of_leaks()

    def further_tables(self) -> Document:
        """What the text report adds, by dimension: the cost of each entry, or each process's size."""
        profile, view = self._profile, self._view._replace(top=0)
        keys = {key for statistic in profile.statistics for key, _ in statistic.labels}
        found = {key: _blocks(partial(requests.write, profile=profile, view=view, key=key)) for key in keys}
        tables = {printable(f"label:{key}"): blocks for key, blocks in sorted(found.items()) if blocks}
        if profile.parts:
            tables["process"] = _blocks(partial(processes.write, profile=profile, view=self._view))
        return tables

    def timeline(self) -> Document | None:
        if not self.extent:
            return None
        count, end = self.extent
        resident = resident_buckets(self._profile, count, end)
        return {"steps": count, "seconds": (end - self._profile.started_ns) / 1e9, "resident": resident}


def of_profile(profile: Profile, view: View) -> Document:
    built = _ProfileDocument(after_exits(profile), view)
    return {
        **_header(profile, view, profile.notes),
        "measures": list(built.measures()),
        "datasets": built.datasets,
        **built.places.to_document(),
        "furtherTables": built.further_tables(),
        "timeline": built.timeline(),
        "initial": _initial(
            view, view.section if view.section in ("holders", "leaks", "gc") else view.measure, profile
        ),
    }


def _at_one_depth(old: Profile, new: Profile) -> tuple[Profile, Profile]:
    """Stacks of different depths would differ everywhere."""
    depth = min(old.stack_depth, new.stack_depth)

    def shortened(profile: Profile) -> Profile:
        rows = (row._replace(stack=row.stack[: depth - 1], callees=()) for row in profile.rows)
        return replace(profile, rows=tuple(rows), stack_depth=depth)

    return (old, new) if old.stack_depth == new.stack_depth else (shortened(old), shortened(new))


def of_difference(difference: Difference | HeapDifference, view: View) -> Document:
    old, new = difference.sides
    if isinstance(difference, HeapDifference):
        places = Places()
        pairs = [
            (path_text(change.path) if change.cause.path else "", holder)
            for change in difference.changes
            for holder in change.changes
        ]
        names = {} if view.by else {"holder": [name for name, _ in pairs]}
        dataset = datasets.of_holders(places, new, [holder for _, holder in pairs], names)
        quantities = [
            _quantity("bytes", "Bytes", "bytes", "bytes"),
            _quantity("count", "Count", "objects", "objects"),
        ]
    else:
        places, metric = Places(is_by_text=True), metric_of(new)
        old, new = _at_one_depth(old, new)
        dataset = datasets.of_difference(places, old, new, [quantity.field for quantity in metric])
        weighs, tallies = metric
        quantities = [
            _quantity("bytes", "Bytes" if metric.is_memory else "Time", weighs.unit, weighs.field),
            _quantity(
                "count", tallies.title, tallies.field, tallies.field, isOwnOnly=tallies.field == "calls"
            ),
            _quantity("now", "Now", weighs.unit, "now", isOwnOnly=True, isUnsigned=True),
        ]
    measure = {
        "id": "diff",
        "title": "Difference",
        "heading": difference.heading,
        "dataset": "diff",
        "quantities": quantities,
        "isGrowth": True,
        "isDifference": True,
        "foldsImports": isinstance(difference, Difference),
        "summary": _blocks(difference.write_summary),
    }
    header = _header(new, view, difference.gaps)
    header["alerts"] += map(printable, difference.blind_spots)
    is_partial = bool(header["alerts"])
    return {
        **header,
        "run": printable(new.command),
        "nothing": "The parts that were counted are the same." if is_partial else "Nothing grew or shrank.",
        "measures": [measure],
        "datasets": {"diff": dataset},
        **places.to_document(old),
        "furtherTables": {},
        "timeline": None,
        "initial": _initial(view, "diff", new),
    }
