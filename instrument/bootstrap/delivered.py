"""Loads aprof from the parcel that attach/ wrote into this process, and has it listen.

It runs before anything else of aprof is there, so it imports little but what is built into Python.
"""

import _frozen_importlib
import _imp
import marshal
import posix
import sys
import zlib
from _frozen_importlib_external import ExtensionFileLoader

TYPE_CHECKING = False  # importing `typing` here could load a program's module of that name
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    #: A module's file and its place in the mailbox. The core also has what tells its file from any other.
    Modules = dict[str, tuple[str, int, int]]
    Core = tuple[str, tuple[int, int, int], int, int]

#: First words of a reply.
NO_CORE, TOO_OLD, HIDDEN = "no-core", "too-old", "hidden"
_importlib: "Any" = _frozen_importlib
_PACKAGE, _CORE = "_aprof", "_aprof.runtime._core"
_ISOLATION = f"{_PACKAGE}.bootstrap.isolation"
#: In the order in which they need each other. isolation.py loads all the rest.
_FIRST = ("", ".bootstrap", ".bootstrap.unmocked", ".bootstrap.shadowing", ".bootstrap.isolation")


def _file_in_memory() -> int:
    if hasattr(posix, "memfd_create"):
        return posix.memfd_create("aprof-core")
    # A Python that was built for an old C library, as conda's is, lacks that function.
    calls: Any = __import__("_ctypes")
    create = calls.dlsym(calls.dlopen(None), "memfd_create")
    if (descriptor := int(calls.call_function(create, (b"aprof-core", 1)))) < 0:  # MFD_CLOEXEC
        raise OSError("it may not call memfd_create")
    return descriptor


class ParcelLoader:
    """Finds and loads the modules in the parcel. isolation.py asks it first, as the loader of `_aprof`."""

    def __init__(self, mailbox: memoryview, modules: "Modules", core: "Core") -> None:
        self._mailbox, self._modules, self._core = mailbox, modules, core
        #: The builtins that modules run with, once isolation.py has made them.
        self.builtins: dict[str, Any] | None = None

    def find_spec(self, name: str) -> "ModuleSpec | None":
        if name != _CORE and name not in self._modules:
            return None
        path = self._core[0] if name == _CORE else self._modules[name][0]
        spec: ModuleSpec = _importlib.ModuleSpec(name, self, origin=path)
        spec.has_location = True
        if path.endswith("/__init__.py"):
            spec.submodule_search_locations = [path.removesuffix("/__init__.py")]
        return spec

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        return self._create_core() if spec.name == _CORE else None

    def _create_core(self) -> "ModuleType":
        """Loads the core from its file if this process can read that very one, and otherwise from memory."""
        path, identity, start, end = self._core

        def create(origin: str) -> "ModuleType":
            spec = _importlib.ModuleSpec(_CORE, ExtensionFileLoader(_CORE, origin), origin=origin)
            return _imp.create_dynamic(spec)

        if posix.access(path, posix.R_OK, effective_ids=True):
            status = posix.stat(path)
            if (status.st_ino, status.st_size, status.st_mtime_ns) == identity:
                return create(path)
        descriptor = _file_in_memory()
        try:
            posix.write(descriptor, self._mailbox[start:end])
            # The dynamic linker knows a library by its path for good, so this is one that no program writes.
            return create(f"/proc/self/{'./' * (id(self) // 16 % 200 + 1)}fd/{descriptor}")
        finally:
            posix.close(descriptor)

    def exec_module(self, module: "ModuleType") -> None:
        if module.__name__ == _CORE:
            _imp.exec_dynamic(module)
            return
        path, start, end = self._modules[module.__name__]
        code = marshal.loads(zlib.decompress(self._mailbox[start:end]))
        if self.builtins:
            vars(module)["__builtins__"] = self.builtins
        exec(compile(code, path, "exec", dont_inherit=True) if type(code) is bytes else code, vars(module))


def _take_out() -> "dict[str, ModuleType]":
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE}


def _load_parcel(loader: ParcelLoader) -> None:
    for name in (_PACKAGE + name for name in _FIRST):
        module = _importlib._load_unlocked(loader.find_spec(name))
        if name != _PACKAGE:
            parent, _, child = name.rpartition(".")
            setattr(sys.modules[parent], child, module)


def _why_unfit(load: "Callable[[], object]") -> str | None:
    """Loads an aprof as far as its core. One that does not fit this Python is dropped, for another to try."""
    before = _take_out()  # Python and pytest may have loaded the start of an installed one
    problem: str | None = ""
    try:
        load()
        core = sys.modules[_ISOLATION].load("runtime._core")
        problem = None if core.LAYOUT_IS_KNOWN else f"it was built for {core.BUILT_FOR}"
    except (ImportError, OSError) as error:
        problem = str(error)
    finally:
        if problem is not None:
            _take_out()
            sys.modules.update(before)
    return problem


def receive(
    mailbox: memoryview, modules: "Modules", core: "Core | None", reply: "Callable[[str], None]"
) -> "Callable[[], object]":
    """Uses the aprof that the program has loaded, or else the parcel's, or else one that is installed.

    Returns what a fork or an exit must call if it had to wait for this.
    """
    is_new = False
    with _importlib._ModuleLockManager(_ISOLATION):  # the program, or another client, may be loading it too
        if _ISOLATION not in sys.modules:
            problem = _why_unfit(lambda: _load_parcel(ParcelLoader(mailbox, modules, core))) if core else ""
            is_new = problem is None
            if not is_new and _why_unfit(lambda: __import__(_ISOLATION)) is not None:
                reply(f"{NO_CORE} {problem}")
                return int
    load = sys.modules[_ISOLATION].load
    if is_new and (hidden := load("bootstrap.shadowing").hidden_beyond_remedy()):
        _take_out()
        reply(f"{HIDDEN} {hidden[0]}")
        return int
    try:
        attached = load("runtime._core").uninterrupted(load)("launch.attached")
    except ModuleNotFoundError as error:
        if error.name != f"{_PACKAGE}.launch.attached":
            raise
        reply(TOO_OLD)
        return int
    catch_up: Callable[[], object] = attached.listen(core[-1] if core else 0, reply)
    return catch_up
