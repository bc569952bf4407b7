"""What the commands that act on a running process share: their requests and their messages."""

import contextlib
from collections.abc import Iterable

import click

from ..rewriting import unmatched
from ..runtime.control.channel import MAX_LINE, Message, encode
from ..runtime.control.settings import Settings
from ..runtime.counting.patterns import Scope
from ..runtime.profile import Code, Note
from ..runtime.system.errors import OptionError
from . import options
from .options import Values
from .streams import OutputError

pid_argument = click.argument("pid", type=click.IntRange(1, 2**31))


def counting_request(values: Values) -> Message:
    request = Settings(options.scope_of(values), options.recording_of(values)).to_json()
    if len(encode(request)) > MAX_LINE * 3 // 4:  # the rest is for the token, the duration and the like
        raise OptionError("--include and --exclude are too long together. Name a common parent instead.")
    return {**request, "native_is_default": values["native"] is None}


def unmatched_notes(scope: Scope, positions: Iterable[int]) -> list[Note]:
    given = (*scope.include, *scope.exclude)
    reasons = (unmatched.explain(given[at]) for at in sorted(positions) if at < len(given))
    return list(map(Code.UNMATCHED_SCOPE.note, reasons))


def show_progress(line: str) -> None:
    with contextlib.suppress(OutputError, BrokenPipeError):  # not worth losing the profile for
        click.echo(line, err=True)
