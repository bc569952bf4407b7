"""The text report: a heading, the table that a view asks for, and notes on reading it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

from ...analysis.grouping import kind_of, split_imports
from ...analysis.holders import as_rows, held_by_process
from ...analysis.leaks import Leaks
from ...analysis.per_request import usual_key
from ...analysis.selection import has_walks, select
from ...analysis.view import View
from ...runtime.profile import Profile
from ..caveats import headlines, is_partial, sentence
from ..formatting import counted
from ..terminal import TextWriter
from ..writer import ALERT, PLAIN
from . import (
    collector,
    dependencies,
    explain,
    holders,
    leaks,
    legend,
    lifetimes,
    processes,
    requests,
    timeline,
)
from .balance import write_balance
from .breakdowns import Breakdowns
from .headings import write_heading
from .overview import Overview
from .stack_tables import StackTables

_SECTIONS = {"leaks": lifetimes.write, "gc": collector.write, "timeline": timeline.write}


def _write_flat(out: TextWriter, profile: Profile, view: View) -> None:
    by, _, label_key = (view.by or "").partition(":")
    if by == "label" and view.measure == "allocated" and not view.section:
        requests.write(out, profile, view, label_key)
    if by == "process" and not view.section:
        processes.write(out, profile, view)
    elif by in ("", "function") and not kind_of(profile).has_lifetimes:
        Breakdowns(out, profile, view).times()
    elif by:
        Breakdowns(out, profile, view).groups()
    else:
        Overview(out, profile, view).write()


def _write_tables(out: TextWriter, profile: Profile, view: View) -> list[str]:
    """Writes the tables of rows, and returns hints on what they leave out."""
    has_lifetimes = kind_of(profile).has_lifetimes
    is_by_stack = view.sort == "stack" and (has_lifetimes or view.by == "site")
    if view.section != "tree" and not is_by_stack:
        _write_flat(out, profile, view)
        if not (has_lifetimes and profile.stack_depth > 1 and view.by in (None, "site")):
            return []
        if out.is_terminal and view.is_of_file:  # a second table would scroll the first away
            return ["--sort stack and --tree show the callers."]
    tables = StackTables(out, profile, view)
    tables.tree() if view.section == "tree" else tables.stacks()
    return list(tables.hints())


def _write_rows(out: TextWriter, profile: Profile, view: View) -> Iterator[str]:
    """Writes a report on rows, and yields the hints that go below it."""
    if view.imports and not (view.by or view.section or view.sort == "stack"):
        dependencies.write(out, profile, view)
    hints = _write_tables(out, profile, view)
    is_default = view.measure == "allocated" and not view.by and not view.section and view.sort != "stack"
    if profile.timeline_step_ns and is_default and out.is_terminal and view.is_of_file:
        hints.append("--timeline shows this over time.")
    elif profile.timeline_step_ns and is_default:
        timeline.write(out, profile, view)
    yield from (*hints, *legend.scope_hints(profile, split_imports(profile.rows, view.imports, True).shown))
    if not view.by and (key := usual_key(profile)) and key in ("route", "task"):
        yield f"--by label:{key} shows the cost of each request."


def nothing_to_show(profile: Profile) -> str:
    return "The part that was counted is empty." if is_partial(profile) else "Nothing to show."


def _write_walked(out: TextWriter, profile: Profile, view: View) -> None:
    """Writes the leaks or the holders, and for --by or --sort stack a table of where they were made."""
    is_by_origin = view.by or view.sort == "stack"
    if view.section == "leaks":
        leaks.write(out, found := Leaks(profile, view))
        if found.series and view.by == "process":
            return leaks.write_processes(out, found)
        held = list(found.grown_by_process())
    else:
        held = list(held_by_process(profile, view).items())
        if not any(some for _, some in held):
            out.paragraph("No holder matches the filters." if profile.heaps else "No heap was walked.", ALERT)
        elif not is_by_origin:
            holders.write(out, profile, view)
    if is_by_origin and (rows := tuple(row for name, some in held for row in as_rows(some, name))):
        _write_tables(out, replace(profile, rows=rows, statistics=()), view._replace(imports=True))


def write_report(out: TextWriter, profile: Profile, view: View) -> None:
    """Writes the whole text report on a profile that has been through `select`."""
    explanation = profile.explanation if view.section == "explain" else None
    if not explanation:
        write_heading(out, profile, view)
    out.alerts(said := headlines(profile.notes))
    if not explanation:
        write_balance(out, profile, view)
    remarks: list[str] = []
    if explanation:
        explain.write(out, profile, explanation)
    elif view.section == "holders" or (view.section == "leaks" and has_walks(profile)):
        _write_walked(out, profile, view)
    elif not profile.rows and not view.section:
        reason = "Nothing was counted. Call aprof_start(), or run with --enable."
        out.paragraph(nothing_to_show(profile) if profile.started_ns or said else reason, ALERT)
    elif view.section in _SECTIONS:
        _SECTIONS[view.section](out, profile, view)
    else:
        remarks = list(_write_rows(out, profile, view))
    legend.write_legend(out)
    urgent = [note for note in profile.notes if note.is_urgent]
    others = len(profile.notes) - len(urgent)
    if others and profile.rows and not (view.notes or explanation):
        remarks.append(f"--notes lists {counted(others, 'more thing')} left out or approximate.")
    out.blank()
    out.paragraph(" ".join(remarks))
    for note in profile.notes if view.notes else urgent:
        if (view.notes or not note.is_incomplete) and sentence(note) not in said:
            out.paragraph(sentence(note), ALERT if note.is_urgent else PLAIN)
    while not out.lines[-1]:
        out.lines.pop()


def print_report(profile: Profile, view: View, stream: TextIO) -> None:
    out = TextWriter(stream, view.exact)
    write_report(out, select(profile, view), view)
    out.print()
