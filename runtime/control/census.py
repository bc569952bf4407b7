"""Adds up what is in a spool, and names each Python process whose counts are not all there."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from operator import itemgetter
from typing import Any

from ..counting import journaling
from ..errors import AprofError
from ..model.journal import Names
from ..model.merging import Sum
from ..model.notes import Code, Note
from ..model.profile import Profile
from .processes import Process
from .spool import Spool, pid_of

#: How long a process that the program has just signalled gets to die, before it is said to be running.
_DYING_SECONDS = 1.0
_MAX_NAMED = 5


class Plan(StrEnum):
    """What is to become of a child."""

    FORKED = "forked"
    SPAWNED = "spawned"
    #: Followed, but it only makes workers, and ends after the program does.
    FORK_SERVER = "fork server"
    NOT_ASKED = "not asked"
    NO_HOOK = "no hook"
    FORKS_ONLY = "forks only"


_WHY_NOT_COUNTED = {
    Plan.NOT_ASKED: "Add --subprocesses to count them.",
    Plan.NO_HOOK: "Python runs start-up hooks only from site-packages. Install aprof without --target.",
    Plan.FORKS_ONLY: "`sample` and `trace` follow only forks. Use the fork start method, or run each one so.",
    Plan.SPAWNED: "Their Python did not load aprof. Install it there, and do not run them with -S.",
    Plan.FORKED: "They were killed at once, or could not write to TMPDIR. Set it to a directory with room.",
}


def _listed(processes: list[str]) -> str:
    more = f" and {len(processes) - _MAX_NAMED:,} more" if len(processes) > _MAX_NAMED else ""
    return ", ".join(processes[:_MAX_NAMED]) + more


class Census:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._contents = spool.contents()
        self._killed = {pid_of(name) for name, suffixes in self._contents.items() if "killed" in suffixes}
        self._joined = self._facts("process")
        self._absent = list(self._absent_children())

    def _facts(self, suffix: str) -> dict[str, dict[str, Any]]:
        names = (name for name, suffixes in self._contents.items() if suffix in suffixes)
        return {name: facts for name in names if (facts := self._spool.read(f"{name}.{suffix}"))}

    def _absent_children(self) -> Iterator[dict[str, Any]]:
        """Those that never joined. A shell may stand between a parent and the process that did."""
        joined_at: dict[tuple[bool, int], int] = {}
        for facts in sorted(self._joined.values(), key=itemgetter("at")):
            for pid in (facts["pid"], *facts["ancestors"]):
                joined_at[facts["plan"] == Plan.FORKED, pid] = facts["at"]
        for facts in self._facts("child").values():
            # A worker that was killed before it joined had run none of the program.
            is_excused = facts["pid"] in self._killed and facts["is_worker"] and facts["plan"] != Plan.NO_HOOK
            is_excused &= facts["plan"] != Plan.FORKS_ONLY
            has_joined = joined_at.get((facts["plan"] == Plan.FORKED, facts["pid"]), -1) >= facts["at"]
            if not is_excused and not has_joined:
                yield facts

    def _unfinished(self) -> dict[str, dict[str, Any]]:
        return {
            name: facts
            for name, facts in self._joined.items()
            if facts["plan"] in (Plan.FORKED, Plan.SPAWNED) and "aprof" not in self._contents[name]
        }

    def running(self) -> list[int]:
        """The followed processes that have more to say, including those that are still starting."""
        starting = (facts for facts in self._absent if facts["plan"] in (Plan.FORKED, Plan.SPAWNED))
        processes = [
            Process(facts["pid"], facts["started"]) for facts in (*self._unfinished().values(), *starting)
        ]
        deadline = time.monotonic() + _DYING_SECONDS
        while time.monotonic() < deadline and any(p.pid in self._killed and p.is_running for p in processes):
            time.sleep(0.005)
        return [process.pid for process in processes if process.is_running]

    def profile(self, own: Profile | None, running: list[int], if_running: str | None) -> Profile | None:
        """`own` with all the others. If some run on, `if_running` is the remedy, or None for no note."""
        total, notes, idle, is_alone = Sum(), [], [], True
        if own:
            total.add(own)
        for name, facts in self._joined.items():
            if facts["plan"] == Plan.NOT_ASKED:
                continue
            profile, problem = self._read(name, facts, facts["pid"] in running)
            notes += [Code.WORKER_MISSING.note(f"worker {facts['pid']} {problem}")] if problem else []
            if profile:
                total.add(profile)
                is_alone = False
                idle += [] if profile.started_ns or facts["plan"] == Plan.FORK_SERVER else [str(facts["pid"])]
        summed = own if is_alone else total.profile()
        notes += self._uncounted(running)
        if running and if_running:
            still = _listed(list(map(str, running)))
            notes.append(
                Code.WORKER_MISSING.note(f"the program ended while process {still} ran on. {if_running}")
            )
        if idle and summed and summed.started_ns:
            notes.append(
                Code.OTHER_PROCESSES.note(
                    f"The profiler was never on in process {_listed(idle)}. Use --enable, or start it there."
                )
            )
        return (
            (summed or Profile()).with_notes((*notes, *(summed.notes if summed else ()))) if notes else summed
        )

    def _read(self, name: str, facts: dict[str, Any], is_running: bool) -> tuple[Profile | None, str]:
        """A process's profile, and what is wrong with it."""
        suffixes = self._contents[name]
        is_expected = is_running or facts["pid"] in self._killed or facts["plan"] == Plan.FORK_SERVER
        if "aprof" not in suffixes and facts["names"]:
            profile, is_whole = journaling.read(name, suffixes, Names(*facts["names"]), facts["header"])
            if not os.path.exists(f"{name}.aprof"):  # or it has just ended, and its journals were going
                if not is_whole:
                    return profile, "could not keep all its counts. Set TMPDIR to a directory with more room."
                is_fine = is_expected or not profile.started_ns
                return profile, "" if is_fine else "ended abruptly, and is counted up to then. Let it exit."
        try:
            return Profile.load(f"{name}.aprof"), ""
        except AprofError:
            return None, "" if is_running else "ended abruptly, and its data is missing. Let it exit."

    def _uncounted(self, running: list[int]) -> Iterator[Note]:
        by_plan = defaultdict(list)
        unasked = (facts for facts in self._joined.values() if facts["plan"] == Plan.NOT_ASKED)
        for facts in (*unasked, *self._absent):
            if facts["pid"] not in running:
                plan = Plan.SPAWNED if facts["plan"] == Plan.FORK_SERVER else facts["plan"]
                by_plan[plan].append(f"{facts['pid']} ({facts['command']})")
        for plan, processes in by_plan.items():
            yield Code.WORKER_MISSING.note(
                f"the program started Python processes that are not counted: {_listed(processes)}. "
                + _WHY_NOT_COUNTED[plan]
            )
