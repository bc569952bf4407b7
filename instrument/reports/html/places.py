"""The page's tables of functions, expressions and source files, which all its datasets share."""

from collections.abc import Hashable
from typing import Any

from ...analysis.frames import CUT_SHORT, Frames
from ...analysis.sites import expression_of
from ...runtime.profile import OVERFLOW, Path, Place, Profile
from ..formatting import location, printable
from ..sections.words import expression_text

_FUNCTION_COLUMNS = ("name", "short", "where", "file", "role")
_SITE_COLUMNS = ("function", "where", "expression", "source", "line", "column", "endLine", "endColumn")


def _columns(names: tuple[str, ...], records: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
    return {name: [record[at] for record in records] for at, name in enumerate(names)}


class Places:
    def __init__(self, is_by_text: bool = False) -> None:
        """With `is_by_text`, places match by name and expression, as `diff` matches them."""
        self._is_by_text = is_by_text
        self._function_numbers: dict[Hashable, int] = {}
        self._site_numbers: dict[Hashable, int] = {}
        self._source_numbers: dict[tuple[str, int], int] = {}
        self._functions: list[tuple[Any, ...]] = []
        self._sites: list[tuple[Any, ...]] = []
        self._sources: list[tuple[str, dict[int, str]]] = []

    def _function(self, key: Hashable, name: str, short: str, where: str, file: str, role: str) -> int:
        number = self._function_numbers.setdefault(key, len(self._functions))
        if number == len(self._functions):
            self._functions.append((*map(printable, (name, short, where, file)), role))
        return number

    def _source(self, profile: Profile, place: Place) -> int:
        if not (source := profile.source_of(place)):
            return -1
        number = self._source_numbers.setdefault((place.file, id(source)), len(self._sources))
        if number == len(self._sources):
            self._sources.append((printable(place.file), dict(source.lines)))
        return number

    def site(self, place: Place, profile: Profile, frames: Frames, text: str | None = None) -> int:
        """Returns the site's number. In a difference, sites are the same if their function and `text` are."""
        whole = place.whole_function()
        key = (place.name, text) if self._is_by_text else expression_of(place)
        number = self._site_numbers.setdefault(key, len(self._sites))
        if number == len(self._sites):
            role = "library" if frames.is_library(place) else "own"
            role = "marker" if place in (CUT_SHORT, Place(OVERFLOW)) else role
            short = place.module if place.function == "<module>" and place.module else place.function
            names = place.name, short.replace(".<locals>.", "."), location(whole), place.file
            function = self._function(place.name if self._is_by_text else whole, *names, role)
            expression = expression_text(profile, place) if place.pc is not None else ""
            texts = printable(location(place)), printable(expression)
            self._sites.append((function, *texts, self._source(profile, place), *place[5:9]))
        return number

    def step(self, path: Path) -> int:
        """Returns the number of a site that stands for the last step of a holder's path."""
        number = self._site_numbers.setdefault(path, len(self._sites))
        if number == len(self._sites):
            function = self._function(path, "".join(path), path[-1].strip(), "", "", "holder")
            self._sites.append((function, "", "", -1, 0, None, 0, None))
        return number

    def to_document(self, old: Profile | None = None) -> dict[str, Any]:
        """`old` is the earlier side of a difference."""
        earlier = set(map(id, old.sources.values())) if old else set()
        return {
            "oldSources": [at for (_, source), at in self._source_numbers.items() if source in earlier],
            "functions": _columns(_FUNCTION_COLUMNS, self._functions),
            "sites": _columns(_SITE_COLUMNS, self._sites),
            "sources": self._sources,
        }
