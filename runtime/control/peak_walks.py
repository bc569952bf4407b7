"""Walks the heap as the footprint climbs, so that the last walk shows who held the memory at its peak."""

from collections.abc import Sequence

from .. import _core
from .._core import uninterrupted
from ..counting.walking import FIRST_PROCESS, FULL
from ..profile import Heap, Walk
from .background import background
from .heap_watch import HeapWatch

_TICK_SECONDS = 0.005
#: A walk replaces the last one once the program is this many times as large. That bounds the number of walks
#: while it grows. When it has stopped growing, the smaller step is enough.
_STEP_WHILE_GROWING, _STEP_AT_REST = 1.1, 1.02
#: A change of less than this is no growth, and a footprint within this of the highest is still at its peak.
_NOISE = 1_000_000
#: With less available memory than this many times its footprint, a program's next walk may be refused.
_AMPLE_ROOM = 3


class PeakWalks(HeapWatch):
    """Keeps the newest walk, and the last one before it that succeeded in case that fails."""

    def __init__(self, program: int = FIRST_PROCESS) -> None:
        super().__init__(None, program)
        self._is_over = False
        self._highest = self._last_footprint = 0
        #: The footprint at the newest walk, and how much of it the rows explained.
        self._walked = 0, 0
        background.after(_TICK_SECONDS, self._keep_ticking)

    def _keep_ticking(self) -> None:
        self._tick()
        if not self._is_over:
            background.after(_TICK_SECONDS, self._keep_ticking)

    def _is_nearer_peak(self, size: _core.Size, step: float) -> bool:
        """Whether this moment shows the peak better than the newest walk does."""
        self._highest = max(self._highest, size.footprint)
        footprint, explained = (max(walked * step, walked + _NOISE) for walked in self._walked)
        is_at_highest = size.footprint * _STEP_AT_REST + _NOISE >= self._highest
        return is_at_highest and (size.footprint > footprint or size.explained > explained)

    @uninterrupted
    def _tick(self) -> None:
        with self._lock:
            size = _core.read_size(False)
            is_growing, self._last_footprint = size.footprint > self._last_footprint, size.footprint
            step = _STEP_WHILE_GROWING if is_growing else _STEP_AT_REST
            if self._is_over or self._wanted or not self._is_nearer_peak(size, step):
                return
            # A program that outruns each walk until it runs out of memory would be left with none.
            if self._is_walking and self._room(size.footprint) < _AMPLE_ROOM * size.footprint:
                return
            self._drop_running_walk()
            count = len(self._walks)
            self._try_to_walk(0, FULL)
            if len(self._walks) > count or self._problems:
                self._walked = size.footprint, size.explained
                del self._walks[:-2]

    def _drop_running_walk(self) -> None:
        if self._walks and self._walks[-1].walker.is_running():
            self._walks.pop().walker.cancel()  # dropping it also waits for its end

    def ask_for_walk(self, is_at_exit: bool = False) -> None:
        """Walks only if the program has not been larger."""
        with self._lock:
            if self._is_nearer_peak(_core.read_size(False), _STEP_AT_REST) or not self._walks:
                self._drop_running_walk()
                super().ask_for_walk(is_at_exit)

    def _heap_of(self, walks: Sequence[Walk]) -> Heap:
        return super()._heap_of([walk._replace(is_at_peak=True) for walk in walks])
