"""Gets the process ready for a scope: later imports, and the functions that already exist."""

import os
import sys
from types import FunctionType

from ..runtime import _core
from ..runtime.counting import lifecycle, scope
from ..runtime.counting.patterns import Scope, is_unmatched
from ..runtime.profile import Code, Note
from ..runtime.system import builds, debug, marker
from ..runtime.system.errors import OptionError, warn
from . import bytecode_readers, cache, hook, identity, unmatched

#: A note is one paragraph of a report, so it lists no more functions than this.
MAX_NAMES_IN_NOTE = 20

#: The scopes, and the places in running code, for which the loaded functions have been searched.
_searched: set[object] = set()
#: By `sys.path`, the directories of the usable builds on it.
_build_roots: dict[tuple[str, ...], tuple[str, ...]] = {}
#: The user's --include and --exclude, until it has been checked that they match something.
_unchecked_patterns: dict[str, None] = {}
#: What the launcher or a client put in the scope. This process warns about none of these.
_implied: set[str] = set()
#: What the user has been warned of. Each is also a note in every profile.
_warnings: dict[Note, None] = {}
#: The names of the functions that have no probes because the program would notice new code.
_left_alone: set[str] = set()
#: Under the launcher the hook came first, so only code that was loaded before it needs a search.
_launched = False


def _warn_once(note: Note) -> None:
    if note not in _warnings:
        _warnings[note] = None
        warn(note.text)


def _without_bytecode_readers(functions: list[FunctionType]) -> list[FunctionType]:
    one_per_module = {id(function.__globals__): function for function in functions}
    readers = {module for module, function in one_per_module.items() if _uses_bytecode_reader(function)}
    return [function for function in functions if id(function.__globals__) not in readers]


def _instrument_existing_functions() -> None:
    wanted = _without_bytecode_readers(_core.uninterrupted(_core.find_functions)())
    if all(marker.is_marked(function.__code__) for function in wanted):
        return
    rewriting = cache.rewriter()
    try:  # no variable may have a code object now, or it would count as one that the program holds
        held, framed, functions = _core.uninterrupted(_core.find_uses_of_code)(wanted)
    except MemoryError as error:  # code without probes is still counted, and the profile says which it was
        debug.log_swallowed(error)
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
            _left_alone.add(code.co_qualname)
    for function in functions:  # also out of scope, so that those that share code go on sharing it
        original, copy = copies.get(id(function.__code__), (None, None))
        if copy and copy is not original:
            _core.replace_code(function, copy)


def _left_alone_notes() -> list[Note]:
    names = sorted(_left_alone)
    listed = ", ".join(names[:MAX_NAMES_IN_NOTE])
    if len(names) > MAX_NAMES_IN_NOTE:
        listed += f" and {len(names) - MAX_NAMES_IN_NOTE:,} more"
    text = f"These functions got no probes, because the program refers to their code objects: {listed}."
    return [Code.NO_PROBES.note(text)] if names else []


def _uses_bytecode_reader(function: FunctionType) -> bool:
    """Whether its module uses such a library. The module's own code is gone, so its globals must tell."""
    for library in sys.modules.keys() & bytecode_readers.LIBRARIES:
        for value in list(function.__globals__.values()):
            owner = vars(value).get("__name__") if type(value) is type(sys) else type(value).__module__
            owner = value.__module__ if type(value) is FunctionType else owner
            if str(owner).partition(".")[0] == library:
                cache.notes.append(bytecode_readers.note(function.__code__.co_filename, library))
                return True
    return False


def _usable_builds() -> tuple[str, ...]:
    path = tuple(map(str, sys.path))
    if path not in _build_roots:
        roots = []
        for root, manifest in builds.builds_on_path().items():
            if problem := builds.mismatch(manifest):
                text = f"The build in {root} {problem}, so its probes are not in use. Build it again."
                _warn_once(Code.UNUSABLE_BUILD.note(text))
            else:
                roots.append(root)
        # Naming a built virtualenv's site-packages too overrides the rule that leaves libraries out.
        inside = tuple(root + os.sep for root in roots)
        entries = (entry for entry in map(os.path.abspath, path) if entry.startswith(inside))
        _build_roots[path] = (*roots, *entries)
    return _build_roots[path]


def prepare(wanted: Scope, is_on: bool, is_remote: bool) -> Scope:
    """Gives probes to the code in a scope, and returns the scope with the builds that are in use."""
    patterns = wanted.include + wanted.exclude
    if is_remote:
        _implied.update(patterns)
    _unchecked_patterns.update(dict.fromkeys(each for each in patterns if each not in _implied))
    roots = () if _launched else _usable_builds()
    if roots and not wanted.include and not wanted.everything:
        return wanted.widened(Scope(roots))  # a build has its probes, and must not need the rewriter
    wanted = wanted.widened(Scope(roots))
    if not is_on or wanted not in _searched:
        scope.apply(wanted)
    lifecycle.add_import_hook(hook.finder)
    # A frame without probes goes on defining functions without them, so each new line calls for a search.
    unprobed = (frame for frame in identity.frames_in_scope() if not marker.is_marked(frame.f_code))
    occasions = {wanted, *((frame.f_code.co_filename, frame.f_lineno) for frame in unprobed)}
    if not occasions <= _searched:
        _searched.update(occasions)
        _instrument_existing_functions()
    return wanted


def search_again() -> None:
    """Has the next window search anew, since pytest and notebooks load code without the hook."""
    _searched.clear()


def _leave_warnings_to_parent() -> None:
    """Keeps each forked worker from warning again about the launcher's patterns."""
    _implied.update(_unchecked_patterns)
    _unchecked_patterns.clear()


def prepare_for_launch(wanted: Scope, named_by_user: Scope) -> None:
    """As `prepare`, before the program's first line. Only a library that the user names can be loaded yet."""
    global _launched
    _launched = True
    _unchecked_patterns.update(dict.fromkeys(named_by_user.include + named_by_user.exclude))
    lifecycle.at(lifecycle.InChild.COUNT_FROM_ZERO, _leave_warnings_to_parent)
    _implied.update({*wanted.include, *wanted.exclude} - {*named_by_user.include, *named_by_user.exclude})
    _searched.add(wanted)
    scope.apply(wanted)
    lifecycle.add_import_hook(hook.finder)
    loaded = list(sys.modules.items())
    modules = [vars(module) for name, module in loaded if name != "__main__" and type(module) is type(sys)]
    if (wanted.include or wanted.everything) and any(
        "__file__" in names and scope.contains(names.get("__name__"), names["__file__"]) for names in modules
    ):
        cache.rewriter()  # first, so that the search also finds the modules that the rewriter imports
        _instrument_existing_functions()


def opt(target: object, flag: int) -> None:
    """Applies @instrumented or @uninstrumented, through other decorators if need be."""
    function = target
    while hasattr(function, "__wrapped__") or hasattr(function, "fget"):
        function = getattr(function, "__wrapped__", None) or getattr(function, "fget", None)
    if not isinstance(function, FunctionType):
        remedy = "Decorate its methods."
        raise OptionError(f"only a Python function can be opted in or out, not {target!r}. {remedy}")
    if flag == marker.OPTED_IN:
        _core.note_opt_in()
    code = function.__code__
    if marker.flags_of(code) == flag:
        return
    if flag == marker.OPTED_IN and marker.is_marked(code) and _usable_builds():
        return  # a build has its probes, and must not need the rewriter
    rewriting = cache.rewriter()
    opted = rewriting.opt_in(code, cache.notes) if flag == marker.OPTED_IN else rewriting.opt_out(code)
    _core.replace_code(function, opted)


def warn_of_unmatched_patterns() -> None:
    for pattern in filter(is_unmatched, list(_unchecked_patterns)):
        _warn_once(Code.UNMATCHED_SCOPE.note(unmatched.explain(pattern)))
    _unchecked_patterns.clear()


def notes(is_on: bool) -> list[Note]:
    """Returns the notes on what has no probes. It also warns of the patterns that have matched nothing."""
    if not _launched or not is_on:  # while a launched program runs, more imports may come
        warn_of_unmatched_patterns()
    return [*_warnings, *map(Code.NO_PROBES.note, cache.notes), *_left_alone_notes()]
