"""Finds from source files, and with no import, which modules another's import loads."""

import ast
import os
import sys
import warnings
from collections.abc import Container, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ..analysis.dependencies import package_in
from ..runtime.profile import sources

Import = ast.Import | ast.ImportFrom
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Module(NamedTuple):
    name: str
    file: str
    tree: ast.Module


def is_type_checking(node: ast.AST) -> bool:
    test = node.test if isinstance(node, ast.If) else None
    return "TYPE_CHECKING" in (getattr(test, "id", ""), getattr(test, "attr", ""))


def imports_in(node: ast.AST, with_functions: bool = False) -> Iterator[Import]:
    """Yields the statements that run when a module is imported, or also those of its functions."""
    for child in getattr(node, "orelse", ()) if is_type_checking(node) else ast.iter_child_nodes(node):
        if isinstance(child, Import):
            yield child
        elif not isinstance(child, ast.expr) and (with_functions or not isinstance(child, FUNCTIONS)):
            yield from imports_in(child, with_functions)


def modules_of(statement: Import, importer: Module) -> list[str]:
    """Returns the names that a statement asks for. One after `from` may turn out to be no module."""
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    parts = importer.name.split(".") + ["__init__"] * importer.file.endswith("__init__.py")
    base = [*(parts[: -statement.level] if statement.level else ()), *filter(None, [statement.module])]
    return [".".join([*base, alias.name]) for alias in statement.names] if base else []


class ImportGraph:
    def __init__(self, files: Iterable[str], loaded: Container[str]) -> None:
        """Takes files of libraries that ran, which show where to look, and the packages worth reading."""
        folders = (
            file[: found.end()] for file in sorted(set(files)) if (found := sources.INSTALLED.search(file))
        )
        roots = [root for folder in folders for root in (os.path.join(folder, "site-packages"), folder)]
        self._roots = list(filter(os.path.isdir, dict.fromkeys([*roots, *sys.path])))
        self._loaded = loaded
        # Only names are kept, since the trees of a large package take hundreds of megabytes.
        self._imported_by = cache(self._read_imports)

    def _read(self, name: str, word: str) -> Module | None:
        """Returns a module, if its source can be read and has the word."""
        stems = (os.path.join(root, *name.split(".")) for root in self._roots)
        files = (stem + ending for stem in stems for ending in (f"{os.sep}__init__.py", ".py"))
        if package_in(name) not in self._loaded or not (file := next(filter(os.path.isfile, files), None)):
            return None
        text = "\n".join(sources.read_lines(file) or ())
        try:
            with warnings.catch_warnings(action="ignore"):
                return Module(name, file, ast.parse(text)) if word in text else None
        except (SyntaxError, ValueError, RecursionError):
            return None

    def _read_imports(self, name: str) -> list[str]:
        module = self._read(name, "import")
        return [one for node in imports_in(module.tree) for one in modules_of(node, module)] if module else []

    def mentioning(self, word: str, names: Iterable[str]) -> Iterator[Module]:
        return filter(None, (self._read(name, word) for name in sorted(names)))

    def loaded_by(self, names: Iterable[str], without: Container[str]) -> set[str]:
        """Returns these modules, with all that they import as they load, but none of the given packages."""
        found, waiting = set[str](), list(names)
        while waiting:
            name = waiting.pop()
            if name and name not in found and package_in(name) not in without:
                found.add(name)
                waiting += name.rpartition(".")[0], *self._imported_by(name)
        return found
