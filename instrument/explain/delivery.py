"""Shows an explanation, and says where its profile is."""

import contextlib
import os
import shlex
from typing import TextIO

from ..analysis.view import View
from ..reports.output import deliver
from ..reports.terminal import TextWriter
from ..runtime.profile import Profile


def report(profile: Profile, view: View, path: str | None, stream: TextIO) -> None:
    deliver(profile, view._replace(format=view.format or "text", section="explain"), path, stream)


def say_saved(path: str, view: View, stream: TextIO) -> None:
    """It says nothing beside a document, which may be on the same stream."""
    if view.format not in (None, "text"):
        return
    with contextlib.suppress(OSError):  # the program may have removed its working directory
        path = min(path, os.path.relpath(path), key=len)
    saved, page = shlex.quote(path), shlex.quote(f"{os.path.splitext(os.path.basename(path))[0]}.html")
    out = TextWriter(stream)
    out.phrases([(f"Saved {saved}.", "dim"), ("To draw it:", "dim")])
    out.lines.append([(f"aprof report {saved} --format html -o {page}", "dim")])
    out.print()
