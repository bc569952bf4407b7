"""The moments of a run that could be its peak, and what was alive at each.

A change saves less than its size if another moment then becomes the peak. So a change's *gain* is a figure
for every moment, and its saving is how far the highest moment falls.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate

from ..analysis.balance import footprint_of
from ..analysis.grouping import sums_by_key, total
from ..analysis.timeline import after_exits, bucket_of, footprint_buckets, timeline_extent
from ..runtime.profile import Holder, Place, Profile, Row

#: Bytes for each moment. The first moment is the peak itself, and the others are in order of time.
Curve = list[float]
_MOST_STEPS = 256
#: A footprint that rose by less has only taken another of Python's arenas.
_LEAST_RISE = 1_500_000
#: That of a float, which asks for 24 bytes and takes 32.
_MOST_ROUNDING = 4 / 3
#: Rows with less than this share of their objects' bytes lack their storage.
_OWN_SHARE = 0.9


def is_from_start(profile: Profile) -> bool:
    """Whether counting began with the program, as opposed to later in its life."""
    return bool(profile.command) and not profile.is_window


def _site(holder: Holder) -> Place | None:
    return holder.origin and holder.origin.place


def _site_and_type(holder: Holder) -> tuple[Place | None, str]:
    return _site(holder), holder.origin.type if holder.origin and holder.origin.is_native else holder.type


class Course:
    """Each step of the timeline gives two moments: its highest point, and its end."""

    def __init__(self, profile: Profile, footprint: int, holders: Sequence[Holder]) -> None:
        """Takes the footprint at the peak, and all the holders that were found near it."""
        self._profile = profile = after_exits(profile)
        has_timeline = profile.timeline_step_ns and any(record.timeline for record in profile.memory)
        self._steps, self._end = timeline_extent(profile, _MOST_STEPS) if has_timeline else (0, 0)
        self._rows = defaultdict[Hashable, list[Row]](list)
        self._held, self._resident, self._counts = (
            Counter[Hashable](),
            Counter[Hashable](),
            Counter[Hashable](),
        )
        for row in profile.rows:
            self._rows[row.place].append(row)
            self._rows[row.place, row.type].append(row)
        for holder in holders:
            for key in (_site(holder), _site_and_type(holder)):
                self._held[key] += holder.bytes
                self._resident[key] += holder.bytes - holder.untouched
                self._counts[key] += holder.count
        self._alive = cache(lambda key: self._alive_in(self._rows[key]))
        #: What no change can save. A process that was already running has no such part.
        self._start = (footprint_of(profile).start or 0) if is_from_start(profile) else 0
        #: What all the rows have alive at each moment.
        self.alive = self._alive_in(profile.rows)
        #: The footprint at each moment, less any freed memory that is only waiting to be used again.
        self.demand = self._demand(footprint)

    def _by_step(self, rows: Sequence[Row]) -> tuple[list[int], list[int]]:
        """Returns what the rows allocated in each step, and by how much their live bytes changed."""
        made, changes = [0] * self._steps, [0] * self._steps
        for at, size, change in (point for row in rows for point in row.timeline if self._steps):
            step = bucket_of(self._profile, at, self._steps, self._end)
            made[step] += size
            changes[step] += change
        return made, changes

    def _alive_in(self, rows: Sequence[Row]) -> Curve:
        made, changes = self._by_step(rows)
        at_peak = sum(row.peak_resident for row in rows)
        curve: Curve = [at_peak]
        for before, size, change in zip(accumulate(changes, initial=0), made, changes, strict=False):
            # What was made in a step may all have been alive at its highest point.
            curve += max(before, before + change, min(before + size, at_peak)), before + change
        return curve

    def _demand(self, footprint: int) -> Curve:
        alive = self.alive
        highest = footprint_buckets(self._profile, self._steps, self._end) if self._steps else []
        # What is not in the rows is the start, which stays, and rounding, which comes and goes with them.
        rounding = min(max((footprint - self._start) / alive[0], 1), _MOST_ROUNDING) if alive[0] else 1
        demand: Curve = [footprint]
        made = self._by_step(self._profile.rows)[0]
        for step, (before, size, at_end) in enumerate(zip([0, *highest], highest, alive[2::2], strict=False)):
            # Only a rise for new blocks proves that the memory was needed, and not kept from before.
            has_risen = (
                size > before + _LEAST_RISE and sum(made[max(step - 1, 0) : step + 2]) > _LEAST_RISE / 2
            )
            demand += (
                min(size * has_risen, footprint),
                min(size, footprint, footprint + rounding * (at_end - alive[0])),
            )
        return demand

    def constant(self, size: float) -> Curve:
        return [size] * len(self.demand)

    def moment_of(self, time_ns: int) -> int:
        """Returns the first moment of the step in which this time lies."""
        return 1 + 2 * bucket_of(self._profile, time_ns, self._steps, self._end) if self._steps else 1

    def _by_key(self, holders: Iterable[Holder], key: Callable[[Holder], Hashable]) -> Counter[Hashable]:
        sizes = Counter[Hashable]()
        for holder in holders:
            sizes[key(holder)] += holder.bytes if self._rows.get(key(holder)) else 0
        return +sizes

    def knows(self, holders: Iterable[Holder]) -> bool:
        """Whether any of these was made at a site that the profile has counts of."""
        return bool(self._by_key(holders, _site))

    def shares(self, holders: Sequence[Holder]) -> Curve:
        """Returns how much there is of such objects at each moment, as a multiple of what the walk found.

        It goes by the lines that made them. Objects from before counting began are taken to stay as they are.
        """
        sizes = self._by_key(holders, _site_and_type) or self._by_key(holders, _site)
        uncounted = sum(holder.bytes for holder in holders if not holder.origin)
        if not (whole := sizes.total() + uncounted):
            return self.constant(1)
        curve = self.constant(uncounted / whole)
        for key, size in sizes.items():
            at_peak, at_other_times = self._found_by_walks(key)
            for moment, alive in enumerate(self._alive(key)):
                found = at_other_times if moment else at_peak
                curve[moment] += size / whole * (max(alive, 0) / found if found > 0 else 1)
        return curve

    def _found_by_walks(self, key: Hashable) -> tuple[float, float]:
        """Returns what the rows had when the walks were made: in memory, and with unwritten pages."""
        count, size = (total(self._rows[key], name) for name in ("peak_resident_count", "peak_resident"))
        # A holder has its objects' tables and buffers, which in a library are in other rows.
        if not isinstance(key, Place) and count and self._counts[key]:
            by_count = self._counts[key] * size / count
            if by_count < _OWN_SHARE * self._resident[key]:
                return by_count, by_count
        return self._resident[key], self._held[key]

    def following(self, holders: Sequence[Holder], size: float) -> Curve:
        """Returns a gain that is `size` for these holders, and that grows and shrinks as they do."""
        return [size * share for share in self.shares(holders)]

    def _beyond(self, others: Mapping[Hashable, float]) -> Curve:
        curve = self.constant(0)
        for site, size in others.items():
            for moment, alive in enumerate(self._alive(site)):
                curve[moment] += max(alive - size, 0)
        return curve

    def beyond_others(self, holders: Sequence[Holder]) -> Curve:
        """Returns what the holders' sites have alive, less what the walk found of theirs in other holders."""
        own = self._by_key(holders, _site)
        return self._beyond({site: self._held[site] - size for site, size in own.items()})

    def beyond_others_at_peak(self, holders: Sequence[Holder]) -> Curve:
        """The same for holders that stand for rows, with their figures at the peak."""
        own = sums_by_key((_site(holder), holder.bytes) for holder in holders)
        return self._beyond({site: self._alive(site)[0] - size for site, size in own.items()})

    def is_growing(self, holders: Sequence[Holder]) -> list[bool]:
        """Says for each moment whether such objects have become more since the end of the step before."""
        shares = self.shares(holders)
        ends = [0, *shares[2::2]]
        return [False, *(share > 1.001 * ends[at // 2] for at, share in enumerate(shares[1:]))]

    def since_last_fall(self, size: float) -> Curve:
        """Returns a gain that begins only with the climb that led to the peak."""
        ends = self.demand[2::2]
        top = start = max(range(len(ends)), key=ends.__getitem__, default=0)
        for step in reversed(range(top)):
            if ends[step] > ends[start] + _LEAST_RISE:
                break
            start = step if ends[step] <= ends[start] else start
        return [size * (not moment or moment > 2 * start + 1) for moment in range(len(self.demand))]

    def peak_after(self, gain: Curve) -> float:
        return max(self._start, *(size - saved for size, saved in zip(self.demand, gain, strict=True)))
