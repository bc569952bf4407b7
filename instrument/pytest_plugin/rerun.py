"""Runs a test again within its own call phase, with new fixtures, and without pytest reporting it.

pytest has no public way to do that. This does what it does between two tests, and stays inside the call, so
that plugins which take over the running of a test, such as those that retry failures, still work.
`no_leaks` repeats a test with the same fixtures instead, through `repeatable_call`.
"""

import contextlib
import unittest
from collections.abc import Callable, Iterator
from typing import Any, Literal

import pytest

from ..runtime._core import unprofiled


def has_failed(item: pytest.Item) -> bool:
    """Whether a TestCase failed or was skipped. It does not raise: pytest keeps that for the report."""
    return bool(getattr(item, "_excinfo", None))


def fixtures_of(item: pytest.Item) -> dict[str, object]:
    """Returns a test's fixtures by name, including those that it asked `request` for, and its `self`."""
    definitions = getattr(getattr(item, "_request", None), "_fixture_defs", {})
    found = {name: one.cached_result[0] for name, one in definitions.items() if one.cached_result}
    found |= {**getattr(item, "funcargs", {}), "self": getattr(item, "instance", None)}
    found.pop("request", None)
    return found


class _FirstError(unittest.TestResult):
    """Keeps the first exception of a TestCase's run, in any of its parts."""

    error: BaseException | None = None

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        if self.error is None:
            self.error = err[1]

    addFailure = addExpectedFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, error: Any) -> None:
        if error:
            self.addError(test, error)

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if not hasattr(test, "test_case"):  # a test goes on after a subtest that is skipped
            self.addError(test, (None, unittest.SkipTest(reason)))


def repeatable_call(item: pytest.Item) -> Callable[[], object]:
    """Returns a function that calls the test with the same fixtures, and raises if it does not pass.

    It must be asked for before the first run, while a TestCase has only what its fixtures gave it.
    """
    first = getattr(item, "instance", None)
    if not isinstance(first, unittest.TestCase):
        return item.runtest
    prepared = dict(vars(first))

    def run_case() -> None:
        case, result = type(first)(item.name), _FirstError()
        # Fixtures set their attributes on the first instance only. What the constructor makes is new.
        vars(case).update({name: value for name, value in prepared.items() if vars(case).get(name) is None})
        case(result)
        if result.error is not None:
            raise result.error

    return run_case


class Rerunner:
    def __init__(self, item: pytest.Item) -> None:
        """Must be called before the first run, which empties a doctest's globals."""
        self._item: Any = item
        doctest = getattr(item, "dtest", None)
        self._doctest_globals = doctest and dict(doctest.globs)
        self.is_rerunning = False

    def _phase(self, when: Literal["setup", "call", "teardown"], **arguments: object) -> BaseException | None:
        item = self._item
        hook = getattr(item.ihook, f"pytest_runtest_{when}")
        reraise = pytest.exit.Exception, KeyboardInterrupt
        call = pytest.CallInfo.from_call(lambda: hook(item=item, **arguments), when, reraise)
        item.ihook.pytest_runtest_makereport(item=item, call=call)  # fixtures such as tmp_path rely on it
        vars(item).pop("_excinfo", None)
        return call.excinfo.value if call.excinfo else None

    def _renew(self) -> None:
        item = self._item
        if hasattr(item, "_initrequest"):
            item._initrequest()
        if getattr(item, "cls", None):  # each run has its own `self`
            vars(item).pop("_instance", None)
            item._obj = None
        if self._doctest_globals is not None:
            item.dtest.globs = dict(self._doctest_globals)

    def again(self) -> bool:
        """Runs the test, and returns whether it passed. The fixtures are left for pytest to tear down."""
        item, is_first = self._item, not self.is_rerunning
        self.is_rerunning = True
        # With its parent as the next item, only what belongs to this one test is torn down.
        error = self._phase("teardown", nextitem=item.parent)
        sections, properties = len(item._report_sections), len(item.user_properties)
        self._renew()
        is_ready = not self._phase("setup")
        if error and is_first:  # that teardown was the test's real one

            def raise_error() -> None:
                raise error

            item.addfinalizer(raise_error)
        has_passed = is_ready and not error and not self._phase("call")
        del item._report_sections[sections:], item.user_properties[properties:]
        return has_passed


class _Subtest:
    """Keeps what pytest and unittest do to report a subtest out of the counts."""

    def __init__(self, context: contextlib.AbstractContextManager[Any]) -> None:
        self._context = context

    @unprofiled
    def __enter__(self) -> Any:
        return self._context.__enter__()

    @unprofiled
    def __exit__(self, *error: Any) -> Any:
        return self._context.__exit__(*error)


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Shadows a method on one object."""
    vars(owner)[name] = value
    try:
        yield
    finally:
        vars(owner).pop(name, None)


@contextlib.contextmanager
def uncounted_subtests(item: pytest.Item, are_reported: bool) -> Iterator[None]:
    case, fixture = getattr(item, "instance", None), getattr(item, "funcargs", {}).get("subtests")
    with contextlib.ExitStack() as stack:
        for name, owner in (("subTest", case), ("test", fixture)):
            if (begin := getattr(owner, name, None)) and hasattr(owner, "__dict__"):

                def subtest(*arguments: object, _begin: Any = begin, **keywords: object) -> _Subtest:
                    context = _begin(*arguments, **keywords) if are_reported else contextlib.nullcontext()
                    return _Subtest(context)

                stack.enter_context(replaced(owner, name, unprofiled(subtest)))
        yield
