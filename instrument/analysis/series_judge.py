"""Judges a service that was walked round after round, while its workers came and went.

A process that was there for much of the time is judged as any other is. Workers that were replaced have too
few walks each, so they are judged together, by what they gained once they were past their start-up.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from statistics import mean, median
from typing import NamedTuple

from ..runtime.profile import Holder, Walk
from ..runtime.profile import holders as groups
from ..runtime.profile.holders import WALKS_FOR_VERDICT, Life, Series
from .grouping import sorted_into, sums_by_key, total
from .growth import Cause, History, cause_finder, changes, histories
from .leak_findings import LeakFinding, Share, one_for_each_cause
from .leak_judge import (
    LARGEST_FALL,
    LEAST_GROWTH,
    LEAST_STEPS,
    MINOR_SHARE,
    RESIDENT_NOISE,
    RISING_SHARE,
    SAME_RATE,
    Verdict,
    is_one_container,
    judge,
    new_memory,
)

#: A process that was there for this share of the rounds is judged by itself.
_LONG_SHARE = 1 / 4
#: It takes this many steps from one walk to the next, over all replaced workers, to judge them.
LEAST_POOLED_STEPS = WALKS_FOR_VERDICT - 1
#: A leak that began lately shows in this many of the last workers.
_LATEST_WORKERS = 8
#: A worker that gained less than this in a holder was only warming up.
_LEAST_GAIN = 1000
#: A process has a leak if it gains at least this share of what the fastest does.
_LEAST_RATE_SHARE = 1 / 50
#: Two amounts are the same if they differ by less than this share of what a worker gains in a round.
_SAME_AMOUNT = 1 / 10
#: Processes do the same job if their numbers of modules are within this share of each other.
_SAME_MODULES = 0.05
#: Sending a walk takes memory, which allocators keep. So a footprint can rise over a process's first two
#: rounds, and move by up to this much afterwards.
_SETTLING_ROUNDS, _SENDING_NOISE = 2, 3_000_000
_FOOTPRINT_FIELDS = ("resident", "file_backed", "borrowed", "inherited", "own", "known_own")


def is_long_lived(life: Life, series: Series) -> bool:
    has_walks = len(life.heap.walks) >= WALKS_FOR_VERDICT
    return has_walks and life.rounds >= _LONG_SHARE * series.rounds


def _evenly_spaced(walks: Sequence[Walk]) -> list[Walk]:
    """Leaves out the recent walks that are much closer together than the thinned ones before them."""
    gap = (walks[-1].progress - walks[0].progress) / len(walks)
    kept = [walks[-1]]
    for walk in reversed(walks[1:-1]):
        if kept[0].progress - walk.progress >= gap / 3:
            kept.insert(0, walk)
    return [walks[0], *kept]


class _Process(NamedTuple):
    life: Life
    is_replaced: bool
    has_ended: bool
    #: Their progress is the process's age.
    walks: Sequence[Walk]
    #: The index of the first walk that is judged, and of the first that a rate is taken from. Either is
    #: that of the last walk if the process never got so far.
    later: int
    rated: int

    @property
    def steps(self) -> int:
        return len(self.walks) - 1 - self.later

    @property
    def has_rate(self) -> bool:
        return self.rated < len(self.walks) - 1

    def seconds_since(self, at: int) -> float:
        return (self.walks[-1].progress - self.walks[at].progress) / 1e9


def _startup_age(replaced: Sequence[Life], series: Series) -> float:
    """Returns the age from which a worker is judged: half of the usual life, if enough walks came later."""
    stepped = [life for life in replaced if life.heap.walks[1:]]
    whole = [life.heap.walks for life in [one for one in stepped if series.has_ended(one)] or stepped]
    if not whole:
        return 0
    ages = sorted(walk.progress for life in stepped for walk in life.heap.walks[:-1])
    half, last_step = (median(walks[at].progress for walks in whole) for at in (-1, -2))
    age = min(half / 2, last_step, ages[-LEAST_POOLED_STEPS:][0])
    return max(age, half / 5)


def _process(life: Life, series: Series, startup_age: float) -> _Process:
    walks = life.heap.walks

    def first_from(age: float) -> int:
        return next((at for at, walk in enumerate(walks) if walk.progress >= age), len(walks) - 1)

    middle = min(first_from((walks[0].progress + walks[-1].progress) / 2), max(len(walks) - 2, 0))
    if not series.is_replaced(life):
        return _Process(life, False, False, walks, middle, middle)
    # A busy worker is replaced sooner. Its rate is needed too, or the quiet hours would speak for all.
    rated = first_from(min(startup_age, walks[-1].progress / 4))
    later = first_from(startup_age)
    if is_long_lived(life, series):
        rated = max(min(later, len(walks) - 2), middle)
    elif later < len(walks) - 1:
        rated = later
    return _Process(life, True, series.has_ended(life), walks, later, rated)


class _Course(NamedTuple):
    """What one cause held in one process."""

    process: _Process
    history: History

    @property
    def steps(self) -> list[int]:
        return [after - before for before, after in pairwise(self.history.sizes[self.process.later :])]

    @property
    def is_gaining(self) -> bool:
        """Whether it still rose at the end. What appears all at once was set up, and has not grown."""
        sizes = self.history.sizes
        return sum(self.steps) >= _LEAST_GAIN and 0 < sizes[-2] < sizes[-1]

    @property
    def rate(self) -> float:
        sizes, at = self.history.sizes, self.process.rated
        return (sizes[-1] - sizes[at]) / self.process.seconds_since(at) if self.process.has_rate else 0

    def finding(self, cause: Cause, share: Share) -> LeakFinding:
        (sizes, holders), at, rate = self.history, self.process.rated, self.rate
        before = self.process.seconds_since(0) - self.process.seconds_since(at)
        was_as_fast = 0 <= sizes[at] - sizes[0] <= SAME_RATE * rate * before
        grown = changes(holders[0 if was_as_fast else at], holders[-1])
        is_one = is_one_container(cause, holders[at], holders[-1])
        return LeakFinding(cause, grown, rate, sizes[-1], is_one_container=is_one, shares=[share])


def _has_ceiling(courses: Sequence[_Course]) -> bool:
    """Whether workers ended with the same amount whatever they had before, as with a cache that is full.

    Under even traffic, workers that leak also end alike, but then they were alike a walk earlier too.
    """
    if not (rising := [course for course in courses if course.is_gaining]):
        return False
    last_two = (course.history.holders[-2:] for course in rising)
    unit = "count" if all(total(old, "count") < total(new, "count") for old, new in last_two) else "bytes"

    def amount(course: _Course, at: int) -> int:
        return total(course.history.holders[at], unit)

    margin = _SAME_AMOUNT * mean(amount(course, -1) - amount(course, -2) for course in rising)
    most = max(amount(course, -1) for course in courses)
    full = [course for course in courses if amount(course, -1) >= most - margin]
    before = [amount(course, -2) for course in full if course.is_gaining]
    usual = median(before) if before else 0
    # One that is still running may be flat only because the traffic has stopped.
    unlike = [
        c for c in full if abs(amount(c, -2) - usual) > margin and (c.is_gaining or c.process.has_ended)
    ]
    return len(full) >= max(LEAST_STEPS, len(courses) / 2) and len(unlike) >= len(full) / 3


def _only_rises(courses: Sequence[_Course], least: int) -> bool:
    steps = [step for course in courses for step in course.steps]
    return sum(steps) >= least and -sum(step for step in steps if step < 0) <= LARGEST_FALL * sum(steps)


def _is_common(courses: Sequence[_Course], workers: Sequence[_Process]) -> bool:
    """Whether most of these workers were still gaining at their last walks."""
    lives = {id(worker.life) for worker in workers}
    gaining = [course for course in courses if id(course.process.life) in lives and course.is_gaining]
    rises = sum(step > 0 for course in gaining for step in course.steps)
    is_most = len(gaining) >= RISING_SHARE * len(workers)
    return is_most and rises >= LEAST_POOLED_STEPS and _only_rises(gaining, LEAST_GROWTH)


def _is_repeated(courses: Sequence[_Course]) -> bool:
    """Whether most workers that have the holder gained in it again and again, whatever the others do."""
    gaining = [course for course in courses if course.is_gaining]
    again = [c for c in gaining if sum(b - a >= _LEAST_GAIN for a, b in pairwise(c.history.sizes)) > 1]
    return len(again) >= max(LEAST_STEPS, len(courses) / 2) and _only_rises(again, LEAST_GROWTH)


class _SeriesJudge:
    def __init__(self, series: Series) -> None:
        self._series = series
        lives = sorted(series.lives, key=lambda life: life.last_round)
        startup_age = _startup_age(list(filter(series.is_replaced, lives)), series)
        self._all = [_process(life, series, startup_age) for life in lives]
        self._pool = [one for one in self._all if one.is_replaced and one.steps]
        # Until one has ended or has many walks, all of them may still be starting.
        is_grown = any(one.has_ended or one.steps >= LEAST_STEPS for one in self._pool)
        has_steps = total(self._pool, "steps") >= LEAST_POOLED_STEPS
        self._has_pool = is_grown and has_steps and series.rounds >= WALKS_FOR_VERDICT
        self._alone = [one for one in self._all if is_long_lived(one.life, series) and one.steps]
        rated = [one for one in self._all if one.has_rate]
        before = Walk(holders=tuple(h for one in rated for h in one.walks[one.rated].holders))
        after = Walk(holders=tuple(h for one in rated for h in one.walks[-1].holders))
        self._cause_of = cache(cause_finder(before, after))
        self._courses: dict[Cause, list[_Course]] = {}
        for one in rated:
            for cause, history in histories(one.walks, self._cause_of, _leak_test(one.walks)).items():
                self._courses.setdefault(cause, []).append(_Course(one, history))
        self._rounds_of = self._sampled_rounds(rated)

    def _sampled_rounds(self, rated: Sequence[_Process]) -> dict[int, list[range]]:
        """Returns, by a life's id, its sampled rounds and those of the briefer workers that it stands for."""
        series = self._series
        found = {id(one.life): [series.sampled_rounds(one.life)] for one in rated}
        for brief in (one for one in self._all if not one.has_rate):
            modules = brief.walks[-1].modules
            alike = [
                one.life
                for one in rated
                if one.is_replaced and abs(one.walks[-1].modules - modules) <= _SAME_MODULES * modules
            ]
            if alike:
                at = brief.life.first_round
                nearest = min(
                    alike, key=lambda life: (max(life.first_round - at, at - life.last_round), life.rounds)
                )
                found[id(nearest)].append(series.sampled_rounds(brief.life))
        return found

    def _pooled(self, cause: Cause) -> list[_Course]:
        courses = self._courses.get(cause, ())
        return [c for c in courses if c.process.steps and c.process.is_replaced]

    def _is_filling(self, cause: Cause) -> bool:
        """Whether it is a cache that each new worker fills."""
        courses = self._pooled(cause)
        paths = (holder.name for course in courses[-1:] for holder in course.history.holders[-1])
        is_bounded = len(courses) > 1 and any(groups.BOUNDED_CACHE_STEP in path for path in paths)
        return is_bounded or _has_ceiling(courses)

    def _leaks_in_pool(self, cause: Cause) -> bool:
        courses = self._pooled(cause)
        if cause.path[0] == groups.SMALL_GROUP or not _only_rises(courses, LEAST_GROWTH):
            return False
        # A buffer that fills and empties may happen to have emptied only in the workers' earlier steps.
        steps = [after - before for course in courses for before, after in pairwise(course.history.sizes)]
        if -sum(step for step in steps if step < 0) > LARGEST_FALL * sum(step for step in steps if step > 0):
            return False
        is_common = _is_common(courses, self._pool) or _is_common(courses, self._pool[-_LATEST_WORKERS:])
        return is_common or _is_repeated(courses)

    def _settled(self, one: _Process) -> list[Walk]:
        """Returns the walks whose footprints no longer rise from being walked."""
        round_ns = (self._series.ended_ns - self._series.started_ns) / max(self._series.rounds - 1, 1)
        age = one.walks[0].progress + (_SETTLING_ROUNDS - 0.5) * round_ns
        return [walk for walk in one.walks if walk.progress >= age] or [one.walks[-1]]

    def _verdict_alone(self, one: _Process) -> Verdict:
        first, settled = one.walks[0], self._settled(one)[0]
        sizes = {name: getattr(settled, name) for name in _FOOTPRINT_FIELDS}
        walks = [walk._replace(**sizes) if walk.at_ns < settled.at_ns else walk for walk in one.walks]
        walks = [walk._replace(progress=walk.progress - first.progress + 1) for walk in _evenly_spaced(walks)]
        verdict = judge(one.life.heap._replace(walks=tuple(walks)))
        if one.has_ended:
            verdict = verdict._replace(footprint=0, resident=0, garbage=[])
        return verdict._replace(
            later_resident=max(verdict.later_resident - _SENDING_NOISE, 0),
            later_unexplained=verdict.later_unexplained if verdict.later_unexplained > _SENDING_NOISE else 0,
            later_copied=0 if one.is_replaced else verdict.later_copied,
            work=one.life.rounds,
        )

    def _findings(self, causes: Sequence[Cause]) -> Iterator[LeakFinding]:
        """Yields a finding for each cause in each process that has it."""
        parts = []
        for cause in causes:
            courses = self._courses.get(cause, [])
            fastest = max((course.rate for course in courses), default=0)
            if not (having := [c for c in courses if c.rate > 0 and c.rate >= _LEAST_RATE_SHARE * fastest]):
                continue
            lives = [course.process.life for course in having]
            sampled = [sum(map(len, self._rounds_of[id(life)])) for life in lives]
            if spans := [rounds for life in lives for rounds in self._rounds_of[id(life)] if rounds]:
                whole = (max(r[-1] for r in spans) - min(r[0] for r in spans)) // self._series.stride + 1
            else:
                sampled = [life.rounds for life in lives]
                whole = max(life.last_round for life in lives) - min(life.first_round for life in lives) + 1
            moment = max(having, key=lambda course: course.rate * course.process.seconds_since(0))
            for course, life, rounds in zip(having, lives, sampled, strict=True):
                is_beside = life.first_round <= moment.process.life.last_round <= life.last_round
                share = Share(life.heap.pid, rounds / whole, course.process.has_ended, is_beside)
                parts.append((id(life), course.finding(cause, share)))
        for own in sorted_into(parts, lambda part: part[0]).values():
            yield from one_for_each_cause([finding for _, finding in own])

    def _unexplained(self) -> list[int]:
        """Returns, for each replaced worker with walks enough, its later growth that is in no holder."""
        found = []
        for one in self._pool:
            if (
                len(walks := [w for w in self._settled(one) if w.progress >= one.walks[one.later].progress])
                > 1
            ):
                held = total(walks[-1].holders, "bytes") - total(walks[0].holders, "bytes")
                found.append(int(new_memory(walks[0], walks[-1]) - groups.OVERHEAD * max(held, 0)))
        return found

    def _verdict_on_rest(self, findings: list[LeakFinding], unsteady: Sequence[Cause]) -> Verdict:
        """Returns one verdict for the processes that are not judged alone. Its sizes are of one worker."""
        series, alone = self._series, {id(one.life) for one in self._alone}
        rest = [one for one in self._all if id(one.life) not in alone]
        is_judged = self._has_pool and all(one.is_replaced for one in rest)
        rounds = series.stride * sum(len(series.sampled_rounds(one.life)) for one in rest)
        is_minor = bool(alone) and rounds < MINOR_SHARE * (series.rounds - series.sampled_from)
        running = [self._settled(one) for one in rest if not one.has_ended]
        unexplained = self._unexplained()
        large = [size for size in unexplained if size > _SENDING_NOISE]
        is_rising = len(large) >= max(LEAST_STEPS, RISING_SHARE * len(unexplained))
        usual = int(median(unexplained)) if unexplained else 0
        stopped = list(self._findings(unsteady))
        return Verdict(
            findings,
            stopped,
            [],
            [],
            is_too_short=not (is_judged or is_minor),
            seconds=(series.ended_ns - series.started_ns) / 1e9,
            later_seconds=mean(one.seconds_since(one.later) for one in self._pool) if self._has_pool else 0,
            footprint=sum(walks[-1].footprint - walks[0].footprint for walks in running),
            resident=sum(walks[-1].resident - walks[0].resident for walks in running),
            later_resident=max(usual - _SENDING_NOISE, 0),
            later_held=max((finding.growth for finding in stopped), default=0),
            later_unexplained=usual,
            is_resident_rising=is_rising,
            work=series.rounds,
        )

    def verdicts(self) -> list[Verdict]:
        alone = list(map(self._verdict_alone, self._alone))
        causes = dict.fromkeys(filter(self._leaks_in_pool, self._courses if self._has_pool else ()))
        lasting = set[Cause]()
        for one, verdict in zip(self._alone, alone, strict=True):
            for finding in verdict.findings:
                sizes = sums_by_key((self._cause_of(holder), holder.bytes) for holder in finding.holders)
                own = [cause for cause, size in sizes.items() if size >= MINOR_SHARE * finding.growth]
                own = own or [cause for cause, _ in sizes.most_common(1)]
                causes |= dict.fromkeys(own)
                lasting.update(() if one.is_replaced else own)
        leaks = [cause for cause in causes if cause in lasting or not self._is_filling(cause)]
        unsteady = [
            cause
            for cause in self._courses
            if cause not in leaks
            and any(sum(course.steps) > RESIDENT_NOISE for course in self._pooled(cause))
            and _only_rises(self._pooled(cause), RESIDENT_NOISE)
            and not _has_ceiling(self._pooled(cause))
        ]

        def others(findings: list[LeakFinding]) -> list[LeakFinding]:
            named = {*leaks, *unsteady}
            return [one for one in findings if named.isdisjoint(map(self._cause_of, one.changes))]

        alone = [v._replace(findings=[], stopped=others(v.stopped), recent=others(v.recent)) for v in alone]
        return [*alone, self._verdict_on_rest(list(self._findings(leaks)), unsteady)]


def _leak_test(walks: Sequence[Walk]) -> Callable[[Holder], bool]:
    is_collector_off = all(walk.is_collector_off for walk in walks)
    never = (groups.INTERPRETER_GROUP, *[groups.GARBAGE_GROUP] * (not is_collector_off))
    return lambda holder: holder.path[0] not in never


def judge_series(series: Series) -> list[Verdict]:
    """Returns a verdict on each long-lived process, and last one on the others, which has all findings."""
    return _SeriesJudge(series).verdicts()
