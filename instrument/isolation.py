"""Keeps the profiler's imports and the program's apart.

A program may have its own `runtime.py`, `click.py` or `json.py`. Inside `own_imports()` those names
mean the profiler's dependencies; outside it they mean whatever they would without the profiler.
Every import that the profiler makes after the program has started must be inside that block.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import PathFinder
from _thread import RLock, get_ident

TYPE_CHECKING = False  # importing `typing` here could load a program's module of that name
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import ModuleType

_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_DEPENDENCIES = frozenset({"runtime", "bytecode", "click", "rich"})
# getattr, because an old Python must get as far as its refusal.
_NEEDED = _DEPENDENCIES | getattr(sys, "stdlib_module_names", frozenset())

_lock = RLock()
_set_aside: dict[str, ModuleType] = {}  # the profiler's modules, while the program runs
_imported: set[str] = set()


def _is_library(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY + os.sep) or "site-packages" in path or "dist-packages" in path


def _own_spec(name: str) -> ModuleSpec | None:
    path = [_ROOT] if name == "runtime" else [entry for entry in sys.path if _is_library(f"{entry}{os.sep}")]
    return PathFinder.find_spec(name, path)


def _file_of(name: str) -> str | None:
    module = sys.modules.get(name)
    return vars(module).get("__file__") if type(module) is type(sys) else None


def _is_programs(name: str) -> bool:
    """Whether the loaded module of this name is not the one that the profiler needs."""
    file = _file_of(name)
    if not file or (name != "runtime" and _is_library(file)):
        return False
    own = _own_spec(name)
    return own is not None and own.origin != file


def _is_shadowed(name: str) -> bool:
    """Whether the program, importing this name, would get another module than the loaded one."""
    file = _file_of(name)
    frozen = getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None) == "frozen"
    found = PathFinder.find_spec(name) if file and not frozen else None
    return found is not None and found.origin not in (None, file)


def _take(packages: Iterable[str]) -> dict[str, ModuleType]:
    wanted = set(packages)
    names = [name for name in list(sys.modules) if name.partition(".")[0] in wanted] if wanted else []
    return {name: sys.modules.pop(name) for name in names}


class _OwnFinder:
    """First on sys.meta_path during the block. It serves the thread that is inside, and no other."""

    thread: int | None = None

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if get_ident() != cls.thread or name not in _NEEDED or name in sys.builtin_module_names:
            return None
        return _own_spec(name)


def is_importing_for_profiler() -> bool:
    return _OwnFinder.thread == get_ident()


class own_imports:
    def __enter__(self) -> None:
        _lock.acquire()
        self._outermost = _OwnFinder.thread is None
        if not self._outermost:
            return
        ours = {name.partition(".")[0] for name in _set_aside}
        self._programs = _take(
            name for name in _NEEDED & sys.modules.keys() if name in ours or _is_programs(name)
        )
        self._hidden = ours | {name.partition(".")[0] for name in self._programs}
        self._before = set(sys.modules)
        sys.modules.update(_set_aside)
        _OwnFinder.thread = get_ident()
        sys.meta_path = [_OwnFinder, *sys.meta_path]  # a new list: another thread may be reading the old

    def __exit__(self, *exception: object) -> None:
        try:
            if self._outermost:
                sys.meta_path = [finder for finder in sys.meta_path if finder is not _OwnFinder]
                _OwnFinder.thread = None
                new = (sys.modules.keys() - self._before) & _NEEDED
                _imported.update(new)
                # The third-party ones go regardless: a program that uses them should load its own copy.
                private = {name for name in new if name in _DEPENDENCIES - {"runtime"} or _is_shadowed(name)}
                _set_aside.update(_take(self._hidden | private))
                sys.modules.update(self._programs)
        finally:
            _lock.release()


def make_way_for_program() -> None:
    """For the launcher, once sys.path is the program's."""
    _set_aside.update(_take(name for name in _imported if name == "runtime" or _is_shadowed(name)))


def _reset_after_fork() -> None:
    global _lock
    if _OwnFinder.thread != get_ident():  # another thread may have been inside
        _lock, _OwnFinder.thread = RLock(), None


os.register_at_fork(after_in_child=_reset_after_fork)
