"""What a program has allocated, as the total that scrapers expect: one that rises and never falls.

While counting is on, it rises by what was counted. For the time that counting is off, it rises at the rate
that the latest short window saw, in samples that are marked as estimates.
"""

import time
from collections.abc import Callable

from ..runtime.control.channel import Ended, NotListening
from ..runtime.merge.parts import parts_of
from ..runtime.profile import OVERFLOW, Code, Note, Profile, replace
from ..runtime.system.errors import ControlError
from ..symbols.naming import with_native_names
from .dump_growth import growth
from .lasting_samples import LastingSamples
from .process_tree import ProcessTree

#: A window takes this share of the time since the last one. Starting and reading it may take as much again.
_SHARE = 1 / 30
#: In seconds. The longest is well inside a scraper's timeout, which is 10 by default.
_FIRST_WINDOW, _SHORTEST_WINDOW, _LONGEST_WINDOW = 0.5, 0.1, 1.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
_LOST_DETAIL = Code.OVERFLOW.note(
    f"To fit pprof back ends, samples that came late have {OVERFLOW} for their callers. Totals lose nothing."
)


def _seconds_counted(window: Profile, asked: float) -> float:
    """Returns the time in which a window's bytes were allocated.

    A parent counts for longer than its workers. A worker that came or went stands for the whole window.
    """
    parts = [(part.columns.total("bytes"), max(part.elapsed, asked)) for part in parts_of(window)]
    rate = sum(size / seconds for size, seconds in parts)
    return sum(size for size, _ in parts) / rate if rate else asked


class _Rate:
    """The latest short window. However often it is asked to, it records only a small share of the time."""

    def __init__(self, record: Callable[[float], Profile]) -> None:
        self._record = record
        self.window, self.seconds = Profile(), 0.0
        self._ended, self._pause = 0.0, _SHORTEST_PAUSE

    def renew(self) -> None:
        began, is_first = time.monotonic(), not self.seconds
        if not is_first and began < self._ended + self._pause:
            return
        share = min(max((began - self._ended) * _SHARE, _SHORTEST_WINDOW), _LONGEST_WINDOW)
        window = self._record(asked := _FIRST_WINDOW if is_first else share)
        self._ended, self.seconds = time.monotonic(), _seconds_counted(window, asked)
        # `sampled` would promise that each line's own sum is exact.
        self.window = with_native_names(replace(window, rows=window.columns.without(["sampled"]), parts=()))
        if not is_first:  # that one also rewrites the program's functions, which happens once
            self._pause = min(max((self._ended - began - asked) / _SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class RunningTotal:
    """It is for one thread at a time."""

    def __init__(self, pid: int, record: Callable[[float], Profile], ranks_imports: bool) -> None:
        """`record` counts for so many seconds, and leaves the program's own totals as they are."""
        self._pid = pid
        self._samples, self._rate = LastingSamples(ranks_imports), _Rate(record)
        self._estimated_seconds = 0.0
        #: Of the latest dump: its counts, who answered, when it was asked for, and whether counting was on.
        self._dump, self._answered = Profile(), set[int]()
        self._asked_at, self._asked_ns, self._was_on = 0.0, 0, False

    def read(self) -> tuple[Profile, bool]:
        """Brings the total up to now. Returns it, and whether its live figures mean anything."""
        asked_at, asked_ns = time.monotonic(), time.time_ns()
        tree = self._fetch()
        dump = with_native_names(tree.profile()) if tree.has_counted else Profile()
        is_all_new = dump.started_ns > max(self._asked_ns, self._dump.started_ns)  # as after `reset`
        before = Profile() if is_all_new else self._dump
        grown = growth(before, dump)
        # A process is also on during a window that is no part of its totals, but those then stand still.
        has_moved = bool(grown) or dump.elapsed != before.elapsed
        is_on = has_moved and any(reply["on"] for reply in tree.replies.values())
        is_exact = is_on or (tree.has_counted and not self._asked_at)
        if not is_exact:
            self._rate.renew()
        if self._rate.seconds and not (is_on and self._was_on):
            counted = max(dump.elapsed - before.elapsed, 0)
            self._estimate(asked_at - self._asked_at - counted if self._asked_at else self._rate.seconds)
        self._samples.add(grown)
        self._dump, self._answered = dump, set(tree.replies) if tree.has_counted else set()
        self._asked_at, self._asked_ns, self._was_on = asked_at, asked_ns, is_on
        rows = tuple(self._samples.rows(dump.rows if is_exact else ()))
        header = dump if is_exact else Profile()
        total = replace(header, rows=rows, parts=(), started_ns=asked_ns, elapsed=0, is_cumulative=True)
        return total.with_notes(self._notes(is_exact, has_moved)), is_exact

    def _fetch(self) -> ProcessTree:
        """Fails if a process has fallen silent, since its counts would seem new when it answers again."""
        tree = ProcessTree(self._pid).fetch("dump")
        for pid in self._answered & tree.absent.keys():
            if not isinstance(tree.absent[pid], Ended | NotListening):
                raise ControlError(f"{tree.absent[pid]} The next reply will have what is missed now.")
        return tree

    def _estimate(self, seconds: float) -> None:
        if seconds > 0:
            self._samples.add(self._rate.window.rows, seconds / self._rate.seconds)
            self._estimated_seconds += seconds

    def _notes(self, is_exact: bool, has_moved: bool) -> list[Note]:
        notes = [*self._dump.notes] if is_exact or has_moved else []
        if self._estimated_seconds:
            text = (
                f"~Samples with the label `estimated` stand for {self._estimated_seconds:,.1f} s in which "
                f"counting was off. They are scaled up from short windows, the latest of "
                f"{self._rate.seconds:.2f} s. `aprof start {self._pid}` gives exact figures."
            )
            notes.insert(0, Code.METHOD.note(text))
        if not is_exact:
            notes.append(
                Code.METHOD.note("A short window cannot say what is in use. /debug/pprof/heap does.")
            )
            notes += (note for note in self._rate.window.notes if note.is_urgent)
        return [*notes, _LOST_DETAIL] if self._samples.has_lost_detail else notes
