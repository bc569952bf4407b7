"""What every kind of finding works from: a profile, its walks at the peak, and the program's source."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ..analysis.balance import footprint_of
from ..analysis.grouping import sorted_into, total
from ..analysis.holders import heaviest
from ..analysis.selection import at_peak
from ..runtime.profile import Clue, Code, Heap, Holder, Path, Place, Profile, Walk
from ..runtime.profile.holders import each_page_once
from ..runtime.profile.sources import INSTALLED
from .course import Course
from .program_source import ProgramSource
from .wording import PANDAS_STEP

#: A finding must save this much, and this share of the footprint.
_LEAST_BYTES, _LEAST_SHARE = 1_000_000, 0.01
#: Python's allocator rounds blocks of up to the first size to the second. malloc adds about the second too.
_LARGEST_SMALL, _STEP = 512, 16
#: A job has a processor for at least this share of its time, even on a busy machine.
_BUSY_SHARE = 0.15


def room_of(holders: Iterable[Holder]) -> float:
    """Returns the memory that these take, with allocators' rounding and without unwritten pages."""

    def rounding(holder: Holder) -> float:
        if not holder.count:
            return 0
        each, rest = divmod(holder.bytes, holder.count)
        return holder.count * (_STEP if each > _LARGEST_SMALL else _STEP / 2 if rest else -each % _STEP)

    return sum(holder.bytes - holder.untouched + rounding(holder) for holder in holders)


def place_of_frame(frame: Clue) -> Place:
    texts = {name: frame.text(name) for name in ("function", "module", "file")}
    numbers = {
        name: frame.number(name) for name in ("first_line", "line", "column", "end_line", "end_column")
    }
    return Place(**texts, **numbers)  # type: ignore[arg-type]


class Sighting(NamedTuple):
    """A clue, with the walk that noted it and the holders of its objects."""

    clue: Clue
    walk: Walk
    holders: Sequence[Holder]
    #: The share of its figures that counts. A fork also sees the objects whose pages its parent has.
    weight: float

    def figure(self, name: str) -> float:
        return self.weight * self.clue.number(name)


def sum_of(sightings: Iterable[Sighting], name: str) -> int:
    return round(sum(one.figure(name) for one in sightings))


def holders_of(sightings: Iterable[Sighting]) -> list[Holder]:
    return list({id(holder): holder for one in sightings for holder in one.holders}.values())


def _in_field(clue: Clue, holders: list[Holder]) -> list[Holder]:
    """Picks the holders of a clue's field, or the most alike if its paths were too light to list."""
    path, steps = clue.path, clue.text("steps")
    alike = [one for one in holders if one.path[-1:] == path[-1:] and one.path[0] == path[0]]
    if clue.text("owner"):
        return [one for one in alike if "".join(one.path).endswith(steps)] or alike or holders
    return [one for one in alike if steps and one.path == path] or alike or holders


class Case:
    def __init__(self, profile: Profile) -> None:
        #: With all its walks, and with only each process's nearest to the peak.
        self.profile, self.peak = profile, at_peak(profile)
        self.walks = [heap.walks[-1] for heap in self.peak.heaps]
        #: The holders of those walks, with shared pages once.
        self.holders = list(chain.from_iterable(each_page_once(self.peak.heaps)))
        sizes = footprint_of(profile)
        self.footprint = sizes.peak or sizes.end or 0
        self.least = max(_LEAST_BYTES, _LEAST_SHARE * self.footprint)
        self.course = Course(profile, self.footprint, self.holders)
        #: The clues of every walk, since a later one may show that a change is not safe.
        self.all_clues = sorted_into(
            (clue for heap in profile.heaps for walk in heap.walks for clue in walk.clues), lambda c: c.kind
        )
        modules = self.all_clues["modules"]
        self.source = ProgramSource(profile, {file for one in modules for file in one.texts.get("files", ())})
        self._modules = {"__main__", *(name for one in modules for name in one.texts.get("names", ()))}

    @cached_property
    def has_ended(self) -> bool:
        """Whether it is of a program's whole run, as opposed to a part of one that goes on or was killed."""
        return not self.profile.is_window and not self.profile.has_note(Code.UNFINISHED)

    @cached_property
    def has_ended_by_itself(self) -> bool:
        """A service is ended by Ctrl-C, or by a signal for which it has a handler."""
        return (
            self.has_ended
            and not any(row.type == "KeyboardInterrupt" for row in self.profile.rows)
            and not any(clue.number("handles_termination") for clue in self.all_clues["modules"])
        )

    @cached_property
    def is_job(self) -> bool:
        """Whether it worked until it was done, as opposed to waiting for requests."""
        profile = self.profile
        # The walk at exit may have waited for its turn, so the time ends at the one before.
        lasts = [heap.walks[-2] for heap in profile.heaps if heap.is_watched and heap.walks[1:]]
        worked_ns = sum(walk.progress for walk in lasts) + total(profile.pauses, "total_ns")
        passed_ns = max((walk.at_ns - profile.started_ns for walk in lasts), default=1e9 * profile.elapsed)
        imports = sum(row.bytes for row in profile.rows if row.importing)
        return self.has_ended_by_itself and (
            worked_ns >= _BUSY_SHARE * passed_ns or 2 * imports > profile.total_bytes
        )

    @cached_property
    def _by_type(self) -> dict[int, defaultdict[str, list[Holder]]]:
        walks = {id(walk): walk for walk in (*self.walks, *self.running_walks)}
        return {key: sorted_into(walk.holders, lambda holder: holder.type) for key, walk in walks.items()}

    @cached_property
    def running_walks(self) -> list[Walk]:
        """The walks nearest to the peak at which the program's code still ran, as it does not at exit."""

        def running(heap: Heap, nearest: Walk) -> Walk:
            earlier = [walk for walk in heap.walks if walk.is_at_peak and not walk.is_at_exit]
            return earlier[-1] if nearest.is_at_exit and earlier else nearest

        return list(map(running, self.profile.heaps, self.walks))

    def sightings(self, kind: str, while_running: bool = False) -> Iterator[Sighting]:
        """Yields the clues of this kind from near the peak. One without a `type` gets all under its path."""
        for walk in self.running_walks if while_running else self.walks:
            for clue in (clue for clue in walk.clues if clue.kind == kind):
                path, name = clue.path, clue.text("type")
                if name:
                    holders = _in_field(clue, self._by_type[id(walk)][name])
                else:
                    holders = [holder for holder in walk.holders if holder.path[: len(path)] == path]
                size = total(holders, "bytes")
                weight = 1 - total(holders, "shared") / size if size and walk.is_fork else 1
                yield Sighting(clue, walk, holders, weight)

    def is_programs(self, place: Place) -> bool:
        """Whether the user can edit it, as opposed to its being in a library."""
        return place.file in self.source.files or bool(place.file and not INSTALLED.search(place.file))

    def library_of(self, name: str) -> str:
        """Takes the full name of a module, or of something in one. Returns "" if that is the program's."""
        parts = name.partition("(")[0].split(".")
        is_own = any(".".join(parts[:length]) in self._modules for length in range(1, len(parts) + 1))
        return "" if is_own or name.startswith("<") else parts[0]

    def library_holding(self, path: Path, owner: str = "") -> str:
        """Returns the package whose own code keeps objects at this path, in instances of `owner` if given."""
        if PANDAS_STEP in path:
            return "pandas"
        if not owner:
            library = self.library_of(path[0]) if path else ""
            # What a call of the standard library is building, as json.load's, is the caller's own data.
            return "" if library in sys.stdlib_module_names and "()" in path[0] else library
        is_general = "." not in owner or owner.partition(".")[0] in (
            "types",
            "collections",
            "builtins",
            "numpy",
        )
        return self.library_holding(path) if is_general else self.library_of(owner)

    def place_of(self, holders: Sequence[Holder]) -> Place | None:
        """Returns the place in the program that made most of these, or that called the library which did."""

        def programs_place(holder: Holder) -> Place | None:
            places = (holder.origin.place, *holder.origin.stack) if holder.origin else ()
            return next((p for p in places if p.line and self.is_programs(p) and self.source.has(p)), None)

        return next((place for place, _ in heaviest(holders, programs_place) if place), None)
