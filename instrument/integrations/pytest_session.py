"""Measures tests for the pytest plugin, and reports across xdist workers."""

import gc
import inspect
import unittest
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, TypeVar

import pytest

from ..api import profiling
from ..launch import preparation
from ..runtime import marker
from ..runtime._core import profiled, unprofiled
from ..runtime.counting import scope
from ..runtime.errors import AprofError
from ..runtime.model.caveats import sentence
from ..runtime.model.profile import Profile
from .budgets import Baseline, Budget, Sites, sites_of, top_allocators

_RESULT = pytest.StashKey[dict[str, Any]]()
_T = TypeVar("_T")


def _budget(arguments: tuple[object, ...], limits: dict[str, Any]) -> Budget:
    try:
        return Budget(*arguments, **limits)
    except (AprofError, TypeError) as error:
        problem = (
            f"allocations() takes count, bytes, types, warmup, imports and temporaries by keyword: {error}"
        )
    pytest.fail(problem, pytrace=False)


def _fail_on(problems: Iterable[str]) -> None:
    if text := "\n".join(problems):
        pytest.fail(text, pytrace=False)


def _leaks_of(item: pytest.Item, mark: pytest.Mark) -> str:
    from .leak_check import LeakCheck

    try:
        check = LeakCheck(*mark.args, **mark.kwargs)
    except (AprofError, TypeError) as error:
        return f"no_leaks() takes calls, warmup, ignore and native by keyword: {error}"
    try:
        fixtures = {name: value for name, value in getattr(item, "funcargs", {}).items() if name != "request"}
        return check.problems(_repeater(item), fixtures, item.config.getoption("aprof_include"))
    except AprofError as error:
        return f"no_leaks() cannot judge this test: {error}"
    except Exception as error:
        error.add_note(
            "This test passed once, and failed when no_leaks() called it again with the same fixtures."
        )
        raise


def _repeater(item: pytest.Item) -> Callable[[], object]:
    """pytest runs a TestCase only once, and collects its failures itself."""
    case = getattr(item, "cls", None)
    if case and issubclass(case, unittest.TestCase):
        return lambda: case(item.name).run(unittest.TestResult())
    return item.runtest


class _Block:
    """Counts from entry to exit, and then holds the test to a budget."""

    def __init__(self, item: pytest.Item, budget: Budget, is_binding: bool = True) -> None:
        self._item, self._budget, self._is_binding = item, budget, is_binding
        self._run = profiling(include=item.config.getoption("aprof_include"))
        self.problems: list[str] = []

    @property
    def profile(self) -> Profile:
        return self._run.profile

    def _test_is_instrumented(self) -> bool:
        function = inspect.unwrap(getattr(self._item, "function", _Block.__init__))
        names = getattr(function, "__globals__", {})
        opted_out = hasattr(function, "__code__") and marker.flags_of(function.__code__) == marker.OPTED_OUT
        return not opted_out and scope.contains(names.get("__name__"), names.get("__file__"))

    @unprofiled
    def __enter__(self) -> "_Block":
        gc.collect(1)  # so that earlier tests' garbage is less likely to be finalized inside this one
        self._run.__enter__()
        if self._is_binding and not self._test_is_instrumented():
            self.problems.append(
                "this test is not instrumented, so a budget would pass on zero. "
                "Bring it into scope with --aprof-include, and do not mark it @uninstrumented."
            )
        return self

    @unprofiled
    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        # Judged before the window closes and takes --aprof-include out of the scope.
        profile = self._run.profile
        self.rows = self._budget.counted(profile)
        self.problems += self._budget.excesses(profile)
        self._run.__exit__()
        if self._is_binding:
            self.problems += (note.text for note in profile.notes if note.is_incomplete)
        if error is None:
            _fail_on(self.problems)


class Allocations:
    """The `allocations` fixture."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item

    @unprofiled
    def __call__(self, **limits: Any) -> _Block:
        budget = _budget((), limits)
        if budget.warmup:
            pytest.fail(
                "a block cannot be run twice. For a warm-up, use allocations.run(function, ...).",
                pytrace=False,
            )
        return _Block(self._item, budget)

    @unprofiled
    def run(self, function: Callable[..., _T], *arguments: object, **limits: Any) -> _T:
        budget, call = _budget((), limits), profiled(function)
        for _ in range(budget.warmup):
            call(*arguments)
        with _Block(self._item, budget):
            return call(*arguments)


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._measures_every_test = False
        self._updates = config.getoption("aprof_update")
        self._results: dict[str, dict[str, Any]] = {}
        path = config.getoption("aprof_baseline")
        if self._updates and not path:
            raise pytest.UsageError("--aprof-update needs --aprof-baseline FILE.")
        try:
            self._baseline = Baseline(Path(path).absolute(), self._updates) if path else None
        except AprofError as error:
            raise pytest.UsageError(str(error)) from error
        preparation.search_again()

    def fixture(self, item: pytest.Item) -> Allocations:
        return Allocations(item)

    def measure_every_test(self) -> None:
        self._measures_every_test = True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._measure(item)
        if mark := item.get_closest_marker("no_leaks"):
            _fail_on(filter(None, [_leaks_of(item, mark)]))

    def _measure(self, item: pytest.Item) -> Generator[None, None, None]:
        mark = item.get_closest_marker("allocations")
        if not mark and not self._measures_every_test:
            return (yield)
        budget = _budget(mark.args, dict(mark.kwargs)) if mark else Budget()
        for _ in range(budget.warmup or self._config.getoption("aprof_warmup")):
            item.runtest()
        block = _Block(item, budget, is_binding=bool(mark or self._baseline) and hasattr(item, "function"))
        with block:
            yield
        sites = sites_of(block.profile, block.rows)
        top = top_allocators(block.profile, block.rows) or ["    nothing"]
        top += (f"    {sentence(note)}" for note in block.profile.notes if note.is_urgent)
        item.stash[_RESULT] = {"top": top, "sites": sites}
        if self._baseline and not self._updates:
            _fail_on(self._baseline.excesses(item.nodeid, sites))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and _RESULT in item.stash:
            # xdist carries a report's attributes to the controller.
            vars(report)["aprof"] = item.stash[_RESULT]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "aprof", None):
            self._results[report.nodeid] = result

    def pytest_sessionfinish(self) -> None:
        if self._baseline and self._updates and not hasattr(self._config, "workerinput"):
            tests: dict[str, Sites] = {test: result["sites"] for test, result in self._results.items()}
            try:
                self._baseline.update(tests)
            except AprofError as error:
                pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.getoption("aprof"):
            terminalreporter.section("allocations")
            for test, result in sorted(self._results.items()):
                terminalreporter.write_line(test, bold=True)
                terminalreporter.write_line("\n".join(result["top"]))
