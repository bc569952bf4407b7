"""Adds up what is in a spool, and names each Python process whose counts are not all there."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import StrEnum
from itertools import repeat, starmap
from operator import itemgetter
from typing import Any

from ..merge.joint_peak import Span, outside_peak
from ..merge.sums import Sum
from ..platform.processes import Process
from ..profile.notes import Code, Note
from ..profile.profile import Profile
from ..readout.journal import Names
from ..system.errors import AprofError
from . import runs
from .spool_reader import SpoolReader, is_locked, pid_of, profile_in

#: How long a process that the program has just signalled gets to die, before it is said to be running.
_DYING_SECONDS = 1.0
_MAX_NAMED = 5
#: A file whose time is further than this from when it was written has been copied.
_COPIED_NS = 2 * 10**9
_OWN = ""


class Plan(StrEnum):
    """What is to become of a child."""

    #: No child, but the process that was launched.
    FIRST = "first"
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
    Plan.SPAWNED: (
        "They did not load aprof, or its settings. Install it in their Python, do not run them with -S, "
        "and let them inherit the environment."
    ),
    Plan.FORKED: "They were killed at once, or could not write beside -o or in TMPDIR. Make room there.",
}


def _listed(processes: list[str]) -> str:
    more = f" and {len(processes) - _MAX_NAMED:,} more" if len(processes) > _MAX_NAMED else ""
    return ", ".join(processes[:_MAX_NAMED]) + more


def _is_running(facts: dict[str, Any], name: str | None) -> bool:
    """The PID serves for a process that has yet to join, and on a file system without locks."""
    return bool(name and is_locked(f"{name}.process")) or Process(facts["pid"], facts["started"]).is_running


class Census:
    def __init__(
        self, spool: SpoolReader, with_sources: Callable[[Profile], Profile] = Profile.with_sources
    ) -> None:
        """`with_sources` is for journals, which hold no source."""
        self._spool, self._with_sources = spool, with_sources
        self._contents = spool.contents()
        signals = sorted((facts["at_ns"], pid_of(name)) for name, facts in self._facts("killed").items())
        #: When the program last told each process to end.
        self._killed = {pid: at_ns for at_ns, pid in signals}
        self._joined = self._facts("process")
        self._first = next(
            (name for name, facts in self._joined.items() if facts["plan"] == Plan.FIRST), None
        )
        self._absent = list(self._absent_children())

    def _facts(self, suffix: str) -> dict[str, dict[str, Any]]:
        names = (name for name, suffixes in self._contents.items() if suffix in suffixes)
        return {name: facts for name in names if (facts := self._spool.read(f"{name}.{suffix}"))}

    def first(self) -> int | None:
        """The PID of the process that was launched."""
        return self._joined[self._first]["pid"] if self._first else None

    def is_first_running(self) -> bool:
        if not self._first or self.has_first_ended():
            return False
        return _is_running(self._joined[self._first], self._first)

    def has_first_ended(self) -> bool:
        """Whether it reached its exit, and left the output to the others."""
        return "aprof" in self._contents.get(self._first or "", ())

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
            *((facts, name) for name, facts in self._unfinished().items()),
            *zip(starting, repeat(None)),
        ]
        dying = [(facts, name) for facts, name in processes if facts["pid"] in self._killed]
        deadline = time.monotonic() + _DYING_SECONDS
        while time.monotonic() < deadline and any(starmap(_is_running, dying)):
            time.sleep(0.005)
        return [facts["pid"] for facts, name in processes if _is_running(facts, name)]

    def profile(
        self, own: Profile | None, running: list[int], if_running: str | None, was_killed: bool = False
    ) -> Profile | None:
        """All the processes. If some run on, `if_running` is the remedy, or None for no note.

        `own` is the first process's, and stands in for what it has in the spool. If the whole run
        `was_killed`, that is not said again of each process.
        """
        total, notes, idle, is_alone = Sum(), list(self._unreadable()), [], True
        counted = {
            name: facts
            for name, facts in self._joined.items()
            if facts["plan"] != Plan.NOT_ASKED and not (own and name == self._first)
        }
        apart = self._outside_peak(own, counted, running)
        if own:
            total.add(own, _OWN not in apart)
        for name, facts in sorted(counted.items(), key=lambda item: item[0] != self._first):
            profile, problem = self._read(name, facts, facts["pid"] in running, was_killed)
            who = "process" if name == self._first else "worker"
            notes += [Code.WORKER_MISSING.note(f"{who} {facts['pid']} {problem}")] if problem else []
            if profile:
                profile = profile if "aprof" in self._contents[name] else self._with_sources(profile)
                total.add(profile, name not in apart)
                is_alone = False
                # One that was about to count, and never did, was ended before it ran any of the program.
                may_idle = facts["plan"] in (Plan.FORK_SERVER, Plan.FIRST) or facts.get("will_count")
                idle += [] if profile.started_ns or may_idle or problem else [str(facts["pid"])]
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

    def _outside_peak(
        self, own: Profile | None, counted: dict[str, dict[str, Any]], running: list[int]
    ) -> set[str]:
        """This reads each profile an extra time, so that only one is in memory at once."""
        if len(counted) + bool(own) < 2:
            return set()
        spans = {_OWN: Span.of(own)} if own and own.started_ns else {}
        for name, facts in counted.items():
            profile, _ = self._read(name, facts, facts["pid"] in running)
            if profile and profile.started_ns:
                was_ended = facts["pid"] in self._killed and facts["pid"] not in running
                spans[name] = Span.of(profile, was_ended or "aprof" in self._contents[name])
        return outside_peak(spans)

    def _read(
        self, name: str, facts: dict[str, Any], is_running: bool, was_killed: bool = False
    ) -> tuple[Profile | None, str]:
        """A process's profile, and what is wrong with it."""
        suffixes = self._contents[name]
        is_expected = is_running or facts["pid"] in self._killed or facts["plan"] == Plan.FORK_SERVER
        if "aprof" not in suffixes and facts["names"]:
            until_ns = time.time_ns() if is_running else self._last_sign_of_life(name, facts)
            header = {"python": facts["python"]}
            profile, problem = runs.read(
                name, suffixes, Names(*facts["names"]), header, until_ns, facts["pid"]
            )
            if profile.started_ns:  # these depend on the Python that counted, which need not be this one
                recycling = map(Code.RECYCLED_OBJECTS.note, facts["recycling"])
                profile = profile.with_notes((*profile.without_note(Code.RECYCLED_OBJECTS).notes, *recycling))
            if not os.path.isfile(f"{name}.aprof"):  # or it has just ended, and its journals were going
                if problem:
                    return profile, problem
                is_fine = is_expected or was_killed or not profile.started_ns
                return profile, "" if is_fine else "ended abruptly, and is counted up to then. Let it exit."
        if os.path.isfile(f"{name}.aprof"):
            try:
                return profile_in(f"{name}.aprof"), ""
            except (AprofError, OSError):
                return None, runs.DAMAGED
        return None, "" if is_running else "ended abruptly, and its data is missing. Let it exit."

    def _last_sign_of_life(self, name: str, facts: dict[str, Any]) -> int:
        """A process that is killed cannot note the time, but the kernel notes some writes to its files."""
        times = [facts["at_ns"], self._killed.get(facts["pid"], 0)]
        with contextlib.suppress(OSError):
            if abs(os.stat(f"{name}.process").st_mtime_ns - facts["at_ns"]) < _COPIED_NS:
                times += (os.stat(f"{name}.{suffix}").st_mtime_ns for suffix in self._contents[name])
        return int(max(times))

    def _unreadable(self) -> Iterator[Note]:
        for name, suffixes in self._contents.items():
            if name not in self._joined and "process" in suffixes:
                yield Code.WORKER_MISSING.note(
                    f"the files of process {pid_of(name)} are damaged, so it is not counted. Record it again."
                )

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
