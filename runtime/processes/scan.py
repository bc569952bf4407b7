"""Tells what has become of each process of a run, from one look at its spool, and makes a roster of them."""

import os
import time
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from operator import itemgetter
from typing import Any

from ..merge.roster import Gap, Roster, State
from ..platform.locks import is_locked
from ..platform.processes import Process
from ..profile import Code, Profile
from ..readout.journal_codes import Names
from ..readout.packed_walks import with_walks
from ..system import debug
from . import journal_sum
from .spool_reader import SpoolReader, bytes_in, pid_of, profile_in

#: How long a process that the program has just signalled gets to die, before it is said to be running.
_DYING_SECONDS = 1.0
#: A file whose time is further than this from when it was written has been copied. FAT rounds to 2 s.
_COPIED_NS = 2 * 10**9

Facts = dict[str, Any]


class Role(StrEnum):
    """How a process came to be, which decides whether it is counted. The spool stores it as "plan"."""

    #: The process that was launched.
    FIRST = "first"
    FORKED = "forked"
    SPAWNED = "spawned"
    #: Counted, but it only makes workers, and ends after the program does.
    FORK_SERVER = "fork server"
    #: The rest are not counted, for the reasons below.
    NOT_ASKED = "not asked"
    NO_HOOK = "no hook"
    FORKS_ONLY = "forks only"


_NOT_LOADED = (
    "They did not load aprof, or its settings. Install it in their Python, do not run them with -S, "
    "and let them inherit the environment."
)
_WHY_NOT_COUNTED: dict[str, str] = {
    Role.NOT_ASKED: "Add --subprocesses to count them.",
    Role.NO_HOOK: "Python runs start-up hooks only from site-packages. Install aprof without --target.",
    Role.FORKS_ONLY: "`sample` and `trace` follow only forks. Use the fork start method, or run each one so.",
    Role.SPAWNED: _NOT_LOADED,
    Role.FORK_SERVER: _NOT_LOADED,
    Role.FORKED: "They were killed at once, or could not write beside -o or in TMPDIR. Make room there.",
}


def _is_running(facts: Facts, name: str | None) -> bool:
    """Goes by the lock, or else by the PID: a process may have yet to join, or the file system lack locks."""
    return bool(name and is_locked(f"{name}.process")) or Process(facts["pid"], facts["started"]).is_running


class SpoolScan:
    def __init__(
        self,
        spool: SpoolReader,
        with_sources: Callable[[Profile], Profile] = Profile.with_sources,
        reads_running_walks: bool = True,
    ) -> None:
        """`with_sources` adds source lines to what is read from a journal, which has none."""
        self._spool, self._with_sources = spool, with_sources
        self._reads_running_walks = reads_running_walks
        self._contents = spool.contents()
        signals = sorted((facts["at_ns"], pid_of(name)) for name, facts in self._facts("killed").items())
        #: When the program last told each process to end.
        self._killed = {pid: at_ns for at_ns, pid in signals}
        self._joined = self._facts("process")
        self._first = next((name for name, facts in self._joined.items() if facts["plan"] == Role.FIRST), "")
        self._absent = list(self._absent_children())

    def _facts(self, suffix: str) -> dict[str, Facts]:
        names = (name for name, suffixes in self._contents.items() if suffix in suffixes)
        return {name: facts for name in names if (facts := self._spool.read(f"{name}.{suffix}"))}

    def first(self) -> int | None:
        """Returns the PID of the process that was launched."""
        return self._joined[self._first]["pid"] if self._first else None

    def has_first_ended(self) -> bool:
        """Returns whether it reached its exit, and left the output to the others."""
        return "aprof" in self._contents.get(self._first, ())

    def is_first_running(self) -> bool:
        facts = self._joined.get(self._first)
        return facts is not None and not self.has_first_ended() and _is_running(facts, self._first)

    def is_any_running(self) -> bool:
        return self.is_first_running() or bool(self.running())

    def _absent_children(self) -> Iterator[Facts]:
        """Yields the children that never joined. One that is a shell joins through its descendant."""
        joined_at: dict[tuple[bool, int], int] = {}
        for facts in sorted(self._joined.values(), key=itemgetter("at")):
            for pid in (facts["pid"], *facts["ancestors"]):
                joined_at[facts["plan"] == Role.FORKED, pid] = facts["at"]
        for facts in self._facts("child").values():
            # A worker that would have joined, had it not been killed first, had run none of the program.
            would_join = facts["is_worker"] and facts["plan"] not in (Role.NO_HOOK, Role.FORKS_ONLY)
            has_joined = joined_at.get((facts["plan"] == Role.FORKED, facts["pid"]), -1) >= facts["at"]
            if not has_joined and not (would_join and facts["pid"] in self._killed):
                yield facts

    def running(self) -> list[int]:
        """Returns the workers that have yet to save their counts, including those that are still starting."""
        unfinished = [(f, name) for name, f in self._joined.items() if "aprof" not in self._contents[name]]
        candidates = (*unfinished, *((facts, None) for facts in self._absent))
        workers = [(f, name) for f, name in candidates if f["plan"] in (Role.FORKED, Role.SPAWNED)]
        dying = [(facts, name) for facts, name in workers if facts["pid"] in self._killed]
        deadline = time.monotonic() + _DYING_SECONDS
        while time.monotonic() < deadline and any(_is_running(*worker) for worker in dying):
            time.sleep(0.005)
        return [facts["pid"] for facts, name in workers if _is_running(facts, name)]

    def profile(
        self, own: Profile | None, running: list[int], if_running: str | None, was_killed: bool = False
    ) -> Profile | None:
        """Returns the sum, or None if there is nothing to say. `own` stands in for the first process's files.

        `if_running` is the remedy in the note on processes that run on, or None for no such note. If the
        whole run `was_killed`, that is not said again of each process.
        """
        roster = Roster()
        if own:
            roster.add(self._first, os.getpid(), State.ENDED, own)
        for name in self._contents.keys() - self._joined.keys():
            if "process" in self._contents[name]:
                roster.report(Gap.DAMAGED, pid_of(name))
        for name, facts in self._joined.items():
            if facts["plan"] != Role.NOT_ASKED and not (own and name == self._first):
                self._enter(roster, name, facts["pid"] in running, was_killed)
        unasked = [facts for facts in self._joined.values() if facts["plan"] == Role.NOT_ASKED]
        for facts in (*unasked, *self._absent):
            if facts["pid"] not in running:
                why = _WHY_NOT_COUNTED[facts["plan"]]
                roster.report(Gap.NOT_FOLLOWED, f"{facts['pid']} ({facts['command']})", why)
        for pid in running if if_running else ():
            roster.report(Gap.RAN_ON, pid, if_running or "")
        if not roster:
            return None
        profile = roster.profile(self._first, is_whole_program=True)
        # That counting was never on in a worker is worth a note only if it was on in some other process.
        return profile if profile.started_ns else profile.without_note(Code.OTHER_PROCESSES)

    def _enter(self, roster: Roster, name: str, is_running: bool, was_killed: bool) -> None:
        facts, is_saved = self._joined[name], "aprof" in self._contents[name]
        has_ended = is_saved or (facts["pid"] in self._killed and not is_running)
        if is_saved or facts["names"] or os.path.isfile(f"{name}.aprof"):
            is_excused = has_ended or is_running or was_killed or facts["plan"] == Role.FORK_SERVER
            read = partial(self._read, roster, name, is_running, is_excused)
            roster.add(name, facts["pid"], State.ENDED if has_ended else State.RUNNING, read)
        elif not is_running:
            roster.report(Gap.DIED_UNCOUNTED, facts["pid"], "Let each process exit.")

    def _read(
        self, roster: Roster, name: str, is_running: bool, is_excused: bool, with_source: bool
    ) -> Profile:
        """Returns a process's profile. Unless `is_excused`, to have left only journals means a crash."""
        facts, gap, profile = self._joined[name], None, None
        if facts["names"] and "aprof" not in self._contents[name]:
            profile, gap = self._read_journals(name, is_running)
            if with_source:
                profile = self._with_sources(self._with_walks(profile, name, is_running))
            gap = gap or (Gap.DIED if (profile.started_ns or profile.heaps) and not is_excused else None)
        if not profile or os.path.isfile(f"{name}.aprof"):  # it may have ended as its journals were read
            profile, gap = profile_in(f"{name}.aprof"), None
        # A worker that was about to count, and never did, was ended before it ran any of the program.
        may_idle = facts["plan"] in (Role.FORK_SERVER, Role.FIRST) or facts.get("will_count")
        if with_source and (gap or not (profile.started_ns or may_idle)):  # only that reading is in the sum
            roster.report(gap or Gap.NEVER_ON, facts["pid"])
        return profile

    def _read_journals(self, name: str, is_running: bool) -> tuple[Profile, Gap | None]:
        facts = self._joined[name]
        until_ns = time.time_ns() if is_running else self._last_sign_of_life(name)
        header, names = {"python": facts["python"]}, Names(*facts["names"])
        profile, gap = journal_sum.read(name, self._contents[name], names, header, until_ns, facts["pid"])
        if profile.started_ns:  # these notes depend on the Python that counted, which need not be this one
            recycling = map(Code.RECYCLED_OBJECTS.note, facts["recycling"])
            profile = profile.with_notes((*profile.without_note(Code.RECYCLED_OBJECTS).notes, *recycling))
        return profile, gap

    def _with_walks(self, profile: Profile, name: str, is_running: bool) -> Profile:
        if "walks" in self._contents[name] and (self._reads_running_walks or not is_running):
            with debug.swallow(OSError):  # the report says which heaps were not walked
                return with_walks(profile, bytes_in(f"{name}.walks"))
        return profile

    def _last_sign_of_life(self, name: str) -> int:
        """A process that is killed cannot note the time, but the kernel notes some writes to its files."""
        facts = self._joined[name]
        times = [facts["at_ns"], self._killed.get(facts["pid"], 0)]
        with debug.swallow(OSError):
            if abs(os.stat(f"{name}.process").st_mtime_ns - facts["at_ns"]) < _COPIED_NS:
                times += (os.stat(f"{name}.{suffix}").st_mtime_ns for suffix in self._contents[name])
        return int(max(times))
