"""What the commands that act on a running process share: their requests, and the checks on them."""

import contextlib
from collections.abc import Iterable

import click

from ..remote.process_tree import ProcessTree
from ..rewriting import unmatched
from ..runtime.control.channel import MAX_LINE, Message, encode
from ..runtime.control.requests import request_for
from ..runtime.counting.patterns import Scope
from ..runtime.profile.notes import Code, Note
from ..runtime.system.errors import ControlError, OptionError
from . import options
from .options import Values
from .streams import OutputError

pid_argument = click.argument("pid", type=click.IntRange(1, 2**31))

#: What a process says that it can do, and the options that need that.
_NEEDS = {
    "knows_native": (("native",), "an aprof without --native"),
    "knows_holders": (("holders",), "an aprof that cannot walk its heap"),
    "knows_scope": (
        ("include", "exclude", "all"),
        "an aprof that takes no --include, --exclude or --all here",
    ),
}


def check_abilities(values: Values) -> None:
    """A default may fall back to what an older process can do. An option that was given may not."""
    needed = {key: lack for key, (names, lack) in _NEEDS.items() if any(map(values.get, names))}
    for pid, (reply, _) in ProcessTree(values["pid"]).tell("status").items() if needed else ():
        for key, lack in needed.items():
            if not reply.get(key):
                raise ControlError(f"process {pid} runs {lack}. Upgrade it there.")


def counting_request(values: Values) -> Message:
    request = request_for(options.scope_of(values), options.recording_of(values))
    if len(encode(request)) > MAX_LINE * 3 // 4:
        raise OptionError("--include and --exclude are too long together. Name a common parent instead.")
    return {**request, "native_is_default": values["native"] is None}


def unmatched_notes(scope: Scope, positions: Iterable[int]) -> list[Note]:
    given = (*scope.include, *scope.exclude)
    return [
        Code.UNMATCHED_SCOPE.note(unmatched.explain(given[at])) for at in sorted(positions) if at < len(given)
    ]


def show_progress(line: str) -> None:
    with contextlib.suppress(OutputError, BrokenPipeError):  # not worth losing the profile for
        click.echo(line, err=True)
