"""Has a program's processes walked one after the other for `--dump-at`, and keeps each one's latest walk."""

import os
import time
from typing import NamedTuple

from ..runtime.control.asked_walks import OwnWalk, Terms, WorkersWalk
from ..runtime.platform.resident_size import Reading
from ..runtime.profile import Code, Profile
from ..runtime.system.errors import AprofError
from .process import switch

#: A process matters if it has grown by this share of what the first has, or has this share of the memory.
_GROWTH_SHARE, _SIZE_SHARE = 0.2, 0.25
#: Each walk takes time and memory, when there is little of either.
_MOST_PROCESSES = 8
#: A worker that is stopped, or keeps the GIL, must not keep the others from being walked for ever.
_ANSWER_SECONDS = 600.0


def worth_walking(reading: Reading) -> list[int]:
    """Returns the process that has grown most, and then the others that matter."""
    ranked = sorted(reading.sizes, key=lambda pid: (reading.growth[pid], reading.sizes[pid]), reverse=True)
    least_growth = max(_GROWTH_SHARE * max(reading.growth.values(), default=0), 1)
    least_size = _SIZE_SHARE * sum(reading.sizes.values())
    others = (p for p in ranked[1:] if reading.growth[p] >= least_growth or reading.sizes[p] >= least_size)
    return [*ranked[:1], *others][:_MOST_PROCESSES]


class Walked(NamedTuple):
    profile: Profile
    #: Whether it began before the program had passed the limit.
    is_early: bool


class _UnderWay(NamedTuple):
    pid: int
    walk: OwnWalk | WorkersWalk
    is_early: bool
    deadline: float


class DumpWalks:
    def __init__(self, token: str, with_counts: bool) -> None:
        """Workers walk for whoever has the `token`. `with_counts`, each also gives what it has counted."""
        self._token, self._with_counts = token, with_counts
        self._waiting: list[int] = []
        self._is_early, self._is_running_out = True, False
        self._under_way: _UnderWay | None = None
        #: By PID: the latest walk that succeeded, and why the last try failed, if it did.
        self.walked: dict[int, Walked] = {}
        self.problems: dict[int, str] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._under_way or self._waiting)

    def ask(self, pids: list[int], is_early: bool, is_running_out: bool) -> None:
        """A walk that is under way goes on, since a later one may not fit.

        If memory `is_running_out`, a process that has no walk yet is slowed down until it has one.
        """
        self._waiting, self._is_early, self._is_running_out = list(pids), is_early, is_running_out
        self.begin_next()

    def begin_next(self) -> None:
        while self._waiting and not self._under_way:
            pid, is_early = self._waiting.pop(0), self._is_early
            terms = Terms(self._with_counts, self._is_running_out and pid not in self.walked, not is_early)
            try:
                walk = OwnWalk(switch, terms) if pid == os.getpid() else WorkersWalk(pid, self._token, terms)
            except (AprofError, OSError) as error:
                self.problems[pid] = str(error)
            else:
                self._under_way = _UnderWay(pid, walk, is_early, time.monotonic() + _ANSWER_SECONDS)

    def has_news(self) -> bool:
        """Takes in the walk that is under way, if it is over. Returns whether it was, and succeeded."""
        if not (one := self._under_way):
            return False
        try:
            profile = one.walk.result()
        except (AprofError, OSError) as error:
            self.give_up(str(error))
            return False
        if profile and profile.heaps:
            self.close()
            self.walked[one.pid] = Walked(profile, one.is_early)
            self.problems.pop(one.pid, None)
            return True
        if profile:
            reason = " ".join(note.text for note in profile.notes if note.code == Code.WALK_FAILED)
            self.give_up(reason.removeprefix(f"In process {one.pid}, "))
        elif time.monotonic() > one.deadline:
            self.give_up("it did not answer in time. It may be stopped.")
        return False

    def give_up(self, reason: str, on_all: bool = False) -> None:
        """Ends the walk that is under way."""
        if self._under_way:
            self.problems[self._under_way.pid] = reason
        self.close()
        if on_all:
            self._waiting.clear()

    def close(self) -> None:
        if self._under_way:
            self._under_way.walk.close()
        self._under_way = None

    def keep_only(self, pids: set[int]) -> None:
        self.walked = {pid: one for pid, one in self.walked.items() if pid in pids}
        self.problems = {pid: text for pid, text in self.problems.items() if pid in pids}
