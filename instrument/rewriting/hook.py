"""The import hook. It lets the other finders find a module, and then swaps in its own loader."""

import sys
from _thread import get_ident
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType

from ..bootstrap import isolation
from ..runtime._core import unprofiled
from ..runtime.counting import scope
from ..runtime.system.errors import hide_own_frames
from . import cache


class InstrumentingLoader(SourceFileLoader):
    """A subclass, so that resources, `pkgutil` and whatever else tests a loader's type keep working."""

    @unprofiled
    def get_code(self, fullname: str | None) -> CodeType:
        try:
            return cache.instrumented_code(self.get_data(self.path), self.path)
        except BaseException as error:  # a SyntaxError, say
            hide_own_frames(error)
            raise


class Finder:
    def __init__(self) -> None:
        self._searching: set[tuple[int, str]] = set()

    @unprofiled
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        search = get_ident(), name  # another hook may delegate to the rest of sys.meta_path, as this does
        if search in self._searching or isolation.is_importing_for_profiler():
            return None
        self._searching.add(search)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else ():
                if not hasattr(finder, "find_spec"):
                    return None  # it uses the old protocol, which only the import system speaks
                if spec := finder.find_spec(name, path, target):
                    if type(spec.loader) is SourceFileLoader and scope.contains(name, spec.origin):
                        spec.loader = InstrumentingLoader(spec.loader.name, spec.loader.path)
                    return spec
            return None
        except BaseException as error:
            hide_own_frames(error)
            raise
        finally:
            self._searching.discard(search)


finder = Finder()
