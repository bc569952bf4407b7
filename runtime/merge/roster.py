"""Adds up the processes of one program. The launcher, `record`, `dump` and Dask all gather into a roster.

The roster counts each process once, works out the peak, and words the notes on processes that are missing.
A launched program's processes have watched for their joint peak. For others, the peak is the largest sum of
peaks among processes that were alive together.
"""

import contextlib
import io
import json
import os
from collections.abc import Callable, Iterable
from enum import Enum, StrEnum, auto
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from ..profile import Code, Memory, Note, Profile, replace
from ..profile.rows import HEAP_PEAK, OWN_PEAK
from ..system import debug
from ..system.errors import AprofError
from .joint_peak import shares_in_joint_peak, with_share
from .parts import parts_of
from .row_table import merged, summed_into
from .sums import Sum

#: A note names this many processes, which fit on a line, and counts the rest.
_MAX_NAMED = 5
#: `compact` unpacks and packs the whole sum, so it waits until this many profiles or bytes have come.
_BATCH_PROFILES, _BATCH_BYTES = 32, 4 << 20
#: `compact` keeps whole the profiles of this many moments that may yet become the peak. Of n workers with
#: random peaks, about ln(n) have no higher one after them, so this is passed only where peaks fall steadily.
_MAX_MOMENTS = 16
#: How many summed processes, and names in one note, stay known. A duplicate comes within one request.
_MAX_REMEMBERED = 256
#: A sum keeps about this many rows of its processes apart anyway. All else in a profile counts as some more.
_MOST_UNPACKED_ROWS, _ROWS_OF_HEADER = 50_000, 500
_NEVER = 2**63
_PEAK_MAY_BE_LOW = Code.OVERFLOW.note(
    "So many workers have exited that the smaller ones are no longer told apart. If some of those ran at the "
    "same time as the peak, it is too low by their share."
)

#: A profile, its packed form, or a function that reads it. The function is told whether source is needed.
Counts = Profile | bytes | Callable[[bool], Profile]


class State(StrEnum):
    #: Or it died at an unknown time. Either way it may have held its memory beside any later process.
    RUNNING = auto()
    ENDED = auto()
    #: Several that have ended. Their sum has no peak, and each has its own in its part.
    SUM = auto()
    #: Its counts are in another entry, which is such a sum.
    SUMMED = auto()


class Gap(Enum):
    """Why some of a process's counts are missing. The `detail` is a cause or remedy that the caller knows."""

    DIED = "{who} ended abruptly, so the counts go only up to then. Let each process exit."
    DIED_UNCOUNTED = "{who} died without handing over any counts. {detail}"
    DAMAGED = "the data of {who} is damaged, so some or all counts are missing. Restore it, or record again."
    NO_ROOM = "{who} could not keep all counts. Make room beside -o, or in TMPDIR."
    NOT_FOLLOWED = "the program started Python processes that are not counted: {names}. {detail}"
    RAN_ON = "the program ended while {who} ran on. {detail}"
    JOINED_LATE = "{who} started after the recording did, and joined it late. {detail}"
    NO_ANSWER = "{who} {detail}"
    WORKER_LOST = "{who} {detail} The counts go up to the last reading."
    ROOT_LOST = "{who} {detail} Its counts go up to its last reading."
    NOT_COUNTING = "nothing was counted in {who}. {detail}"
    NEVER_ON = "The profiler was never on in {who}. Use --enable, or start it there."
    NO_CHANNEL = (
        "Python processes without a control channel are not counted, and keep nothing for workers that exit: "
        "{names}. `aprof start` attaches to those that run by then, and APROF_CONTROL=1 covers all."
    )


_CODES = {
    Gap.ROOT_LOST: Code.UNFINISHED,
    Gap.NEVER_ON: Code.OTHER_PROCESSES,
    Gap.NO_CHANNEL: Code.OTHER_PROCESSES,
}


class _Entry(NamedTuple):
    #: What notes call the process: its PID as the user knows it, or a Dask worker's address.
    name: int | str
    state: State
    counts: Counts | None
    #: For a process that outlived its latest profile: when it ended.
    ended_ns: int = 0
    #: Whether `name` replaces the PID in the profile, which differs if the process is in a container.
    is_renamed: bool = False

    def unpacked(self, with_source: bool = True) -> Profile:
        if isinstance(self.counts, bytes):
            profile = Profile.from_bytes(self.counts, f"the profile of {self.name}")
        else:
            profile = self.counts(with_source) if callable(self.counts) else self.counts or Profile()
        if not self.is_renamed:
            return profile
        pid = int(self.name)
        memory = tuple(record._replace(pid=pid) for record in profile.memory)
        return replace(
            profile, pid=pid, memory=memory, heaps=tuple(heap._replace(pid=pid) for heap in profile.heaps)
        )


class _Span(NamedTuple):
    """When a process was measured, and the most that it held."""

    started_ns: int
    ended_ns: int
    peak: int
    #: Its record, with those times, if it has only one.
    record: Memory | None

    def covers(self, moment: int) -> bool:
        return self.started_ns <= moment <= self.ended_ns


def _span_of(profile: Profile, until_ns: int = 0) -> _Span:
    starts = (record.started_ns for record in profile.memory if record.started_ns)
    ends = (record.ended_ns for record in profile.memory)
    started_ns = min([profile.started_ns, *starts])
    ended_ns = max([profile.started_ns + round(profile.elapsed * 1e9), until_ns, *ends])
    # A file of version 1 has no record of the footprint.
    peak = sum(record.peak.footprint for record in profile.memory) or profile.columns.total("peak_bytes")
    record = profile.memory[0]._replace(ended_ns=ended_ns, timeline=()) if len(profile.memory) == 1 else None
    return _Span(started_ns, ended_ns, peak, record)


def _has_own_peak(part: Profile) -> bool:
    """False for a process that never counted, and for a part into which a large sum has put several."""
    return bool(part.started_ns) and part.processes == 1


def _spans_of(entry: _Entry) -> list[_Span]:
    """Returns a span for each process in the entry that counted, or none if the profile cannot be read."""
    try:
        profile = entry.unpacked(with_source=False)
    except (AprofError, OSError):  # `_add_to` reports it
        return []
    if entry.state is State.SUM:
        return [_span_of(part) for part in parts_of(profile) if _has_own_peak(part)]
    until_ns = _NEVER if entry.state is State.RUNNING else entry.ended_ns
    return [_span_of(profile, until_ns)] if profile.started_ns else []


def _with_peak_at(summed: Profile, moment: int) -> Profile:
    """Gives a sum that has no peak the peaks of those of its processes that were running at this moment."""
    running = [part for part in summed.parts if _has_own_peak(part) and _span_of(part).covers(moment)]
    records = {(record.pid, record.started_ns) for part in running for record in part.memory}
    peaks = (
        summed_into(row, ())._replace(**figures)
        for part in running
        for row in part.rows
        if any((figures := {name: getattr(row, name) for name in (*HEAP_PEAK, *OWN_PEAK)}).values())
    )

    def marked(profile: Profile) -> Profile:
        memory = (one._replace(is_in_peak=(one.pid, one.started_ns) in records) for one in profile.memory)
        return replace(profile, memory=tuple(memory))

    parts, rows = tuple(map(marked, summed.parts)), merged((*summed.rows, *peaks))
    notes = [_PEAK_MAY_BE_LOW] if any(part.processes > 1 for part in parts) else []
    return replace(marked(summed), rows=rows, parts=parts).with_notes((*summed.notes, *notes))


def _peak_moments(entries: Iterable[list[_Span]]) -> list[int]:
    """Returns the moment of the peak, and then each later one at which more was held than ever after.

    A process that is still running adds to all moments since it began, so only these can become the peak.
    """
    spans = list(chain.from_iterable(entries))
    starts = [(span.started_ns, False, span.peak) for span in spans]
    ends = [(span.ended_ns, True, -span.peak) for span in spans]
    held = 0
    highs: list[tuple[int, int]] = []
    for moment, is_end, change in sorted(starts + ends):
        held += change
        if not is_end:
            while highs and highs[-1][0] <= held:
                highs.pop()
            highs.append((held, moment))
    while len(highs) > _MAX_MOMENTS:  # the one that is least above the next is the least loss
        del highs[min(range(1, len(highs) - 1), key=lambda at: highs[at][0] - highs[at + 1][0])]
    return [moment for _, moment in highs]


class Roster:
    """Each process's state and latest counts, by a key that no other process has. PIDs are used again."""

    def __init__(self, nouns: tuple[str, str] = ("process", "processes")) -> None:
        self._nouns = nouns
        self._entries: dict[str, _Entry] = {}
        #: By gap and detail: the names, each with the number of processes that it stands for.
        self._gaps: dict[tuple[Gap, str], dict[str, int]] = {}
        #: The key of the sum that `compact` makes, and the spans of the entries that it has spared.
        self._sum_key = os.urandom(5).hex()
        self._spared: dict[str, list[_Span]] = {}

    def __bool__(self) -> bool:
        return bool(self._entries or self._gaps)

    @property
    def has_counts(self) -> bool:
        return any(entry.counts for entry in self._entries.values())

    def add(self, key: str, name: int | str, state: State, counts: Counts) -> None:
        """Enters a process's latest counts, in place of any earlier ones."""
        self._entries[key] = _Entry(name, state, counts)

    def change(self, key: str, *, pid: int = 0, ended_ns: int = 0) -> None:
        """Gives a process the PID by which the user knows it, or the time of its end, if it is entered."""
        if pid and key in self._entries:
            self._entries[key] = self._entries[key]._replace(name=pid, is_renamed=True)
        if ended_ns and key in self._entries:
            self._entries[key] = self._entries[key]._replace(state=State.ENDED, ended_ns=ended_ns)

    def amend(self, key: str, change: Callable[[Profile], Profile]) -> None:
        """Changes a process's latest profile, if it has one."""
        if (entry := self._entries.get(key)) and entry.counts:
            with debug.swallow(AprofError):  # `_add_to` reports a profile that is damaged
                self._entries[key] = entry._replace(counts=change(entry.unpacked()).to_bytes())

    def remove(self, key: str) -> None:
        self._entries.pop(key, None)
        self._spared.pop(key, None)

    def report(self, gap: Gap, name: int | str, detail: str = "") -> None:
        """Has a note name this process. Those with the same gap and detail share one note."""
        self._gaps.setdefault((gap, detail), {})[str(name)] = 1

    def update(self, later: "Roster") -> None:
        """Takes in another roster. Of a process that both have, the counts in `later` stand."""
        self._entries |= later._entries
        for reason, names in later._gaps.items():
            self._gaps.setdefault(reason, {}).update(names)

    def notes(self) -> list[Note]:
        notes = []
        for (gap, detail), names in self._gaps.items():
            count = sum(names.values())
            listed = ", ".join(list(names)[:_MAX_NAMED])
            listed += f" and {count - _MAX_NAMED:,} more" if count > _MAX_NAMED else ""
            text = gap.value.format(who=f"{self._nouns[count > 1]} {listed}", names=listed, detail=detail)
            notes.append(_CODES.get(gap, Code.WORKER_MISSING).note(text))
        return notes

    def profile(self, first: str = "", is_whole_program: bool = False) -> Profile:
        """Returns the sum, which has the command of the process whose key is `first`.

        Only if it `is_whole_program` can it have the joint peak that the processes watched for.
        The first few profiles stay unpacked. Others are unpacked twice, for their span and for their rows, so
        that they are never all in memory.
        """
        keys = sorted((key for key, entry in self._entries.items() if entry.counts), key=first.__ne__)
        if len(keys) == 1 and isinstance(self._entries[keys[0]].counts, Profile):
            profile = self._entries[keys[0]].unpacked()  # a sum would need an index of all its rows
        else:
            is_alone = len(keys) == 1 and self._entries[keys[0]].state is not State.SUM
            packed = dict(self._entries)
            try:
                self._unpack_some(keys)
                spans = {key: [] if is_alone else _spans_of(self._entries[key]) for key in keys}
                profile = (is_whole_program and self._sum_at_joint_peak(spans)) or self._sum_of_peaks(spans)
            finally:
                self._entries = packed
        return profile.with_notes((*self.notes(), *profile.notes))

    def _unpack_some(self, keys: list[str]) -> None:
        rows = 0
        for key in keys:
            if rows > _MOST_UNPACKED_ROWS:
                return
            with contextlib.suppress(AprofError, OSError):  # `_add_to` reports it
                profile = self._entries[key].unpacked()
                self._entries[key] = self._entries[key]._replace(counts=profile)
                rows += _ROWS_OF_HEADER + sum(len(one.columns) for one in (profile, *profile.parts))

    def _sum_of_peaks(self, spans: dict[str, list[_Span]]) -> Profile:
        moment, total = next(iter(_peak_moments(spans.values())), 0), Sum()
        for key, its_spans in spans.items():
            if self._entries[key].state is State.SUM:
                self._add_to(total, key, change=partial(_with_peak_at, moment=moment) if moment else None)
            else:
                self._add_to(total, key, is_in_peak=all(span.covers(moment) for span in its_spans))
        return total.profile()

    def _sum_at_joint_peak(self, spans: dict[str, list[_Span]]) -> Profile | None:
        records = {key: span.record for key in spans for span in spans[key] if span.record}
        if len(records) < 2 or not (shares := shares_in_joint_peak(records)):
            return None
        peak, total = max(records.values(), key=attrgetter("joint_footprint")), Sum()
        for key in spans:
            change = partial(with_share, share=shares[key], peak=peak) if key in shares else None
            self._add_to(total, key, key in shares or key not in records, change)
        return total.profile()

    def _add_to(
        self,
        total: Sum,
        key: str,
        is_in_peak: bool = True,
        change: Callable[[Profile], Profile] | None = None,
    ) -> None:
        try:
            profile = self._entries[key].unpacked()
            total.add(change(profile) if change else profile, is_in_peak)
        except (AprofError, OSError) as error:
            debug.log_swallowed(error)
            self.report(Gap.DAMAGED, self._entries[key].name)

    def compact(self) -> None:
        """Bounds the roster's size, by summing the processes that have ended and are not in a likely peak.

        The latest batch is always spared, since a process that ended beside those may be yet to come in.
        """
        for names in self._gaps.values():
            if len(names) > _MAX_REMEMBERED:
                names[self._sum_key] = sum(names.pop(name) for name in list(names)[_MAX_NAMED:])
        ended = {key: one for key, one in self._entries.items() if one.state in (State.ENDED, State.SUM)}
        batch = {key: one for key, one in ended.items() if key not in self._spared and key != self._sum_key}
        size = sum(len(entry.counts) for entry in batch.values() if isinstance(entry.counts, bytes))
        if len(batch) < _BATCH_PROFILES and size < _BATCH_BYTES:
            return
        self._spared |= {key: _spans_of(entry) for key, entry in batch.items()}
        moments = _peak_moments(self._spared.values())
        old = [
            key
            for key, spans in self._spared.items()
            if key not in batch and not any(span.covers(moment) for span in spans for moment in moments)
        ]
        if len(old) > 1:  # a sum of one process has no part in which to keep that process's own peak
            self._sum_up(old)

    def _sum_up(self, keys: list[str]) -> None:
        total = Sum()
        for key in (self._sum_key, *keys):
            if key in self._entries and self._entries[key].counts:
                self._add_to(total, key, is_in_peak=False)
        self.add(self._sum_key, "(several that have ended)", State.SUM, total.profile().to_bytes())
        for key in keys:
            self.remove(key)
            self._entries[key] = _Entry("", State.SUMMED, None)
        summed = [key for key, entry in self._entries.items() if entry.state is State.SUMMED]
        for key in summed[:-_MAX_REMEMBERED]:
            self.remove(key)

    def to_bytes(self) -> bytes:
        """Returns a line of JSON, followed by the packed profiles."""
        packed = {
            key: e.counts if isinstance(e.counts, bytes) else e.unpacked().to_bytes() if e.counts else b""
            for key, e in self._entries.items()
        }
        entries = [(key, entry.name, entry.state, len(packed[key])) for key, entry in self._entries.items()]
        gaps = [(gap.name, detail, names) for (gap, detail), names in self._gaps.items()]
        return b"".join([json.dumps([entries, gaps]).encode(), b"\n", *packed.values()])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Roster":
        """Reads what `to_bytes` gave, and leaves the profiles packed."""
        roster, stream = cls(), io.BytesIO(data)
        try:
            entries, gaps = json.loads(stream.readline())
            for key, name, state, size in entries:
                roster._entries[str(key)] = _Entry(str(name), State(state), stream.read(size) or None)
            for gap, detail, names in gaps:
                roster._gaps[Gap[gap], str(detail)] = {name: int(names[name]) for name in dict(names)}
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise AprofError(f"the counts that a process sent are damaged ({error!r}). Try again.") from None
        return roster
