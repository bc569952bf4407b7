"""Sends a profile to a file or a stream, in the format that a view names."""

import io
from typing import TextIO

from .reports.view import View
from .runtime.errors import OptionError
from .runtime.files import write_output
from .runtime.model.profile import Profile

PPROF_NEEDS_FILE = "pprof is a binary format. Write it to a file with -o."


def render(profile: Profile, view: View) -> bytes:
    from .exports import RENDERERS
    from .reports.selection import select

    if view.format in RENDERERS:
        rendered = RENDERERS[view.format](select(profile, view), view)
        return rendered if isinstance(rendered, bytes) else rendered.encode(errors="backslashreplace")
    from .reports.text import print_report

    stream = io.StringIO()
    print_report(profile, view, stream)
    return stream.getvalue().encode()


def deliver(
    profile: Profile, view: View, path: str | None, stream: TextIO | None, quiet: bool = False
) -> None:
    """With a path and no format this saves the whole profile: filters are for reading it."""
    if path and view.format is None:
        (profile if view.source else profile.without_sources()).save(path)
    elif path:
        write_output(path, render(profile, view))
    elif stream is None:
        return
    elif view.format in (None, "text"):
        from .reports.text import print_report

        print_report(profile, view, stream)
    elif view.format == "pprof" and stream.isatty():
        raise OptionError(PPROF_NEEDS_FILE)
    else:
        stream.flush()
        stream.buffer.write(render(profile, view))
        stream.flush()
