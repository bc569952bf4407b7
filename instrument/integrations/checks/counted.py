"""Which of the rows that were allocated while a test ran are the test's."""

import sys
from collections.abc import Iterable
from functools import cache

from ...reports.fitting import cut
from ...runtime.counting import scope
from ...runtime.model.grouping import grouped
from ...runtime.model.kinds import ALLOCATED
from ...runtime.model.naming import location, printable, type_name
from ...runtime.model.profile import Profile
from ...runtime.model.rows import Place, Row

_RUNNER = frozenset(("_pytest", "pluggy", "pytest_subtests", "pytest_asyncio", "xdist", "execnet"))
#: What these allocate depends on what their caches hold, and so on which tests ran before.
_CACHES = frozenset(("abc", "encodings", "importlib", "linecache", "re", "typing", "warnings"))


@cache
def _is_in_scope(module: str, file: str) -> bool:
    return module != "__main__" and scope.contains(module, getattr(sys.modules.get(module), "__file__", file))


def has_caller_in_scope(row: Row) -> bool:
    """The others are pytest's, or an event loop's. Ask first while the block's scope is in force."""
    return _is_in_scope(row.module, row.file) or (row.kind == "native" and not row.file)


def is_runners(row: Row) -> bool:
    """Whether pytest made it when the test called pytest, as for a subtest."""
    return row.via in _RUNNER or row.package in _RUNNER


def is_noise(row: Row) -> bool:
    return (row.via in _CACHES or row.package in _CACHES) and row.type != "re.Match"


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
