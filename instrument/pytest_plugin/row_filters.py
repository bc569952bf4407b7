"""Which of the rows that were allocated while a test ran are the test's, and which of those are noise."""

import linecache
import re
import sys
from functools import cache

from ..runtime.counting import scope
from ..runtime.profile import Row

PYTEST_PACKAGES = frozenset(("_pytest", "pluggy", "pytest_subtests", "pytest_asyncio", "xdist", "execnet"))
#: These make data for their caller, the same each time. What the rest of the standard library allocates goes
#: by its caches, the environment, signal handlers, the clock or chance.
_REPEATABLE_LIBRARY = {
    "ast", "base64", "bisect", "collections", "copy", "csv", "dataclasses", "datetime", "decimal", "difflib",
    "fractions", "functools", "heapq", "html", "json", "operator", "pickle", "pprint", "re", "statistics",
    "string", "textwrap", "xml",
}  # fmt: skip
_NOISY_LIBRARY = sys.stdlib_module_names - _REPEATABLE_LIBRARY
_USES_ATTRIBUTES = re.compile(r"__dict__|\b(vars|setattr)\(")
_MANAGED_DICT = 1 << 4  # Py_TPFLAGS_MANAGED_DICT
_has_attribute_storage: dict[str, bool] = {}


@cache
def is_in_scope(module: str, file: str = "") -> bool:
    """Whether a module is the program's own. `file` serves if it is not loaded."""
    return module != "__main__" and scope.contains(module, getattr(sys.modules.get(module), "__file__", file))


def has_caller_in_scope(row: Row) -> bool:
    """Whether the program's code made it, and not pytest or an event loop.

    The answer is cached, so it must first be asked for while --aprof-include is part of the scope.
    """
    return is_in_scope(row.module, row.file) or (row.kind == "native" and not row.file)


def is_made_by_pytest(row: Row) -> bool:
    """Whether pytest made it when the test called pytest, as for a subtest."""
    return row.via in PYTEST_PACKAGES or row.package in PYTEST_PACKAGES


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def all_classes() -> list[type[object]]:
    kinds: list[type[object]] = [object]
    for kind in kinds:
        kinds += (subclass for subclass in type.__subclasses__(kind) if subclass.__base__ is kind)
    return kinds


def instance_size_varies(name: str) -> bool:
    """Whether a type's instances differ in size: the first 30 or so get spare room for attributes."""
    if name not in _has_attribute_storage and "." in name:
        for kind in all_classes():
            _has_attribute_storage[name_of(kind)] = bool(kind.__flags__ & _MANAGED_DICT)
    return _has_attribute_storage.setdefault(name, "." in name)


def _may_be_room_for_attribute(row: Row) -> bool:
    """Whether it may be an instance's dict, whose existence and size depend on earlier instances."""
    if row.type not in ("dict", "<buffer>"):
        return False
    if row.via:
        return row.package in ("copy", "functools")  # which copy attributes
    return row.opcode in ("STORE_ATTR", "LOAD_ATTR") or (
        row.opcode.startswith("CALL") and bool(_USES_ATTRIBUTES.search(linecache.getline(row.file, row.line)))
    )


def is_noise(row: Row) -> bool:
    """Whether it may differ between two runs of the same code."""
    # Whether an integer is made at all, and its size, go by its value, as from hash() or id().
    # Python 3.11 makes the exception that closes a generator only if a coverage tool is to see it.
    if row.type in ("int", "GeneratorExit"):
        return True
    return not _NOISY_LIBRARY.isdisjoint((row.via, row.package)) or _may_be_room_for_attribute(row)
