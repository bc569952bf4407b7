"""The text report: a heading, the table that a view asks for, and notes on reading it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

from ..runtime.model.caveats import has_unexplained_memory, headlines, is_incomplete, sentence
from ..runtime.model.grouping import fold_imports, kind_of
from ..runtime.model.per_request import usual_key
from ..runtime.model.profile import Profile
from . import collector, hints, holders, leaks, lifetimes, processes, requests, timeline
from .breakdowns import Breakdowns
from .frames import Frames
from .headings import write_balance, write_heading
from .overview import Overview
from .page import ALERT, PLAIN, Page
from .selection import as_rows, has_walks, holder_filter, is_filtered, select
from .stack_tables import StackTables
from .view import View

_SECTIONS = {"leaks": lifetimes.leaks, "gc": collector.write, "timeline": timeline.write}


def _write_flat(page: Page, profile: Profile, view: View) -> None:
    by, _, label_key = (view.by or "").partition(":")
    tables = Breakdowns(page, profile, view)
    if by == "process":
        processes.write(page, profile, view)
    elif by == "site":
        tables.sites()
    elif view.by and by != "function":
        if by == "label" and view.measure == "allocated" and not view.section:
            requests.write(page, profile, view, label_key)
        tables.by_name(view.by)
    elif not kind_of(profile).has_lifetimes:
        tables.times()
    elif by == "function":
        tables.functions()
    else:
        Overview(page, profile, view).write()


def _write_tables(page: Page, profile: Profile, view: View) -> list[str]:
    """Returns hints on what they leave out."""
    has_lifetimes = kind_of(profile).has_lifetimes
    is_by_stack = view.sort == "stack" and (has_lifetimes or view.by == "site")
    if view.section != "tree" and not is_by_stack:
        _write_flat(page, profile, view)
        if not (has_lifetimes and profile.stack_depth > 1 and view.by in (None, "site")):
            return []
        if page.is_terminal and view.is_of_file:  # a second table would scroll the first away
            return ["--sort stack and --tree show the callers."]
    tables = StackTables(page, profile, view, Frames(profile))
    tables.tree() if view.section == "tree" else tables.stacks()
    return list(tables.hints())


def _write_rows(page: Page, profile: Profile, view: View) -> Iterator[str]:
    """Gives the hints that go below the report."""
    folding = _write_tables(page, profile, view)
    is_default = view.measure == "allocated" and not view.by and not view.section and view.sort != "stack"
    if profile.timeline_step_ns and is_default and page.is_terminal and view.is_of_file:
        folding.append("--timeline shows this over time.")
    elif profile.timeline_step_ns and is_default:
        timeline.write(page, profile, view)
    rows = fold_imports(profile.rows, view.imports, unless_all=True).shown
    legend = " ".join(hints.on_placeholders(page.text(), rows))
    page.blank()
    page.paragraph(legend)
    yield from (*folding, *hints.on_scope(profile, rows))
    if not view.by and (key := usual_key(profile)) and key in ("route", "task"):
        yield f"--by label:{key} shows the cost of each request."


def nothing_to_show(profile: Profile) -> str:
    is_partial = is_incomplete(profile.notes) or has_unexplained_memory(profile.notes)
    return "The part that was counted is empty." if is_partial else "Nothing to show."


def write_walked(page: Page, profile: Profile, view: View) -> None:
    is_wanted = holder_filter(view)
    if view.section == "leaks":
        report = leaks.Report(profile, is_wanted, is_filtered(view))
        report.write(page, view.top)
        shown = [holder for finding in report.findings for holder in (*finding.changes, *finding.companions)]
    else:
        shown = list(filter(is_wanted, profile.holders))
        if not shown:
            page.paragraph(
                "No holder matches the filters." if profile.heaps else "No heap was walked.", ALERT
            )
        elif not view.by and view.sort != "stack":
            holders.write(page, profile, shown, view, is_filtered(view))
    if shown and view.by == "process":
        processes.write_heaps(page, profile, is_wanted, view)
    elif shown and (view.by or view.sort == "stack"):
        made = replace(profile, rows=as_rows(shown), statistics=())
        _write_tables(page, made, view._replace(section=None, imports=True))


def write_report(page: Page, profile: Profile, view: View) -> None:
    """`profile` has been through `select`."""
    write_heading(page, profile, view)
    page.alerts(said := headlines(profile.notes))
    write_balance(page, profile, view)
    remarks: list[str] = []
    if view.section == "holders" or (view.section == "leaks" and has_walks(profile)):
        write_walked(page, profile, view)
    elif not profile.rows and not view.section:
        reason = "Nothing was counted. Call aprof_start(), or run with --enable."
        page.paragraph(nothing_to_show(profile) if profile.started_ns or said else reason, ALERT)
    elif view.section in _SECTIONS:
        _SECTIONS[view.section](page, profile, view)
    else:
        remarks = list(_write_rows(page, profile, view))
    urgent = [note for note in profile.notes if note.is_urgent]
    others = len(profile.notes) - len(urgent)
    if others and profile.rows and not view.notes:
        remarks.append(f"--notes lists {others} more thing{'s' * (others > 1)} left out or approximate.")
    page.blank()
    page.paragraph(" ".join(remarks))
    for note in profile.notes if view.notes else urgent:
        if (view.notes or not note.is_incomplete) and sentence(note) not in said:
            page.paragraph(sentence(note), ALERT if note.is_urgent else PLAIN)
    while not page.lines[-1]:
        page.lines.pop()


def print_report(profile: Profile, view: View, stream: TextIO) -> None:
    page = Page(stream, view.exact)
    write_report(page, select(profile, view), view)
    page.print()
