"""Gets the process ready for a scope: later imports, and the functions that already exist."""

import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType

from ..runtime import _core
from ..runtime.counting import lifecycle, scope
from ..runtime.counting.patterns import Scope, is_unmatched
from ..runtime.profile.notes import Code, Note
from ..runtime.system import builds, marker
from ..runtime.system.errors import OptionError, warn
from . import bytecode_readers, cache, hook, identity, unmatched

MAX_NAMES_IN_NOTE = 20

_prepared: set[object] = set()
_build_roots: dict[tuple[str, ...], tuple[str, ...]] = {}
_patterns: dict[str, None] = {}
#: What the launcher or a client put in the scope. This process warns about none of these.
_implied: set[str] = set()
_build_notes: list[Note] = []
_pattern_notes: list[Note] = []
_left_alone: dict[str, None] = {}
_warned: set[str] = set()
#: Under the launcher the hook came first, so only code that was loaded before it needs a search.
_launched = False


def _unprobed_callers() -> Iterator[tuple[str, int]]:
    """A frame without probes goes on defining functions without them, so its progress calls for a search."""
    frame: FrameType | None = sys._getframe()
    while frame:
        names = frame.f_globals
        if not marker.is_marked(frame.f_code) and scope.contains(
            names.get("__name__"), names.get("__file__")
        ):
            yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def _without_bytecode_readers(functions: list[FunctionType]) -> list[FunctionType]:
    one_of_each_module = {id(function.__globals__): function for function in functions}
    readers = {
        key for key, one in one_of_each_module.items() if _uses_bytecode_reader(one.__globals__, one.__code__)
    }
    return [function for function in functions if id(function.__globals__) not in readers]


def instrument_existing_functions() -> None:
    wanted = _without_bytecode_readers(_core.uninterrupted(_core.find_functions)())
    if all(marker.is_marked(function.__code__) for function in wanted):
        return
    rewriting = cache.rewriter()
    try:  # no variable may have a code object now, or it would count as one that the program holds
        held, framed, functions = _core.uninterrupted(_core.find_uses_of_code)(wanted)
    except MemoryError:  # code without probes is still counted, and the profile says which it was
        return
    kept = identity.code_to_keep(wanted, held, framed)
    copies = {key: (code, code) for key, code in kept.items()}
    # Outer functions first, since only they show which of their lambdas a library will decompile.
    for code in sorted((function.__code__ for function in wanted), key=lambda code: len(code.co_qualname)):
        if not identity.is_of_a_function(code):
            continue  # a module or class body that is running, and never will again
        if id(code) not in copies:
            rewriting.instrument(code, cache.notes, copies)
        elif id(code) in kept and not marker.is_marked(code) and rewriting.has_sites(code):
            _left_alone[code.co_qualname] = None
    for function in functions:  # also out of scope, so that those that share code go on sharing it
        original, copy = copies.get(id(function.__code__), (None, None))
        if copy and copy is not original:
            _core.replace_code(function, copy)


def _left_alone_notes() -> list[Note]:
    names = sorted(_left_alone)
    listed = ", ".join(names[:MAX_NAMES_IN_NOTE]) + (
        f" and {len(names) - MAX_NAMES_IN_NOTE:,} more" if len(names) > MAX_NAMES_IN_NOTE else ""
    )
    text = f"These functions got no probes, because the program refers to their code objects: {listed}."
    return [Code.NO_PROBES.note(text)] if names else []


def _uses_bytecode_reader(names: dict[str, object], code: CodeType) -> bool:
    """The module's own code, which shows its imports, is gone; what it imported is still in its globals."""
    for library in sys.modules.keys() & bytecode_readers.LIBRARIES:
        for value in list(names.values()):
            owner = vars(value).get("__name__") if type(value) is type(sys) else type(value).__module__
            owner = value.__module__ if type(value) is FunctionType else owner
            if str(owner).partition(".")[0] == library:
                cache.notes.append(bytecode_readers.note(code.co_filename, library))
                return True
    return False


def _usable_builds() -> tuple[str, ...]:
    path = tuple(map(str, sys.path))
    if path not in _build_roots:
        problems = {root: builds.mismatch(manifest) for root, manifest in builds.builds_on_path().items()}
        for root, problem in problems.items():
            if problem:
                _build_notes.append(
                    Code.UNUSABLE_BUILD.note(
                        f"The build in {root} {problem}, so its probes are not in use. Build it again."
                    )
                )
                _warn_once(_build_notes[-1].text)
        roots = [root for root, problem in problems.items() if not problem]
        # Naming a built virtualenv's site-packages too overrides the rule that leaves libraries out.
        inside = tuple(root + os.sep for root in roots)
        _build_roots[path] = (
            *roots,
            *(entry for entry in map(os.path.abspath, path) if entry.startswith(inside)),
        )
    return _build_roots[path]


def prepare(wanted: Scope, is_on: bool, is_remote: bool) -> Scope:
    if is_remote:
        _implied.update(wanted.include + wanted.exclude)
    _patterns.update(dict.fromkeys(each for each in wanted.include + wanted.exclude if each not in _implied))
    roots = () if _launched else _usable_builds()
    if roots and not wanted.include and not wanted.everything:
        return wanted.widened(Scope(roots))  # a build has its probes, and must not need the rewriter
    wanted = wanted.widened(Scope(roots))
    if not is_on or wanted not in _prepared:
        scope.apply(wanted)
    lifecycle.add_import_hook(hook.finder)
    occasions = {wanted, *_unprobed_callers()}
    if not occasions <= _prepared:
        _prepared.update(occasions)
        instrument_existing_functions()
    return wanted


def search_again() -> None:
    """For when code has been loaded without the hook, as by pytest or a notebook."""
    _prepared.clear()


def prepare_for_launch(wanted: Scope, named_by_user: Scope) -> None:
    """Before the program's first line, only a library that the user names can have been loaded."""
    global _launched
    _launched = True
    _patterns.update(dict.fromkeys(named_by_user.include + named_by_user.exclude))
    _implied.update({*wanted.include, *wanted.exclude} - {*named_by_user.include, *named_by_user.exclude})
    _prepared.add(wanted)
    scope.apply(wanted)
    lifecycle.add_import_hook(hook.finder)
    modules = [
        vars(module)
        for name, module in list(sys.modules.items())
        if name != "__main__" and type(module) is type(sys)
    ]
    if (wanted.include or wanted.everything) and any(
        "__file__" in names and scope.contains(names.get("__name__"), names["__file__"]) for names in modules
    ):
        cache.rewriter()
        instrument_existing_functions()


def opt(target: object, flag: int) -> None:
    """Applies @instrumented or @uninstrumented, through other decorators if need be."""
    function = target
    while hasattr(function, "__wrapped__") or hasattr(function, "fget"):
        function = getattr(function, "__wrapped__", None) or getattr(function, "fget", None)
    if not isinstance(function, FunctionType):
        raise OptionError(
            f"only a Python function can be opted in or out, not {target!r}. Decorate its methods."
        )
    if flag == marker.OPTED_IN:
        _core.note_opt_in()
    code = function.__code__
    if marker.flags_of(code) == flag or (
        flag == marker.OPTED_IN and marker.is_marked(code) and _usable_builds()
    ):
        return
    rewriting = cache.rewriter()
    opted = rewriting.opt_in(code, cache.notes) if flag == marker.OPTED_IN else rewriting.opt_out(code)
    _core.replace_code(function, opted)


def _warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        warn(message)


def _check_patterns() -> list[str]:
    """Warns, once each, about what --include and --exclude failed to match."""
    problems = list(map(unmatched.explain, filter(is_unmatched, _patterns)))
    _patterns.clear()
    for problem in problems:
        _warn_once(problem)
    return problems


def notes(is_on: bool) -> list[Note]:
    if not _launched or not is_on:  # while a launched program runs, more imports may come
        _pattern_notes.extend(map(Code.UNMATCHED_SCOPE.note, _check_patterns()))
    return [*_build_notes, *map(Code.NO_PROBES.note, cache.notes), *_left_alone_notes(), *_pattern_notes]
