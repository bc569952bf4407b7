"""`--dump-at`: saves who holds the memory, and any counts, when the program's resident memory passes a size.

A walk needs room, which a program lacks just below its cgroup's limit. So where the walk might not fit by
then, the processes are walked on the way up, and the dump has the last walks that did fit. If memory is about
to run out first, those are saved at once, and the file is removed again if the danger passes.
"""

import math
import os
import sys
import time
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..analysis.view import View
from ..reports.output import replaceable_file
from ..runtime._core import uninterrupted
from ..runtime.control.background import background
from ..runtime.counting.children import Command
from ..runtime.counting.walking import most_memory_needed
from ..runtime.merge.sums import merge
from ..runtime.platform import memory_limits
from ..runtime.platform.processes import Process
from ..runtime.platform.resident_size import Reading, ResidentWatch
from ..runtime.profile import Code, Note, Profile, replace
from ..runtime.system import debug
from ..runtime.system.errors import warn
from .delivery import Delivery
from .dump_walks import DumpWalks, worth_walking

#: The pause after a look at the size is at least this long, and so many times the processor time that the
#: look took. Looking then takes at most 1% of a processor. The second is for when memory may soon run out.
_POLL_SECONDS, _PAUSE_PER_SECOND = 0.05, 100
_URGENT_POLL_SECONDS, _URGENT_PAUSE_PER_SECOND = 0.01, 10
#: How long a reading of the available memory serves, while nothing is being walked, and one of the limits.
_ROOM_READING_SECONDS, _LIMITS_SECONDS = 1.0, 10.0
#: The rate of growth is that of about this much time.
_RATE_SECONDS = 0.25
#: Early walks begin when there is room for only this many, and are this much larger each than the one before.
_ROOM_FOR_WALKS, _WALK_STEP = 2, 1.1
#: Memory is about to run out if this share of it is left, or growth would use it up in this many seconds.
_NEAR_SHARE, _NEAR_SECONDS = 0.1, 5.0
#: A walk is ended with this much left, and this many seconds' growth. The OOM killer would choose the walker
#: first, but in a cgroup with `memory.oom.group`, as under Kubernetes, it then kills the program too.
_SPARE_BYTES, _SPARE_SECONDS = 8_000_000, 0.2
#: How long the program's exit waits for walks.
_EXIT_SECONDS = 60.0


def stem_of(output: str | None) -> str:
    """Returns how the dump's name begins. It is absolute, since the program may change directory."""
    file = replaceable_file(output)
    return os.path.abspath(os.path.splitext(file)[0] if file else "aprof")


def dump_path(stem: str) -> str:
    """Returns the dump's name. It has the time, since the PID is the same at each start of a container."""
    return f"{stem}-dump-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.aprof"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


class _Room:
    """Follows how much more memory the program can have, and how fast it is using that up."""

    def __init__(self, size: int) -> None:
        self.left = self._ceiling = 0
        self._size, self._looked_at = size, time.monotonic()
        self._bytes_per_second = 0.0
        self._groups: list[memory_limits.CgroupLimit] = []
        self._found_at = self._read_at = -math.inf

    def update(self, size: int, must_read: bool) -> None:
        """Reading it lets go of the GIL often, so mostly it is told from the program's growth."""
        now = time.monotonic()
        seconds = max(now - self._looked_at, _URGENT_POLL_SECONDS)
        weight = min(seconds / _RATE_SECONDS, 1)
        self._bytes_per_second += weight * (max(size - self._size, 0) / seconds - self._bytes_per_second)
        self._size, self._looked_at = size, now
        if now > self._found_at + _LIMITS_SECONDS:
            self._groups, self._found_at = list(memory_limits.limited_groups()), now
        if must_read or now > self._read_at + _ROOM_READING_SECONDS:
            self._ceiling, self._read_at = size + memory_limits.available(groups=self._groups), now
        self.left = self._ceiling - size

    def left_after(self, seconds: float) -> float:
        return self.left - seconds * self._bytes_per_second

    @property
    def is_running_out(self) -> bool:
        return self.left_after(_NEAR_SECONDS) < _NEAR_SHARE * self._ceiling

    @property
    def is_used_up(self) -> bool:
        return self.left_after(_SPARE_SECONDS) < _SPARE_BYTES


class _Occasion(NamedTuple):
    """Why a dump is saved."""

    #: A clause, which begins in lower case.
    cause: str
    #: How many processes the program had then. The size in the cause is of them all.
    processes: int
    #: The process that has grown most, or 0 if that is not known.
    chief: int = 0
    counts: Profile | None = None
    #: Whether the size had fallen again by the time that it was seen.
    is_spike: bool = False


class Dumper:
    def __init__(
        self,
        limit: int,
        stem: str,
        with_source: bool,
        command: str | None,
        token: str,
        read: Callable[[], Profile] | None,
    ) -> None:
        """`read` returns all processes' counts. Without it, the dump has those of the walked ones."""
        self._limit, self._stem, self._read = limit, stem, read
        self._view, self._command = View(source=with_source), command or str(Command(tuple(sys.orig_argv)))
        self._resident = ResidentWatch()
        self._room = _Room(self._resident.read(limit).now)
        self._walks = DumpWalks(token, with_counts=not read)
        self._delivery: Delivery | None = None
        self._looking = allocate_lock()
        #: By PID, the size at which a process was last asked for an early walk.
        self._asked_at: dict[int, int] = {}
        self._oom_kills, self._last_oom_kill_at = memory_limits.oom_kills(), -math.inf
        #: Set from when the limit is passed until the walks are over.
        self._occasion: _Occasion | None = None
        #: While the file has only early walks: when memory last seemed to be running out.
        self._in_danger_at: float | None = None
        self._is_done = self._is_saved = self._has_told = self._has_spike = False

    def begin(self) -> None:
        background.after(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        began = time.thread_time()
        self._look()
        took = time.thread_time() - began
        if self._walks.is_busy or self._room.left_after(_NEAR_SECONDS) < 0:
            pause = max(_URGENT_POLL_SECONDS, min(took * _URGENT_PAUSE_PER_SECOND, _POLL_SECONDS))
        else:
            pause = max(_POLL_SECONDS, min(took * _PAUSE_PER_SECOND, _NEAR_SECONDS))
        if not self._is_done:
            background.after(pause, self._poll)

    def end(self) -> None:
        """Looks a last time, since the thread may not have had the GIL since the last spike."""
        self._look(is_last=True)
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._occasion and not self._is_done:
            time.sleep(_URGENT_POLL_SECONDS)
            if time.monotonic() > deadline:
                with self._looking:
                    self._walks.give_up("the program ended before the walk did.", on_all=True)
            self._look(is_last=True)
        with self._looking:
            self._is_done = True
            self._walks.close()
            self._withdraw()

    def forget_after_fork(self) -> None:
        self._walks.close()

    @uninterrupted  # or its objects would set off collections in the program
    def _look(self, is_last: bool = False) -> None:
        with self._looking:
            if self._is_done:
                return
            has_news = self._walks.has_news()
            if has_news and self._occasion:
                self._save_and_tell(self._occasion)
            reading = self._resident.read(self._limit)
            self._room.update(reading.now, must_read=self._walks.is_busy or has_news)
            if self._walks.is_busy and self._room.is_used_up:
                self._walks.give_up("the walk was ended, because the program needed the memory.")
            if not self._occasion and (occasion := self._occasion_in(reading)):
                self._begin_dump(occasion, reading)
            elif not self._occasion and not is_last:
                self._prepare(reading, has_news)
            self._walks.begin_next()
            if self._occasion and not self._walks.is_busy:
                self._finish_dump(self._occasion)

    # ---- Below the limit ----

    def _prepare(self, reading: Reading, has_news: bool) -> None:
        self._walks.keep_only(set(reading.sizes))
        self._asked_at = {pid: size for pid, size in self._asked_at.items() if pid in reading.sizes}
        if self._walks.walked and self._room.is_running_out and not self._has_spike:
            if has_news or not self._in_danger_at:
                cause = f"memory was about to run out at {_megabytes(reading.now)}, short of --dump-at"
                self._save(_Occasion(cause, len(reading.sizes), next(iter(worth_walking(reading)), 0)))
            self._in_danger_at = time.monotonic()
        elif self._in_danger_at and time.monotonic() > self._in_danger_at + _NEAR_SECONDS:
            self._withdraw()
        if not self._walks.is_busy and (
            due := [p for p in worth_walking(reading) if self._is_due(p, reading)]
        ):
            self._asked_at |= {pid: reading.sizes[pid] for pid in due}
            self._oom_kills = self._oom_kills if self._walks.walked else memory_limits.oom_kills()
            self._resident.note_walker()
            self._walks.ask(due, is_early=True, is_running_out=self._room.is_running_out)

    def _is_due(self, pid: int, reading: Reading) -> bool:
        size, to_go = reading.sizes[pid], self._limit - reading.now
        fits_at_limit = most_memory_needed(size + to_go) <= self._room.left - to_go
        is_tight = self._room.left_after(_RATE_SECONDS) < _ROOM_FOR_WALKS * most_memory_needed(size)
        return is_tight and not fits_at_limit and size >= _WALK_STEP * self._asked_at.get(pid, 0)

    def _withdraw(self) -> None:
        if self._in_danger_at and self._delivery and self._delivery.file:
            with debug.swallow(OSError):
                os.unlink(self._delivery.file)
            self._in_danger_at = self._delivery = None

    # ---- Past it ----

    def _occasion_in(self, reading: Reading) -> _Occasion | None:
        if self._walks.walked:
            before, self._oom_kills = self._oom_kills, memory_limits.oom_kills()
            gone = [pid for pid in self._walks.walked if pid not in reading.sizes]
            if self._oom_kills > before:
                self._last_oom_kill_at = time.monotonic()
            if gone and time.monotonic() < self._last_oom_kill_at + _NEAR_SECONDS:
                chief = max(gone, key=lambda pid: self._asked_at.get(pid, 0))
                cause = "memory ran out, and a process of the program was killed"
                return _Occasion(cause, len(reading.sizes) + len(gone), chief)
        chief, is_spike = next(iter(worth_walking(reading)), 0), reading.now <= self._limit
        if reading.highest <= self._limit or (is_spike and self._has_spike):
            return None
        if is_spike and reading.growth.get(chief, 0) < (reading.highest - reading.now) / 2:
            chief = 0  # it was a child that has ended
        cause = f"resident memory reached {_megabytes(reading.highest)}, past --dump-at"
        return _Occasion(cause, len(reading.sizes), chief, is_spike=is_spike)

    def _begin_dump(self, occasion: _Occasion, reading: Reading) -> None:
        """Saves what there is at once, in case the program dies during the walks."""
        wanted = worth_walking(reading)
        self._walks.keep_only({occasion.chief, *wanted})
        self._resident.note_walker()
        self._walks.ask(wanted, is_early=False, is_running_out=self._room.is_running_out)
        counts = self._read() if self._read else None
        self._occasion = occasion._replace(counts=counts if counts and counts.started_ns else None)
        self._in_danger_at, self._has_told = None, False
        self._save_and_tell(self._occasion)

    def _finish_dump(self, occasion: _Occasion) -> None:
        self._save_and_tell(occasion)
        if (profile := self._profile(occasion)) and not self._is_saved and self._delivery:
            self._delivery.finish(profile)  # which then looks for another place
        for note in self._failures():
            warn(note.text if profile else f"{occasion.cause}, but nothing is saved. {note.text}")
        # If what grew had gone before it could be walked, the next time may show it.
        is_missed = occasion.chief not in self._walks.walked and not Process.of(occasion.chief).is_running
        self._has_spike |= occasion.is_spike or is_missed
        self._is_done, self._occasion = not (occasion.is_spike or is_missed), None
        if not self._is_done:
            self._walks.keep_only(set())

    # ---- The file ----

    def _failures(self) -> list[Note]:
        problems = self._walks.problems.items()
        missing = ((pid, text) for pid, text in problems if pid not in self._walks.walked)
        return [Code.WALK_FAILED.note(f"Process {pid} was not walked: {text}") for pid, text in missing]

    def _sentences(self, occasion: _Occasion) -> Iterator[str]:
        yield f"Saved because {occasion.cause}."
        if occasion.chief:
            role = "" if occasion.chief == os.getpid() else ", a worker,"
            yield f"Process {occasion.chief}{role} had grown most."
        if not occasion.counts and (walked := len(self._walks.walked)) < occasion.processes:
            yield f"The footprint and the holders are of {walked} of the {occasion.processes} processes."
        if occasion.is_spike:
            remedy = "--peak shows what made it" if occasion.counts else "Count with --enable to see it"
            yield f"That was a spike, which had gone by the time of the walk. {remedy}."
        if early := [str(pid) for pid, one in self._walks.walked.items() if one.is_early]:
            whose = f"processes {', '.join(early)}" if early[1:] else f"process {early[0]}"
            yield f"The holders of {whose} are from earlier, while there was still room for a walk."

    def _profile(self, occasion: _Occasion) -> Profile | None:
        walked = [one.profile for one in self._walks.walked.values()]
        if not (walked or occasion.counts):
            return None
        profile = merge(walked) if walked else Profile()
        if occasion.counts:
            sources = {**profile.sources, **occasion.counts.sources}
            profile = replace(occasion.counts, heaps=profile.heaps, sources=sources)
        reason = Code.DUMP.note(" ".join(self._sentences(occasion)))
        return profile.with_notes((reason, *self._failures(), *profile.notes))

    def _save(self, occasion: _Occasion) -> None:
        if profile := self._profile(occasion):
            self._delivery = self._delivery or Delivery(dump_path(self._stem), self._view, self._command)
            self._is_saved = self._delivery.save_quietly(profile)
        else:
            self._is_saved = False

    def _save_and_tell(self, occasion: _Occasion) -> None:
        self._save(occasion)
        if self._is_saved and self._delivery and not self._has_told:
            self._has_told = True
            warn(f"{occasion.cause}. The profile is in {self._delivery.file}.")
