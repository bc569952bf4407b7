"""The text report: a heading, the table that a view asks for, and notes on reading it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

from instrument.reports import lifetimes
from instrument.reports.page import ALERT, NAME, PLAIN, Page
from instrument.reports.tables import Tables
from instrument.reports.transforms import NO_MATCH, select
from instrument.reports.view import View
from runtime import builds
from runtime.model import Row
from runtime.profile import Profile
from runtime.readout import INCOMPLETE

LARGE_VIA_SHARE = 0.2
_URGENT = (INCOMPLETE, NO_MATCH, builds.UNUSABLE)
_HEADINGS = {
    "allocated": "Allocated",
    "live": "Still alive at the end",
    "peak": "Alive at the heap's peak (to within 1% or 4 KiB)",
    "samples": "Sampled",
    "calls": "Traced",
}
_SECTIONS = {"leaks": lifetimes.leaks, "gc": lifetimes.collector, "timeline": lifetimes.timeline}
_EXPLANATIONS = {
    "<buffer>": "<buffer> is memory that is not an object, such as a dict's table or scratch space.",
    "<growth>": "<growth> is what resizing added to a block, as when a list is appended to.",
}


def heading(profile: Profile, view: View) -> str:
    what = _HEADINGS[view.measure if profile.kind == "allocations" else profile.kind]
    processes = f", {profile.processes} processes" if profile.processes > 1 else ""
    command = profile.command if len(profile.command) <= 40 else f"{profile.command[:37]}..."
    return f"{what}: {profile.elapsed:,.2f} s{processes}{command and ', '}{command}"


def _label_name(row: Row, key: str) -> str:
    return ", ".join(f"{name}={value}" for name, value in row.labels if key in ("", name)) or "(no label)"


def _add_table(tables: Tables, profile: Profile, view: View) -> None:
    by, _, label_key = (view.by or "").partition(":")
    if view.section == "tree":
        tables.tree()
    elif by == "label":
        tables.by_name(lambda row: _label_name(row, label_key), "Label")
    elif by == "thread":
        tables.by_name(lambda row: row.thread or "(unnamed)", "Thread")
    elif by == "type":
        tables.by_name(lambda row: row.type, "Type")
    elif by == "site":
        tables.sites()
    elif profile.kind != "allocations":
        tables.times()
    elif by == "function":
        tables.functions()
    elif view.sort != "stack":
        tables.functions_and_types()
    has_stacks = profile.kind == "allocations" and profile.stack_depth > 1 and not view.section
    if has_stacks and (view.sort == "stack" or by in ("", "site")):
        tables.stacks()


def _hints(page: Page, rows: Sequence[Row]) -> Iterator[str]:
    shown = page.text()
    explained = [text for name, text in _EXPLANATIONS.items() if name in shown]
    yield from explained
    if explained:
        yield "Counts in parentheses are of such blocks, and are not in the total."
    through = Counter[str]()
    for row in rows:
        through[row.via or ""] += row.bytes
    for package, size in through.most_common(3):
        if package and package != "importlib" and size >= LARGE_VIA_SHARE * through.total():
            share = size / through.total()
            yield f"{share:.0%} of these bytes came through {package}: --include {package} opens it up."


def write_report(page: Page, profile: Profile, view: View) -> None:
    """`profile` has been through `select`."""
    page.paragraph(heading(profile, view), NAME)
    hints = []
    if not profile.rows and not view.section:
        reason = "Nothing was counted. Call aprof_start(), or run with --enable."
        page.paragraph("Nothing to show." if profile.started_ns else reason, ALERT)
    elif view.section in _SECTIONS:
        _SECTIONS[view.section](page, profile, view)
    else:
        tables = Tables(page, profile, view)
        _add_table(tables, profile, view)
        if profile.timeline_step_ns and view.measure == "allocated" and not view.by and not view.section:
            lifetimes.timeline(page, profile, view)
        hints = list(_hints(page, tables.rows))
    urgent = [note for note in profile.not_measured if note.startswith(_URGENT)]
    others = len(profile.not_measured) - len(urgent)
    if others and profile.rows:
        hints.append(f"--notes lists {others} more thing{'s' * (others > 1)} left out or approximate.")
    page.blank()
    page.paragraph(" ".join(hints[:-1] if view.notes and others else hints))
    for note in profile.not_measured if view.notes else urgent:
        page.paragraph(note, ALERT if note in urgent else PLAIN)
    while not page.lines[-1]:
        page.lines.pop()


def print_report(profile: Profile, view: View, stream: TextIO) -> None:
    page = Page(stream)
    write_report(page, select(profile, view), view)
    page.print()
