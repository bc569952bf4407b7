"""The commands that run a program: the default one, `sample` and `trace`."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..analysis.view import WALKED, View
from ..launch import sizes
from ..launch.target import Program
from ..reports.output import PPROF_NEEDS_FILE, STANDARD_STREAM
from ..runtime.counting import annotators, recording
from ..runtime.counting.recording import DEFAULT_INTERVAL_MS
from ..runtime.system import optional_core
from ..runtime.system.errors import OptionError, warn
from . import options
from .help import GroupedCommand
from .options import Values, flag, option
from .settings import project_settings

if TYPE_CHECKING:
    from ..launch.launcher import Launch

Launcher = Callable[[], None]


class ProgramCommand(GroupedCommand):
    """As with `python`, options end at the script, `-m` or `-c`. The rest is the program's."""

    def __init__(
        self, name: str, callback: Callable[..., Any], params: Sequence[click.Option], help: str
    ) -> None:
        super().__init__(name, {"help_option_names": ["-h", "--help"]}, callback, list(params), help)
        for parameter in params:
            parameter.envvar = f"APROF_{str(parameter.name).upper()}"

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS]", "(SCRIPT | -m MODULE | -c CODE)", "[ARGUMENTS]..."]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {
            name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts
        }
        args, end = list(args), 0
        while (
            end < len(args)
            and args[end].startswith("-")
            and args[end][:2] not in ("-m", "-c")
            and args[end] != "--"
        ):
            if args[end] == "-o":  # click first takes it for a misspelt long option, and imports difflib
                args[end] = "--output"
            end += 2 if args[end] in takes_value else 1
        # click translates its help option's text as it makes it, which loads gettext's machinery.
        self.add_help_option = bool({"-h", "--help"} & set(args[:end]))
        if not self.add_help_option:
            own = {parameter.name: parameter for parameter in self.params}
            known = {p.name: p for command in (trace, sample, run) for p in command.params} | own
            ctx.default_map = project_settings(known.values())
        try:
            remaining = super().parse_args(ctx, args[:end])
        finally:
            self.add_help_option = True  # so that a usage error points to it
        ctx.params["program"] = _program(args[end:])
        return remaining


def _program(words: list[str]) -> Program | None:
    if words[:1] == ["--"]:
        return Program("script", words[1], tuple(words[2:])) if words[1:] else None
    if not words:
        return None
    form = {"-m": "module", "-c": "command"}.get(words[0][:2])
    if form is None:
        return Program("script", words[0], tuple(words[1:]))
    rest = [words[0][2:], *words[1:]] if words[0][2:] else words[1:]
    if not rest:
        raise OptionError(f"{words[0]} needs a {form} after it.")
    return Program(form, rest[0], tuple(rest[1:]))


def required_program(values: Values) -> Program:
    program: Program | None = values["program"]
    if program is None:
        raise click.UsageError("give a script, -m MODULE or -c CODE to run.", click.get_current_context())
    return program.found_on_path()


def _run_plainly(program: Program, control: bool) -> None:
    """An update of Python must not stop a service that is started through the launcher."""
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
    return Launch(required_program(values), view, output, options.scope_of(values), **settings)


def _launcher(values: Values, **settings: Any) -> Launcher:
    if optional_core.IS_MISMATCHED:
        return partial(_run_plainly, required_program(values), settings.get("control", False))
    optional_core.require()
    from ..launch.launcher import launch_program

    return partial(launch_program, launch_of(values, **settings))


def _annotator_options() -> list[click.Option]:
    kinds = click.Choice(["pprof", "opentelemetry", "opencensus"])
    return [
        option(
            "--annotate",
            multiple=True,
            type=kinds,
            help="Label samples with the running function, or make spans.",
        ),
        flag("--marked", "Annotate only functions whose docstring holds @trace."),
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
    dump_at = sizes.in_bytes(values["dump_at"]) if values["dump_at"] else None
    return dict(
        dump_at=dump_at,
        recording=options.recording_of(values),
        annotators=_annotators(values),
        **{name: values[name] for name in ("enable", "control", "subprocesses", "interval", "watch")},
    )


def _warn_if_counting_is_off(values: Values) -> None:
    """A job may run for hours before it turns out that nothing was counted."""
    view = options.view_of(values)
    wants_counts = view != View(source=view.source) or any(map(values.get, ("output", "dump_at", "watch")))
    is_on = values["enable"] or values["control"] or view.section in WALKED
    if wants_counts and not is_on and not required_program(values).mentions_aprof():
        warn("counting is off: nothing will be counted unless the program calls aprof_start(). Add --enable.")


def _run(**values: Any) -> Launcher:
    launcher = _launcher(values, **counting_settings(values))
    _warn_if_counting_is_off(values)
    return launcher


NO_VIEWS_OF_MEMORY = "It refuses --live, --peak, --holders, --leaks, --gc and --type, which are about memory."


def refuse_views_of_memory(values: Values) -> None:
    """Now, and not once the program has run."""
    given = [f"--{name}" for name in (*WALKED, "live", "peak", "gc", "type") if values[name]]
    given += ["--by type"] * (values["by"] == "type")
    if given:
        raise OptionError(
            f"{given[0]} is about memory, and this measures time. Use `aprof --enable {given[0]}`."
        )


def _sample(**values: Any) -> Launcher | None:
    refuse_views_of_memory(values)
    if values["pid"] is None:
        if options.is_given("seconds"):
            raise OptionError(
                "--seconds is for --pid. A program is sampled until it ends, so drop --seconds."
            )
        return _launcher(values, sampling=(values["every"], values["cpu"]), annotators=_annotators(values))
    if values["program"] or options.is_given("annotate") or options.is_given("marked"):
        raise OptionError("--pid samples a process as it is. It takes no program, --annotate or --marked.")
    from .recording import record_for

    record_for(values, "sample", interval=values["every"], cpu=values["cpu"])
    return None


def _trace(**values: Any) -> Launcher:
    refuse_views_of_memory(values)
    return _launcher(values, traces=True, annotators=_annotators(values))


run = ProgramCommand(
    "aprof",
    _run,
    [
        flag("--enable", "Count from the program's first line."),
        options.output_option(),
        *options.scope_options(),
        *options.recording_options(),
        flag("--control", "Let `aprof start|stop|record PID` reach the program."),
        flag("--subprocesses", "Also follow Python programs started by `subprocess`."),
        option("--interval", type=options.SECONDS, help="Save to -o this often while running."),
        option(
            "--dump-at",
            type=options.Checked("size", sizes.checked),
            help="Save a profile when resident memory passes 3G, say, or 90% of the cgroup's limit.",
        ),
        flag("--watch", "Show a table every second while running."),
        *_annotator_options(),
        *options.view_options(),
    ],
    """Count a program's allocations by function, type and instruction.

    The report goes to stderr. Each option is also a variable, such as APROF_STACK, and a key of
    [tool.aprof] in pyproject.toml.

    \b
    Other commands, each with its own --help:
      report, merge, diff, annotate   read saved profiles
      bench                           measure what one statement allocates
      build                           write a pre-instrumented tree
      start, stop, reset, status,
      dump, record, top               control a running process
      heap                            see who holds its memory
      serve                           answer Go's /debug/pprof URLs for it
      sample, trace, perf             measure time
      dis                             show instrumented bytecode
      --version                       show aprof's version
    """,
)
sample = ProgramCommand(
    "sample",
    _sample,
    [
        options.output_option(),
        option(
            "--interval",
            "every",
            type=options.Checked("ms", recording.sampling_interval),
            default=DEFAULT_INTERVAL_MS,
            help="Milliseconds between samples.",
        ),
        flag("--cpu", "Weigh by CPU time instead of wall time."),
        option(
            "--pid", type=click.IntRange(1, 2**31), metavar="PID", help="Sample a process that has --control."
        ),
        option("--seconds", type=options.SECONDS, default=10, help="How long to sample --pid for."),
        *options.scope_options(),
        *_annotator_options(),
        *options.view_options(),
    ],
    f"Sample where a program spends its time. It needs no instrumentation.\n\n{NO_VIEWS_OF_MEMORY}",
)
trace = ProgramCommand(
    "trace",
    _trace,
    [options.output_option(), *options.scope_options(), *_annotator_options(), *options.view_options()],
    f"Record every Python call: its count, time and allocated bytes.\n\n{NO_VIEWS_OF_MEMORY}",
)
