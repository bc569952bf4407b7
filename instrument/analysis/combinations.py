"""Which options each command takes, and which go together. One that cannot be obeyed is refused."""

from collections.abc import Iterator
from typing import NamedTuple

from .view import EXPLAINED_FORMATS, FILTERS, WALKED, View

_MEMORY = "it measures time, and that is about memory. Use `aprof --enable`"
_CALLERS = "it does not follow callers"
_OF_TIME = {
    **dict.fromkeys(("--live", "--peak", "--holders", "--leaks", "--gc", "--type", "--by type"), _MEMORY),
    "--imports": None,
}
_NOT_APART = "it keeps neither threads nor labels apart. `aprof sample` does"
_ONE_SUM = dict.fromkeys(("--thread", "--by thread", "--label", "--by label"), _NOT_APART)
_ALL_PROCESSES = dict.fromkeys(("--process", "--by process"), "it adds all processes up")
_NOW = "it shows who holds memory now. Use `aprof record`"
_OF_A_RUN = dict.fromkeys(("--live", "--peak", "--tree", "--gc", "--imports"), _NOW)
#: By command: the options and values that it never acts on, and so leaves out of its help. Each has the
#: reason why it is refused, or None if it is let pass because the output is as it asks anyway.
NOT_OFFERED: dict[str, dict[str, str | None]] = {
    "sample": _OF_TIME | {"--exact": None},
    "trace": _OF_TIME | _ONE_SUM,
    "perf": {**_OF_TIME, **_ONE_SUM, **_ALL_PROCESSES, "--exact": None},
    "diff": {"--sort stack": _CALLERS, "--by process": "processes differ from one run to the next"},
    "annotate": {"--sort stack": _CALLERS, "--by": "it always sums by line"},
    "top": {"--sort stack": _CALLERS},
    "heap": {**_OF_A_RUN, "--holders": None, "--leaks": None},
    "%%aprof": {
        "--leaks": "that watches a whole run. Use --holders here, or `aprof --enable --leaks`",
        "--process": None,
    },
}


class Conflict(NamedTuple):
    #: The fields of `View` that do not go together. Of several that are only defaults, the first gives way.
    fields: tuple[str, ...]
    message: str


def _of_sections(view: View) -> Iterator[Conflict]:
    section, name = view.section, f"--{view.section}"
    if (
        section in (*WALKED, "gc", "timeline")
        and view.measure != "allocated"
        and (section, view.measure) != ("holders", "peak")
    ):
        message = f"{name} and --{view.measure} are different reports. Choose one."
        yield Conflict(("measure", "section"), message)
    if section in ("gc", "timeline") and view.sort == "stack":
        yield Conflict(("sort", "section"), f"{name} does not follow callers. Drop --sort stack.")
    if section == "leaks" and view.sort == "count" and not view.by:
        yield Conflict(("sort", "section"), "--leaks lists its findings by growth. Drop --sort, or add --by.")
    if section == "leaks" and view.imports:
        message = "--leaks leaves imports aside, since they happen once. Drop --imports."
        yield Conflict(("imports", "section"), message)


def _of_explanation(view: View) -> Iterator[Conflict]:
    if view.format not in (None, *EXPLAINED_FORMATS):
        message = f"findings have no {view.format} form. Use --format json, markdown or html."
        yield Conflict(("format", "section"), message)
    elif view.format not in ("json", "html"):  # these also have rows and holders, which the options act on
        for name in (*FILTERS, "process", "by", "sort", "imports", "top"):
            if getattr(view, name) != View._field_defaults[name]:
                yield Conflict((name, "section"), f"findings are of the whole program. Drop --{name}.")


def _of_data(view: View) -> Iterator[Conflict]:
    section, format = view.section, view.format
    if section and section not in ("holders", "explain") and (section, format) != ("leaks", "json"):
        remedy = "Drop --format, use --format html, or read the same data from --format json."
        yield Conflict(("section", "format"), f"--{section} has no {format} form. {remedy}")
    if section in WALKED and view.by:
        message = f"--{section} takes --by only as text or html. Drop --by, or --format {format}."
        yield Conflict(("by", "format"), message)
    if view.sort == "stack" and (format == "markdown" or section or view.by):
        message = f"this {format} has no callers to sort by. Drop --sort stack, or --format."
        yield Conflict(("sort", "format"), message)
    if view.all_frames and format == "markdown":
        yield Conflict(("all_frames", "format"), "markdown has no stacks. Drop --all-frames.")


def _of_text(view: View) -> Iterator[Conflict]:
    if view.sort == "stack" and view.section != "tree" and view.by not in (None, "function", "site"):
        message = f"--sort stack lists lines or functions. For --by {view.by}, use --tree."
        yield Conflict(("sort", "by"), message)
    if view.all_frames and view.sort != "stack" and view.section != "tree":
        yield Conflict(("all_frames",), "--all-frames unfolds --tree or --sort stack. Add one of them.")


def conflicts(view: View, command: str = "report") -> Iterator[Conflict]:
    """Yields what does not go together in a view. Only "diff" has rules of its own."""
    yield from _of_sections(view)
    if view.section == "explain":
        yield from _of_explanation(view)
    if command == "diff":
        if view.section and view.by not in (None, "type"):
            yield Conflict(("by",), "heaps are compared by holder, or --by type. Drop --by.")
    elif view.format != "html":  # the page has every view
        yield from _of_text(view) if view.format in (None, "text") else _of_data(view)


def asks_for_explanation(view: View) -> bool:
    """Whether a view asks for a profile's findings, or else for no report in particular."""
    plain = View(view.format, source=view.source, notes=view.notes, exact=view.exact)
    return view.section == "explain" or view._replace(is_of_file=False) == plain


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
