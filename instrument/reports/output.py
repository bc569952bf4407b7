"""Sends a profile to a file or a stream, in the format that a view names, and makes its gaps known."""

import io
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from ..analysis.balance import unexplained
from ..analysis.combinations import asks_for_report
from ..analysis.view import View
from ..runtime.processes.recovery import check_unused
from ..runtime.profile import Note, Profile
from ..runtime.system.errors import OptionError, warn
from ..runtime.system.files import check_writable, write_output
from ..runtime.system.text_stream import ErrorStream
from .caveats import caveats, sentence

if TYPE_CHECKING:
    from .terminal import TextWriter

PPROF_NEEDS_FILE = "pprof is a binary format. Write it to a file with -o."
#: As a path, this is stdout, or stdin.
STANDARD_STREAM = "-"
_TEXT = (None, "text")
#: These formats have no place for notes.
_WITHOUT_NOTES = ("csv", "collapsed")


def _prepared(profile: Profile, view: View) -> Profile:
    # The launcher loads this file at its start, and the reports only once there is something to report.
    from ..analysis.selection import select

    if view.format in _TEXT:
        return select(profile, view)
    from .exports import fitted

    return fitted(select(profile, view), view)


def _text_report(prepared: Profile, view: View, stream: TextIO) -> "TextWriter":
    from .sections.report import write_report
    from .terminal import TextWriter

    out = TextWriter(stream, view.exact)
    write_report(out, prepared, view)
    return out


def _rendered(prepared: Profile, view: View) -> bytes:
    if view.format in _TEXT:
        return _text_report(prepared, view, io.StringIO()).text().encode(errors="backslashreplace")
    from .exports import RENDERERS

    rendered = RENDERERS[view.format](prepared, view)
    return rendered if isinstance(rendered, bytes) else rendered.encode(errors="backslashreplace")


def saved_form(profile: Profile, view: View) -> bytes:
    from ..symbols.naming import with_native_names

    return with_native_names(profile if view.source else profile.without_sources()).to_bytes()


def render(profile: Profile, view: View) -> bytes:
    return _rendered(_prepared(profile, view), view)


def warn_about(notes: Iterable[Note], in_full: bool = False) -> None:
    """Prints notes on stderr. Of the incomplete ones it prints only the first few, unless `in_full`."""
    notes = list(notes)
    for text in () if in_full else caveats(notes, "`aprof report --notes`"):
        warn(text)
    for note in notes:
        if in_full or not note.is_incomplete:
            warn(sentence(note))


def replaceable_file(path: str | None) -> str | None:
    """Returns the path if writing again replaces what was written, as it does not for a pipe or a device."""
    if not path or path in (STANDARD_STREAM, "/dev/stdout"):
        return None
    return path if os.path.isfile(path) or not os.path.exists(path) else None


def check_destination(path: str | None, view: View, stream: TextIO) -> None:
    """Refuses, before any work is done, an output that could not be written."""
    if path and path != STANDARD_STREAM:
        check_writable(path, for_profile=view.format is None)
        check_unused(path)
    elif view.format == "pprof" and stream.isatty():
        raise OptionError(PPROF_NEEDS_FILE)
    elif path and view.format is None and stream.isatty():
        raise OptionError("a profile is binary. Redirect or pipe stdout, or drop `-o -` for a report.")


def deliver(
    profile: Profile, view: View, path: str | None, stream: TextIO | None, *, quiet: bool = False
) -> None:
    """Writes a report to the path or the stream. With a path and no format, it saves the whole profile.

    Urgent notes that the user would not see in the output go to stderr, unless `quiet`.
    """
    prepared = profile
    if profile.heaps:
        from ..analysis.selection import for_profile

        view = for_profile(view, profile)
    is_saved = path and view.format is None
    if path == STANDARD_STREAM and stream is not None:
        check_destination(path, view, stream)
        path = None
    if is_saved:
        data = saved_form(profile, view)
        if path:
            write_output(path, data)
        elif stream is not None:
            _write_bytes(data, stream)
        prepared = profile.with_notes((*unexplained(profile), *profile.notes))
    elif path:
        prepared = _prepared(profile, view)
        write_output(path, _rendered(prepared, view))
    elif stream is not None:
        check_destination(None, view, stream)
        prepared = _prepared(profile, view)
        if view.format in _TEXT:
            _text_report(prepared, view, stream).print()
        else:
            _write_bytes(_rendered(prepared, view), stream)
    if not quiet and (path or is_saved or stream is None or not _shows_notes(view, stream)):
        recorded = set(profile.notes)
        lists_all = view.notes and (is_saved or view.format in _WITHOUT_NOTES)
        notes = (note for note in prepared.notes if lists_all or note.is_urgent or note not in recorded)
        warn_about(notes, view.notes)
    if is_saved and not quiet and asks_for_report(view):
        _report_beside_file(profile, view)


def _report_beside_file(profile: Profile, view: View) -> None:
    """Prints the report that was asked for beside a saved profile. A failure is only a warning by now."""
    try:
        with ErrorStream() as stream:
            _text_report(_prepared(profile, view), view, stream).print()
    except (OptionError, OSError) as error:
        warn(f"the profile is saved, but there is no report: {error}")


def _write_bytes(data: bytes, stream: TextIO) -> None:
    stream.flush()
    stream.buffer.write(data)
    stream.flush()


def _shows_notes(view: View, stream: TextIO) -> bool:
    """Whether the output shows its notes itself. A warning would also spoil a document that is on stderr."""
    on_stderr = stream is sys.stderr or stream is sys.__stderr__ or isinstance(stream, ErrorStream)
    return view.format in (*_TEXT, "markdown") or (on_stderr and view.format not in _WITHOUT_NOTES)
