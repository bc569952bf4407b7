"""The `no_leaks` marker: runs a test over and over, and fails it if some holder keeps growing."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..api import profiling
from ..reports.leaks import finding_lines
from ..reports.page import Page
from ..runtime._core import profiled, unprofiled
from ..runtime.counting.walking import FULL, Walking
from ..runtime.errors import OptionError
from ..runtime.model import leaks
from ..runtime.model.holders import BOUNDED_CACHE_STEP, Heap, Holder, Walk
from ..runtime.model.profile import Profile

ROUNDS = leaks.LEAST_STEPS + 1
#: What pytest's monkeypatch notes, in order to undo it after the test.
_UNDO_LISTS = ("._setattr", "._setitem")


def _clear_captured_logs() -> None:
    for handler in logging.getLogger().handlers:
        if type(handler).__name__ == "LogCaptureHandler":
            vars(handler).update(records=[], stream=io.StringIO())


@dataclass(frozen=True, kw_only=True)
class LeakCheck:
    calls: int = 100
    warmup: int = 20
    ignore: Sequence[str] = ()
    native: bool = False

    def __post_init__(self) -> None:
        if type(self.calls) is not int or self.calls < 3 * ROUNDS:
            raise OptionError(f"`calls` is a whole number, {3 * ROUNDS} or more, not {self.calls!r}.")
        if type(self.warmup) is not int or self.warmup < 0:
            raise OptionError(f"`warmup` is a whole number, zero or more, not {self.warmup!r}.")
        if isinstance(self.ignore, str) or not all(isinstance(pattern, str) for pattern in self.ignore):
            raise OptionError(f"`ignore` is a list of holders, such as ['shop.CACHE'], not {self.ignore!r}.")

    def _is_wanted(self, holder: Holder) -> bool:
        """Only what the test made counts. A cache with a size limit is no leak, however slowly it fills."""
        name = holder.name
        is_ignored = any(name.startswith(p) or fnmatchcase(name, p) for p in self.ignore)
        is_harmless = BOUNDED_CACHE_STEP in name or any(step in holder.path for step in _UNDO_LISTS)
        return bool(holder.origin) and not (holder.estimated or is_ignored or is_harmless)

    @unprofiled
    def problems(self, test: Callable[[], object], include: Sequence[str]) -> str:
        """A report of what kept growing, or ""."""
        call, per_round = profiled(test), self.calls // ROUNDS

        def walk_after(calls: int, progress: int) -> Walk:
            for _ in range(calls):
                with warnings.catch_warnings(record=True):  # or pytest would keep each one
                    call()
            _clear_captured_logs()
            walk = Walking.begin_soon(FULL, progress).wait()
            return walk._replace(resident=0, holders=tuple(filter(self._is_wanted, walk.holders)))

        with profiling(include, native=self.native):
            # The later half of a run is what is judged, so these are given the progress of one.
            walks = [walk_after(per_round if n else self.warmup, ROUNDS + n) for n in range(ROUNDS + 1)]
        heap = Heap(os.getpid(), True, tuple(walks))
        # A list that gains one reference with each call is the smallest leak.
        found = leaks.combined(leaks.judge(heap, least=4 * ROUNDS * per_round).findings, lambda holder: True)
        if not found:
            return ""
        page, profile = Page(io.StringIO()), Profile(heaps=(heap,)).with_sources()
        page.paragraph(f"memory kept growing over {ROUNDS * per_round:,} calls of this test:")
        for finding in found:
            finding.bytes_per_second = 0
        page.table(
            ["", ""], [line for one in found for line in finding_lines(profile, one)], has_heading=False
        )
        return page.text()
