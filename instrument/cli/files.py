"""The commands that read saved profiles."""

import gc
import io
import os
import sys
from typing import Any

import click

from ..analysis.combinations import asks_for_explanation
from ..analysis.difference import Difference, HeapDifference
from ..analysis.finding_changes import FindingChanges
from ..analysis.gate import judged_growth, why_nothing_is_judged, why_undecided
from ..analysis.selection import is_only_heap, lacking_label, select
from ..analysis.view import View
from ..reports import html
from ..reports.caveats import caveats
from ..reports.exports import json_document
from ..reports.exports.scrubbing import scrubbed
from ..reports.formatting import printable
from ..reports.output import STANDARD_STREAM, check_destination, deliver, warn_about
from ..reports.sections import annotate as annotation
from ..reports.sections import diff as diff_report
from ..reports.sections.requests import noun
from ..reports.terminal import TextWriter
from ..runtime.counting.parameters import percentage
from ..runtime.merge import sums as merging
from ..runtime.profile import INCOMPLETE_PREFIX, Code, Profile, is_incomplete
from ..runtime.storage import file as storage
from ..runtime.system.errors import OptionError, warn
from ..runtime.system.files import is_same_file, write_output
from . import options
from .command import command
from .options import flag, option, output_option, view_options


def _read(path: str) -> Profile:
    if path != STANDARD_STREAM or os.path.isfile(path):
        return Profile.load(path)
    if sys.stdin is None or sys.stdin.isatty():
        raise OptionError("- reads a profile from stdin. Pipe one in, as from `aprof record PID -o -`.")
    return Profile.from_bytes(sys.stdin.buffer.read(storage.MAX_BYTES), "stdin")


def _load(paths: tuple[str, ...]) -> Profile:
    gc.set_threshold(200_000)  # rows form no cycles, and collecting among them slows a large merge
    return _read(paths[0]) if len(paths) == 1 else merging.merge(map(_read, paths))


@command(output_option("Write to FILE."), *view_options(), flag("--timeline", "Show totals over time."))
@click.argument("files", nargs=-1, required=True)
def report(files: tuple[str, ...], output: str | None, **values: Any) -> None:
    """Show or export profiles. Several are added up."""
    view = options.view_of(values)
    check_report_output(output, files)
    profile = _load(files) if view.format in (None, "text") else scrubbed(_load(files))
    deliver(profile, view._replace(format=view.format or "text", is_of_file=True), output, sys.stdout)


def check_report_output(output: str | None, files: tuple[str, ...]) -> None:
    if not output or output == STANDARD_STREAM:
        return
    check_destination(output, View(format="text"), sys.stdout)
    if any(is_same_file(output, file) for file in files):
        raise OptionError(f"-o {output} would overwrite the profile that it reports on. Choose another name.")


@command(flag("--no-source", "Keep source text out of the result."))
@click.argument("files", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to save the sum.")
def merge(files: tuple[str, ...], output: str, no_source: bool) -> None:
    """Add up profiles from any number of processes or hosts."""
    check_destination(output, View(), sys.stdout)
    deliver(scrubbed(_load(files)), View(source=not no_source), output, sys.stdout)


def _show_difference(
    difference: Difference | HeapDifference, findings: FindingChanges | None, view: View, path: str | None
) -> None:
    stream = io.StringIO() if path else sys.stdout
    if view.format == "json":
        stream.write(json_document.of_difference(difference, findings))
    elif view.format == "html":
        stream.write(html.render_difference(difference, findings))
    else:
        diff_report.write(out := TextWriter(stream, view.exact), difference, findings)
        stream.write(out.text()) if path else out.print()
    if path and isinstance(stream, io.StringIO):
        write_output(path, stream.getvalue().encode())


def _why_incomplete(profiles: dict[str, Profile]) -> str | None:
    """Returns why the gate cannot pass, if some of the profiles, which are given by path, are incomplete."""
    short = {
        path: profile.notes
        for path, profile in profiles.items()
        if is_incomplete(profile.notes) or profile.has_note(Code.PROGRAM_FAILED)
    }
    if not short:
        return None
    notes = next(iter(short.values()))
    failures = [note.text for note in notes if note.code == Code.PROGRAM_FAILED]
    cause = (failures or caveats(notes))[0].removeprefix(INCOMPLETE_PREFIX)
    return (
        f"--fail-over cannot pass, because {' and '.join(short)} {'is' if len(short) == 1 else 'are'} "
        f"incomplete: {cause} Record again, or give --allow-incomplete to judge what was counted."
    )


def _view_of_heaps(view: View, profiles: dict[str, Profile]) -> View:
    """Returns the view that compares the holders of these profiles, which are given by path."""
    if view.measure != "allocated":
        raise OptionError(f"heaps are compared as they were when walked. Drop --{view.measure}.")
    view = options.checked(view._replace(section="holders"), "diff")
    for path, profile in profiles.items():
        if not profile.heaps:
            raise OptionError(f"{path} has no holders to compare. Save it with --holders, or `aprof heap`.")
    return view


def _apply_gate(difference: Difference | HeapDifference, most_percent: float, new_path: str) -> None:
    """Exits with 1 if the difference is a growth of more than this."""
    (growth, subject, value), (old, new) = judged_growth(difference), difference.totals
    if reason := why_undecided(difference, most_percent):
        raise OptionError(f"--fail-over cannot judge: {reason}")
    if difference.view.is_filtered and old.weight and not new.weight:
        warn(f"nothing in {new_path} matches the filters. If that code was renamed, change them too.")
    if growth > most_percent:
        key = difference.label if isinstance(difference, Difference) else ""
        what = (
            f"the {subject}"
            if subject != "request"
            else f"the bytes per {noun(key)} of {key}={printable(value)}"
        )
        warn(f"{what} grew by {growth:.1f}%, which is over {most_percent:g}%.")
        sys.exit(1)


@command(
    option(
        "--fail-over", type=options.Checked("percent", percentage), help="Exit with 1 if the total grew more."
    ),
    flag("--allow-incomplete", "Let --fail-over judge a profile that is incomplete."),
    option("--format", type=click.Choice(["text", "json", "html"]), help="How to show the differences."),
    output_option("Write to FILE."),
    flag("--no-source", "Keep source text out of the output."),
    flag("--holders", "Compare who holds the heap. This is the default for two heaps."),
    *options.selection_options(),
)
@click.argument("old")
@click.argument("new")
def diff(old: str, new: str, fail_over: float | None, allow_incomplete: bool, **values: Any) -> None:
    """Show what grew and what shrank. Imports are left aside.

    For two profiles from `explain`, it first shows which findings went, and what was saved.
    """
    view, output = options.view_of(values, "diff"), values["output"]
    check_report_output(output, (old, new))
    # Expressions are matched by their text, which must be masked alike in the profiles of every version.
    loaded = [scrubbed(_read(path)) for path in (old, new)]
    is_explained = all(side.explanation for side in loaded) and asks_for_explanation(view._replace(top=None))
    findings = FindingChanges(*loaded) if is_explained else None
    if view.section == "holders" or any(map(is_only_heap, loaded)):
        view = _view_of_heaps(view, dict(zip((old, new), loaded, strict=True)))
    elif findings and findings.is_of_peaks and fail_over is None and view.format != "json":
        # Findings are about the peak. A gate shows what it judges, and scripts rely on the figures of JSON.
        has_peaks = not any(side.has_note(Code.NESTED_WINDOW) for side in loaded)
        view = view._replace(measure="peak") if has_peaks else view
    if text := lacking_label(view, *loaded):
        raise OptionError(f"these profiles cannot be compared --by {view.by}. {text}")
    before, after = (select(profile, view._replace(format=None)) for profile in loaded)
    refusal = None if fail_over is None or allow_incomplete else _why_incomplete({old: before, new: after})
    if fail_over is not None and before.rows and not after.started_ns and not refusal:
        raise OptionError(f"{new} counted nothing, so it cannot pass. Record it with --enable.")
    difference = (HeapDifference if view.section else Difference)(before, after, view)
    if fail_over is not None and (reason := why_nothing_is_judged(loaded[0], loaded[1], view)):
        raise OptionError(f"--fail-over has nothing to judge: {reason}")
    _show_difference(difference, findings, view, None if output == STANDARD_STREAM else output)
    if view.format in ("json", "html") or output:
        warn_about(() if refusal else diff_report.gaps(difference))
        for text in diff_report.blind_spots(difference):
            warn(text)
    if refusal:
        raise OptionError(refusal)
    if fail_over is not None:
        _apply_gate(difference, fail_over, new)


@command(*options.selection_options())
@click.argument("file")
@click.argument("sources", nargs=-1)
def annotate(file: str, sources: tuple[str, ...], **values: Any) -> None:
    """Show source with counts and bytes in the margin.

    FILE is a profile. Name SOURCES to see them whole; otherwise the heaviest files are excerpted.
    """
    view = options.view_of(values, "annotate")
    if sources and (view.top is not None or view.sort != "bytes"):
        raise OptionError("--top and --sort choose the files, and so do SOURCES. Drop one or the other.")
    out = TextWriter(sys.stdout, view.exact)
    annotation.annotate(out, select(_read(file), view), view, sources)
    out.print()
