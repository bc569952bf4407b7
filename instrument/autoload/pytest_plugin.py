"""pytest's entry point. It only declares options, and so uses nothing that an old pytest lacks.

The package pytest_plugin does the work, and is loaded once something asks for it.
"""

from __future__ import annotations

import argparse

import pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..project_file import ProjectFile
    from ..pytest_plugin.counter import Allocations
    from ..pytest_plugin.hooks import AllocationPlugin

_PLUGIN = "aprof-session"
_FLAG = {"action": "store_true"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "output": {"metavar": "FILE", "help": "save a profile of the tests, labelled by test"},
    "baseline": {"metavar": "FILE", "help": "fail tests that allocate more than FILE records"},
    "update": {**_FLAG, "help": "write the tests' allocations to the baseline, and mark those that vary"},
    "runs": {"type": int, "metavar": "N", "help": "how many processes an update runs the tests in (3)"},
    "tolerance": {"metavar": "PERCENT", "help": "let a test exceed the baseline by this much"},
    "counts-only": {**_FLAG, "help": "hold tests to the baseline's objects, and not its bytes"},
    "allow-new": {**_FLAG, "help": "let a test pass that the baseline lacks"},
    "noise": {**_FLAG, "help": "also count what fills the standard library's caches"},
    "include": {"action": "append", "metavar": "PKG", "help": "also profile this package"},
    "warmup": {"type": int, "metavar": "N", "help": "run each test N times first, uncounted"},
    # An update gives these to the processes that it starts.
    "recheck": {"help": argparse.SUPPRESS},
    "reversed": {**_FLAG, "help": argparse.SUPPRESS},
}
_MARKERS = (
    "allocations(count=None, bytes=None, peak=None, types=None, warmup=0, native=True, imports=False, "
    "temporaries=False, baseline=True): fail if the test allocates more than this",
    "no_leaks(calls=100, warmup=20, ignore=(), native=True): "
    "fail if memory keeps growing as the test is repeated",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aprof", "allocation profiling")
    group.addoption(
        "--aprof", action="store_true", help="end with the heaviest tests and lines; -v adds each test's"
    )
    for name, settings in _OPTIONS.items():
        group.addoption(f"--aprof-{name}", default=None, **settings)


def _project_file(config: pytest.Config) -> ProjectFile | None:
    """Returns the nearest pyproject.toml, if it has settings for this plugin."""
    if not hasattr(config, "rootpath"):  # before pytest 6.1
        return None
    from ..bootstrap.isolation import load

    try:
        file: ProjectFile | None = load("project_file").nearest(config.rootpath)
    except load("runtime.system.errors").AprofError as error:
        raise pytest.UsageError(str(error)) from error
    if not file:
        return None
    # None of the launcher's settings is a table, so such a key is a budget that would go unchecked.
    for key, value in file.launcher.items():
        if key == "baseline" or isinstance(value, dict):
            raise pytest.UsageError(
                f"{file.path} has `{key}` in [tool.aprof]. Settings for tests go in [tool.aprof.pytest]."
            )
    return None if file.pytest is None else file


def _why_unusable() -> str | None:
    import pluggy

    from ..bootstrap.isolation import load

    if not hasattr(pytest, "StashKey") or not hasattr(pluggy, "Result"):
        return "aprof's allocation checks need pytest 7 and pluggy 1.3, or later. Upgrade pytest and pluggy."
    problem: str | None = load("runtime.system.optional_core").PROBLEM
    return problem


def _plugin(config: pytest.Config) -> AllocationPlugin:
    if not config.pluginmanager.has_plugin(_PLUGIN):
        from ..bootstrap.isolation import load

        if problem := _why_unusable():
            pytest.fail(problem, pytrace=False)
        plugin = load("pytest_plugin.hooks").AllocationPlugin(config, _project_file(config))
        config.pluginmanager.register(plugin, _PLUGIN)
    return config.pluginmanager.get_plugin(_PLUGIN)  # type: ignore[return-value]


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    given = (config.getoption(f"--aprof-{name}") for name in _OPTIONS if name not in ("include", "warmup"))
    if config.getoption("aprof") or any(value is not None for value in given) or _project_file(config):
        if problem := _why_unusable():
            raise pytest.UsageError(problem)
        _plugin(config)


@pytest.hookimpl(trylast=True)  # after the fixtures, which may add the marker
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("allocations") or item.get_closest_marker("no_leaks"):
        _plugin(item.config)


@pytest.fixture
def allocations(request: pytest.FixtureRequest) -> Allocations:
    """`with allocations(count=0):` sets a budget for a block, and `.run(function, ...)` for a call."""
    return _plugin(request.config).fixture(request.node)
