"""Reads the program's source files, as far as they are still what ran."""

import ast
import warnings
from collections.abc import Iterator
from types import CodeType

from ..runtime.profile import Place, Profile, sources


def compiled(tree: ast.Module, file: str) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # the program has had them
        code: CodeType = compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def place_of_statement(node: ast.stmt, function: Place) -> Place:
    """Returns the place of a statement in a function. A compound one has only its first line."""
    is_one_line = node.end_lineno == node.lineno
    end = node.end_col_offset if is_one_line else None
    return Place(*function[:5], node.lineno, node.col_offset, node.lineno, end)


class ProgramSource:
    def __init__(self, profile: Profile, files: set[str]) -> None:
        #: The files of the modules that are in scope.
        self.files = files
        #: The files that advice depended on, and that are gone or have changed.
        self.unreadable: set[str] = set()
        self._profile = profile
        self._texts: dict[str, str | None] = {}
        self._trees: dict[str, ast.Module | None] = {}

    def has(self, place: Place) -> bool:
        """False for generated code, such as a dataclass's `__init__`."""
        return not place.file.startswith("<") or self._profile.source_of(place) is not None

    def text(self, file: str) -> str | None:
        if file not in self._texts:
            lines, known = sources.read_lines(file), self._profile.sources.get(file)
            is_same = lines is not None and (not known or known.checksum == sources.checksum(lines))
            self._texts[file] = "\n".join(lines or ()) if is_same else None
        return self._texts[file]

    def tree(self, file: str) -> ast.Module | None:
        if file not in self._trees:
            self._trees[file], text = None, self.text(file)
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._trees[file] = None if text is None else ast.parse(text, file)
            except (SyntaxError, ValueError, RecursionError):  # as for the syntax of a later Python
                pass
            if not self._trees[file]:
                self.unreadable.add(file)
        return self._trees[file]

    def mentioning(self, *words: str) -> Iterator[tuple[str, ast.Module | None]]:
        """Yields the program's files that have any of the words, or that may have: those get no tree."""
        for file in sorted(self.files):
            text = self.text(file) if file.endswith(".py") or file in self._profile.sources else ""
            if text is None or any(word in text for word in words):
                yield file, self.tree(file)
