"""Reads the two files in which the core keeps a process's ledger: see the core's journal.h.

The first is a header and then the rows. The second is a log of records, which say what the rows are. The
process may be running or dead, and may have stopped at any instruction.
"""

import json
import os
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..profile import OVERFLOW, Labels, Pauses, Place
from ..profile.rows import PEAK_FIELDS
from .journal_codes import Names
from .memory_record import Record
from .samples import usable_part, with_peak_at_end

_HEADER = struct.Struct("=23q")
_HEADER_SIZE = 3072
_VERSIONS = (2, 3)
#: A row, without the summed counters that follow it.
_ROW = struct.Struct("=4q20x3I4q")
_RECORD = struct.Struct("=HHI")
_CHANGE = struct.Struct("=I4x2q")
#: With 10 ms between them, these outlast any rewrite by a living process.
_READ_ATTEMPTS = 50
_IMPLICIT = 1


class Header(NamedTuple):
    version: int
    rewrites: int
    log_size: int
    is_cut_short: int
    first_row: int
    #: See `packed_depths`.
    stack_depths: int
    started_ns: int
    ended_ns: int
    timeline_step_ns: int
    heap_step: int
    open_step_ends_ns: int
    #: A large block whose type was not known yet.
    pending_row: int
    pending_bytes: int
    #: In version 2, the resident size.
    newest_footprint: int


class _Tag(IntEnum):
    TEXT = auto()
    LABEL = auto()
    SITE = auto()
    STACK = auto()
    ROW = auto()
    TIMELINE_SAMPLE = auto()
    HEAP_SAMPLE = auto()


class _Counters(NamedTuple):
    count: int  # type: ignore[assignment]
    bytes: int
    live_count: int
    live_bytes: int
    #: One past the named kinds is the storage of a result, whose row is `owner`.
    kind: int
    #: The row that probes move this one's blocks to.
    claimed: int
    owner: int
    peak_count: int
    peak_bytes: int
    examined: int
    collected: int
    #: The values of `Names.counters`.
    summed: tuple[int, ...]


def _counters_of(row: int, data: bytes, names: Names) -> _Counters:
    summed = f"={len(names.counters)}q"
    at = _HEADER_SIZE + row * (_ROW.size + struct.calcsize(summed))
    return _Counters._make([*_ROW.unpack_from(data, at), struct.unpack_from(summed, data, at + _ROW.size)])


def _records(log: bytes) -> Iterator[tuple[int, tuple[int, ...], bytes]]:
    at = 0
    while at < len(log):
        tag, count, size = _RECORD.unpack_from(log, at)
        numbers = struct.unpack_from(f"={count}q", log, at + _RECORD.size)
        at += _RECORD.size + 8 * count
        yield tag, numbers, log[at : at + size]
        at += -(-size // 8) * 8


class _Log:
    def __init__(self, log: bytes, names: Names, version: int) -> None:
        self.labels: dict[int, Labels] = {}
        self.rows: dict[int, dict[str, Any]] = {}
        self.samples: defaultdict[int, list[tuple[int, bytes]]] = defaultdict(list)
        texts: dict[int, str] = {}
        sites: dict[int, dict[str, Any]] = {}
        self.places: dict[int, Place] = {}
        stacks: dict[int, tuple[Place, ...]] = {}
        for tag, (key, *numbers), data in _records(log):
            if tag == _Tag.TEXT:
                texts[key] = data.decode(errors="surrogatepass")
            elif tag == _Tag.LABEL:
                self.labels[key] = tuple(map(tuple, json.loads(data)))
            elif tag == _Tag.SITE:
                *position, opcode, instrumented = numbers[3:]
                place = Place(*(texts[text] for text in numbers[:3]), *position)  # type: ignore[arg-type]
                unknown = {name: None for name in ("column", "end_column", "pc") if getattr(place, name) < 0}
                place = place._replace(**unknown, opcode="" if "pc" in unknown else names.opcodes[opcode])  # type: ignore[arg-type]
                self.places[key] = place
                sites[key] = {"place": place, "instrumented": bool(instrumented)}
            elif tag == _Tag.STACK:
                stacks[key] = tuple(sites[site]["place"] for site in memoryview(data).cast("I"))
            elif tag == _Tag.ROW:
                site, type_name, via, thread, stack, label, imports, cause, package, callees = numbers[:10]
                self.rows[key] = {
                    **sites[site],
                    "type": texts[type_name],
                    "via": texts[via],
                    "thread": texts[thread],
                    "stack": stacks[stack],
                    "package": texts[package],
                    "callees": stacks[callees],
                    "label": label,
                    "imports": texts[imports] if version > 2 else OVERFLOW * imports,
                    "cause": names.causes[cause],
                    "sampled": numbers[10] if version > 2 else 0,
                }
            else:
                self.samples[tag].append((key, data))


def _consistent_copy(rows_path: str, log_path: str) -> tuple[Header, bytes, bytes]:
    for _ in range(_READ_ATTEMPTS):
        with open(rows_path, "rb", buffering=0) as rows, open(log_path, "rb") as log:
            header = _header(rows.read(_HEADER_SIZE))
            records = log.read()[: header.log_size]
            rows.seek(0)
            data = rows.readall()
            rows.seek(0)
            if _header(rows.read(_HEADER_SIZE)).rewrites == header.rewrites and header.rewrites % 2 == 0:
                return header, data, records
        time.sleep(0.01)
    raise ValueError("the process died while it was rewriting its journal")


def _copy_of_samples(path: str) -> bytes:
    """Returns nothing if there are none, or if the process died while it was moving them."""
    for _ in range(_READ_ATTEMPTS if os.path.isfile(path) else 0):
        with open(path, "rb", buffering=0) as stream:
            table = stream.readall()
            stream.seek(0)
            if stream.read(4) == table[:4] and int.from_bytes(table[:4], sys.byteorder) % 2 == 0:
                return table
        time.sleep(0.01)
    return b""


def _header(data: bytes) -> Header:
    header = Header(*_HEADER.unpack_from(data)[: len(Header._fields)])
    if header.version not in _VERSIONS:
        raise ValueError(f"the journal has version {header.version}")
    return header


class _Rows(list[Any]):
    def pieces(self, size: int) -> Iterator[dict[str, list[Any]]]:
        if self:
            yield {name: list(map(attrgetter(name), self)) for name in vars(self[0])}


class Journal:
    """One journal, read whole. It has the attributes of the core's `Readout`, with the same meanings."""

    unknown_resizes = unknown_resize_bytes = 0
    displaced = exhausted = missed_native = False

    def __init__(self, rows_path: str, log_path: str, samples_path: str, names: Names) -> None:
        """Raises OSError or ValueError."""
        try:
            samples = _copy_of_samples(samples_path)  # first, so that the log has all of its places
            self.header, data, records = _consistent_copy(rows_path, log_path)
            log = _Log(records, names, self.header.version)
            self._counters = {
                row: _counters_of(row, data, names) for row in log.rows if row >= self.header.first_row
            }
            self._storage = len(names.kinds)
            self._catch_up()
            self.rows = _Rows(self._rows(log, names))
            self.samples, self.sampled_places = usable_part(samples, log.places, self._exported), log.places
            record = self._record(data[_HEADER.size : _HEADER_SIZE])
            self.memory = (record if self.header.ended_ns else self._at_death(record)).to_bytes()
            self.timeline_step_ns, self.heap_step = self.header.timeline_step_ns, self.header.heap_step
            self.timeline = self._series(log.samples[_Tag.TIMELINE_SAMPLE], self.timeline_step_ns, True)
            self.heap = self._series(log.samples[_Tag.HEAP_SAMPLE], self.heap_step, False)
        except (LookupError, TypeError, struct.error) as error:
            raise ValueError(f"the journal is damaged ({error!r})") from error
        self.labels = log.labels
        pauses = _HEADER.unpack_from(data)[len(Header._fields) :]
        self.pauses = [Pauses(*pauses[at : at + 3]) for at in range(0, len(pauses), 3)]

    def _catch_up(self) -> None:
        """Commits the pending block and updates the peak, as the core would have done at its next event."""
        counters, size = self._counters, self.header.pending_bytes
        if own := counters.get(self.header.pending_row):
            own = own._replace(count=own.count + 1, bytes=own.bytes + size)
            own = own._replace(live_count=own.live_count + 1, live_bytes=own.live_bytes + size)
            counters[self.header.pending_row] = own
        if sum(own.live_bytes - own.peak_bytes for own in counters.values()) > 0:
            for row, own in counters.items():
                counters[row] = own._replace(peak_count=own.live_count, peak_bytes=own.live_bytes)

    @property
    def has_footprint(self) -> bool:
        return self.header.version > 2

    def _record(self, data: bytes) -> Record:
        if self.has_footprint:
            return Record.from_bytes(data)
        for row in self.rows:
            row.peak_resident, row.peak_resident_count = row.peak_bytes, row.peak_count
            row.untouched_bytes = row.joint_resident = row.joint_resident_count = 0
        return Record.from_version_2(data)

    def _at_death(self, record: Record) -> Record:
        """Brings a killed process's record and rows up to its death, since its last call may have grown."""
        end, counted = record.end, sum(row.live_bytes for row in self.rows)
        growth = max(counted - end.counted, 0)
        footprint = self.header.newest_footprint or end.footprint + growth
        # A process that is killed for its size is usually still filling its last block.
        untouched = max(growth - max(footprint - end.footprint, 0), 0)
        if self.rows:
            last = max(self.rows, key=lambda row: row.live_bytes - row.untouched_bytes - row.peak_resident)
            last.untouched_bytes += untouched
        end = end._replace(footprint=footprint, counted=counted, held=end.held + growth - untouched)
        for row in self.rows:
            row.untouched_bytes = min(row.untouched_bytes, row.live_bytes)
        if footprint <= record.peak.footprint:
            return record._replace(end=end)
        for row in self.rows:
            row.peak_resident, row.peak_resident_count = row.live_bytes - row.untouched_bytes, row.live_count
        self.samples = with_peak_at_end(self.samples)
        return record._replace(end=end, peak=end)

    def _passed_to(self, row: int) -> int:
        """Returns the row to which probes have moved all of this row's blocks, or else the row itself."""
        own = self._counters[row]
        is_empty = own.kind and not (own.count or own.bytes or own.live_count)
        return own.claimed if is_empty and own.claimed in self._counters else row

    def _shown_under(self, row: int) -> int:
        row = self._passed_to(row)
        own = self._counters[row]
        return own.owner if own.kind == self._storage else row

    def _exported(self, row: int) -> int:
        return self._shown_under(row) if row in self._counters else 0

    def _rows(self, log: _Log, names: Names) -> list[Any]:
        """Returns the rows as the core's own readout would. A test holds the two equal."""
        fields = [name for name in _Counters._fields if name not in ("kind", "claimed", "owner", "summed")]
        shown = [row for row in self._counters if self._shown_under(row) == row]
        sums = {row: dict.fromkeys([*fields, *names.counters], 0) for row in shown}
        for row, own in self._counters.items():
            if (total := sums.get(self._shown_under(row))) is None:
                continue
            is_storage = self._counters[self._passed_to(row)].kind == self._storage
            figures = {name: getattr(own, name) for name in fields}
            figures.update(zip(names.counters, own.summed, strict=True))
            if is_storage:  # a result's storage does not count as another object
                figures = {name: n for name, n in figures.items() if name.endswith(("bytes", "resident"))}
            if self._passed_to(row) != row:  # probes move blocks, but not the record of earlier ones' frees
                figures = {name: n for name, n in figures.items() if name in (*PEAK_FIELDS, "examined")}
            for name, figure in figures.items():
                # A counter is negative if the process stopped while it moved a block to another row.
                total[name] += max(figure, 0)
        return [
            SimpleNamespace(id=row, kind=names.kinds[self._counters[row].kind], **log.rows[row], **total)
            for row, total in sums.items()
        ]

    def _series(self, samples: list[tuple[int, bytes]], step: int, is_timeline: bool) -> list[Any]:
        changes = [
            (row, at, amount, live)
            for at, data in samples
            for row, amount, live in _CHANGE.iter_unpack(data)
            if row in self._counters
        ]
        if is_timeline and step:  # the last step was never logged: it has what the logged ones lack
            rest = {row: [own.bytes, own.live_bytes] for row, own in self._counters.items()}
            for row, _, amount, live in changes:
                rest[row][0] -= amount
                rest[row][1] -= live
            last = max(self.header.open_step_ends_ns, 1)
            changes += ((row, last, amount, live) for row, (amount, live) in rest.items() if amount or live)
        return [
            SimpleNamespace(
                row=self._shown_under(row),
                at=-(-at // step) * step,
                amount=amount if is_timeline or self._holds_objects(row) else 0,
                live_bytes=live,
            )
            for row, at, amount, live in changes
        ]

    def _holds_objects(self, row: int) -> bool:
        """False for the row of a result's storage, whose blocks are part of that result."""
        return self._shown_under(row) == row or self._counters[row].kind == _IMPLICIT
