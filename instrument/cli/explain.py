"""`aprof explain`: says what to change in a program, a running process or a saved profile."""

import contextlib
import itertools
import os
import re
import shlex
import sys
import time
from typing import Any

import click

from ..analysis.view import EXPLAINED_FORMATS, View
from ..launch.target import Program
from ..reports.output import STANDARD_STREAM, check_destination
from ..runtime.counting.parameters import FOR_EXPLAINING
from ..runtime.profile import Profile
from ..runtime.system.errors import OptionError, warn
from ..runtime.system.files import PROFILE_SIGNATURE, check_writable
from . import options, run
from .options import Values, duration, flag, option
from .streams import checked_streams

_WATCH_SECONDS = 10.0
#: A running process encodes its timeline for each reading, so that is kept to this many steps.
_WATCH_STEPS = 40


def _is_profile(target: str) -> bool:
    with contextlib.suppress(OSError):
        if os.path.isfile(target):
            with open(target, "rb") as stream:
                return stream.read(len(PROFILE_SIGNATURE)) == PROFILE_SIGNATURE or target.endswith(".aprof")
    return target.endswith(".aprof")


def _new_file(name: str) -> str:
    """Returns a name such as orders-1412.aprof that is not taken: here, or else among the temporary files."""
    stem = (re.sub(r"[^\w.-]", "_", name)[:60].lstrip("-.") or "aprof") + time.strftime("-%H%M")
    if not os.access(".", os.W_OK):
        stem = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"{stem}-{os.urandom(4).hex()}")
    names = (f"{stem}{f'-{number}' * (number > 1)}.aprof" for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _files(values: Values, name: str) -> tuple[str, str | None]:
    """Returns where the profile is saved, and where the report goes if that is a file."""
    output = values["output"]
    if output == STANDARD_STREAM or values["format"]:
        return _new_file(name), output
    return output or _new_file(name), None


def _refuse(values: Values, what: str, *names: str) -> None:
    for name in filter(options.is_given, names):
        raise OptionError(f"--{name} does not apply to {what}. Drop it.")
    if values["program"].arguments:
        raise OptionError(
            f"options go before {what}, and nothing follows it: `{' '.join(values['program'].arguments)}`."
        )


def _of_file(values: Values, view: View, path: str) -> None:
    from ..explain.delivery import report
    from ..explain.explanation import explained
    from ..reports.exports.scrubbing import scrubbed
    from .files import check_report_output

    _refuse(values, "a saved profile", "seconds", "include", "exclude", "all")
    check_report_output(values["output"], (path,))
    report(scrubbed(explained(Profile.load(path), view.source)), view, values["output"], sys.stdout)


def _of_process(values: Values, view: View, pid: int) -> None:
    from ..explain.delivery import report, say_saved
    from ..explain.explanation import explained
    from ..reports.output import deliver
    from ..runtime.control.settings import Settings
    from .record import recorded
    from .stopping import Stopping

    _refuse(values, "a PID")
    saved, output = _files(values, f"process-{pid}")
    check_destination(saved, View(), sys.stdout)
    seconds = values["seconds"] or _WATCH_SECONDS
    recording = FOR_EXPLAINING._replace(timeline=max(round(1000 * seconds / _WATCH_STEPS), 10))
    request = {
        **Settings(options.scope_of(values), recording).to_json(),
        "native_is_default": True,
        "leaks": True,
        "explain": True,
    }
    values = {**values, "pid": pid, "seconds": seconds}
    profile = explained(recorded(values, "record", request, Stopping(), has_bar=True), view.source)
    deliver(profile, View(source=view.source), saved, None, quiet=True)
    report(profile, view, output, sys.stdout)
    say_saved(saved, view, sys.stderr)


def _of_program(values: Values, view: View, program: Program) -> run.Launcher:
    if options.is_given("seconds"):
        raise OptionError("--seconds is for a PID. A program is watched until it ends, so drop --seconds.")
    name = "command" if program.form == "command" else os.path.basename(program.target.rstrip("/"))
    saved, output = _files(values, name.removesuffix(".py"))
    if output and output != STANDARD_STREAM:
        program.check_output(output, is_profile=False)
        check_writable(output)
        output = os.path.abspath(output)
    if sys.stderr and sys.stderr.isatty():
        warn(f"if the program is killed, `aprof explain {shlex.quote(saved)}` explains it up to then.")
    given = {**values, "output": saved, "format": None, "explain": True}
    report = view.format, "/dev/stdout" if output == STANDARD_STREAM else output
    return run.launcher(given, recording=FOR_EXPLAINING, enable=True, subprocesses=True, report=report)


@run.program_command(
    options.output_option(
        "Save the profile in FILE. With --format, write the report there, or to stdout for -."
    ),
    option("--format", type=click.Choice(EXPLAINED_FORMATS), help="How to show the findings."),
    duration("--seconds", f"How long to watch a PID; {_WATCH_SECONDS:g} by default."),
    *options.scope_options(),
    flag("--no-source", "Keep source text out of the output."),
    usage="(SCRIPT | -m MODULE | -c CODE | PID | PROFILE)",
)
def explain(**values: Any) -> run.Launcher | None:
    """Say what to change to make a program smaller, and what that saves.

    It takes a program with its arguments, the PID of a running process, or a saved profile. It records all
    that every report needs, and saves that too.
    """
    program: Program | None = values["program"]
    if program is None:
        raise click.UsageError("give a script, -m MODULE, -c CODE, a PID or a saved profile.")
    view = View(values["format"] or "text", section="explain", source=not values["no_source"])
    if view.format == "html" and not values["output"]:
        raise OptionError("give the page a file, as in `-o report.html`.")
    is_file = program.form == "script" and _is_profile(program.target)
    is_pid = program.form == "script" and program.target.isdecimal() and not os.path.isfile(program.target)
    if not (is_file or is_pid):
        return _of_program(values, view, program)
    if is_pid and not (len(program.target) < 11 and 0 < int(program.target) < 2**31):
        raise OptionError(f"{program.target} is no PID and no script. `ps` lists the processes.")
    with checked_streams():
        _of_file(values, view, program.target) if is_file else _of_process(values, view, int(program.target))
    return None
