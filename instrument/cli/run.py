"""The commands that run a program: the default one, `sample`, `trace` and `perf`."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import project_file
from ..analysis.view import WALKED, View
from ..launch import sizes
from ..launch.target import Program
from ..reports.output import PPROF_NEEDS_FILE, STANDARD_STREAM, check_destination, deliver
from ..runtime.counting import annotators, parameters
from ..runtime.counting.parameters import DEFAULT_INTERVAL_MS
from ..runtime.system import optional_core
from ..runtime.system.errors import OptionError, warn
from . import options
from .command import GroupedCommand
from .options import Values, duration, flag, number, option
from .streams import checked_streams

if TYPE_CHECKING:
    from ..launch.launcher import Launch

Launcher = Callable[[], None]
#: The options of `python` that stand for a script.
FORMS = {"-m": "module", "-c": "command"}
_PID_HELP = "Sample a running process instead."


class ProgramCommand(GroupedCommand):
    """As with `python`, options end at the script, `-m` or `-c`. The rest is the program's."""

    def __init__(self, name: str, usage: str = "(SCRIPT | -m MODULE | -c CODE)", **settings: Any) -> None:
        super().__init__(name, **settings)
        self._usage = usage
        for parameter in self.params:
            parameter.envvar = f"APROF_{str(parameter.name).upper()}"

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", self._usage, "[ARGUMENTS]..."]

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        return super().shell_complete(ctx, incomplete) or options.complete_file(ctx, None, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = (one for one in self.params if isinstance(one, click.Option) and not one.is_flag)
        takes_value = {name for one in valued for name in one.opts}
        args, end = list(args), 0
        while end < len(args) and args[end].startswith("-"):
            if args[end] == "--" or args[end][:2] in FORMS:
                break
            if args[end] == "-o":  # click first takes it for a misspelt long option, and imports difflib
                args[end] = "--output"
            end += 2 if args[end] in takes_value else 1
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args[:end])
        # click translates its help option's text as it makes it, which would slow every launch.
        self.add_help_option = bool({"-h", "--help", "--version"} & set(args[:end]))
        if not self.add_help_option:
            ctx.default_map = _project_settings()
        try:
            remaining = super().parse_args(ctx, args[:end])
        finally:
            self.add_help_option = True  # so that a usage error points to it
        ctx.params["program"] = _program(args[end:])
        return remaining


def program_command(
    *params: click.Option, name: str | None = None, **settings: str
) -> Callable[[Any], ProgramCommand]:
    return click.command(name, ProgramCommand, params=list(params), **settings)


def _setting(parameter: click.Parameter, value: object) -> object:
    """Checks a value from pyproject.toml as the option's own type would check a flag's."""
    items = value if parameter.multiple and isinstance(value, list) else [value]
    if not isinstance(parameter.type, options.Checked):  # click's own types expect text
        items = list(map(str, items))
    try:
        converted = [parameter.type.convert(item, None, None) for item in items]
    except click.BadParameter as error:
        raise OptionError(error.message) from error
    return converted if parameter.multiple else converted[0]


def _project_settings() -> Values:
    """Returns `[tool.aprof]`. It may have the options of any command that runs a program."""
    if not (file := project_file.nearest(Path.cwd())):
        return {}
    checks = {str(p.name): partial(_setting, p) for one in (perf, trace, sample, run) for p in one.params}
    return project_file.checked(file.launcher, checks, file.path.parent, f"[tool.aprof] in {file.path}")


def _program(words: list[str]) -> Program | None:
    if words[:1] == ["--"]:
        return Program("script", words[1], tuple(words[2:])) if words[1:] else None
    if not words:
        return None
    if not (form := FORMS.get(words[0][:2])):
        return Program("script", words[0], tuple(words[1:]))
    rest = [words[0][2:], *words[1:]] if words[0][2:] else words[1:]
    if not rest:
        raise OptionError(f"{words[0]} needs a {form} after it.")
    return Program(form, rest[0], tuple(rest[1:]))


def _required_program(values: Values) -> Program:
    program: Program | None = values["program"]
    if program is None:
        raise click.UsageError("give a script, -m MODULE or -c CODE to run.", click.get_current_context())
    return program.found_on_path()


def _run_plainly(program: Program, control: bool) -> None:
    """Runs the program alone if the core does not fit this Python, so that a service still starts."""
    if not control:  # or else the start-up hook says it, and so does `status`
        warn(f"{optional_core.PROBLEM} The program runs without it.")
    options = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv)]
    options = options[: options.index("-m")] if "-m" in options else options
    variables = {**os.environ, **({"APROF_CONTROL": "1"} if control else {})}
    os.execve(sys.executable, [sys.executable, *options, *program.words], variables)


def launch_of(values: Values, **settings: Any) -> "Launch":
    from ..launch.launcher import Launch

    view, output = options.view_of(values), values["output"]
    if view.format == "pprof" and not output:
        raise OptionError(PPROF_NEEDS_FILE)
    if output == STANDARD_STREAM:
        options.check_output(values)
        output = "/dev/stdout"
    return Launch(_required_program(values), view, output, options.scope_of(values), **settings)


def launcher(values: Values, **settings: Any) -> Launcher:
    if optional_core.IS_MISMATCHED:
        return partial(_run_plainly, _required_program(values), settings.get("control", False))
    optional_core.require()
    from ..launch.launcher import launch_program

    return partial(launch_program, launch_of(values, **settings))


def _annotator_options() -> list[click.Option]:
    kinds = click.Choice(["pprof", "opentelemetry", "opencensus"])
    help = "For each call of your functions, set a pprof label, or make a tracing span."
    return [
        option("--annotate", multiple=True, type=kinds, help=help),
        flag("--marked", "With --annotate, act only on functions whose docstring holds @trace."),
    ]


def _annotators(values: Values) -> list[annotators.Annotator]:
    def kind(name: str) -> type[annotators.Annotator]:
        if name == "opentelemetry":
            from ..integrations.opentelemetry import OpenTelemetrySpans

            return OpenTelemetrySpans
        if name == "opencensus":
            from ..integrations.opencensus import OpenCensusSpans

            return OpenCensusSpans
        return annotators.PprofLabels

    if options.is_given("marked") and not values["annotate"]:
        raise OptionError("--marked chooses the functions that --annotate acts on. Add --annotate.")
    skip = annotators.skip_unless_marked if values["marked"] else None
    try:
        return [kind(name)(skip, annotators.docstring_label) for name in values["annotate"]]
    except ImportError as error:
        raise OptionError(str(error)) from error


def counting_settings(values: Values) -> Values:
    if values["interval"] and not values["output"]:
        raise OptionError("--interval saves the profile as the program runs, so it needs -o FILE.")
    return dict(
        dump_at=sizes.in_bytes(values["dump_at"]) if values["dump_at"] else None,
        recording=options.recording_of(values),
        annotators=_annotators(values),
        **{name: values[name] for name in ("enable", "control", "subprocesses", "interval", "watch")},
    )


def _warn_if_counting_is_off(values: Values) -> None:
    """Warns at the start, since a job may run for hours before it turns out that nothing was counted."""
    view = options.view_of(values)
    saves_counts = values["output"] and not values["dump_at"]  # with that, -o may only name the dump
    wants_counts = view != View(source=view.source) or saves_counts or values["watch"]
    is_on = values["enable"] or values["control"] or view.section in WALKED
    if wants_counts and not is_on and not _required_program(values).mentions_aprof():
        warn("counting is off: nothing will be counted unless the program calls aprof_start(). Add --enable.")


@program_command(
    flag("--enable", "Count from the program's first line. Otherwise it runs with counting off."),
    options.output_option(),
    *options.scope_options(),
    *options.recording_options(),
    flag("--control", "Let commands such as `aprof record PID` reach the program while it runs."),
    flag("--subprocesses", "Also count in Python programs that it starts, as with `subprocess`."),
    duration("--interval", "Save to the file of -o this often."),
    option(
        "--dump-at",
        type=options.Checked("size", sizes.checked),
        help="Save who holds the memory when it passes 3G, say, or 90% of the container's limit.",
    ),
    flag("--watch", "Print what is being allocated, every second."),
    *_annotator_options(),
    *options.view_options(),
    name="aprof",
)
def run(**values: Any) -> Launcher:
    """Run a program, and count its allocations by function, line and type.

    Start with `aprof --enable app.py`. All that follows the script is the program's, and the report goes to
    stderr. Each option is also a variable, such as APROF_STACK, and a key of [tool.aprof] in pyproject.toml.

    Each command has its own --help. To run a script that has a command's name, write it as ./bench.
    """
    launch = launcher(values, **counting_settings(values))
    _warn_if_counting_is_off(values)
    return launch


@program_command(
    options.output_option(),
    option(
        "--interval",
        "every",
        type=options.Checked("ms", parameters.sampling_interval),
        default=DEFAULT_INTERVAL_MS,
        help=f"Milliseconds between samples; {DEFAULT_INTERVAL_MS:g} by default.",
    ),
    flag("--cpu", "Measure CPU time, and so leave out waiting."),
    number("--pid", _PID_HELP, least=1, most=2**31, metavar="PID"),
    duration("--seconds", "How long to sample --pid; 10 by default.", default=10),
    *options.scope_options(),
    *_annotator_options(),
    *options.view_options(),
)
def sample(**values: Any) -> Launcher | None:
    """Show where a program spends its time, by sampling its stacks.

    It sees all code. --include, --exclude and --all only choose the functions that --annotate acts on.
    """
    if scope := next(
        filter(options.is_given, () if values["annotate"] else ("include", "exclude", "all")), None
    ):
        raise OptionError(
            f"`sample` sees all code, and --{scope} only chooses the functions that --annotate acts on. "
            "Drop it, or narrow the report with --module."
        )
    if values["pid"] is None:
        if options.is_given("seconds"):
            raise OptionError(
                "--seconds is for --pid. A program is sampled until it ends, so drop --seconds."
            )
        return launcher(values, sampling=(values["every"], values["cpu"]), annotators=_annotators(values))
    if values["program"] or options.is_given("annotate") or options.is_given("marked"):
        raise OptionError("--pid samples a process as it is. It takes no program, --annotate or --marked.")
    from .record import record_for

    with checked_streams():
        record_for(values, "sample", interval=values["every"], cpu=values["cpu"])
    return None


@program_command(
    options.output_option(), *options.scope_options(), *_annotator_options(), *options.view_options()
)
def trace(**values: Any) -> Launcher:
    """Record every Python call: its count, time and allocated bytes."""
    return launcher(values, traces=True, annotators=_annotators(values))


@program_command(
    options.output_option(),
    option("--event", default="cpu-clock", help="What to sample, from `perf list`; cpu-clock by default."),
    # Not a round number, so that samples do not fall in step with the program's own timers.
    number("--frequency", "Samples a second; 999 by default.", 1, 100_000, default=999, metavar=None),
    flag("--regions", "Record only inside `with perf_region():`."),
    *options.view_options(),
)
@checked_streams()
def perf(**values: Any) -> None:
    """Sample Python and C functions together, with Linux perf.

    It needs Python 3.12 or later.
    """
    from ..integrations.perf import record

    program, view, output = _required_program(values), options.view_of(values), values["output"]
    stream = sys.stdout if output == STANDARD_STREAM else sys.stderr
    if output and output != STANDARD_STREAM:
        program.check_output(output, is_profile=view.format is None)
    check_destination(output, view, stream)
    profile, status = record(program, values["event"], values["frequency"], values["regions"])
    if profile.stack_depth == 1:  # a note says why perf found no callers, which beats losing the run
        sort = "bytes" if view.sort == "stack" else view.sort
        view = view._replace(section=None, all_frames=False, sort=sort)
    elif view.format in (None, "text") and not (view.by or view.section):
        view = view._replace(section="tree")
    deliver(profile, view._replace(notes=True), output, stream)
    sys.exit(status)
