"""A scope as the user gives it: package names and paths to take in or leave out."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

from ..system.errors import OptionError

Patterns = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def is_path(pattern: str) -> bool:
    return os.sep in pattern or pattern.endswith(".py") or pattern in (".", "..")


def is_unmatched(pattern: str) -> bool:
    """Whether it names nothing that exists or that this process has imported."""
    if is_path(pattern):
        return not os.path.exists(pattern)
    main_spec = getattr(sys.modules.get("__main__"), "__spec__", None)  # `-m` runs a module under this name
    is_imported = pattern in sys.modules or pattern == getattr(main_spec, "name", None)
    return not is_imported and not os.path.isdir(pattern)


def patterns(given: Patterns) -> tuple[str, ...]:
    """Checks what the user gave. Paths are made absolute, so that a later chdir cannot change them."""
    items = [given] if isinstance(given, str | os.PathLike) else list(given or ())
    if not all(isinstance(item, str | os.PathLike) and os.fspath(item) for item in items):
        raise OptionError(
            f"include and exclude take package names or paths, such as ['shop'], not {given!r}."
        )
    return tuple(
        item if isinstance(item, str) and not is_path(item) else os.path.abspath(os.path.expanduser(item))
        for item in items
    )


class Scope(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    everything: bool = False

    def widened(self, other: "Scope") -> "Scope":
        include = tuple(dict.fromkeys(self.include + other.include))
        exclude = tuple(dict.fromkeys(self.exclude + other.exclude))
        return Scope(include, exclude, self.everything or other.everything)

    def covers(self, other: "Scope") -> bool:
        return self.widened(other) == self
