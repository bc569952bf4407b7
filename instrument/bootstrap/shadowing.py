"""Finds where a program's own files, such as a `json.py`, hide modules that the profiler uses."""

import sys
from _frozen_importlib import BuiltinImporter, FrozenImporter
from _frozen_importlib_external import PathFinder, SourceFileLoader

from . import unmocked

TYPE_CHECKING = False  # importing `typing` here could load a program's module of that name
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Container
    from types import ModuleType
else:
    os = unmocked.stand_in("os")

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
#: Extension modules may lie apart from the rest.
_STANDARD_DIRECTORIES = (
    _STANDARD_LIBRARY + os.sep,
    *(entry + os.sep for entry in map(str, sys.path) if entry.endswith(("lib-dynload", "DLLs"))),
)
#: The C code behind generic classes imports `typing` from 3.12 on, and that imports the rest.
_IMPORTED_BY_NAME = frozenset(
    "annotationlib ast enum functools inspect keyword operator types typing".split()  # noqa: SIM905
    if hasattr(sys, "monitoring")
    else ()
)
_PUBLIC_NAMES = ("aprof", "instrument")
#: What Python had loaded by itself, and so would not take from the program's directory either.
_PRELOADED = frozenset(sys.modules)

_hidden_by_path: dict[tuple[str, ...], frozenset[str]] = {}
#: The standard modules that the profiler uses, and whose names in `sys.modules` are the program's.
_displaced: "dict[str, ModuleType]" = {}


def _split_path() -> tuple[list[str], list[str]]:
    """The entries of `sys.path` that come before the standard library, and the rest."""
    entries = [entry for entry in sys.path if isinstance(entry, str)]
    first = entries.index(_STANDARD_LIBRARY) if _STANDARD_LIBRARY in entries else 0
    return entries[:first], entries[first:]


def library_path() -> list[str]:
    """`sys.path` in the order in which to look for a library: the script's directory comes last."""
    early, rest = _split_path()
    return rest + [os.path.abspath(entry) for entry in reversed(early)]


def _names_in(directory: str) -> set[str]:
    try:
        return {entry.partition(".")[0] for entry in os.listdir(directory or ".")}
    except NotADirectoryError:  # a zip
        return {*sys.stdlib_module_names, *_PUBLIC_NAMES}
    except OSError:
        return set()


def _modules_in(directories: list[str], names: frozenset[str]) -> frozenset[str]:
    """Those of `names` that an import would take from these directories."""
    listed = {name for directory in directories for name in _names_in(directory) & names}
    return frozenset(
        name
        for name in listed
        if getattr(PathFinder.find_spec(name, directories), "origin", None)  # not a bare directory
        and not BuiltinImporter.find_spec(name)
        and not FrozenImporter.find_spec(name)
    )


def _hidden_standard_names() -> frozenset[str]:
    early = _split_path()[0]
    if tuple(early) not in _hidden_by_path:
        _hidden_by_path[tuple(early)] = _modules_in(early, sys.stdlib_module_names)
    return _hidden_by_path[tuple(early)]


def hidden_beyond_remedy() -> list[str]:
    """Returns the hidden standard modules that Python imports by name, so that no private copy serves."""
    return sorted(_hidden_standard_names() & _IMPORTED_BY_NAME)


def _file_of(name: str) -> str:
    module = sys.modules.get(name)
    return str(vars(module).get("__file__") or "") if type(module) is type(sys) else ""


def _names_used_on_import(name: str) -> set[str]:
    """Returns the names in a standard module's top-level code, among which are all that it imports."""
    origin = getattr(PathFinder.find_spec(name, [_STANDARD_LIBRARY]), "origin", None) or ""
    directory, file = os.path.split(origin)
    files = os.listdir(directory) if file == "__init__.py" else [file]
    sources = (file for file in files if file.endswith(".py") and file != "__main__.py")
    codes = (SourceFileLoader(name, os.path.join(directory, file)).get_code(name) for file in sources)
    return {used.partition(".")[0] for code in codes if code for used in code.co_names}


def reaches_programs_file(name: str, seen: set[str] | None = None) -> bool:
    """Whether importing a standard module would run one of the program's, directly or through others."""
    seen = set() if seen is None else seen
    if name not in sys.stdlib_module_names or name in sys.builtin_module_names or name in seen:
        return False
    seen.add(name)
    if name in sys.modules:
        file = _file_of(name)
        return bool(file) and not file.startswith(_STANDARD_DIRECTORIES)
    hidden = _hidden_standard_names()
    return name in hidden or (
        bool(hidden) and any(reaches_programs_file(used, seen) for used in _names_used_on_import(name))
    )


def _unload(names: "Container[str]") -> "dict[str, ModuleType]":
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}


def set_programs_files_aside() -> "Callable[[], None] | None":
    """Takes the files that hide standard modules out of Python's sight. Returns what puts them back.

    Private copies cannot help where C code or a lazy import asks for `typing` or `inspect` by name. This
    can, but other threads would see it, so it is done only while there are none.
    """
    hidden = _hidden_standard_names()
    if not hidden or len(sys._current_frames()) > 1:
        return None
    hidden -= {name for name in hidden if _file_of(name).startswith(_STANDARD_DIRECTORIES)}
    path, programs = sys.path[:], _unload(hidden)
    sys.path[:] = library_path()
    sys.modules.update({name: own for name, own in _displaced.items() if name.partition(".")[0] in hidden})

    def put_back() -> None:
        _displaced.update(_unload(hidden))
        sys.modules.update(programs)
        sys.path[:] = path

    return put_back


def make_way_for_program(first_entry: str | None = None) -> None:
    """Unloads what the profiler imported under a name that the program has a file for.

    Only for before the program's first line. `first_entry` is what Python has yet to put on `sys.path`.
    """
    directories = ([] if first_entry is None else [first_entry]) + _split_path()[0]
    names = (sys.stdlib_module_names - _PRELOADED) | frozenset(_PUBLIC_NAMES)
    for name in _modules_in(directories, names & frozenset(sys.modules)):
        if getattr(PathFinder.find_spec(name, directories), "origin", None) != _file_of(name):
            _displaced.update(_unload({name}))
