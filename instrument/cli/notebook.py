"""`%%aprof` for IPython and Jupyter."""

import ast
import shlex
from types import CodeType
from typing import Any

import click

from ..api import profiling
from ..launch import cache, preparation
from ..runtime._core import profiled, unprofiled
from ..runtime.errors import AprofError, hide_own_frames
from ..runtime.model.profile import Profile
from . import options

_ARGUMENTS = click.Command(
    "%%aprof", params=[*options.scope_options()[:2], *options.recording_options()], add_help_option=False
)


def _compile(shell: Any, cell: str) -> CodeType:
    text = shell.transform_cell(cell)
    name = shell.compile.cache(text, shell.execution_count, raw_code=cell)
    tree = shell.transform_ast(ast.parse(text, name))
    code: CodeType = cache.rewriter().instrument(compile(tree, name, "exec", dont_inherit=True), cache.notes)
    return code


def register(shell: Any) -> None:
    @unprofiled
    def run_cell(line: str, cell: str) -> Profile:
        try:
            values = _ARGUMENTS.make_context("%%aprof", shlex.split(line)).params
            recording = options.recording_of(values, native_by_default=False)
        except (click.ClickException, AprofError) as error:
            from IPython.core.error import UsageError

            raise UsageError(
                error.format_message() if isinstance(error, click.ClickException) else error
            ) from None
        code, execute = _compile(shell, cell), profiled(exec)
        preparation.search_again()  # earlier cells have defined functions since the last search
        with profiling(
            values["include"], values["exclude"], recording.stack_depth,
            threads=recording.threads, timeline=values["timeline"], heap_at_gc=recording.heap_at_gc,
            native=recording.native,
        ) as run:  # fmt: skip
            execute(code, shell.user_global_ns, shell.user_ns)
        return run.profile

    def aprof(line: str, cell: str) -> Profile:
        """Count a cell's allocations. Its value is the Profile. Options include --stack and --native."""
        try:
            return run_cell(line, cell)
        except BaseException as error:
            hide_own_frames(error)
            raise

    shell.register_magic_function(aprof, "cell")
