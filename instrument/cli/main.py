"""Chooses the command, and is the one place where errors become messages and exit statuses."""

import contextlib
import os
import sys
from collections.abc import Callable
from importlib import import_module

import click

from ..runtime.system.errors import AprofError, warn
from .streams import OutputError, checked_streams

#: By module. Only the one that is asked for is imported, so that launching a program stays quick.
_COMMANDS = {
    "run": ("sample", "trace"),
    "files": ("report", "merge", "diff", "annotate"),
    "control": ("start", "stop", "reset", "status", "dump", "heap"),
    "recording": ("record", "top", "serve"),
    "code": ("build", "dis"),
    "perf": ("perf",),
    "bench": ("bench",),
}


def _is_program(arguments: list[str]) -> bool:
    """Whether a command that is newer than 0.1.0 is the name of something that `aprof NAME` ran then."""
    name = arguments[0]
    return name in ("heap", "serve", "bench") and (
        os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))
    )


def _command(module: str, name: str) -> click.Command:
    command: click.Command = getattr(import_module(f".{module}", __package__), name)
    return command


def dispatch() -> Callable[[], None] | None:
    """Runs the command. If that is to launch a program, returns what does so."""
    arguments = sys.argv[1:]
    if instruction := os.environ.get("_APROF_COMPLETE"):
        from .completion import complete

        commands = {name: _command(module, name) for module, names in _COMMANDS.items() for name in names}
        sys.exit(complete(instruction, _command("run", "run"), commands))
    if arguments == ["--version"]:
        from importlib.metadata import version

        click.echo(f"aprof {version('aprof')}")
        return None
    module, name, title = "run", "run", "aprof"
    for candidate, names in _COMMANDS.items():
        if arguments and arguments[0] in names and not _is_program(arguments):
            module, name, title = candidate, arguments[0], f"aprof {arguments.pop(0)}"
            break
    command = _command(module, name)
    try:
        with checked_streams():
            context = command.make_context(title, arguments, help_option_names=["-h", "--help"])
        # What is imported for a program's run may hold on to a stream, so it must see the real ones.
        is_launch = module == "run" and not context.params.get("pid")
        with context, contextlib.nullcontext() if is_launch else checked_streams():
            launch: Callable[[], None] | None = command.invoke(context)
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
