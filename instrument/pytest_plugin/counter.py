"""Counts a test or a part of one, and holds a part to a budget for the `allocations` fixture."""

import gc
import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self, TypeVar

import pytest

from ..launch.process import switch
from ..measure.meter import meter
from ..runtime._core import profiled, unprofiled
from ..runtime.counting import scope
from ..runtime.counting.patterns import Scope
from ..runtime.profile import Profile, Row
from ..runtime.system import marker
from ..runtime.system.errors import AprofError
from .budgets import Budget
from .row_filters import has_caller_in_scope
from .row_roles import row_roles

_T = TypeVar("_T")
_NOT_INSTRUMENTED = (
    "this test is not instrumented, so a budget would pass on zero. "
    "Bring it into scope with --aprof-include, and do not mark it @uninstrumented."
)


def budget_of(limits: Mapping[str, Any], arguments: tuple[object, ...] = ()) -> Budget:
    try:
        if not arguments:
            return Budget.of(limits)
        problem = "it takes its limits by keyword, as in allocations(peak='24 MB')."
    except AprofError as error:
        problem = str(error)
    pytest.fail(f"allocations() is wrong: {problem}", pytrace=False)


def fail_on(problems: Iterable[str]) -> None:
    if text := "\n".join(problems):
        pytest.fail(text, pytrace=False)


def _is_instrumented(item: pytest.Item) -> bool:
    if not hasattr(item, "function"):
        return True  # a doctest, whose examples have no probes, and are counted all the same
    hypothesis = getattr(item.function, "hypothesis", None)
    function = inspect.unwrap(getattr(hypothesis, "inner_test", item.function))
    names = getattr(function, "__globals__", {})
    opted_out = hasattr(function, "__code__") and marker.flags_of(function.__code__) == marker.OPTED_OUT
    return not opted_out and scope.contains(names.get("__name__"), names.get("__file__"))


class AllocationCounter:
    """Counts from entry to exit. Afterwards it has the rows that were made from code in scope."""

    #: Version 1 of baselines did not, and took all of a call's tuples for temporaries.
    reclassifies_tuples = True

    def __init__(self, item: pytest.Item, wanted: Scope, budget: Budget, is_judged: bool = True) -> None:
        self._item, self._scope, self.budget, self._is_judged = item, wanted, budget, is_judged

    @unprofiled
    def __enter__(self) -> Self:
        if self._is_judged:  # earlier tests' garbage is then less likely to be finalized inside this one
            gc.collect(1)
        native, peak, imports = self.budget.native, self.budget.peak is not None, self.budget.imports
        self.reading = meter.begin(self._scope, native=native, peak=peak, imports=imports, of_tests=True)
        self._is_instrumented = _is_instrumented(self._item)
        return self

    @unprofiled
    def __exit__(self, *error: object) -> None:
        meter.end(self.reading, self._learn_scope)
        if self.reclassifies_tuples:
            row_roles.reclassify_tuples(self.reading)

    def _learn_scope(self) -> None:
        """Caches which rows are in scope, before closing the window takes --aprof-include out of it."""
        for key, _, _ in self.reading.gains():
            has_caller_in_scope(key.row)

    @cached_property
    def rows(self) -> list[Row]:
        return [row for row in self.reading.rows() if has_caller_in_scope(row)]

    @property
    def gaps(self) -> list[str]:
        """The reasons why the test must not pass, whatever was counted."""
        incomplete = dict.fromkeys(note.text for note in self.reading.notes if note.is_incomplete)
        return list(incomplete) if self._is_instrumented else [_NOT_INSTRUMENTED, *incomplete]

    @property
    def excesses(self) -> list[str]:
        return [*self.gaps, *self.budget.excesses(self.rows, self.reading.peak)]

    @cached_property
    def profile(self) -> Profile:
        """What was counted. It says what stayed alive only if the profiler was started just for this."""
        window = self.reading.window
        return switch.read(window) if window else Profile(tuple(self.rows)).with_sources()


class _BudgetedCounter(AllocationCounter):
    @unprofiled
    def __exit__(self, *error: object) -> None:
        super().__exit__()
        if error[0] is None:
            fail_on(self.excesses)


class Allocations:
    """The `allocations` fixture."""

    def __init__(self, item: pytest.Item, wanted: Scope) -> None:
        self._item, self._scope = item, wanted

    @unprofiled
    def __call__(self, **limits: Any) -> AllocationCounter:
        budget = budget_of(limits)
        if budget.warmup:
            fail_on(["a block cannot be run twice. For a warm-up, use allocations.run(function, ...)."])
        return _BudgetedCounter(self._item, self._scope, budget)

    @unprofiled
    def run(self, function: Callable[..., _T], *arguments: object, **limits: Any) -> _T:
        budget, call = budget_of(limits), profiled(function)
        for _ in range(budget.warmup):
            call(*arguments)
        with _BudgetedCounter(self._item, self._scope, budget):
            return call(*arguments)
