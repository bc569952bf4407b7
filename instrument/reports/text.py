"""The text report: a heading, the table that a view asks for, and notes on reading it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from ..runtime.model import balances
from ..runtime.model.caveats import has_unexplained_memory, headlines, is_incomplete, sentence
from ..runtime.model.grouping import has_estimate, kind_of
from ..runtime.model.kinds import ROW_KINDS
from ..runtime.model.naming import grouping_by_name
from ..runtime.model.per_request import usual_key
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row
from . import collector, holders, leaks, lifetimes, processes, requests
from .breakdowns import Breakdowns
from .page import ALERT, NAME, PLAIN, Page
from .selection import as_rows, holder_filter, is_filtered, select
from .view import View

LARGE_VIA_SHARE = 0.2
_HEADINGS = {
    "live": "Still alive at the end",
    "peak": "Alive at the heap's peak (to within 1% or 4 KiB)",
}
_HEADINGS_OF_SUMS = {
    "live": "Sum of what each process had alive at its end",
    "peak": "Sum of the processes' own peaks",
}
_SECTIONS = {"leaks": lifetimes.leaks, "gc": collector.write, "timeline": lifetimes.timeline}


def heading(profile: Profile, view: View) -> str:
    if view.section == "holders" and profile.heaps:
        return holders.heading(profile)
    headings = _HEADINGS_OF_SUMS if profile.processes > 1 else _HEADINGS
    what = headings.get(view.measure) or kind_of(profile).heading
    processes = f", {profile.processes} processes" if profile.processes > 1 else ""
    command = profile.command if len(profile.command) <= 40 else f"{profile.command[:37]}..."
    if view.section == "leaks":
        return f"Leaks{processes}{command and ': '}{command}"
    return f"{what}: {profile.elapsed:,.2f} s{processes}{command and ', '}{command}"


def write_balance(page: Page, profile: Profile, view: View) -> None:
    """For `--peak` and `--live`: what the resident size was made of at that moment."""
    if view.measure == "allocated":
        return
    if phrases := balances.phrases(profile, view.measure):
        page.blank()
        page.phrases([(phrases[0], NAME), *((phrase, PLAIN) for phrase in phrases[1:])])
    page.paragraph(" ".join(balances.remarks(profile, view.measure, is_filtered(view))))


def _add_table(page: Page, tables: Breakdowns, profile: Profile, view: View) -> None:
    by, _, label_key = (view.by or "").partition(":")
    if view.section == "tree":
        tables.tree()
    elif by == "process":
        processes.write(page, profile, view)
    elif named := grouping_by_name(view.by):
        if by == "label" and view.measure == "allocated" and not view.section:
            requests.write(page, profile, view, label_key)
        tables.by_name(named[1], named[0])
    elif by == "site":
        tables.sites()
    elif not kind_of(profile).has_lifetimes:
        tables.times()
    elif by == "function":
        tables.functions()
    elif view.sort != "stack":
        tables.functions_and_types()
    has_stacks = kind_of(profile).has_lifetimes and profile.stack_depth > 1 and not view.section
    if has_stacks and (view.sort == "stack" or by in ("", "site")):
        tables.stacks()


def _hints(page: Page, rows: Sequence[Row]) -> Iterator[str]:
    shown = page.text()
    explained = [kind for kind in ROW_KINDS.values() if kind.placeholder and kind.placeholder in shown]
    blocks = [kind for kind in explained if not kind.is_estimate]
    yield from (f"{kind.placeholder} {kind.explanation}" for kind in blocks)
    if blocks:
        yield "Counts in parentheses are of such blocks, and are not in the total."
    yield from (f"{kind.placeholder} {kind.explanation}" for kind in explained if kind.is_estimate)
    if has_estimate(rows):
        yield "~ marks an estimate, or a sum that includes one."
    made = Counter[str]()
    for row in rows:
        # A wider scope would not open up what happens in C.
        made["" if row.is_native else row.package or row.via or ""] += row.bytes
    for package, size in made.most_common(3):
        if package and package != "importlib" and size >= LARGE_VIA_SHARE * made.total():
            share = size / made.total()
            yield f"{share:.0%} of these bytes were allocated in {package}: --include {package} opens it up."


def nothing_to_show(profile: Profile) -> str:
    is_partial = is_incomplete(profile.notes) or has_unexplained_memory(profile.notes)
    return "The part that was counted is empty." if is_partial else "Nothing to show."


def _write_walked(page: Page, profile: Profile, view: View) -> None:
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
        table = view._replace(section=None, imports=True)
        _add_table(page, Breakdowns(page, made, table), made, table)


def write_report(page: Page, profile: Profile, view: View) -> None:
    """`profile` has been through `select`."""
    page.paragraph(heading(profile, view), NAME)
    page.alerts(said := headlines(profile.notes))
    write_balance(page, profile, view)
    hints = []
    if view.section == "holders" or (view.section == "leaks" and leaks.has_walks(profile)):
        _write_walked(page, profile, view)
    elif not profile.rows and not view.section:
        reason = "Nothing was counted. Call aprof_start(), or run with --enable."
        page.paragraph(nothing_to_show(profile) if profile.started_ns or said else reason, ALERT)
    elif view.section in _SECTIONS:
        _SECTIONS[view.section](page, profile, view)
    else:
        tables = Breakdowns(page, profile, view)
        _add_table(page, tables, profile, view)
        if profile.timeline_step_ns and view.measure == "allocated" and not view.by and not view.section:
            lifetimes.timeline(page, profile, view)
        hints = list(_hints(page, tables.rows))
        if not view.by and (key := usual_key(profile)) and key in ("route", "task"):
            hints.append(f"--by label:{key} shows the cost of each request.")
    urgent = [note for note in profile.notes if note.is_urgent]
    others = len(profile.notes) - len(urgent)
    if others and profile.rows:
        hints.append(f"--notes lists {others} more thing{'s' * (others > 1)} left out or approximate.")
    page.blank()
    page.paragraph(" ".join(hints[:-1] if view.notes and others else hints))
    for note in profile.notes if view.notes else urgent:
        if (view.notes or not note.is_incomplete) and sentence(note) not in said:
            page.paragraph(sentence(note), ALERT if note.is_urgent else PLAIN)
    while not page.lines[-1]:
        page.lines.pop()


def print_report(profile: Profile, view: View, stream: TextIO) -> None:
    page = Page(stream)
    write_report(page, select(profile, view), view)
    page.print()
