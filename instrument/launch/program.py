"""Runs a script, directory, zip, module or command as `python` itself would."""

import builtins
import contextlib
import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import BuiltinImporter, SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType
from typing import Any, NoReturn

from ..rewriting import cache
from ..runtime import _core
from ..runtime.counting import lifecycle
from ..runtime.profile import sources
from ..runtime.system import cpython
from ..runtime.system.errors import AprofError
from .target import Program, absolute

#: Python 3.14 goes on using the globals of the script that it started, without a reference of its own.
_first_main: list[ModuleType | None] = []
_has_succeeded = False
#: The class of the exception that ended the program, if one did.
failure: type | None = None
#: Whether it called `sys.exit` with a message or an error status. A linter that did its work may too.
has_exited_with_error = False


def _holds_main(path: str) -> bool:
    """Whether a path is a directory or zip, which Python runs through its `__main__.py`."""
    for path_hook in sys.path_hooks:
        with contextlib.suppress(ImportError):
            path_hook(path)
            return True
    return False


def set_path_and_arguments(program: Program) -> None:
    form, target, arguments = program
    sys.argv[:] = [{"module": "-m", "command": "-c"}.get(form, target), *arguments]
    if not sys.flags.safe_path:
        del sys.path[0]
    if form == "script" and _holds_main(absolute(target)):
        sys.path.insert(0, absolute(target))
    elif not sys.flags.safe_path:
        beside_script = os.path.dirname(os.path.realpath(target)) if form == "script" else ""
        sys.path.insert(0, os.getcwd() if form == "module" else beside_script)


def replace_main() -> ModuleType:
    if not _first_main:
        _first_main.append(sys.modules.get("__main__"))
    main = sys.modules["__main__"] = ModuleType("__main__")
    return main


def _script_code(path: str, names: dict[str, Any], with_probes: bool) -> CodeType:
    loader = (SourcelessFileLoader if path.endswith(".pyc") else SourceFileLoader)("__main__", path)
    names.update(__file__=path, __loader__=loader)
    if cpython.MAIN_HAS_CACHED:
        names.update(__cached__=None)
    try:
        if isinstance(loader, SourcelessFileLoader):
            code = loader.get_code("__main__")
            assert code
            return cache.with_probes(code) if with_probes else code
        with open(path, "rb") as stream:
            source = stream.read()
    except (OSError, ImportError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise AprofError(f"cannot run {path}: {reason}. Give a script, -m MODULE or -c CODE.") from error
    if with_probes:
        return cache.instrumented_code(source, path)
    return compile(source, path, "exec", dont_inherit=True)


def _command_code(text: str, with_probes: bool) -> CodeType:
    if cpython.COMMAND_IS_DEDENTED and text.lstrip("\n")[:1] in (" ", "\t"):
        from textwrap import dedent

        text = dedent(text)
    sources.register("<string>", text)
    code = compile(text + "\n", "<string>", "exec", dont_inherit=True)
    code = cache.with_probes(code) if with_probes else code
    if cpython.COMMAND_HAS_SOURCE:
        import linecache

        cpython.register_command_source(linecache, code, text + "\n")
    return code


def load(program: Program, with_probes: bool) -> Callable[[], type | None]:
    """Compiles the program, and returns what runs it. A syntax error ends the process as in Python."""
    names = vars(replace_main())
    names.update(__loader__=BuiltinImporter)
    if cpython.MAIN_HAS_ANNOTATIONS:
        names.update(__annotations__={})
    names.update(__builtins__=builtins)
    form, target, _ = program
    if form == "module" or (form == "script" and _holds_main(absolute(target))):
        arguments = (target, True) if form == "module" else ("__main__", False)
        return lambda: _core.run_main(runpy._run_module_as_main, arguments)  # type: ignore[attr-defined]
    try:
        if form == "command":
            code = _command_code(target, with_probes)
        else:
            code = _script_code(absolute(target), names, with_probes)
    except (SyntaxError, ValueError) as error:  # before 3.12, a null byte is a ValueError
        sys.excepthook(type(error), error.with_traceback(None), None)
        sys.exit(1)
    return lambda: _core.run_main(code, (names,))


def deny_success() -> None:
    """Turns an exit status of 0 into 120. Call it from an exit handler."""
    if _has_succeeded:
        lifecycle.exit_with_120()


def _remember_interrupt() -> None:
    """Has Python end by SIGINT after all. Any `eval`, as in an import of the reports, makes it forget to."""
    with contextlib.suppress(KeyboardInterrupt):
        exec("raise KeyboardInterrupt")


def run_and_exit(run: Callable[[], type | None]) -> NoReturn:
    global _has_succeeded, failure, has_exited_with_error
    try:
        failure = run()
        _has_succeeded = not failure
    except SystemExit as ending:
        _has_succeeded = ending.code is None or (isinstance(ending.code, int) and ending.code % 256 == 0)
        has_exited_with_error = not _has_succeeded
        raise
    finally:
        lifecycle.leave_out_until_exit_handlers()
    if failure is KeyboardInterrupt:
        # It has been printed. Raising it again makes Python end by SIGINT, as shells expect.
        lifecycle.silence_uncaught_exception()
        lifecycle.at(lifecycle.Exit.STOP_COUNTING, _remember_interrupt)
        raise KeyboardInterrupt
    sys.exit(1 if failure else 0)
