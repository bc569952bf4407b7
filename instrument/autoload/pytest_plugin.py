"""pytest's entry point. It only declares options, and so uses nothing that an old pytest lacks.

integrations/pytest_session.py does the work, and is loaded once something asks for it.
"""

from __future__ import annotations

import pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..integrations.pytest_session import Allocations, Session

_SESSION = "aprof-session"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aprof", "allocation profiling")
    group.addoption("--aprof", action="store_true", help="print each test's top allocators")
    group.addoption(
        "--aprof-baseline", metavar="FILE", help="fail tests that allocate more than FILE records"
    )
    group.addoption(
        "--aprof-update", action="store_true", help="write this run's allocations to the baseline"
    )
    group.addoption(
        "--aprof-include", action="append", default=[], metavar="PKG", help="also profile this package"
    )
    group.addoption(
        "--aprof-warmup", type=int, default=0, metavar="N", help="run each test N times first, uncounted"
    )


def _why_unusable() -> str | None:
    import pluggy

    from ..isolation import load

    if not hasattr(pytest, "StashKey") or not hasattr(pluggy, "Result"):
        return "aprof's allocation checks need pytest 7 and pluggy 1.3, or later. Upgrade pytest and pluggy."
    problem: str | None = load("runtime.optional_core").PROBLEM
    return problem


def _session(config: pytest.Config) -> Session:
    if not config.pluginmanager.has_plugin(_SESSION):
        from ..isolation import load

        if problem := _why_unusable():
            pytest.fail(problem, pytrace=False)
        config.pluginmanager.register(load("integrations.pytest_session").Session(config), _SESSION)
    return config.pluginmanager.get_plugin(_SESSION)  # type: ignore[return-value]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "allocations(count=None, bytes=None, types=None, warmup=0, imports=False, temporaries=False): "
        "fail if the test allocates more than this",
    )
    config.addinivalue_line(
        "markers",
        "no_leaks(calls=100, warmup=20, ignore=(), native=False): "
        "fail if memory keeps growing as the test is repeated",
    )
    if any(config.getoption(name) for name in ("aprof", "aprof_baseline", "aprof_update")):
        if problem := _why_unusable():
            raise pytest.UsageError(problem)
        _session(config).measure_every_test()


@pytest.hookimpl(trylast=True)  # after the fixtures, which may add the marker
def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("allocations") or item.get_closest_marker("no_leaks"):
        _session(item.config)


@pytest.fixture
def allocations(request: pytest.FixtureRequest) -> Allocations:
    """`with allocations(count=0):` sets a budget for a block, and `.run(function, ...)` for a call."""
    return _session(request.config).fixture(request.node)
