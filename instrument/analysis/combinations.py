"""Which options go together. One that a view or a format cannot obey is refused, and never ignored."""

from collections.abc import Iterator
from typing import NamedTuple

from .view import WALKED, View


class Conflict(NamedTuple):
    #: The field of `View` that cannot be obeyed.
    field: str
    message: str


def _of_sections(view: View) -> Iterator[Conflict]:
    section, name = view.section, f"--{view.section}"
    if section in (*WALKED, "gc", "timeline") and view.measure != "allocated":
        yield Conflict("measure", f"{name} and --{view.measure} are different reports. Choose one.")
    if section in ("gc", "timeline") and view.sort == "stack":
        yield Conflict("sort", f"{name} does not follow callers. Drop --sort stack.")
    if section == "leaks" and view.sort == "count" and not view.by:
        yield Conflict("sort", "--leaks lists its findings by growth. Drop --sort, or add --by.")
    if section == "leaks" and view.imports:
        yield Conflict("imports", "--leaks leaves imports aside, since they happen once. Drop --imports.")


def _of_formats(view: View) -> Iterator[Conflict]:
    section, format = view.section, view.format
    if format in (None, "text", "html"):
        return
    if section and section != "holders" and (section, format) != ("leaks", "json"):
        remedy = "Drop --format, use --format html, or read the same data from --format json."
        yield Conflict("section", f"--{section} has no {format} form. {remedy}")
    if section in WALKED and view.by:
        message = f"--{section} takes --by only as text or html. Drop --by, or --format {format}."
        yield Conflict("by", message)
    if view.sort == "stack" and (format == "markdown" or section or view.by):
        yield Conflict("sort", f"this {format} has no callers to sort by. Drop --sort stack, or --format.")


def _of_stacks(view: View) -> Iterator[Conflict]:
    if view.format not in (None, "text"):
        if view.all_frames and view.format == "markdown":
            yield Conflict("all_frames", "markdown has no stacks. Drop --all-frames.")
        return
    if view.sort == "stack" and view.section != "tree" and view.by not in (None, "function", "site"):
        yield Conflict("sort", f"--sort stack lists lines or functions. For --by {view.by}, use --tree.")
    if view.all_frames and view.sort != "stack" and view.section != "tree":
        yield Conflict("all_frames", "--all-frames unfolds --tree or --sort stack. Add one of them.")


def _of_command(view: View, command: str) -> Iterator[Conflict]:
    if view.sort == "stack":
        yield Conflict("sort", f"`{command}` does not follow callers. Drop --sort stack.")
    if command == "annotate" and view.by:
        yield Conflict("by", "`annotate` always sums by line. Drop --by.")
    if command == "diff" and view.by == "process":
        message = "processes differ from one run to the next, so they cannot be compared. Drop --by."
        yield Conflict("by", message)
    if command == "diff" and view.section and view.by not in (None, "type"):
        yield Conflict("by", "heaps are compared by holder, or --by type. Drop --by.")
    if view.section and view.measure != "allocated":
        yield Conflict("measure", f"--{view.section} and --{view.measure} are different reports. Choose one.")


def conflicts(view: View, command: str = "report") -> list[Conflict]:
    """`command` is "diff", "annotate" or "top", or "report" for all that print a report."""
    if command != "report":
        return list(_of_command(view, command))
    return [*_of_sections(view), *_of_formats(view), *_of_stacks(view)]


def asks_for_report(view: View) -> bool:
    """Whether a view says more than what to record, so that saving the profile alone would ignore it."""
    recorded = View(
        source=view.source,
        by=view.by if view.by == "thread" else None,
        sort="stack" if view.sort == "stack" else "bytes",
        section=view.section if view.section in ("tree", "timeline") else None,
        notes=view.notes,
    )
    return view != recorded
