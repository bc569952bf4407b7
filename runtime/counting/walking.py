"""Starts a walk of this process's heap, and reads it when it is over. core/heap/ does the walking."""

import gc
import os
import sys
import time
from typing import NamedTuple

from .. import _core
from .._core import uninterrupted
from ..platform import memory_limits
from ..profile import Heap, Walk
from ..readout.heap import Ledger, clues_in, walk_from
from ..readout.memory_record import Record
from ..readout.packed_walks import piece_of_walk
from ..system.errors import AprofError
from . import lineage, own_ledger  # noqa: F401 - own_ledger tells the core how to export places
from .labels import labels_of
from .start_state import resident_of

#: How often to look whether a walk has ended, or may begin. The walker sends no signal.
POLL_SECONDS = 0.005
#: Estimates of the walker's own tables, so that a walk which would not fit is refused.
_BYTES_PER_OBJECT, _FIXED_BYTES = 40, 16 << 20
#: Likewise for each of malloc's blocks. The walker counts those, and leaves them out if they do not fit.
_BYTES_PER_BLOCK = 80
#: Each page that the program writes during a walk is copied. This much of its size is allowed for that.
_COPIED_SHARE = 0.25
#: The size to assume for an object when Python does not count its blocks, as under PYTHONMALLOC=malloc.
_SMALL_OBJECT = 64
#: An integer or a float. Only a bare `object()` is smaller.
_TINY_OBJECT = 32
#: A collection that has not ended after this long is taken to be waiting for the caller, a finalizer.
_COLLECTION_SECONDS = 10.0
#: A program has one walk at a time, so with many workers the last waits for all the others.
_TURN_SECONDS = 300.0
#: A part of the footprint is worth a walk from this size and this share. Rounding up alone takes less.
_NOTABLE_BYTES, _NOTABLE_SHARE = 16_000_000, 0.25

_FAILURES = {
    "killed": "the copy of the process that walks the heap was killed, perhaps for want of memory",
    "crashed": "the walk crashed{where}",
    "stuck": "the walk got stuck{where}",
    "out of memory": "the walk ran out of memory or address space. It needs about {needed:,.0f} MB",
    "too large": "the heap has more than 268 million objects or 4 billion references, the limit",
}


class Detail(NamedTuple):
    """How many paths a walk lists, the fewest bytes that a listed path holds, and what else it finds."""

    most_paths: int
    smallest: int
    #: Whether it finds out how much freed memory malloc keeps.
    asks_malloc: bool = False
    #: Whether it notes clues for `explain`.
    seeks_waste: bool = False


FULL = Detail(4000, 0, asks_malloc=True)
#: For a series of walks. A fixed least size keeps the same paths listed from one walk to the next.
BRIEF = Detail(2000, 64 << 10)
#: For a process that may be killed before it could read a longer list.
HASTY = Detail(100, 256 << 10)

#: The PID by which the processes that take turns to walk know their program. Forks inherit it.
FIRST_PROCESS = os.getpid()


def memory_needed() -> int:
    size = _core.read_size(False)
    resident = resident_of(size) - size.file_backed
    objects = sys.getallocatedblocks() or resident // _SMALL_OBJECT
    return _FIXED_BYTES + _BYTES_PER_OBJECT * objects + int(_COPIED_SHARE * resident)


def most_memory_needed(resident: int) -> int:
    """Returns what a walk needs in a process of this size, if all its objects are tiny."""
    return _FIXED_BYTES + int(resident * (_BYTES_PER_OBJECT / _TINY_OBJECT + _COPIED_SHARE))


def has_much_to_explain(explains_kept: bool) -> bool:
    """Whether a report on the footprint needs a walk: to say what was copied, or why freed memory is kept."""
    if not (data := _core.read_record()):
        return False
    record = Record.from_bytes(data)
    end, least = record.end, max(_NOTABLE_BYTES, _NOTABLE_SHARE * record.end.footprint)
    kept = end.held - _core.read_size(False).explained
    # What was there before the start may be either.
    is_unseen = record.start_footprint >= max(least, _NOTABLE_BYTES * 4)
    return min(end.copied, end.footprint) >= least or (explains_kept and (kept >= least or is_unseen))


def _outline(size: _core.Size, since_ns: int, progress: int, is_at_exit: bool) -> Walk:
    """Returns a walk that begins now, without what the walker is to find."""
    return Walk(
        time.time_ns(),
        progress,
        resident_of(size),
        size.tables,
        is_at_exit=is_at_exit,
        is_collector_off=not (gc.isenabled() and gc.get_threshold()[0]),
        is_fork=lineage.is_fork(),
        is_counted_since_fork=lineage.has_counted_since_fork(since_ns),
        counting_since_ns=since_ns,
        modules=len(sys.modules),
        file_backed=size.file_backed,
        borrowed=size.borrowed,
        inherited=size.inherited,
        shared=size.shared,
        explained=size.explained,
        known_own=size.own,
    )


class Room(NamedTuple):
    """In bytes: what a walk of the objects needs, and what there is."""

    needed: int
    available: int

    def check(self) -> None:
        if self.needed > self.available:
            raise AprofError(
                f"walking the heap needs {self.needed / 1e6:,.0f} MB of memory, and "
                f"{self.available / 1e6:,.0f} MB is available. Free some, raise the limit, or walk while the "
                "process is smaller."
            )


class RunningWalk:
    """A walk that has begun. The program goes on meanwhile."""

    def __init__(
        self, walker: _core.Walker, outline: Walk, needed: int, detail: Detail, size: _core.Size
    ) -> None:
        self.walker, self.outline, self._needed, self.detail = walker, outline, needed, detail
        #: The process's size as the walk began.
        self.size = size
        self._was_swept = lineage.has_collected_since_fork()
        self._walk: Walk | None = None
        self._has_succeeded = False

    @classmethod
    def begin(
        cls,
        program: int,
        detail: Detail,
        room: Room,
        progress: int = 0,
        is_at_exit: bool = False,
        is_queued: bool = False,
    ) -> "RunningWalk | None":
        """Starts a walk. Returns None during a collection, or during another walk unless it `is_queued`.

        No call here lets go of the GIL, which a busy program is slow to return.
        """
        room.check()
        record = _core.read_record()  # this also brings the size of the core's tables up to date
        since_ns = Record.from_bytes(record).opened_ns if record else 0
        most_blocks = (room.available - room.needed) // _BYTES_PER_BLOCK
        try:
            begun = _core.start_walker(program, *detail, most_blocks, is_queued)
        except OSError as error:
            raise AprofError(
                f"the process cannot be copied to walk its heap: {error.strerror or error}. That takes one "
                f"more process, and about {room.needed / 1e6:,.0f} MB."
            ) from error
        if not begun:
            return None
        walker, size = begun
        return cls(walker, _outline(size, since_ns, progress, is_at_exit), room.needed, detail, size)

    @staticmethod
    def begin_soon(detail: Detail, progress: int = 0) -> "RunningWalk":
        """Starts a walk as soon as it can begin."""
        wanted = PendingWalk(FIRST_PROCESS, detail, progress)
        while not (walking := wanted.try_to_begin()):
            time.sleep(POLL_SECONDS)
        return walking

    def wait(self) -> Walk:
        try:
            while self.walker.is_running():
                time.sleep(POLL_SECONDS)
        finally:
            self.walker.cancel()
        return self.read()

    @uninterrupted
    def read(self) -> Walk:
        if not self._walk:
            readout = self.walker.read()
            if readout.status in _FAILURES:
                where = readout.culprit and f" in the C code of {readout.culprit}"
                problem = _FAILURES[readout.status].format(where=where, needed=self._needed / 1e6)
                raise AprofError(f"{problem}. The program is unharmed.")
            ledger, outline = (
                Ledger.of(readout.ledger, labels_of),
                self.outline._replace(smallest=readout.smallest, clues=clues_in(readout.clues)),
            )
            self._walk = walk_from(readout.entries, ledger, readout.malloc_heaps, outline, self._was_swept)
        return self._walk

    def check(self) -> None:
        """Raises what `read` would, at little cost."""
        self._has_succeeded = self._has_succeeded or bool(self.walker.tables() or self.read())

    @uninterrupted
    def packed(self, heap: Heap) -> bytes:
        """Returns a piece for readout/packed_walks.py, or nothing unless the walk has succeeded."""
        if not (tables := self.walker.tables()):
            return b""
        piece = piece_of_walk(heap, tables, Ledger.of(tables[2], labels_of), self._was_swept)
        self.walker.unload()  # or each walk would show as growth in the next
        return piece


class PendingWalk:
    """A walk that begins once no other is under way in the program, and no collection in this process."""

    def __init__(self, program: int, detail: Detail, progress: int = 0, is_at_exit: bool = False) -> None:
        self._program, self._detail, self._progress, self._is_at_exit = program, detail, progress, is_at_exit
        self._wanted_at = self._last_saw_walker = time.monotonic()

    def try_to_begin(self) -> RunningWalk | None:
        """Returns None if it must wait. Raises AprofError if memory is short, or it has waited too long."""
        now = time.monotonic()
        if _core.has_walker(self._program):
            self._last_saw_walker = now
            if now > self._wanted_at + _TURN_SECONDS:
                raise AprofError(
                    f"the heap is not walked, because other walks took up {_TURN_SECONDS / 60:.0f} minutes, "
                    "and a program has one at a time. Try again."
                )
            return None
        room = Room(memory_needed(), memory_limits.available())
        begin = uninterrupted(RunningWalk.begin)
        walking = begin(self._program, self._detail, room, self._progress, self._is_at_exit)
        if not walking and now > self._last_saw_walker + _COLLECTION_SECONDS:
            raise AprofError("the heap cannot be walked during a collection. Do not ask from a finalizer.")
        return walking
