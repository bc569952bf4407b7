"""The JSON of a profile, and of a difference between two."""

import json
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from ...analysis.balance import counts_native, footprint_of
from ...analysis.collector import percentiles
from ...analysis.dependencies import Dependency, dependencies
from ...analysis.difference import Difference, HeapDifference
from ...analysis.finding_changes import FindingChanges
from ...analysis.grouping import DEFAULT_TOP, kind_of, total
from ...analysis.holders import branches, main_origins, main_type, other_holder, selected_holders
from ...analysis.kept_memory import copies, malloc_keeps, survivors
from ...analysis.leak_findings import DAY, LeakFinding
from ...analysis.leaks import Leaks
from ...analysis.per_request import costs
from ...analysis.processes import ProcessPart, processes_of
from ...analysis.selection import at_peak
from ...analysis.view import View
from ...runtime.merge.parts import is_whole
from ...runtime.profile import Balance, Holder, Memory, OncePerStack, Place, Profile, Row, is_incomplete
from ...runtime.profile.rows import SERIES
from ...runtime.profile.statistics import entered_keys
from . import arranging, json_findings

JSON_VERSION = 1
PLACE_KEYS = tuple(name for name in Place._fields if name != "first_column")
Fields = dict[str, Any]


def _attributes(value: object, *names: str) -> Fields:
    return {name: getattr(value, name) for name in names}


def place_fields(profile: Profile) -> Callable[[Place], Fields]:
    return cache(lambda place: {**_attributes(place, *PLACE_KEYS), "source": profile.expression(place)})


def _note_fields(profile: Profile) -> Fields:
    return {"incomplete": is_incomplete(profile.notes), "notes": [note._asdict() for note in profile.notes]}


def _memory_fields(record: Memory) -> Fields:
    def balance_fields(balance: Balance) -> Fields:
        return _attributes(balance, "resident", "footprint") | balance._asdict()

    fields = _attributes(record, *Memory._fields[: Memory._fields.index("has_family")])
    return fields | {name: balance_fields(getattr(record, name)) for name in ("peak", "end")}


def _gc_fields(profile: Profile) -> list[Fields]:
    return [
        pauses._asdict() | dict(zip(("p50_ns", "p99_ns"), percentiles(profile, generation), strict=True))
        for generation, pauses in enumerate(profile.pauses)
    ]


def _process_fields(part: ProcessPart, measure: str) -> Fields:
    own = part.profile
    exact = [row for row in own.rows if not row.estimated]
    memory = part.peak if measure == "peak" else part.end
    return {
        "pid": own.pid or None,
        **_attributes(own, "host", "command", "processes", "elapsed", "total_bytes", "total_count"),
        # --live and --peak drop the rows that only another view has.
        "live_bytes": None if measure == "peak" else total(exact, "live_bytes"),
        "peak_bytes": total(exact, "peak_bytes") if measure == "allocated" else None,
        "peak_resident": None if measure == "live" else total(own.rows, "peak_resident"),
        "resident": part.end.resident or None,
        **{
            name: getattr(memory, name) if memory.resident else None
            for name in ("footprint", "private", "shared")
        },
        "gc": _gc_fields(own),
    }


def _kept_fields(profile: Profile) -> Fields:
    """Returns the key `kept`, if the heap was walked: why the footprint is larger than the holders."""
    walks = [heap.walks[-1] for heap in profile.heaps]
    malloc, copied = list(map(malloc_keeps, walks)), branches(copies(profile.heaps).holders)
    pinning = branches([h._replace(bytes=h.pinned) for walk in walks for h in survivors(walk)])
    kept = {
        "malloc": {name: total(malloc, name) for name in ("bytes", "arenas", "trimmable")},
        "pinned": [{"holder": "".join(one.path), "bytes": one.bytes} for one in pinning[:DEFAULT_TOP]],
        "copied": [
            {"holder": "".join(one.path), "bytes": one.bytes, "by_collector": total(one.holders, "swept")}
            for one in copied[:DEFAULT_TOP]
        ],
    }
    return {"kept": kept} if walks else {}


def _walked_fields(profile: Profile, view: View) -> Fields:
    """Returns the key `leaks` or `holders`, if the heap was walked."""
    fields = place_fields(profile)

    def origin_fields(holder: Holder) -> Fields | None:
        if not (row := holder.origin):
            return None
        details = _attributes(
            row, "via", "package", "importing", "thread", "library", "import_chain", "sampled"
        )
        stacks = {name: list(map(fields, getattr(row, name))) for name in ("stack", "callees")}
        return {**fields(row.place), **details, "labels": dict(row.labels), **stacks}

    def holder_fields(holder: Holder) -> Fields:
        return {
            "holder": holder.name,
            **_attributes(holder, "path", "type", "count", "bytes", "estimated"),
            "retained_by_step": [holder.is_retained_by(steps + 1) for steps in range(len(holder.path))],
            "also": "".join(holder.also) or None,
            "other_paths": ["".join(path) for path in holder.other_paths],
            "origin": origin_fields(holder),
        }

    def finding_fields(finding: LeakFinding) -> Fields:
        held, also = finding.held, other_holder(finding.changes, finding.path[: len(finding.cause.path) + 1])
        name, count = main_type(held)
        origins = (max(made, key=lambda holder: holder.bytes) for _, made in main_origins(held))
        return {
            "growth": finding.growth,
            "bytes_per_second": round(finding.bytes_per_second),
            "bytes": finding.size,
            "estimated": finding.is_estimate,
            "type": name,
            "count": count,
            "holder": "".join(finding.path),
            "container": "".join(finding.path[: len(finding.cause.path)]),
            "also": "".join(also) or None,
            "origins": list(map(origin_fields, origins)),
            "freed_at_exit": finding.is_freed_at_exit,
            "is_result": finding.is_result,
            "processes": len(finding.shares),
            "bytes_per_day": round(DAY * finding.bytes_per_second),
            "bytes_per_day_per_process": round(DAY * finding.bytes_per_second_each),
            "by_process": [
                {
                    **_attributes(share, "pid", "growth", "has_ended"),
                    "bytes_per_day": round(DAY * share.bytes_per_second),
                }
                for share in finding.shares
            ],
        }

    if view.section != "leaks":
        listed = selected_holders(profile, view)[: view.top or None]
        return {"holders": list(map(holder_fields, listed))} if profile.heaps else {}
    leaks = Leaks(profile, view)
    lists = {"findings": leaks.findings, "recent": leaks.recent, "settled": leaks.stopped}
    verdict = {
        "verdict": leaks.outcome.verdict,
        "seconds": max(verdict.seconds for verdict in leaks.verdicts),
        "processes": leaks.processes,
        "rounds": max((series.rounds for series in leaks.series), default=None),
        "footprint_growth": leaks.growth,
        "resident_growth": total(leaks.verdicts, "resident"),
        "explained_bytes": leaks.explained,
        "unexplained_bytes": leaks.unexplained,
        "garbage_bytes": total(leaks.garbage, "bytes"),
        **{name: list(map(finding_fields, found[: view.top or None])) for name, found in lists.items()},
    }
    return {"leaks": verdict}


def _dependency_fields(one: Dependency) -> Fields:
    importer = f"{one.importer.file}:{one.importer.line}" if isinstance(one.importer, Place) else one.importer
    figures = _attributes(one, "package", "own_bytes", "total_bytes", "module")
    return {**figures, "importer": importer, "estimated": one.is_total_estimate}


def of_profile(profile: Profile, view: View) -> str:
    fields, keys = place_fields(profile), kind_of(profile).columns + kind_of(profile).last_columns
    frames, values_of = OncePerStack(lambda stack: list(map(fields, stack))), attrgetter(*keys)

    def row_fields(row: Row) -> Fields:
        return fields(row.place) | dict(zip(keys, values_of(row), strict=True), labels=dict(row.labels))

    def with_details(row: Row) -> Fields:
        series = {name: tuple(getattr(row, name)) for name in SERIES if getattr(row, name)}
        return {**row_fields(row), **series, "stack": frames(row.stack), "callees": frames(row.callees)}

    # With --by, --top limits the groups, and every row is listed.
    listed = arranging.in_order(profile, view)[: None if view.by else view.top or None]
    # A filter cannot be applied to a process of which the sum has only an outline.
    has_processes = not view.is_filtered or all(map(is_whole, profile.parts))
    parts = processes_of(profile) if has_processes else ()
    walked = at_peak(profile) if view.section == "explain" else profile
    document = {
        "version": JSON_VERSION,
        **(json_findings.of_explanation(profile.explanation) if profile.explanation else {}),
        **_attributes(profile, "kind", "command", "python", "elapsed", "processes", "host"),
        **_attributes(profile, "total_bytes", "estimated_bytes", "total_count", "not_measured"),
        **_note_fields(profile),
        "gc": _gc_fields(profile),
        "cumulative": profile.is_cumulative,
        "by_process": [_process_fields(part, view.measure) for part in parts] if has_processes else None,
        "per_request": [
            {"key": key, "value": value, **cost.to_document()}
            for key in (entered_keys(profile.statistics) if view.measure == "allocated" else ())
            for value, cost in costs(profile, key, view.imports).items()
        ],
        "footprint": footprint_of(profile)._asdict(),
        **_kept_fields(walked),
        "memory": list(map(_memory_fields, profile.memory)),
        "filters": view.filters,
        "rows_left_out": len(profile.rows) - len(listed),
        **_walked_fields(walked, view),
    }
    if view.imports:
        document["imports"] = [_dependency_fields(one) for one in dependencies(profile.rows, view)]
    if view.by:
        document["groups"] = [{"group": name, **row_fields(r)} for name, r in arranging.groups(profile, view)]
    return json.dumps({**document, "rows": list(map(with_details, listed))}) + "\n"


def of_difference(difference: Difference | HeapDifference, findings: FindingChanges | None = None) -> str:
    top, document = difference.view.top or None, json_findings.of_changes(findings) if findings else {}
    sides = zip(("old", "new"), (difference.old, difference.new), difference.totals, strict=True)
    if isinstance(difference, HeapDifference):
        for name, profile, totals in sides:
            figures = {"bytes": totals.weight, "count": totals.tally, "resident": totals.resident}
            figures["footprint"] = totals.footprint
            document[name] = figures | _note_fields(profile)
        document["changes"] = [
            {
                "holder": "".join(change.path) if change.cause.path else None,
                "type": main_type(change.changes)[0],
                "bytes": change.growth,
                "count": change.count,
                "estimated": change.is_estimate,
            }
            for change in difference.changes[:top]
        ]
        found = len(difference.changes) + len(difference.small_changes)
        return json.dumps({**document, "changes_left_out": found - len(document["changes"])}) + "\n"
    weighs, tallies = difference.metric
    weight, tally = weighs.field, tallies.title.lower()
    for name, profile, totals in sides:
        figures = {weight: totals.weight, tally: totals.tally, "estimated_bytes": totals.estimated}
        figures |= {"footprint": totals.footprint} if totals.footprint else {}
        document[name] = figures | {"elapsed": profile.elapsed} | _note_fields(profile)
    document["native"] = counts_native(difference.old) and counts_native(difference.new)
    document["elapsed_is_comparable"] = difference.has_comparable_times
    changes = difference.changes()
    document["changes"] = [
        {**change.key._asdict(), weight: change.growth(weight), tally: change.growth(tallies.field)}
        for change in changes[:top]
    ]
    document["changes_left_out"] = len(changes) - len(document["changes"])
    if difference.label:
        old, new = ({value: cost.to_document() for value, cost in side.items()} for side in difference.costs)
        document["per_request"] = [
            {"key": difference.label, "value": value, "old": old.get(value), "new": new.get(value)}
            for value in dict.fromkeys([*(request.value for request in difference.requests()), *new, *old])
        ]
    return json.dumps(document) + "\n"
