"""The verdict on leaks for a whole program. It says "no leak" only of what was seen."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

from ..runtime.profile import Code, Holder, Place, Profile, is_incomplete
from ..runtime.profile.holders import summed
from .dimensions import DIMENSIONS
from .grouping import grouped, metric_of, total
from .leak_findings import LeakFinding, combined
from .leak_judge import LEAST_GROWTH, LEAST_STEPS, MINOR_SHARE, RESIDENT_NOISE, is_steady, judge_program
from .names import type_name
from .selection import holder_filter, series_of
from .series_judge import judge_series
from .view import View

#: A process that allocates fewer blocks a second than this did no more than let its timers tick.
_IDLE_BLOCKS = 1000
#: Growth is reported as unexplained from this share of it. Allocators' overhead accounts for less.
_UNEXPLAINED_SHARE = 0.25
#: A history is sampled at this many collections at most, which bounds the work for any file.
_MAX_SAMPLES = 1024


class Outcome(Enum):
    LEAK = auto()
    NO_LEAK = auto()
    #: All that kept growing is what a job built and then dropped.
    RESULT = auto()
    #: No holder keeps growing, but the footprint does, because forks copy what they shared.
    COPYING = auto()
    WALKS_FAILED = auto()
    TOO_FEW_WALKS = auto()
    GREW_AT_END = auto()
    IDLE = auto()
    FILTERED = auto()
    #: Memory grew, though no holder grew steadily.
    GREW_UNSTEADILY = auto()
    UNJUDGED_PROCESS_GREW = auto()
    PARTLY_SEEN = auto()

    @property
    def verdict(self) -> str:
        """The word for it in JSON."""
        if self in (Outcome.TOO_FEW_WALKS, Outcome.GREW_AT_END, Outcome.IDLE):
            return "too short"
        if self in (Outcome.NO_LEAK, Outcome.RESULT):
            return "no leak"
        return "leak" if self is Outcome.LEAK else "unknown"


class Leaks:
    """Joins the verdicts on each process whose heap was walked again and again."""

    def __init__(self, profile: Profile, view: View) -> None:
        self.profile, self.view = profile, view
        self.series = series_of(profile)
        watched = [heap for heap in profile.heaps if heap.is_watched]
        is_unfinished_launch = profile.has_note(Code.UNFINISHED) and not profile.is_window
        self.verdicts = verdicts = judge_program(watched, is_unfinished_launch)
        verdicts += (verdict for series in self.series for verdict in judge_series(series))
        is_wanted = holder_filter(view)
        self.findings, self.stopped, self.recent = (
            combined((finding for verdict in verdicts for finding in getattr(verdict, name)), is_wanted)
            for name in ("findings", "stopped", "recent")
        )
        if self.series:
            self.findings.sort(key=lambda finding: -finding.bytes_per_second)
        self.garbage = list(filter(is_wanted, summed(h for verdict in verdicts for h in verdict.garbage)))
        self.growth, self.explained = total(verdicts, "footprint"), total(self.findings, "growth")
        self.later_growth = max(total(verdicts, "later_resident"), total(verdicts, "later_held"))
        #: Steady growth of the footprint that is in no holder.
        self.unexplained = sum(
            one.later_unexplained
            for one in verdicts
            if one.is_resident_rising
            and one.later_unexplained > max(RESIDENT_NOISE, _UNEXPLAINED_SHARE * one.later_resident)
        )
        most_work = max((one.work for one in verdicts if not one.is_too_short), default=0)
        #: How many processes had too few walks, though they did enough work for that to matter.
        self.unjudged = sum(one.is_too_short and one.work >= MINOR_SHARE * most_work for one in verdicts)
        self.outcome = self._outcome()

    def _outcome(self) -> Outcome:
        profile, verdicts, is_filtered = self.profile, self.verdicts, self.view.is_filtered
        if any(not one.is_result for one in self.findings) or (self.unexplained and not is_filtered):
            return Outcome.LEAK
        if total(verdicts, "later_copied") > RESIDENT_NOISE * len(verdicts) ** 0.5 and not is_filtered:
            return Outcome.COPYING
        if self.unjudged or not verdicts:
            return Outcome.WALKS_FAILED if profile.has_note(Code.WALK_FAILED) else Outcome.TOO_FEW_WALKS
        if self.findings and not self.recent:
            return Outcome.RESULT
        if self.recent:
            return Outcome.GREW_AT_END
        if is_filtered:
            return Outcome.FILTERED
        blocks = sum(row.count for row in profile.rows if not row.estimated)
        if 0 < blocks < _IDLE_BLOCKS * profile.elapsed * len(verdicts) and self.growth < RESIDENT_NOISE:
            return Outcome.IDLE
        if any(max(v.later_resident, v.later_held) > RESIDENT_NOISE for v in verdicts if not v.is_too_short):
            return Outcome.GREW_UNSTEADILY
        if total(verdicts, "later_resident") > RESIDENT_NOISE * len(verdicts) ** 0.5:
            return Outcome.GREW_UNSTEADILY
        if any(one.unjudged_growth > RESIDENT_NOISE for one in verdicts if one.is_too_short):
            return Outcome.UNJUDGED_PROCESS_GREW
        is_partial = profile.processes > len(verdicts) or is_incomplete(profile.notes)
        if self.series:  # the notes are only of the last round
            is_partial = any(series.missed >= MINOR_SHARE * series.rounds for series in self.series)
        return Outcome.PARTLY_SEEN if is_partial else Outcome.NO_LEAK

    @property
    def processes(self) -> int:
        """How many were walked."""
        return sum(heap.is_watched for heap in self.profile.heaps) + total(self.series, "processes")

    @property
    def listed(self) -> list[LeakFinding]:
        """The leaks, or without any, what is most worth a look."""
        if self.findings or self.outcome is Outcome.COPYING:
            return self.findings
        return self.recent or (self.stopped if self.outcome.verdict == "unknown" else [])

    @property
    def least_rate_seen(self) -> float:
        """In bytes a second. A slower leak is found only if it gains at every walk."""
        return sum(
            LEAST_GROWTH / one.later_seconds
            for one in self.verdicts
            if not one.is_too_short and one.later_seconds
        )

    def grown_by_process(self) -> Iterator[tuple[str, list[Holder]]]:
        """Yields each process's name, and what its leaks gained."""
        for share in (share for finding in self.findings for share in finding.shares if share.is_in_total):
            yield f"process {share.pid}", list(share.holders)


class SiteLeak(NamedTuple):
    """A site whose live bytes grew from one full collection to the next. It is found without any walk."""

    place: Place
    type: str
    #: Live bytes after each sampled collection.
    sizes: list[int]
    objects_gained: int
    is_estimate: bool

    @property
    def growth(self) -> int:
        """Over the later half, by which time caches have filled."""
        return self.sizes[-1] - self.sizes[(len(self.sizes) - 1) // 2]


def collections_seen(profile: Profile) -> int:
    """Returns the length of the heap's history. In a sum of workers, it is that of the longest."""
    noted = max((row.heap[-1][0] for row in profile.rows if row.heap), default=0)
    counted = profile.pauses[-1].collections // max(profile.processes, 1) if profile.pauses else 0
    return -(-max(noted, counted) // profile.heap_step)


def site_leaks(profile: Profile) -> list[SiteLeak]:
    """Judges the history that --heap-at-gc keeps, by the same rule as walks. The largest comes first."""
    steps = collections_seen(profile)
    width = profile.heap_step * -(-steps // _MAX_SAMPLES) if steps else 1
    steps = -(-steps * profile.heap_step // width)
    middle, leaks = (steps - 1) // 2, []
    rows = (row for row in profile.rows if row.heap)
    for group in grouped(rows, DIMENSIONS["site"].key, metric_of(profile)):
        changes, gained = [0] * steps, 0
        for at, objects, size in (point for row in group.rows for point in row.heap):
            step = min(max(at - 1, 0) // width, steps - 1)
            changes[step] += size
            gained += objects if step > middle else 0
        sizes = list(accumulate(changes))
        judged = sizes[max(min(middle, steps - 1 - LEAST_STEPS), 0) :]
        leak = SiteLeak(group.rows[0].place, type_name(group.rows[0]), sizes, gained, group.rows[0].estimated)
        # Each collection leaves only live objects, so there is no noise to allow for: one byte is growth.
        if leak.growth > 0 and is_steady(judged, range(len(judged)), least=1):
            leaks.append(leak)
    return sorted(leaks, key=lambda leak: -leak.growth)
