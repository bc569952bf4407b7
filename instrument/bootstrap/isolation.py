"""Loads the profiler's modules so that their imports and the program's never meet.

A program may have its own `click.py` or `json.py`, and its threads may import at any moment. So the
profiler changes no entry of `sys.modules` that another thread could ask for. Instead its modules run with
their own builtins, whose `__import__` gives them private copies, named `_aprof.private.NAME`, of its
dependencies, and of any standard module that the program's files hide. It also gives them the
stand-ins of unmocked.py.
"""

import _frozen_importlib
import _io
import sys
from _frozen_importlib_external import PathFinder, SourceFileLoader
from _thread import get_ident

from . import shadowing, unmocked

TYPE_CHECKING = False  # importing `typing` here could load a program's module of that name
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import ModuleType
    from typing import Any

_importlib: "Any" = _frozen_importlib
_PACKAGE = __name__.partition(".")[0]
_PRIVATE = f"{_PACKAGE}.private"
_DEPENDENCIES = ("bytecode", "click", "elftools", "pycxxfilt", "rich")

#: The profiler's modules. Test tools put `sys.modules` back to an earlier state, and none may load twice.
_loaded: "dict[str, ModuleType]" = {_PACKAGE: sys.modules[_PACKAGE], _PRIVATE: type(sys)(_PRIVATE)}
_loaded[_PRIVATE].__path__ = shadowing.library_path()
_importing_threads: list[int] = []
#: In a process that aprof attached to, this has the profiler's modules: see delivered.py.
_parcel: "Any" = __spec__.loader if type(__spec__.loader).__name__ == "ParcelLoader" else None


def load(name: str) -> "Any":
    """Imports one of the profiler's modules, such as "cli.main", from outside the profiler."""
    return _import_module(f"{_PACKAGE}.{name}")


def is_importing_for_profiler() -> bool:
    """Whether the profiler began the current import. The stack tells, since greenlets share a thread."""
    frame = sys._getframe() if get_ident() in _importing_threads else None
    while frame and frame.f_code is not _import.__code__:
        frame = frame.f_back
    return frame is not None


def forget_other_threads() -> None:
    """Drops the imports that other threads had begun, which the child of a fork would wait on for ever."""
    if set(_importing_threads) <= {get_ident()}:
        return
    for name, reference in list(_importlib._module_locks.items()):
        if getattr(reference(), "owner", None) == get_ident():
            continue
        del _importlib._module_locks[name]
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            del sys.modules[name]
            for part in [part for part in _loaded if part.startswith(f"{name}.")]:
                del _loaded[part]
                sys.modules.pop(part, None)
    _importing_threads[:] = [thread for thread in _importing_threads if thread == get_ident()]


class _Loader(SourceFileLoader):
    def exec_module(self, module: "ModuleType") -> None:
        vars(module)["__builtins__"] = _BUILTINS
        super().exec_module(module)


def _find(name: str, path: "Sequence[str]") -> "Any":
    return (_parcel and _parcel.find_spec(name)) or PathFinder.find_spec(name, path)


def _load(name: str) -> "ModuleType":
    """Loads a module as importlib does, with its locks, but without asking the hooks on `sys.meta_path`."""
    if name in _loaded:
        return sys.modules.setdefault(name, _loaded[name])
    if name in sys.modules:
        _importlib._lock_unlock_module(name)  # waits if another thread is still running its body
        return sys.modules[name]
    parent_name, _, child = name.rpartition(".")
    parent = _load(parent_name)
    with _importlib._ModuleLockManager(name):
        if name not in sys.modules:
            spec = _find(name, getattr(parent, "__path__", ()))
            if spec is None and name.removeprefix(f"{_PRIVATE}.") in sys.modules:  # as `collections.abc` is
                return sys.modules[name.removeprefix(f"{_PRIVATE}.")]
            if spec is None:
                raise ModuleNotFoundError(f"No module named {name.removeprefix(_PRIVATE + '.')!r}", name=name)
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _Loader(name, spec.loader.path)
            _loaded[name] = _importlib._load_unlocked(spec)
            setattr(parent, child, _loaded[name])
        return sys.modules[name]


def _own_name(name: str) -> str | None:
    """The name under which the profiler loads a module for itself, or None to share the program's."""
    top = name.partition(".")[0]
    if top == _PACKAGE:
        return name
    if f"{_PRIVATE}.{top}" in sys.modules or shadowing.reaches_programs_file(top):
        return f"{_PRIVATE}.{name}"
    is_new = top in sys.stdlib_module_names and top not in sys.modules
    # A program that aprof attached to did not ask for these, and a walk must not take them for its own.
    if is_new and top not in unmocked.NAMES and (_parcel or unmocked.is_anything_mocked()):
        return f"{_PRIVATE}.{name}" if PathFinder.find_spec(top, _loaded[_PRIVATE].__path__) else None
    # A dependency that only an import hook can find, as in an editable install, has to be shared.
    is_on_path = top in _DEPENDENCIES and _find(f"{_PRIVATE}.{top}", _loaded[_PRIVATE].__path__)
    return f"{_PRIVATE}.{name}" if is_on_path else None


def _import(
    name: str,
    globals: "Mapping[str, Any] | None" = None,
    locals: object = None,
    fromlist: "Sequence[str] | None" = (),
    level: int = 0,
) -> "Any":
    if level and globals:
        name = _importlib._resolve_name(name, globals["__package__"], level)
    if name == "importlib" and fromlist == ("import_module",):  # rich loads its Unicode tables so
        return type("importlib", (), {"import_module": _import_module})
    put_back = None if _importing_threads else shadowing.set_programs_files_aside()
    _importing_threads.append(get_ident())
    try:
        # C code that imports passes a list, and then looks in `sys.modules` under the plain name.
        own_name = None if type(fromlist) is list else _own_name(name)
        if own_name is None and name in unmocked.NAMES and type(fromlist) is not list:
            if not unmocked.has_stand_in(name):
                _importlib.__import__(name)
            return unmocked.stand_in(name)
        if own_name is None:
            return _importlib.__import__(name, fromlist=fromlist or ())
        module = _load(own_name)
        if not fromlist:  # `import a.b` binds `a`
            return _load(own_name.rsplit(".", name.count("."))[0])
        return _importlib._handle_fromlist(module, fromlist, _load) if hasattr(module, "__path__") else module
    finally:
        _importing_threads.remove(get_ident())
        if put_back:
            put_back()


def _import_module(name: str, package: str | None = None) -> "Any":
    plain = name.lstrip(".")
    return _import(plain, {"__package__": package}, None, ("__name__",), len(name) - len(plain))


_BUILTINS = unmocked.builtins_with(__import__=_import, open=_io.open)
if _parcel:
    _parcel.builtins = _BUILTINS


def _prepare_jit() -> None:
    """Has the JIT compile a loop that has Python's own builtins, before it meets one that has `_BUILTINS`.

    Python 3.14 sets up the JIT's watcher of types only for such a loop. Without the watcher, compiling any
    other loop leaves an exception set, which comes out as a SystemError.
    """
    for _ in range(10_000):  # the JIT waits for 4,096 rounds
        pass


if hasattr(sys, "_jit") and sys._jit.is_enabled():
    _prepare_jit()
