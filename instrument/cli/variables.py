"""Obeys the launcher's variables in a process that has APROF_CONTROL=1 and no launcher."""

import os
import sys

import click

from ..launch import launcher
from ..launch.target import Program
from ..runtime.system.errors import OptionError
from . import options, run

#: These say how to count whenever counting is on. Any other asks for a report, as the launcher gives.
_DEFAULTS = {option.name for option in (*options.scope_options(), *options.recording_options())}
#: These need no launcher, and nor do the second if they only say how to save a dump.
_STANDALONE, _OF_DUMP = {"control", "dump_at"}, {"no_source"}


def _this_program() -> Program:
    """Returns what Python is about to run. This early, `sys.argv` has "-m" or "-c" without its value."""
    first, *arguments = sys.argv or [""]
    if form := run.FORMS.get(first):
        word = sys.orig_argv[-len(sys.argv)]
        return Program(form, word.partition(first[1])[2] if word.startswith("-") else word, tuple(arguments))
    return Program("script", first, tuple(arguments)) if os.path.exists(first) else Program("command", "", ())


def obey(home: str) -> None:
    given = {str(one.name) for one in run.run.params if os.environ.get(str(one.envvar))}
    given -= _STANDALONE | _OF_DUMP if "dump_at" in given else _STANDALONE
    if not given:
        return
    context = click.Context(run.run, help_option_names=[])
    try:
        click.Command.parse_args(run.run, context, [])  # which leaves pyproject.toml out
    except click.BadParameter as error:
        raise OptionError(f"{error.param and error.param.envvar} is not valid: {error.message}") from None
    values = {**context.params, "program": _this_program()}
    launch = run.launch_of(values, **run.counting_settings(values))
    launcher.attach(launch, home, not given <= _DEFAULTS)
