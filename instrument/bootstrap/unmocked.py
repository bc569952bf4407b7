"""Stand-ins for the standard modules that programs mock, so that the profiler never calls a mock.

`mock.patch` replaces a module's attributes. pyfakefs and freezegun also search every loaded module for
references to `os` and `time`. A stand-in is not a module, and has its own attributes, so it escapes both.
isolation.py gives these to the profiler's modules, which must use them as `os.stat`, never as `stat`.
"""

import _imp
import builtins
import sys
from _frozen_importlib import BuiltinImporter

TYPE_CHECKING = False  # importing `typing` here could load a program's module of that name
if TYPE_CHECKING:
    from typing import Any

NAMES = frozenset({
    "_socket", "_thread", "fcntl", "gc", "io", "json", "marshal", "os", "select", "time", "zlib",
})  # fmt: skip
#: Their functions call each other through their globals, so the stand-ins need functions of their own.
_RUN_AGAIN = ("os", "posixpath", "genericpath")


class _StandIn:
    pass


_stand_ins: "dict[str, Any]" = {}


class _CopiesOfBuiltins(list["dict[str, Any]"]):
    """Takes the program's objects out of the profiler's copies of the builtins, at shutdown.

    The core keeps some of the profiler's functions for good, and they keep their builtins. A `print` of the
    program's own among those would keep its globals, and its files would never be closed.
    Python puts the original builtins back before it frees this list, so the copies are then made again.
    """

    originals = vars(builtins)

    def __del__(self) -> None:
        for names in self:
            names.clear()
            names.update(self.originals)


_copies_of_builtins = _CopiesOfBuiltins()


def builtins_with(**replacements: object) -> "dict[str, Any]":
    _copies_of_builtins.append(names := vars(builtins) | replacements)
    return names


class _SysStandIn:
    """Keeps only the constants and C functions of `sys`, since it may outlive the interpreter's shutdown.

    A stream that it kept would never be closed, and what finalizers had printed would be lost.
    """

    def __init__(self) -> None:
        names = vars(sys).items()
        vars(self).update({name: value for name, value in names if type(value) in (str, type(len))})
        self.modules: dict[str, Any] = {}  # `os` enters its `path` here

    def __getattr__(self, name: str) -> "Any":
        return getattr(sys, name)


def _import_for_copy(name: str, *arguments: "Any") -> "Any":
    if name == "sys":
        return _SysStandIn()
    return _run_again(name) if name in _RUN_AGAIN else builtins.__import__(name, *arguments)


def _run_again(name: str) -> "Any":
    if name not in _stand_ins:
        names = vars(_stand_ins.setdefault(name, _StandIn()))
        names.update(__name__=name, __file__=getattr(sys.modules[name], "__file__", ""))
        names["__builtins__"] = builtins_with(__import__=_import_for_copy)
        exec(_imp.get_frozen_object(name), names)
    return _stand_ins[name]


def _original(name: str, shared: "Any") -> "Any":
    """Makes a module's stand-in. It is made afresh where possible, since a mock may be in place already."""
    if name == "os" and sys.platform == "linux" and _imp.is_frozen(name):
        return _run_again(name)
    # gevent patches these. The entry in `sys.modules` may be a mock.
    if name in ("_thread", "select", "time"):
        spec: Any = BuiltinImporter.find_spec(name) or shared.__spec__
        shared = spec.loader.create_module(spec)
        spec.loader.exec_module(shared)
    if name == "json":  # some programs put another library's functions there for good
        spec, shared = shared.__spec__, type(sys)(name)
        shared.__package__ = name
        exec(spec.loader.get_code(name), vars(shared))
    copy = _StandIn()
    vars(copy).update(vars(shared))
    return copy


def stand_in(name: str) -> "Any":
    """Returns the stand-in for one of NAMES. At the first call, the module must have been imported."""
    return _stand_ins.get(name) or _stand_ins.setdefault(name, _original(name, sys.modules[name]))


def has_stand_in(name: str) -> bool:
    return name in _stand_ins


def _is_replaced(shared: "Any", original: "Any") -> bool:
    if type(original) is type(stand_in):
        is_function = type(shared) is type(original)
        return not is_function or shared.__code__.co_filename != original.__code__.co_filename
    is_own_wrapper = type(shared).__module__.startswith("_aprof.")
    return type(original) is type(len) and type(shared) is not type(len) and not is_own_wrapper


def is_anything_mocked() -> bool:
    """Whether a mock is in place. A module that loads now could call it, or keep it for the program."""
    return _is_replaced(builtins.open, len) or any(
        _is_replaced(vars(sys.modules[name]).get(key, original), original)
        for name, copy in list(_stand_ins.items())
        if name in sys.modules
        for key, original in vars(copy).items()
    )
