"""What goes above a report: which view it is, of which run, under which filters."""

import re

from ..runtime.model import balances
from ..runtime.model.grouping import kind_of
from ..runtime.model.profile import Profile
from . import holders
from .fitting import Code, cut
from .page import DIM, MARK, NAME, PLAIN, Page
from .selection import is_filtered
from .view import View

_MEASURES = {"live": "Still alive at the end", "peak": "Alive at the heap's peak (to within 1% or 4 KiB)"}
_MEASURES_OF_SUMS = {
    "live": "Sum of what each process had alive at its end",
    "peak": "Sum of the processes' own peaks",
}
_SECTIONS = {"leaks": "Leaks", "gc": "Garbage collector", "holders": "Holders"}
_MAX_COMMAND = 40


def measure_text(profile: Profile, view: View) -> str:
    return (_MEASURES_OF_SUMS if profile.processes > 1 else _MEASURES).get(view.measure) or kind_of(
        profile
    ).heading


def title(profile: Profile, view: View, form: str = "") -> str:
    """Differs for each view. `form` is for commands that lay the rows out in their own way."""
    section = view.section or ""
    form = form or {"tree": "as a call tree", "timeline": "over time"}.get(section, "")
    order = {"count": "in order of count", "stack": "with all that is called"}.get(view.sort, "")
    parts = [_SECTIONS.get(section) or measure_text(profile, view), form, view.by and f"by {view.by}", order]
    return ", ".join(filter(None, parts))


def run_text(profile: Profile, view: View) -> str:
    if view.section == "holders" and profile.heaps:
        return holders.resident_text(profile)
    elapsed = f"{profile.elapsed:,.2f} s" * (view.section != "leaks")
    # A long command keeps the names of its files, rather than the folders that they are in.
    command = profile.command
    command = re.sub(r"(?<!\S)\.{0,2}/\S*/(?=\S)", "", command) if len(command) > _MAX_COMMAND else command
    processes = f"{profile.processes} processes" * (profile.processes > 1)
    return ", ".join(filter(None, (elapsed, processes, cut(command, _MAX_COMMAND))))


def write_filters(page: Page, view: View) -> None:
    if view.filters:
        page.phrases([("Only:", MARK), *((Code(text), PLAIN) for text in view.filters)])


def write_heading(page: Page, profile: Profile, view: View, form: str = "") -> None:
    page.paragraph(": ".join(filter(None, (title(profile, view, form), run_text(profile, view)))), NAME)
    write_filters(page, view)


def write_balance(page: Page, profile: Profile, view: View) -> None:
    """For `--peak` and `--live`: what the resident size was made of at that moment."""
    if view.measure == "allocated":
        return
    if phrases := balances.phrases(profile, view.measure):
        page.blank()
        page.phrases([(phrases[0], NAME), *((phrase, PLAIN) for phrase in phrases[1:])])
    page.paragraph(" ".join(balances.remarks(profile, view.measure, is_filtered(view))), DIM)
