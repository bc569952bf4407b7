"""One test's runs: how many it takes, and what they come to."""

import contextlib
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any

import pytest

from ..runtime._core import profiled, unprofiled
from ..runtime.counting.meter import RowKey
from ..runtime.profile.rows import Row
from .baseline import Baseline
from .blocks import Block, Version1Block, budget_of
from .budgets import Budget
from .counted import has_caller_in_scope, is_noise
from .entries import Entry, Version1Entry
from .figures import Figures, Traits
from .neighbours import neighbours
from .repeating import Repeater, has_failed, replaced, uncounted_subtests
from .settings import Settings

#: After any warm-up, a test is run at most this often for a baseline.
MAX_RUNS = 5
#: By whether imports and temporaries count. None stands for a row that the baseline leaves out.
_traits = defaultdict[tuple[bool, bool], dict[RowKey, Traits | None]](dict)


class Trial:
    def __init__(self, item: pytest.Item, settings: Settings, baseline: Baseline | None) -> None:
        self._item, self._settings = item, settings
        marks = list(item.iter_markers("allocations"))  # the nearest first
        limits = ChainMap(
            *(dict(mark.kwargs) for mark in marks), settings.budget, {"warmup": settings.warmup}
        )
        self.budget = budget_of(limits, tuple(argument for mark in marks for argument in mark.args))
        if not (self.budget.has_limits or settings.summary or settings.output):
            # Only a baseline is left to use the counts, and it would drop those of native memory.
            self.budget = replace(self.budget, native=False)
        #: Hypothesis draws other examples each time, and objects to being run twice.
        self._is_random = hasattr(getattr(item, "function", None), "is_hypothesis_test")
        is_ignored = any(fnmatchcase(item.nodeid, pattern) for pattern in settings.ignore)
        self._baseline = baseline if self.budget.baseline and not is_ignored else None
        self._updates = bool(self._baseline and settings.update)
        self._entry = self._baseline.tests.get(item.nodeid) if self._baseline and not self._updates else None
        self.repeater = Repeater(item)
        #: Of the runs that passed.
        self.blocks: list[Block] = []
        self._whole_calls: list[Block] = []
        self._figures: dict[Block, Figures] = {}

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Around one call of the test. Of a TestCase it counts the method, without setUp and tearDown."""
        item, scope = self._item, self._settings.scope
        block = Block(item, scope, self.budget, is_judged=bool(self._baseline) or self.budget.has_limits)
        case = getattr(item, "instance", None)
        with contextlib.ExitStack() as stack:
            is_version_1 = isinstance(self._entry, Version1Entry)
            if not is_version_1:
                stack.enter_context(uncounted_subtests(item, not self.repeater.is_repeating))
            else:
                self._whole_calls.append(
                    stack.enter_context(Version1Block(item, scope, Budget(native=False)))
                )
            if call_method := getattr(case, "_callTestMethod", None):

                def counted(method: Any) -> None:
                    call = profiled(call_method)
                    with block:
                        call(method)

                stack.enter_context(replaced(case, "_callTestMethod", unprofiled(counted)))
            else:
                stack.enter_context(block)
            yield
        if hasattr(block, "stretch") and not has_failed(item):
            self.blocks.append(block)

    def run_again_as_needed(self) -> None:
        """A test that cannot be repeated is judged by the runs that it had."""
        while self._needs_another_run():
            had = len(self.blocks)
            if not self.repeater.again() or len(self.blocks) == had:
                del self.blocks[had:], self._whole_calls[had:]
                return

    @property
    def _warm(self) -> list[Block]:
        return self.blocks[self.budget.warmup :] or self.blocks[-1:]

    def _is_in_baseline(self, row: Row) -> bool:
        """Native memory never is, since what a library asks of `malloc` does not repeat."""
        budget = Budget(native=False, imports=self.budget.imports, temporaries=self.budget.temporaries)
        is_counted = has_caller_in_scope(row) and bool(budget.counted([row]))
        return is_counted and (self._settings.noise or not is_noise(row))

    def _baseline_rows(self, block: Block) -> list[Row]:
        return list(filter(self._is_in_baseline, block.stretch.rows(without=self._left_out(block))))

    def _left_out(self, block: Block) -> set[RowKey]:
        return set() if self._settings.noise else neighbours.room_for_attributes(block.stretch)

    def _figures_of(self, block: Block) -> Figures:
        if block not in self._figures:
            known = _traits[self.budget.imports, self.budget.temporaries]
            gains, left_out = [], self._left_out(block)
            for key, count, size in block.stretch.gains():
                if key not in known:
                    known[key] = Traits.of(key.row) if self._is_in_baseline(key.row) else None
                if (traits := known[key]) and key not in left_out:
                    gains.append((traits, count, size))
            self._figures[block] = Figures.of(gains)
        return self._figures[block]

    def _measured(self) -> Entry:
        """By its last two runs."""
        if self._is_random:
            return Entry(None)
        return reduce(Entry.joined, (Entry(self._figures_of(block)) for block in self._warm[:-3:-1]))

    def _needs_another_run(self) -> bool:
        """A first run may fill caches. So a baseline is of a later one, and only those can exceed it."""
        if len(self.blocks) <= self.budget.warmup:
            return True
        if len(self._warm) >= MAX_RUNS or self._is_random:
            return False
        if self._updates:
            return len(self._warm) < 2 or self._measured().varies
        entry = self._entry
        return isinstance(entry, Entry) and not entry.allows(
            self._figures_of(self.blocks[-1]), self._settings.slack
        )

    @property
    def outcome(self) -> dict[str, Any]:
        """For the summary and for an update. It is JSON, so that xdist can carry it."""
        if self._updates:
            return {"baseline": "updated", "entry": self._measured().to_text()}
        if not self._baseline:
            return {}
        is_unchecked = isinstance(self._entry, Entry) and not self._entry.figures
        return {"baseline": "new" if self._entry is None else "varies" if is_unchecked else "checked"}

    def _over_baseline(self) -> Iterator[str]:
        entry, slack = self._entry, self._settings.slack
        if isinstance(entry, Version1Entry):
            budget = self.budget
            rows = self._whole_calls[-1].rows
            kept = [
                r
                for r in rows
                if (budget.imports or not r.importing) and (budget.temporaries or not r.temporary)
            ]
            yield from entry.excesses(kept, slack)
        elif entry and not entry.allows(self._figures_of(self.blocks[-1]), slack):
            least = min(
                self._warm, key=lambda block: (self._figures_of(block).objects, self._figures_of(block).bytes)
            )
            yield from entry.excesses(self._baseline_rows(least), self._figures_of(least), slack)

    def problems(self) -> Iterator[str]:
        judged = self._warm[0]
        if self.budget.has_limits:
            yield from (excesses := judged.excesses)
            if excesses and len(self.blocks) <= self.budget.warmup:
                yield "It had no full warm-up, because it failed when it was run again."
        elif self._baseline or (self.budget.baseline and self._item.get_closest_marker("allocations")):
            yield from judged.gaps
        if not self._baseline or self._updates:
            return
        name = self._baseline.path.name
        if self._entry is None and not self._settings.allow_new:
            yield (
                f"{name} has no entry for this test on Python {self._baseline.section}. "
                "Add it with --aprof-update, or let it pass with --aprof-allow-new."
            )
        elif grown := list(self._over_baseline()):
            yield from (f"it allocates more than {name} records. --aprof-update accepts that.", *grown)
