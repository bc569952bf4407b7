"""One measured test: runs it as often as its budget and the baseline need, and judges those runs."""

import contextlib
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import reduce
from operator import attrgetter
from typing import Any

import pytest

from ..measure.meter import RowKey
from ..runtime._core import profiled, unprofiled
from ..runtime.profile import Row
from .baseline import Baseline
from .baseline_lines import BaselineLine, Tolerance, Version1Line
from .budgets import Budget
from .counter import AllocationCounter, budget_of
from .fingerprint import Fingerprint, RowTraits
from .rerun import Rerunner, has_failed, replaced, uncounted_subtests
from .row_filters import has_caller_in_scope, is_noise
from .row_roles import row_roles
from .settings import PluginSettings

#: After any warm-up, a test is run at most this often for a baseline. One that has not settled by then is
#: taken to vary, and more runs would only slow the suite.
MAX_RUNS = 5
#: A cache of rows' traits, by whether imports and temporaries count. None is a row that baselines leave out.
_traits = defaultdict[tuple[bool, bool], dict[RowKey, RowTraits | None]](dict)


class MeasuredItem:
    def __init__(self, item: pytest.Item, settings: PluginSettings, baseline: Baseline | None) -> None:
        self._item, self._settings = item, settings
        marks = list(item.iter_markers("allocations"))  # the nearest first
        defaults = settings.budget, {"warmup": settings.warmup}
        limits = ChainMap(*(dict(mark.kwargs) for mark in marks), *defaults)
        self.budget = budget_of(limits, tuple(argument for mark in marks for argument in mark.args))
        if not (self.budget.has_limits or settings.summary or settings.output):
            # Only a baseline is left to use the counts, and it would drop those of native memory.
            self.budget = replace(self.budget, native=False)
        #: Hypothesis draws other examples each time, and objects to being run twice.
        self._is_random = hasattr(getattr(item, "function", None), "is_hypothesis_test")
        is_ignored = any(fnmatchcase(item.nodeid, pattern) for pattern in settings.ignore)
        self._baseline = baseline if self.budget.baseline and not is_ignored else None
        self._updates = bool(self._baseline and settings.update)
        self._line = self._baseline.tests.get(item.nodeid) if self._baseline and not self._updates else None
        self._tolerance = Tolerance(settings.tolerance, settings.counts_only)
        self.rerunner = Rerunner(item)
        #: The counts of the runs that passed, and of each with its setUp and tearDown, for a version 1 line.
        self.runs: list[AllocationCounter] = []
        self._whole_calls: list[AllocationCounter] = []
        self._fingerprints: dict[AllocationCounter, Fingerprint] = {}

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Counts one call of the test. Of a TestCase it counts the method, without setUp and tearDown."""
        item, scope = self._item, self._settings.scope
        is_judged = bool(self._baseline) or self.budget.has_limits
        run = AllocationCounter(item, scope, self.budget, is_judged)
        case = getattr(item, "instance", None)
        with contextlib.ExitStack() as stack:
            if not isinstance(self._line, Version1Line):
                stack.enter_context(uncounted_subtests(item, not self.rerunner.is_rerunning))
            else:
                whole_call = AllocationCounter(item, scope, Budget(native=False))
                whole_call.reclassifies_tuples = False
                self._whole_calls.append(stack.enter_context(whole_call))
            if call_method := getattr(case, "_callTestMethod", None):

                def counted(method: Any) -> None:
                    call = profiled(call_method)
                    with run:
                        call(method)

                stack.enter_context(replaced(case, "_callTestMethod", unprofiled(counted)))
            else:
                stack.enter_context(run)
            yield
        if hasattr(run, "reading") and not has_failed(item):
            self.runs.append(run)

    def run_again_as_needed(self) -> None:
        """Repeats the test. If a repeat fails, the test is judged by the runs that it had."""
        while self._needs_another_run():
            had = len(self.runs)
            if not self.rerunner.again() or len(self.runs) == had:
                del self.runs[had:], self._whole_calls[had:]
                return

    @property
    def _warm_runs(self) -> list[AllocationCounter]:
        return self.runs[self.budget.warmup :] or self.runs[-1:]

    def _is_in_baseline(self, row: Row) -> bool:
        """Whether a baseline counts a row. It never counts `malloc`, whose use does not repeat."""
        budget = Budget(native=False, imports=self.budget.imports, temporaries=self.budget.temporaries)
        is_counted = has_caller_in_scope(row) and bool(budget.counted([row]))
        return is_counted and (self._settings.noise or not is_noise(row))

    def _left_out(self, run: AllocationCounter) -> set[RowKey]:
        return set() if self._settings.noise else row_roles.room_for_attributes(run.reading)

    def _fingerprint_of(self, run: AllocationCounter) -> Fingerprint:
        if run not in self._fingerprints:
            known = _traits[self.budget.imports, self.budget.temporaries]
            gains, left_out = [], self._left_out(run)
            for key, count, size in run.reading.gains():
                if key not in known:
                    known[key] = RowTraits.of(key.row) if self._is_in_baseline(key.row) else None
                if (traits := known[key]) and key not in left_out:
                    gains.append((traits, count, size))
            self._fingerprints[run] = Fingerprint.of(gains)
        return self._fingerprints[run]

    def _line_to_record(self) -> BaselineLine:
        """Returns the test's line for the baseline, from its last two runs."""
        if self._is_random:
            return BaselineLine(None)
        lines = (BaselineLine(self._fingerprint_of(run)) for run in self._warm_runs[:-3:-1])
        return reduce(BaselineLine.joined, lines)

    def _needs_another_run(self) -> bool:
        """Whether to run it again. A first run may fill caches, so only a later one sets or fails a line."""
        if len(self.runs) <= self.budget.warmup:
            return True
        if len(self._warm_runs) >= MAX_RUNS or self._is_random:
            return False
        if self._updates:
            return len(self._warm_runs) < 2 or self._line_to_record().varies
        return isinstance(self._line, BaselineLine) and not self._is_within(self._line)

    def _is_within(self, line: BaselineLine) -> bool:
        return line.allows(self._fingerprint_of(self.runs[-1]), self._tolerance)

    @property
    def outcome(self) -> dict[str, Any]:
        """What the baseline made of the test, as plain data that xdist can carry to its controller."""
        if self._updates:
            return {"baseline": "updated", "line": self._line_to_record().to_text()}
        if not self._baseline:
            return {}
        is_unchecked = isinstance(self._line, BaselineLine) and not self._line.fingerprint
        return {"baseline": "new" if self._line is None else "varies" if is_unchecked else "checked"}

    def _over_baseline(self) -> Iterator[str]:
        line, budget = self._line, self.budget
        if isinstance(line, Version1Line):
            rows = [row for row in self._whole_calls[-1].rows if budget.imports or not row.importing]
            rows = [row for row in rows if budget.temporaries or not row.temporary]
            yield from line.excesses(rows, self._tolerance)
        elif line and not self._is_within(line):
            size = attrgetter("objects", "bytes")
            least = min(self._warm_runs, key=lambda run: size(self._fingerprint_of(run)))
            rows = list(filter(self._is_in_baseline, least.reading.rows(without=self._left_out(least))))
            yield from line.excesses(rows, self._fingerprint_of(least), self._tolerance)

    def problems(self) -> Iterator[str]:
        judged = self._warm_runs[0]
        if self.budget.has_limits:
            yield from (excesses := judged.excesses)
            if excesses and len(self.runs) <= self.budget.warmup:
                yield "It had no full warm-up, because it failed when it was run again."
        elif self._baseline or (self.budget.baseline and self._item.get_closest_marker("allocations")):
            yield from judged.gaps
        if not self._baseline or self._updates:
            return
        name = self._baseline.path.name
        if self._line is None and not self._settings.allow_new:
            yield (
                f"{name} has no entry for this test on Python {self._baseline.section}. "
                "Add it with --aprof-update, or let it pass with --aprof-allow-new."
            )
        elif grown := list(self._over_baseline()):
            yield from (f"it allocates more than {name} records. --aprof-update accepts that.", *grown)
