"""The command that says how much a statement allocates."""

import ast
import contextlib
import json
import sys
import traceback
from functools import partial
from typing import Any

import click

from ..measure import table
from ..reports.terminal import TextWriter
from ..runtime.system import optional_core
from ..runtime.system.errors import AprofError, OptionError
from . import options
from .options import number, option


def _failure(what: str, error: BaseException) -> OptionError:
    return OptionError(f"{what} failed: {traceback.format_exception_only(error)[-1].strip()}")


@click.command(
    params=[
        option("-s", "--setup", multiple=True, metavar="CODE", help="Run this first, uncounted. Can repeat."),
        number("--calls", "Count N runs of each statement.", least=1, most=10_000),
        options.native_option(),
        number("--top", "List N types of object; 0 for all.", least=0),
        options.exact_option(),
        option("--format", type=click.Choice(["text", "json"]), help="How to show the figures."),
    ]
)
@click.argument("statements", nargs=-1, required=True)
@optional_core.unprofiled
def bench(statements: tuple[str, ...], format: str | None, top: int | None, **values: Any) -> None:
    """Measure what one run of a Python statement allocates.

    It shows the objects, bytes, peak and time of each of the STATEMENTS, side by side. Each runs many times.
    """
    optional_core.require()
    from ..launch.program import replace_main
    from ..measure.benchmark import measured
    from ..measure.statements import as_function, compiler_for
    from ..rewriting import preparation
    from ..runtime._core import profiled

    sys.path.insert(0, "")  # as for `python -c`
    setup, results = "\n".join(values["setup"]), []
    # What the code prints must not get into the JSON.
    redirected_stdout = partial(contextlib.redirect_stdout, sys.stderr if format == "json" else sys.stdout)
    for statement in statements:
        # Each has a setup of its own, so that none sees what another changed.
        main = replace_main()
        try:
            with redirected_stdout():
                profiled(exec)(compile(setup, "<setup>", "exec", dont_inherit=True), vars(main))
        except (Exception, SystemExit) as error:
            raise _failure("the setup", error) from error
        preparation.search_again()
        try:
            call = as_function(ast.parse(statement), vars(main), compiler_for("<statement>"))
            with redirected_stdout():
                results.append(measured(call, values["calls"], values["native"] is not False))
        except AprofError:
            raise
        except (Exception, SystemExit) as error:
            raise _failure(repr(statement), error) from error
    if format == "json":
        pairs = zip(statements, results, strict=True)
        documents = [{"statement": text, **result.to_document()} for text, result in pairs]
        for document in documents if top else ():
            document["types"] = dict(list(document["types"].items())[:top])
        click.echo(json.dumps(documents))
    else:
        out = TextWriter(sys.stdout, values["exact"])
        table.write(out, statements, results, top)
        out.print()
