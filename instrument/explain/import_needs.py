"""Tells which packages a run imported and did not need by its peak, and what would go with them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import chain, dropwhile, takewhile
from math import inf
from typing import NamedTuple

from ..analysis.dependencies import package_in
from ..analysis.grouping import sorted_into, sums_by_key, total
from ..runtime.profile import Place, Row
from ..runtime.profile.rows import CALL_LINK, IMPORT_LINK
from .case import Case
from .import_graph import Import, ImportGraph, Module, imports_in, modules_of
from .import_uses import (
    Use,
    bound_names,
    is_mentioned,
    is_passed_on,
    is_wanted_for_itself,
    statements_for,
    uses_of,
)


class Importer(NamedTuple):
    module: Module
    statement: Import
    uses: Sequence[Use]


class Unused(NamedTuple):
    package: str
    importers: Sequence[Importer]
    #: When it was first used, which is after the peak, or infinity.
    used_at: float


def chain_of(row: Row) -> tuple[str, ...]:
    return tuple(link.removesuffix(CALL_LINK) for link in (row.import_chain or "").split(IMPORT_LINK))


class Imports:
    """What the imports of one run keep, who asked for them, and what shows that they were used."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.chains = sorted_into((row for row in case.profile.rows if row.import_chain), chain_of)
        self.sizes = sums_by_key(
            (package, total(rows, "peak_resident"))
            for modules, rows in self.chains.items()
            for package in set(map(package_in, modules))
        )
        files = (place.file for rows in self.chains.values() for row in rows for place in row.callees)
        self._graph = ImportGraph(files, {name for name in self.sizes if case.library_of(name)})

    @cached_property
    def program(self) -> list[Module] | None:
        """None if a part of the source is gone, since that may have used any package."""
        source = self._case.source
        names = {row.file: row.module for row in self._case.profile.rows}
        trees = [(file, tree) for file, tree in source.mentioning("import")]
        modules = [Module(names.get(file, ""), file, tree) for file, tree in trees if tree]
        return modules if len(modules) == len(trees) else None

    @cached_property
    def _first_steps(self) -> dict[tuple[Place, str | None], int]:
        timed = sorted(
            (row for row in self._case.profile.rows if row.timeline), key=lambda r: -r.timeline[0][0]
        )
        return {(row.place, row.via): row.timeline[0][0] for row in timed}

    def began(self, row: Row) -> int:
        """Returns the earliest time of a row, or 0. One with callers may have its timeline in another."""
        return row.timeline[0][0] if row.timeline else self._first_steps.get((row.place, row.via), 0)

    @cached_property
    def _lines_run(self) -> dict[str, dict[int, float]]:
        """When each line of each file is first known to have run."""
        lines = defaultdict[str, dict[int, float]](dict)
        for row in self._case.profile.rows:
            for place in (row.place, *row.stack, *row.callees):
                known = lines[place.file]
                known[place.line] = min(known.get(place.line, inf), self.began(row))
        return lines

    def first_traces(self, without: Collection[str] = ()) -> dict[str, float]:
        """Returns when each package's code first ran, or an object of its was made, for another's sake."""
        traces: dict[str, float] = {}
        for row in self._case.profile.rows:
            importing = set(map(package_in, chain_of(row)))
            if importing.isdisjoint(without):
                names = (row.via, row.package, row.type, *(place.module for place in row.callees))
                for package in {package_in(name) for name in names if name} - importing:
                    traces[package] = min(traces.get(package, inf), self.began(row))
        return traces

    def _needed(self, without: Collection[str]) -> set[str]:
        """Returns the modules that would be loaded all the same, without these packages."""
        asked = [n for m in self.program or () for s in imports_in(m.tree, True) for n in modules_of(s, m)]
        asked += (name for name, at in self.first_traces(without).items() if self._is_before_peak(at))
        for modules in self.chains:
            asked += takewhile(lambda name: package_in(name) not in without, modules)
        return self._graph.loaded_by(asked, without)

    def saved_rows(self, packages: Collection[str]) -> list[Row]:
        """Returns the rows of the imports that only these packages lead to."""
        needed, saved = self._needed(packages), list[Row]()
        for modules, rows in self.chains.items():
            below = list(dropwhile(lambda name: package_in(name) not in packages, modules))
            saved += rows if below and needed.isdisjoint(below) else ()
        return saved

    def _time_of(self, use: Use, module: Module) -> float:
        """Returns the earliest time at which a use can have run."""
        is_programs, function = module in (self.program or ()), use.function
        if use.lines is None or not (function or is_programs):
            return 0
        if not use.is_seen:
            if not function or not is_programs or function.decorator_list or function.name.startswith("__"):
                return 0
            if is_mentioned(function.name, self.program or ()):
                return 0
        lines = self._lines_run[module.file]
        return min((lines[line] for line in use.lines if line in lines), default=inf)

    def _is_before_peak(self, time_ns: float) -> bool:
        course = self._case.course
        if time_ns == inf:
            return False
        # A module that workers import for themselves is no longer shared.
        if self._case.profile.processes > 1:
            return True
        top = max(range(1, len(course.demand)), key=course.demand.__getitem__, default=0)
        return not top or not time_ns or course.moment_of(int(time_ns)) <= top

    def _use_by(self, modules: Iterable[Module], package: str, libraries: Collection[str] = ()) -> Unused:
        """Takes the modules that may import the package, and the names of libraries that may import those."""
        importers, used_at = [], inf
        for module in (module for module in modules if statements_for(module, package, True)):
            uses, statements = uses_of(module, package), statements_for(module, package)
            used_at = min((used_at, *(self._time_of(use, module) for use in uses)))
            names = {name for one in statements for name in bound_names(one, package)}
            others = chain(self.program or (), self._graph.mentioning(module.name.split(".")[-1], libraries))
            is_wanted = any(is_wanted_for_itself(module, one) for one in statements)
            if not used_at or is_wanted or (statements and is_passed_on(module, names, others)):
                return Unused(package, (), 0)
            importers += [Importer(module, one, uses) for one in statements]
        return Unused(package, importers, used_at)

    def _is_loaded_only_by(
        self, importers: Sequence[Importer], package: str, without: Collection[str]
    ) -> bool:
        """False if it was asked for in a way that the source does not show, as by `import_module`."""
        known = {package_in(one.module.name) for one in importers}
        known |= {""} if any(one.module in (self.program or ()) for one in importers) else set()
        for packages in (["", *map(package_in, modules)] for modules in self.chains):
            above = packages[: packages.index(package)] if package in packages else []
            if above and above[-1] not in known and set(without).isdisjoint(above):
                return False
        return True

    def unused(self, package: str, without: Collection[str]) -> Unused | None:
        """Takes the packages that are known to be unused, whose own uses of this one do not count."""
        traced_at = self.first_traces(without).get(package, inf)
        if self._is_before_peak(traced_at) or not self.program:
            return None
        own = self._use_by(self.program, package)
        if self._is_before_peak(own.used_at):
            return None
        libraries = self._needed({package, *without})
        theirs = self._use_by(self._graph.mentioning(package, libraries), package, libraries)
        importers, used_at = [*theirs.importers, *own.importers], min(traced_at, own.used_at, theirs.used_at)
        is_known = importers and self._is_loaded_only_by(importers, package, without)
        return Unused(package, importers, used_at) if is_known and not self._is_before_peak(used_at) else None
