"""Tells the user's frames from those of frameworks, and folds the latter."""

from collections.abc import Callable
from functools import cache
from itertools import groupby
from typing import NamedTuple

from ..runtime.merge.sums import least_stack_depth
from ..runtime.profile import OVERFLOW, Place, Profile, Row, Stack
from ..runtime.profile.native_frames import native_frames
from ..runtime.profile.rows import NATIVE_FILE
from ..runtime.profile.sources import INSTALLED
from .grouping import grouped, metric_of
from .native_functions import past_wrappers

#: Stands above a stack whose outer frames are not known.
CUT_SHORT = Place("(callers not recorded)")
#: The frames in which a program, a thread or a run of `-m` starts. A stack that ends in one is whole.
_OUTERMOST = ("__main__.<module>", "threading.Thread._bootstrap", "runpy._run_module_as_main")
#: A library whose own sites have this share of the total was in scope, so its frames are not folded. A
#: server that is out of scope has a few sites too, for what it does before any of the user's code runs.
_IN_SCOPE_SHARE = 0.01
#: How many frames a folded native stack keeps at each end.
_OUTER_NATIVE, _INNER_NATIVE = 4, 2


class Step(NamedTuple):
    """A frame, and the frames of libraries below it that are folded into it."""

    place: Place
    folded: Stack = ()


def package_of(place: Place) -> str:
    return place.module.partition(".")[0]


def is_installed(place: Place) -> bool:
    return bool(INSTALLED.search(place.file))


def has_overflowed(row: Row) -> bool:
    """Whether the core had no room for the row's outer callers."""
    return bool(row.stack) and row.stack[-1].function == OVERFLOW


class Frames:
    """Sorts the frames of one profile into the user's and the libraries'."""

    def __init__(self, profile: Profile) -> None:
        places = profile.places()
        installed = {package_of(place) for place in places if is_installed(place)} - {"__main__"}

        @cache
        def is_library(module: str, file: str) -> bool:
            is_generated = file == "<string>" and module.partition(".")[0] in installed
            return (
                bool(INSTALLED.search(file))
                or is_generated
                or file == NATIVE_FILE
                or module.startswith("namedtuple_")
            )

        self._is_library = is_library
        metric = metric_of(profile)
        packages = grouped(profile.rows, lambda row: package_of(row.place), metric)
        least = _IN_SCOPE_SHARE * sum(group.weight for group in packages)
        outside = {name for row in profile.rows for name in (row.via, row.package)}
        self._in_scope = {group.key for group in packages if group.weight >= least} - outside
        self.depth = least_stack_depth(profile)
        self.has_samples = profile.columns.has("sampled")

    def is_library(self, place: Place) -> bool:
        return self._is_library(place.module, place.file)

    def is_closed(self, place: Place) -> bool:
        """Whether the place is in a library that was out of scope."""
        return self.is_library(place) and package_of(place) not in self._in_scope

    def is_cut_short(self, row: Row) -> bool:
        """Whether the row had more callers than were recorded."""
        outermost = row.stack[-1] if row.stack else row.place
        is_unsampled = self.has_samples and not (row.sampled or row.stack)
        return has_overflowed(row) or (
            (is_unsampled or len(row.stack) + 1 >= self.depth)
            and bool(outermost.file)
            and outermost.name not in _OUTERMOST
        )

    def callers(self, row: Row, is_folded: bool) -> list[Step]:
        """Returns the row's callers, outermost first. Folded, they start at the user's code.

        The result depends only on the row's stack, and on whether its site is in a library.
        """
        places = row.stack[::-1]
        if not is_folded:
            return list(map(Step, places))
        own = [at for at, place in enumerate(places) if not self.is_library(place)]
        if not self.is_library(row.place):
            own.append(len(places))
        first, last = (own[0], own[-1]) if own else (0, 0)
        outer, inner = _folded(places[first:last], self.is_library), _folded(places[last:], self.is_closed)
        return outer + (inner if own or not inner or not self.is_closed(inner[0].place) else inner[1:])

    def callees(self, row: Row, is_folded: bool) -> list[Step]:
        """Returns the frames of libraries that were running below the row's site, outermost first."""
        if not is_folded:
            return list(map(Step, row.callees[::-1]))
        native = native_frames(row)
        places = row.callees[len(native) :][::-1]
        return ([Step(places[0], places[1:])] if places else []) + _native_steps(native)


def _native_steps(stack: Stack) -> list[Step]:
    """Keeps the two ends of a native stack: the functions that Python called, and those that asked."""
    places = past_wrappers(stack)[::-1]
    if len(places) <= _OUTER_NATIVE + _INNER_NATIVE + 1:
        return list(map(Step, places))
    *outer, last = places[:_OUTER_NATIVE]
    middle, inner = places[_OUTER_NATIVE:-_INNER_NATIVE], places[-_INNER_NATIVE:]
    return [*map(Step, outer), Step(last, middle), *map(Step, inner)]


def _folded(places: Stack, is_hidden: Callable[[Place], bool]) -> list[Step]:
    steps: list[Step] = []
    for is_folded, run in groupby(places, is_hidden):
        frames = tuple(run)
        steps += [Step(frames[0], frames[1:])] if is_folded else map(Step, frames)
    return steps
