"""The commands that rewrite code without running it."""

import sys
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from ..reports.formatting import printable
from ..rewriting import build as building
from ..rewriting import rewrite
from ..rewriting.listing import code_objects, listing
from ..runtime.system.errors import OptionError, warn
from .options import flag, option

_DIR = click.Path(path_type=Path)


@click.command()
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("function", required=False)
def dis(script: str, function: str | None) -> None:
    """Show a script's bytecode with the instructions that aprof adds.

    Each place that may allocate is marked, with its offset in plain `dis`. Name a FUNCTION to see only that.
    """
    notes: list[str] = []
    try:
        compiled = compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise OptionError(f"{script} does not compile: {error}") from error
    everything = list(code_objects(rewrite.instrument(compiled, notes)))
    chosen = [code for code in everything if function in (None, code.co_name, code.co_qualname)]
    if not chosen:
        names = ", ".join(dict.fromkeys(code.co_qualname for code in everything))
        raise OptionError(f"{script} has no function {function}. It has: {names}.")
    click.echo("\n\n".join("\n".join(map(printable, listing(code))) for code in chosen))
    for note in notes:
        warn(note)


def _say(line: str) -> None:
    click.echo(printable(line))


def _check(tree: Path) -> None:
    problems = building.check(tree)
    for problem in problems:
        _say(f"{tree}: {problem}.")
    _say("Build it again." if problems else f"{tree} is instrumented, current and for this Python.")
    sys.exit(bool(problems))


@click.command(
    params=[
        option("-o", "--output", type=_DIR, metavar="DIR", help="Write an instrumented copy of SOURCE here."),
        flag("--in-place", "Add the .pyc files to SOURCE itself, such as a virtualenv."),
        flag("--sourceless", "Write only .pyc files, and no source."),
        flag("--prepatched", "Never modify bytecode at run time. This is slower while counting is off."),
        option("--exclude", multiple=True, metavar="PKG", help="Do not instrument this package or path."),
        flag("--check", "Say whether SOURCE is a current build for this Python."),
    ]
)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
def build(source: Path, output: Path | None, in_place: bool, check: bool, **values: Any) -> None:
    """Instrument code ahead of time, for deployment.

    Plain Python runs the result, with counting off until it is switched on. Start it with
    `python -m MODULE`: Python never loads a script that is named by path from a .pyc.
    """
    if bool(output) + in_place + check != 1:
        raise click.UsageError("give exactly one of -o DIR, --in-place and --check.")
    if check:
        _check(source)
    settings = building.BuildSettings(values["sourceless"], values["prepatched"], values["exclude"])
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    # The bar has no thread to refresh it, since forking the workers beside a thread could deadlock them.
    with Progress(console=console, transient=True, auto_refresh=False, disable=is_hidden) as bar:
        task = bar.add_task("Instrumenting", total=None)

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, refresh=done % 8 == 0)

        if output:
            results = building.build_copy(source, output, settings, advance)
        else:
            results = building.build_in_place(source, settings, advance)
    for built in results:
        for message in [f"{built.source} is left as it was: {built.error}"] if built.error else built.notes:
            warn(printable(message))
    failed = sum(bool(built.error) for built in results)
    _say(f"Built {len(results) - failed:,} of {len(results):,} modules in {output or source}.")
    sys.exit(bool(failed))
