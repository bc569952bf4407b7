"""What goes above a report: which view it is, of which run, under which filters."""

import re

from ...analysis.view import View
from ...runtime.profile import Profile
from ..fitting import Snippet, cut
from ..writer import MARK, NAME, PLAIN, Writer
from . import holders

_MEASURES = {"live": "Still alive at the end", "peak": "In memory at the peak"}
_MEASURES_OF_SUMS = {
    "live": "Sum of what each process had alive at its end",
    "peak": "Sum of the processes' own peaks",
}
_SECTIONS = {"leaks": "Leaks", "gc": "Garbage collector", "holders": "Holders"}
_KINDS = {"allocations": "Allocated", "holders": "Held", "samples": "Sampled", "calls": "Traced"}
_CLOCKS = {"cpu": "Sampled by CPU time", "wall": "Sampled by wall-clock time"}
#: With the title, a command of this length leaves the heading on one line.
_MAX_COMMAND = 40


def measure_text(profile: Profile, view: View) -> str:
    measures = _MEASURES_OF_SUMS if profile.processes > 1 else _MEASURES
    if view.measure == "peak" and any(record.is_joint for record in profile.memory):
        measures = _MEASURES
    return measures.get(view.measure) or _CLOCKS.get(profile.clock) or _KINDS[profile.kind]


def title(profile: Profile, view: View, form: str = "") -> str:
    """Returns a title that no other view has. `form` is for commands that have a layout of their own."""
    section = view.section or ""
    form = form or {"tree": "as a call tree", "timeline": "over time"}.get(section, "")
    order = {"count": "in order of count", "stack": "with all that is called"}.get(view.sort, "")
    if section == "holders" and (view.measure == "peak" or holders.is_of_peak(profile)):
        form = "at the peak" if holders.is_of_peak(profile) else "not at the peak"
    parts = [_SECTIONS.get(section) or measure_text(profile, view), form, view.by and f"by {view.by}", order]
    return ", ".join(filter(None, parts))


def run_text(profile: Profile, view: View) -> str:
    # The holders of a peak have its balance beneath the heading, and their walk was of a moment nearby.
    if view.section == "holders" and profile.heaps and view.measure != "peak":
        return holders.footprint_text(profile)
    elapsed = f"{profile.elapsed:,.2f} s" if view.section != "leaks" else ""
    # A long command keeps the names of its files, rather than the folders that they are in.
    command = profile.command
    command = re.sub(r"(?<!\S)\.{0,2}/\S*/(?=\S)", "", command) if len(command) > _MAX_COMMAND else command
    processes = f"{profile.processes} processes" if profile.processes > 1 else ""
    return ", ".join(filter(None, (elapsed, processes, cut(command, _MAX_COMMAND))))


def write_filters(out: Writer, view: View) -> None:
    if view.filters:
        out.phrases([("Only:", MARK), *((Snippet(text), PLAIN) for text in view.filters)])


def write_heading(out: Writer, profile: Profile, view: View, form: str = "") -> None:
    out.paragraph(": ".join(filter(None, (title(profile, view, form), run_text(profile, view)))), NAME)
    write_filters(out, view)
