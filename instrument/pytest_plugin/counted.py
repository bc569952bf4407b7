"""Which of the rows that were allocated while a test ran are the test's."""

import linecache
import re
import sys
from collections.abc import Iterable
from functools import cache

from ..analysis.grouping import grouped
from ..analysis.names import type_name
from ..reports.fitting import cut
from ..reports.formatting import location, printable
from ..runtime.counting import scope
from ..runtime.profile.kinds import ALLOCATED
from ..runtime.profile.profile import Profile
from ..runtime.profile.rows import Place, Row

RUNNER = frozenset(("_pytest", "pluggy", "pytest_subtests", "pytest_asyncio", "xdist", "execnet"))
#: These make data for their caller, the same each time. What the rest of the standard library allocates goes
#: by its caches, the environment, signal handlers, the clock or chance.
_STEADY_LIBRARY = {
    "ast", "base64", "bisect", "collections", "copy", "csv", "dataclasses", "datetime", "decimal", "difflib",
    "fractions", "functools", "heapq", "html", "json", "operator", "pickle", "pprint", "re", "statistics",
    "string", "textwrap", "xml",
}  # fmt: skip
_UNSTEADY_LIBRARY = sys.stdlib_module_names - _STEADY_LIBRARY
_USES_ATTRIBUTES = re.compile(r"__dict__|\b(vars|setattr)\(")
_MANAGED_DICT = 1 << 4  # Py_TPFLAGS_MANAGED_DICT
_has_attribute_storage: dict[str, bool] = {}


@cache
def is_in_scope(module: str, file: str = "") -> bool:
    """Whether a module is the program's own. `file` serves if it is not loaded."""
    return module != "__main__" and scope.contains(module, getattr(sys.modules.get(module), "__file__", file))


def has_caller_in_scope(row: Row) -> bool:
    """The others are pytest's, or an event loop's. Ask first while the block's scope is in force."""
    return is_in_scope(row.module, row.file) or (row.kind == "native" and not row.file)


def is_runners(row: Row) -> bool:
    """Whether pytest made it when the test called pytest, as for a subtest."""
    return row.via in RUNNER or row.package in RUNNER


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def instance_size_varies(name: str) -> bool:
    """The first 30 or so instances of a class get spare room for attributes, less each time."""
    if name not in _has_attribute_storage and "." in name:
        kinds = [object]
        for kind in kinds:
            kinds += (subclass for subclass in type.__subclasses__(kind) if subclass.__base__ is kind)
        _has_attribute_storage.update((name_of(kind), bool(kind.__flags__ & _MANAGED_DICT)) for kind in kinds)
    return _has_attribute_storage.setdefault(name, "." in name)


def _may_be_room_for_attribute(row: Row) -> bool:
    """When an instance gets a dict, and how large, goes by the instances that came before."""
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
    is_integer = row.type == "int"
    # Python 3.11 makes the exception that closes a generator only if a coverage tool is to see it.
    return (
        is_integer
        or row.type == "GeneratorExit"
        or not _UNSTEADY_LIBRARY.isdisjoint((row.via, row.package))
        or _may_be_room_for_attribute(row)
    )


def expression_of(place: Place) -> str:
    return cut(Profile((Row(place),)).with_sources().expression(place), 60)


def top_allocators(rows: Iterable[Row], sort: str = "bytes") -> list[str]:
    return [
        printable(
            f"{group.weight:>12,} bytes {group.total('count'):>9,} x {kind}  {place.function}  "
            f"{location(place)}  {expression_of(place)}"
        )
        for group in grouped(rows, lambda row: (row.place, type_name(row)), ALLOCATED, sort)[:5]
        for place, kind in [group.key]
    ]
