"""`%aprof` and `%%aprof` for IPython and Jupyter."""

import ast
import contextlib
import inspect
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType
from typing import Any

import click

from ..analysis.view import View
from ..api import aprof_heap
from ..explain.explanation import explained
from ..launch.process import switch
from ..measure.benchmark import measured
from ..measure.statements import as_function
from ..reports.output import PPROF_NEEDS_FILE, STANDARD_STREAM, deliver, render
from ..rewriting import cache, preparation
from ..runtime._core import profiled, unprofiled
from ..runtime.control.peak_walks import PeakWalks
from ..runtime.counting.parameters import FOR_EXPLAINING
from ..runtime.counting.switch import AllocationRecorder
from ..runtime.counting.with_block import Run
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError, OptionError, hide_own_frames
from . import options
from .command import GroupedCommand

_ARGUMENTS = GroupedCommand(
    "%%aprof",
    params=[
        options.output_option("Write to FILE."),
        *options.scope_options(),
        *options.recording_options(),
        *options.view_options(),
        options.flag("--explain", "Say what to change to lower the cell's peak, and what that saves."),
    ],
    help="Count a cell's allocations. Its value is the Profile, unless an option asks for a report.",
    add_help_option=False,
)
_NEEDS_FILE = {"pprof": PPROF_NEEDS_FILE, "html": "give the page a file with -o."}
#: What IPython makes of a cell that starts with %%aprof.
_CALL = re.compile(r"get_ipython\(\)\.run_cell_magic\('aprof', ")


@contextlib.contextmanager
def _usage_errors() -> Iterator[None]:
    """Turns aprof's errors into those that IPython shows in one line, without a traceback."""
    try:
        yield
    except (click.ClickException, AprofError) as error:
        from IPython.core.error import UsageError

        message = error.format_message() if isinstance(error, click.ClickException) else error
        raise UsageError(message) from None


class _ShellCode:
    """Compiles as the shell would, so with the `__future__` imports of earlier cells."""

    def __init__(self, shell: Any, raw: str) -> None:
        text, self._compiler = shell.transform_cell(raw), shell.compile
        self._name = shell.compile.cache(text, shell.execution_count, raw_code=raw)
        self.tree: ast.Module = shell.transform_ast(shell.compile.ast_parse(text, self._name))

    def compiled(self, tree: ast.Module, flags: int = 0) -> CodeType:
        with self._compiler.extra_flags(flags):
            code: CodeType = self._compiler(tree, self._name, "exec")
        return code


@unprofiled
def _walks_of(watch: PeakWalks) -> Profile:
    watch.stop()
    watch.ask_for_walk()
    watch.wait()
    return watch.added_to(Profile())


class _Cell:
    def __init__(self, shell: Any, line: str, cell: str) -> None:
        self._shell = shell
        with _usage_errors():
            self._values = values = _ARGUMENTS.make_context("%%aprof", shlex.split(line)).params
            self._view = view = options.view_of(values)
            if view.format in _NEEDS_FILE and not values["output"]:
                raise OptionError(_NEEDS_FILE[view.format])
            if values["output"] == STANDARD_STREAM:
                raise OptionError("a notebook prints reports by itself. Drop -o, or name a file.")
            options.check_output(values)
            wanted = options.scope_of(values), options.recording_of(values)
            if problem := switch.why_not_kept(wanted[1]):
                raise OptionError(problem)
            if view.section == "explain":
                wanted = wanted[0], FOR_EXPLAINING.widened(wanted[1])._replace(native=wanted[1].native)
        source = _ShellCode(shell, cell)
        code = source.compiled(source.tree, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        self._code: CodeType = cache.rewriter().instrument(code, cache.notes)
        self.awaits = bool(code.co_flags & inspect.CO_COROUTINE)
        preparation.search_again()  # earlier cells have defined functions since the last search
        self._run, self._heap = Run(lambda: AllocationRecorder(switch, *wanted)), Profile()

    @contextlib.contextmanager
    def _walking(self) -> Iterator[None]:
        """Walks the heap if the view needs that. The profiler must be on, to say where objects were made."""
        watch = unprofiled(PeakWalks)(seeks_waste=True) if self._view.section == "explain" else None
        try:
            yield
            if watch:
                self._heap = _walks_of(watch)
            elif self._view.section == "holders":
                self._heap = aprof_heap()
        finally:
            if watch:
                watch.cancel()

    def run(self) -> Profile | None:
        execute = profiled(exec)
        with self._run, self._walking():
            execute(self._code, self._shell.user_global_ns, self._shell.user_ns)
        return self._result()

    async def run_async(self) -> Profile | None:
        running = eval(self._code, self._shell.user_global_ns, self._shell.user_ns)
        with self._run, self._walking():
            await running
        return self._result()

    @unprofiled
    def _result(self) -> Profile | None:
        """Returns the cell's value: the profile, or None if the options had it printed or saved."""
        profile, view, output = self._run.profile, self._view, self._values["output"]
        profile = replace(profile, heaps=self._heap.heaps, sources={**self._heap.sources, **profile.sources})
        if view.section == "explain":
            profile = explained(
                profile.with_notes((*self._heap.notes, *profile.notes)), view.source, "The cell"
            )
        with _usage_errors():
            if output:
                deliver(profile, view, output, None, quiet=view.format is None)
            if view == View() or (output and view.format):
                return None if output else profile
            sys.stdout.write(render(profile, view).decode())
        return None


def register(shell: Any) -> None:
    from IPython.core.magic import needs_local_scope, no_var_expand

    @unprofiled
    def run_magic(line: str, cell: str | None, names: dict[str, Any]) -> object:
        if cell is None and line.startswith("--holders"):
            cell = ""
        if cell is not None and "--help" in line.split():
            print(_ARGUMENTS.get_help(click.Context(_ARGUMENTS, info_name="%%aprof")))
            return None
        if cell is not None:
            prepared = _Cell(shell, shell.var_expand(line, depth=1), cell)
            return prepared.run_async() if prepared.awaits else prepared.run()
        with _usage_errors():
            if not line.strip() or line.lstrip().startswith("--"):
                raise OptionError("give a statement and no options, as in `%aprof sorted(names)`.")
            source = _ShellCode(shell, line)
            preparation.search_again()
            return measured(as_function(source.tree, names, source.compiled))

    def aprof(line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> object:
        """`%aprof STATEMENT` gives its objects, bytes, peak and time for each run.

        `%aprof --holders` lists the notebook's variables by size.

        `%%aprof` counts a cell's allocations. Its value is the Profile. With options of `aprof report`,
        such as --by type or --peak, it prints that report. It also takes --include, --stack and --no-native.

        `%%aprof --explain` says what to change to lower the cell's peak.
        """
        try:
            is_global = local_ns is None or local_ns is shell.user_ns
            return run_magic(line, cell, shell.user_ns if is_global else shell.user_ns | local_ns)
        except BaseException as error:
            hide_own_frames(error)
            raise

    def await_if_needed(lines: list[str]) -> list[str]:
        """Puts `await` before the call of a `%%aprof` cell that awaits, since a magic itself cannot."""
        if len(lines) == 1 and _CALL.match(lines[0]):
            call = ast.parse(lines[0], mode="eval").body
            assert isinstance(call, ast.Call)
            cell = ast.literal_eval(call.args[2])
            if shell.should_run_async(cell, transformed_cell=shell.transform_cell(cell)):
                return [f"await {lines[0]}"]
        return lines

    # A statement's braces are its own, and not for IPython to fill in.
    shell.register_magic_function(no_var_expand(needs_local_scope(aprof)), "line_cell")
    installed = {one.__qualname__ for one in shell.input_transformers_post if inspect.isfunction(one)}
    if await_if_needed.__qualname__ not in installed:
        shell.input_transformers_post.append(await_if_needed)
