"""`import`: a package whose import is a large share, and that nothing has used by the time of the peak."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from math import inf

from ...analysis.dependencies import package_in
from ...analysis.grouping import sums_by_key, total
from ...reports.formatting import location, size_text
from ...runtime.profile import Place, Row
from ..case import Case, room_of
from ..course import Curve
from ..import_needs import Importer, Imports, Unused, chain_of
from ..program_source import place_of_statement
from ..proposal import Checked, Outcome, Proposal
from ..wording import and_listed, inside

#: An import is a large share from this size and this share of the footprint.
_LEAST_BYTES, _LEAST_SHARE = 3_000_000, 0.05


def _size_of(case: Case, rows: Sequence[Row]) -> float:
    """Returns the memory that these rows took at the peak, with as much rounding as imports have."""
    held = [holder for holder in case.holders if holder.origin and holder.origin.importing]
    whole = total(held, "bytes") - total(held, "untouched")
    return total(rows, "peak_resident") * (room_of(held) / whole if whole else 1)


def _gain(case: Case, size: float, imported_at: int, used_at: float) -> Curve:
    course = case.course
    first = course.moment_of(imported_at) if imported_at else 1
    last = len(course.demand) if used_at == inf else course.moment_of(int(used_at))
    return [size * (not moment or first <= moment < last) for moment in range(len(course.demand))]


def _is_own(case: Case, unused: Unused) -> bool:
    return all(one.module.file in case.source.files for one in unused.importers)


def _written(one: Importer, package: str) -> str:
    """Returns the statement, with only what it takes from the package."""
    if isinstance(one.statement, ast.ImportFrom):
        return ast.unparse(one.statement)
    return ast.unparse(ast.Import([a for a in one.statement.names if package_in(a.name) == package]))


def _change(case: Case, unused: Unused) -> str:
    first = unused.importers[0]
    statement, others = f"`{_written(first, unused.package)}`", unused.importers[1:]
    names = {one.module.name or one.module.file for one in others} - {first.module.name}
    likewise = f", and likewise in {and_listed(sorted(names))}" if names else ", and the like" * bool(others)
    if not _is_own(case, unused):
        library = package_in(first.module.name)
        return inside(library, f"Move {statement} to where it is used{likewise}.", meanwhile="")
    uses = (use for use in first.uses if use.is_first)
    places = [f"line {use.line}" + (f" in {use.function.name}()" if use.function else "") for use in uses]
    if not places:
        return f"Drop {statement}{likewise}, unless importing it is all that you want of it."
    return f"Move {statement} down to where it is used, before {and_listed(places)}{likewise}."


def _programs_line(case: Case, rows: Sequence[Row]) -> Place | None:
    places = sums_by_key((row.place, row.peak_resident) for row in rows if case.is_programs(row.place))
    return max(places, key=places.__getitem__, default=None)


def _proposal(case: Case, imports: Imports, group: Sequence[Unused], rows: Sequence[Row]) -> Proposal:
    packages, first = [one.package for one in group], group[0].importers[0]
    size, used_at = _size_of(case, rows), min(one.used_at for one in group)
    evidence = f"Importing {and_listed(packages)} keeps {size_text(size)}"
    parts = sums_by_key((package_in(chain_of(row)[-1]), row.peak_resident) for row in rows)
    large = [name for name, part in parts.most_common() if name not in packages and 10 * part > parts.total()]
    evidence += f" with {and_listed(large)}" if large else ""
    evidence += ", and no use of that was seen" + (" by the peak." if used_at < inf else " in this run.")
    place: Place | None
    if _is_own(case, group[0]):
        place = place_of_statement(
            first.statement, Place("<module>", first.module.name, first.module.file, 1)
        )
    else:
        evidence += f" {first.module.name} imports it."
        place = _programs_line(case, rows)
    chains = {row.import_chain for row in rows}
    holders = [holder for holder in case.holders if holder.origin and holder.origin.import_chain in chains]
    return Proposal(
        subject=", ".join(sorted(packages)),
        path=(packages[0],),
        place=place,
        evidence=evidence,
        change=" ".join(_change(case, one) for one in group),
        gain=_gain(case, size, min(map(imports.began, rows)), used_at),
        estimated=10 * total([row for row in rows if row.estimated], "peak_resident") > parts.total(),
        holders=holders,
        frees=[(package,) for package in packages],
    )


def _in_use(case: Case, imports: Imports, unused: Collection[str], least: float) -> Iterator[Checked]:
    """Names the large packages that the program itself imports and was seen to use. They get no saving."""
    by_package = defaultdict[str, list[Row]](list)
    for modules, rows in imports.chains.items():
        # A server may import the program, whose data is then none of the server's.
        after_own = list(takewhile(bool, map(case.library_of, reversed(modules))))
        by_package[after_own[-1] if after_own else ""] += rows
    sizes = sums_by_key((package, total(rows, "peak_resident")) for package, rows in by_package.items())
    named, traces = [], imports.first_traces()
    for package, size in sizes.most_common():
        if size >= least and package in traces and package not in unused:
            place = _programs_line(case, by_package[package])
            named.append(f"{package} ({size_text(size)}{f', {location(place)}' if place else ''})")
    if named:
        yield Checked(f"The program uses its large import{'s' * (len(named) > 1)}, {and_listed(named)}.")


def find(case: Case) -> Iterator[Outcome]:
    imports, least = Imports(case), max(_LEAST_BYTES, _LEAST_SHARE * case.footprint)
    own: dict[str, Unused] = {}
    in_libraries = []
    # A package is larger than those that it imports, so it is judged before them.
    for package, size in imports.sizes.most_common():
        if size >= least and case.library_of(package) and (one := imports.unused(package, own)):
            if _is_own(case, one):
                own[package] = one
            else:
                in_libraries.append(one)
    # Packages often share their own imports, which go only if they all do. So they make one finding.
    group = list(own.values()) or in_libraries[:1]
    rows = imports.saved_rows({one.package for one in group}) if group else []
    if rows and _size_of(case, rows) >= least:
        yield _proposal(case, imports, group, rows)
    yield from _in_use(case, imports, own, least)
