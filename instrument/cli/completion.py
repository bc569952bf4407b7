"""Answers a shell that asks how to complete a command line, in click's protocol."""

from collections.abc import Mapping

import click
from click.shell_completion import CompletionItem, shell_complete


class _Launcher(click.Group):
    """Its first word is a command, or else a script."""

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(ctx, incomplete) or [CompletionItem(incomplete, type="file")]


def _outline(name: str, command: click.Command) -> click.Command:
    """With its options alone, so that a half-typed line is never checked, and any other word is a file."""
    options = [one for one in command.params if isinstance(one, click.Option)]
    files = click.Argument(["files"], nargs=-1, type=click.Path())
    return click.Command(name, params=[*options, files], help=command.help)


def complete(instruction: str, launcher: click.Command, commands: Mapping[str, click.Command]) -> int:
    """Returns the exit status."""
    outlines = {name: _outline(name, command) for name, command in commands.items()}
    return shell_complete(
        _Launcher("aprof", outlines, params=launcher.params), {}, "aprof", "_APROF_COMPLETE", instruction
    )
