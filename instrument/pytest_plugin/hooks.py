"""The plugin's hooks. Under xdist, workers measure and judge, and the controller sums up and writes files."""

import contextlib
import json
from collections import Counter
from collections.abc import Generator
from functools import reduce
from pathlib import Path
from typing import Any

import pytest

from ..measure.meter import meter
from ..project_file import ProjectFile
from ..reports.formatting import printable
from ..rewriting import preparation
from ..runtime._core import unprofiled
from ..runtime.merge.sums import Sum
from ..runtime.profile import Profile
from ..runtime.system.errors import AprofError
from ..runtime.system.files import check_writable, write_output
from . import recheck, suite_report
from .baseline import Baseline
from .baseline_lines import BaselineLine, parse_line
from .budgets import names_of_no_class
from .counter import Allocations, fail_on
from .measured_item import MeasuredItem
from .rerun import has_failed, repeatable_call
from .settings import settings_of

_MEASURED, _RESULT = pytest.StashKey[MeasuredItem](), pytest.StashKey[dict[str, Any]]()
#: Without -v, an update names only so many of the tests that vary, to keep its summary short.
_MOST_NAMED = 5
_STATES = {"checked": "checked", "varies": "varying and not checked", "new": "new and not checked"}


class AllocationPlugin:
    def __init__(self, config: pytest.Config, project_file: ProjectFile | None) -> None:
        self._config, self._is_worker = config, hasattr(config, "workerinput")
        try:
            self._settings = settings = settings_of(config, project_file)
            path = settings.baseline
            self._baseline = Baseline(Path(path), settings.update, settings.noise) if path else None
            if settings.output:
                check_writable(settings.output, for_profile=True)
            if path and settings.update:
                check_writable(path)
        except AprofError as error:
            raise pytest.UsageError(str(error)) from error
        self._recheck_file = config.getoption("aprof_recheck")
        if self._recheck_file:
            self._settings = settings._replace(summary=False, output=None)
        self._sites, self._labelled = suite_report.SiteTotals(), Sum(keeps_parts=False)
        #: By test.
        self._results: dict[str, dict[str, Any]] = {}
        self._failed: set[str] = set()
        #: Over all the processes that ran tests: the heaviest sites, and the profile of --aprof-output.
        self._sums = {"sites": Sum(keeps_parts=False), "labelled": Sum()}
        self._has_workers = False
        self._rechecks: list[dict[str, str]] = []
        self._remarks: list[str] = []
        self._unknown_types: set[str] = set()
        preparation.search_again()

    def fixture(self, item: pytest.Item) -> Allocations:
        return Allocations(item, self._settings.scope)

    @pytest.hookimpl(specname="pytest_runtest_call", wrapper=True, tryfirst=True)
    def pytest_repeat_and_judge(self, item: pytest.Item) -> Generator[None, None, None]:
        """Wraps all other plugins' hooks, so that a repeat has them too. The counting is inside them."""
        is_wanted = self._settings.measures_every_test or item.get_closest_marker("allocations")
        if _MEASURED in item.stash or not is_wanted:
            return (yield)
        item.stash[_MEASURED] = measured = MeasuredItem(item, self._settings, self._baseline)
        try:
            yield
            if measured.runs:
                measured.run_again_as_needed()
                self._conclude(item, measured)
        finally:
            del item.stash[_MEASURED]

    @unprofiled
    def _conclude(self, item: pytest.Item, measured: MeasuredItem) -> None:
        item.stash[_RESULT] = result = measured.outcome
        if self._settings.summary:
            result |= self._sites.add(measured.runs[-1], self._is_verbose)
        if self._settings.output:
            self._labelled.append(suite_report.labelled(item.nodeid, measured.runs[-1].profile))
        fail_on(measured.problems())

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.getoption("aprof_reversed"):
            items.reverse()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        measured = item.stash.get(_MEASURED, None)
        # For a profile, each test needs a start of its own, or it would have no peak.
        if measured and self._settings.measures_every_test and not self._settings.output:
            meter.hold(self._settings.scope, measured.budget.native)
        mark = None if measured and measured.rerunner.is_rerunning else item.get_closest_marker("no_leaks")
        call = repeatable_call(item) if mark else None
        with measured.counting() if measured else contextlib.nullcontext():
            yield
        if mark and call and not has_failed(item):
            meter.release()
            from .leak_check import leaks_of

            fail_on([leaks_of(item, mark, call, self._settings.include)])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, object]:
        report = yield
        if report.when == "call" and _RESULT in item.stash:
            # xdist carries a report's attributes to the controller.
            vars(report)["aprof"] = item.stash[_RESULT]
            del item.stash[_RESULT]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "aprof", None):
            self._results[report.nodeid] = result
        if report.failed:  # also in a subtest, or in its teardown
            self._failed.add(report.nodeid)

    def _new_lines(self) -> dict[str, str]:
        passed = (pair for pair in self._results.items() if pair[0] not in self._failed)
        return {test: result["line"] for test, result in passed if "line" in result}

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
        finally:
            meter.release()
        # The other processes run before this session ends, so that its reports and caches overwrite theirs.
        if self._new_lines() and not (self._is_worker or self._recheck_file):
            terminal = self._config.pluginmanager.get_plugin("terminalreporter")
            if terminal and self._settings.runs > 1:
                terminal.write_line("\naprof: running the tests again, to find those that vary")
            for number in range(1, self._settings.runs):
                try:
                    self._rechecks.append(recheck.lines_from_another_process(self._config, number))
                except AprofError as error:
                    self._remark(str(error))
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if found := getattr(node, "workeroutput", {}).get("aprof"):
            self._has_workers = True
            self._unknown_types.update(found["types"])
            for name, total in self._sums.items():
                total.add(Profile.from_bytes(found[name]))
        elif self._settings.summary or self._settings.output:
            self._remark("a worker crashed, so the heaviest lines and the profile lack its tests.")

    def _update(self, baseline: Baseline) -> None:
        measured = {}
        for test, text in self._new_lines().items():
            texts = text, *(others[test] for others in self._rechecks if test in others)
            parsed = [line for line in map(parse_line, texts) if isinstance(line, BaselineLine)]
            measured[test] = reduce(BaselineLine.joined, parsed)
        baseline.update(measured)
        lines = {test: line for test in measured if isinstance(line := baseline.tests[test], BaselineLine)}
        varying = sorted(test for test, line in lines.items() if not line.fingerprint)
        counts = {
            "written": len(measured),
            "of them varying, and not to be checked": len(varying),
            "to be checked without bytes": sum(line.varies for line in lines.values()) - len(varying),
            "kept for tests that did not run or pass": len(baseline.tests) - len(measured),
        }
        listed = "; ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        self._remark(f"in {baseline.path.name}, {listed or 'no tests'}.")
        self._remarks += (f"    {test}" for test in varying[: None if self._is_verbose else _MOST_NAMED])
        if self._failed:
            self._remark(
                "an update repeats each test, with the same class, module and session fixtures. If a "
                "test fails only then, mark those that change such a fixture allocations(baseline=False)."
            )

    def _remark(self, text: str) -> None:
        self._remarks.append(f"aprof: {text}")

    @property
    def _is_verbose(self) -> bool:
        return bool(self._config.getoption("verbose") > 0)

    def pytest_sessionfinish(self) -> None:
        self._unknown_types.update(names_of_no_class())
        own = {"sites": self._sites.profile(), "labelled": self._labelled.profile()}
        for name in () if self._is_worker or self._has_workers else own:
            self._sums[name].add(own[name])
        try:
            if self._is_worker:
                found = {name: profile.to_bytes() for name, profile in own.items()}
                vars(self._config)["workeroutput"]["aprof"] = {**found, "types": sorted(self._unknown_types)}
            elif self._recheck_file:
                write_output(self._recheck_file, json.dumps(self._new_lines()).encode())
            elif not self._config.getoption("collectonly"):
                if self._baseline and self._settings.update:
                    self._update(self._baseline)
                if path := self._settings.output:
                    self._sums["labelled"].profile().save(path)
                    command = f"aprof report {path} --by label:test"
                    self._remark(f"see `{command}`, which also has temporaries and imports.")
        except AprofError as error:
            pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._settings.summary:
            terminalreporter.section("allocations")
            tests = {test: result for test, result in sorted(self._results.items()) if "bytes" in result}
            for test, result in tests.items() if self._is_verbose else ():
                terminalreporter.write_line(test, bold=True)
                terminalreporter.write_line("\n".join((result["top"] or ["    nothing"]) + result["notes"]))
            writer, sites = self._config.get_terminal_writer(), self._sums["sites"].profile()
            text = suite_report.one_screen(tests, sites, writer.fullwidth, not writer.hasmarkup)
            terminalreporter.write_line(text)
        states = Counter(result.get("baseline") for result in self._results.values())
        if self._baseline and not self._settings.update:
            counts = [f"{states[state]:,} {text}" for state, text in _STATES.items() if states[state]]
            self._remark(f"against {self._baseline.path.name}, {'; '.join(counts) or 'no tests'}.")
        for name in sorted(self._unknown_types):
            self._remark(f"a budget limits {name!r}, but no class has that name. Is it misspelt?")
        for remark in self._remarks:
            terminalreporter.write_line(printable(remark))
