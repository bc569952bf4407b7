"""The `aprof` command, and the one place where errors become messages and exit statuses."""

import contextlib
import os
import sys
from importlib import import_module
from typing import Any

import click

from ..runtime.system.errors import AprofError, OptionError, warn
from ..runtime.system.spelling import closest
from .options import flag
from .run import Launcher, ProgramCommand, run
from .streams import OutputError, checked_streams

#: Each command's module, in the order of the help. Only the one that is asked for is imported.
_MODULES = {
    "explain": "explain",
    **dict.fromkeys(("report", "diff", "merge", "annotate"), "files"),
    "bench": "bench",
    **dict.fromkeys(("record", "top"), "record"),
    "serve": "serve",
    **dict.fromkeys(("heap", "start", "stop", "reset", "status", "dump"), "control"),
    **dict.fromkeys(("sample", "trace", "perf"), "run"),
    **dict.fromkeys(("build", "dis"), "code"),
}


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f".{_MODULES[name]}", __package__), name)
    return command


def _show_version(ctx: click.Context, param: click.Parameter, is_asked: bool) -> None:
    """Stands in for `click.version_option`, which would have every launch search for translations."""
    if is_asked and not ctx.resilient_parsing:
        from importlib.metadata import version

        click.echo(f"aprof {version('aprof')}")
        ctx.exit()


class _Aprof(ProgramCommand, click.Group):
    """Runs the command that its first word names. Any other line is options and a program to profile."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _MODULES else None

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        """Returns a command's own context, so that the launcher's variables and settings are not read."""
        extra["help_option_names"] = ["-h", "--help"]
        if args and args[0] in _MODULES:
            return _command(args[0]).make_context(f"{info_name} {args[0]}", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.command is not self:
            return ctx.command.invoke(ctx)
        program = ctx.params["program"]
        is_word = program and program.form == "script" and program.target.isalpha()
        if is_word and program.target == "help" and not os.path.exists(program.target):
            ctx.fail("there is no command `help`. Use `aprof --help`, or `aprof COMMAND --help`.")
        if program and program.form == "script" and program.target.endswith(".aprof"):
            ctx.fail(f"{program.target} is a profile, not a script. Use `aprof report {program.target}`.")
        if is_word and not os.path.exists(program.target) and (meant := closest(program.target, _MODULES)):
            if meant == program.target:
                ctx.fail(f"the command comes before its options, as in `aprof {meant} [OPTIONS] ...`.")
            try:
                if not os.path.exists(program.found_on_path().target):
                    ctx.fail(f"there is no command or script `{program.target}`: did you mean `{meant}`?")
            except OptionError as error:  # as for `stat`, which is a program but not Python
                ctx.fail(f"{error} Or did you mean `{meant}`?")
        return click.Command.invoke(self, ctx)

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_usage(ctx, formatter)
        formatter.write_usage(ctx.command_path, "COMMAND [OPTIONS] [ARGUMENTS]...", prefix="   or: ")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):  # click's own list would cut each sentence to one line
            formatter.write_dl([(name, _command(name).get_short_help_str(sys.maxsize)) for name in _MODULES])
        super().format_options(ctx, formatter)


aprof = _Aprof(
    "aprof", callback=run.callback, params=list(run.params), help=run.help, invoke_without_command=True
)
aprof.params.append(
    flag("--version", "Show aprof's version.", is_eager=True, expose_value=False, callback=_show_version)
)


def dispatch() -> Launcher | None:
    """Runs the command. If that is to launch a program, returns what does so."""
    if instruction := os.environ.get("_APROF_COMPLETE"):
        from click.shell_completion import shell_complete

        sys.exit(shell_complete(aprof, {}, "aprof", "_APROF_COMPLETE", instruction))
    try:
        with checked_streams():
            context = aprof.make_context("aprof", sys.argv[1:])
        # What is imported for a program's run may hold on to a stream, so it must see the real ones.
        is_launch = isinstance(context.command, ProgramCommand)
        with context, contextlib.nullcontext() if is_launch else checked_streams():
            launch: Launcher | None = aprof.invoke(context)
            return launch
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.ClickException as error:
        with contextlib.suppress(OutputError, BrokenPipeError), checked_streams():
            error.show()
        sys.exit(error.exit_code)
    except AprofError as error:
        warn(str(error))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # `| head`
        sys.exit(141)
