"""Tells the user's frames from those of frameworks, and folds the latter."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from ..runtime.model.grouping import grouped, metric_of
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from ..runtime.model.stacks import Stack

#: Stands above a stack whose outer frames are not known.
CUT_SHORT = Place("(callers not recorded)")
#: A profile may come from another machine, so this goes by the paths alone. `bin/` holds console scripts.
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+t?/|^<frozen |/bin/[^/.]+$")
#: What a program, a thread or a run of `-m` starts in.
_OUTERMOST = ("__main__.<module>", "threading.Thread._bootstrap", "runpy._run_module_as_main")
_OPENED_SHARE = 0.01


class Step(NamedTuple):
    """A frame, and the frames of libraries below it that are folded into it."""

    place: Place
    folded: Stack = ()


def package_of(place: Place) -> str:
    return place.module.partition(".")[0]


def is_installed(place: Place) -> bool:
    return bool(_INSTALLED.search(place.file))


class Frames:
    def __init__(self, profile: Profile) -> None:
        places = profile.places()
        installed = {package_of(place) for place in places if is_installed(place)} - {"__main__"}

        @cache
        def is_library(module: str, file: str) -> bool:
            is_generated = file == "<string>" and module.partition(".")[0] in installed
            return bool(_INSTALLED.search(file)) or is_generated or module.startswith("namedtuple_")

        self._is_library = is_library
        # A library with sites of its own was in scope, so the user wants to see inside it. A server also has
        # a few, for what it does before any of the user's code runs.
        metric = metric_of(profile)
        packages = grouped(profile.rows, lambda row: package_of(row.place), metric)
        least = _OPENED_SHARE * sum(group.weight for group in packages)
        outside = {name for row in profile.rows for name in (row.via, row.package)}
        self._opened = {group.key for group in packages if group.weight >= least} - outside
        self._depth = profile.stack_depth

    def is_library(self, place: Place) -> bool:
        return self._is_library(place.module, place.file)

    def is_closed(self, place: Place) -> bool:
        """Whether it is in a library that was out of scope."""
        return self.is_library(place) and package_of(place) not in self._opened

    def is_cut_short(self, row: Row) -> bool:
        outermost = row.stack[-1] if row.stack else row.place
        is_full = len(row.stack) + 1 >= self._depth
        return is_full and bool(outermost.file) and outermost.name not in _OUTERMOST

    def callers(self, row: Row, is_folded: bool) -> list[Step]:
        """Outermost first. Folded, they start at the user's code.

        They depend only on the row's stack, and on whether its site is in a library.
        """
        places = row.stack[::-1]
        if not is_folded:
            return list(map(Step, places))
        own = [at for at, place in enumerate(places) if not self.is_library(place)]
        own += [len(places)] * (not self.is_library(row.place))
        first, last = (own[0], own[-1]) if own else (0, 0)
        inner = self._folded([(place, self.is_closed(place)) for place in places[last:]])
        outer = self._folded([(place, self.is_library(place)) for place in places[first:last]])
        return outer + (inner if own or not inner or not self.is_closed(inner[0].place) else inner[1:])

    def callees(self, row: Row, is_folded: bool) -> list[Step]:
        """The frames of libraries that were running below the row's site, outermost first."""
        places = row.callees[::-1]
        return [Step(places[0], places[1:])] if is_folded and places else list(map(Step, places))

    @staticmethod
    def _folded(marked: Sequence[tuple[Place, bool]]) -> list[Step]:
        steps: list[Step] = []
        for is_hidden, run in groupby(marked, key=lambda pair: pair[1]):
            places = tuple(place for place, _ in run)
            steps += [Step(places[0], places[1:])] if is_hidden else map(Step, places)
        return steps
