"""What importing each package keeps, by itself and with the packages that it imports."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..runtime.profile import Place, Row
from ..runtime.profile.rows import CALL_LINK, IMPORT_LINK
from .grouping import has_estimate, sorted_into, sums_by_key, total
from .view import View


class Dependency(NamedTuple):
    package: str
    own_bytes: int
    #: With the packages that were first imported for it.
    total_bytes: int
    #: The module that asked for most of that, or the line in scope that did. None if neither is known.
    importer: str | Place | None
    #: The module that it asked for.
    module: str
    is_own_estimate: bool
    is_total_estimate: bool


def package_in(module: str) -> str:
    return module.partition(".")[0]


def _line_that_began(rows: Iterable[Row]) -> Place | None:
    """Returns the script's line that most of these rows of an outermost import are charged to."""
    lines = sums_by_key((row.place, row.bytes) for row in rows if row.module == "__main__" and row.via)
    return max(lines, key=lines.__getitem__, default=None)


def dependencies(rows: Iterable[Row], view: View) -> list[Dependency]:
    """Takes rows that have been through `select`. Returns the packages, heaviest first."""
    field = "live_bytes" if view.measure == "allocated" else "bytes"
    own, whole, estimated_own, estimated_whole = Counter[str](), Counter[str](), set[str](), set[str]()
    requests = defaultdict[str, Counter[tuple[str | Place | None, str]]](Counter)
    for chain, of_chain in sorted_into(
        (row for row in rows if row.import_chain), lambda r: r.import_chain
    ).items():
        modules, size = (chain or "").split(IMPORT_LINK), total(of_chain, field)
        # Each package, and the first of its modules that was being imported.
        firsts = {
            package_in(name): at
            for at, name in reversed([*enumerate(modules)])
            if not name.endswith(CALL_LINK)
        }
        own[package_in(modules[-1])] += size
        if has_estimate(of_chain, field):
            estimated_own.add(package_in(modules[-1]))
            estimated_whole.update(firsts)
        for package, at in firsts.items():
            importer = modules[at - 1].removesuffix(CALL_LINK) if at else _line_that_began(of_chain)
            whole[package] += size
            requests[package][importer, modules[at]] += size
    found = []
    for package, size in whole.most_common():
        asked = requests[package]
        importer, module = max(asked, key=lambda request: (request[0] is not None, asked[request]))
        marks = package in estimated_own, package in estimated_whole
        found.append(Dependency(package, own[package], size, importer, module, *marks))
    return [dependency for dependency in found if dependency.total_bytes > 0]
