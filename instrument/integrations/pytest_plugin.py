"""pytest's entry point. It only declares options; `pytest_session` is loaded once something asks for it."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from instrument.isolation import own_imports

if TYPE_CHECKING:
    from instrument.integrations.pytest_session import Allocations, Session

_SESSION = pytest.StashKey["Session"]()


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


def _session(config: pytest.Config) -> "Session":
    if _SESSION not in config.stash:
        with own_imports():
            from instrument.integrations.pytest_session import Session
        config.stash[_SESSION] = Session(config)
        config.pluginmanager.register(config.stash[_SESSION], "aprof-session")
    return config.stash[_SESSION]


def _measures_every_test(config: pytest.Config) -> bool:
    return any(config.getoption(name) for name in ("aprof", "aprof_baseline", "aprof_update"))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "allocations(count=None, bytes=None, types=None, warmup=0, imports=False, temporaries=False): "
        "fail if the test allocates more than this",
    )
    if _measures_every_test(config):
        _session(config)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if not (_measures_every_test(item.config) or item.get_closest_marker("allocations")):
        return (yield)
    return (yield from _session(item.config).measure_test(item))


@pytest.fixture
def allocations(request: pytest.FixtureRequest) -> "Allocations":
    """`with allocations(count=0):` sets a budget for a block, and `.run(function, ...)` for a call."""
    return _session(request.config).fixture(request.node)
