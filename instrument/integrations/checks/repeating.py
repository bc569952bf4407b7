"""Runs a test again within its own call phase, with new fixtures, and without pytest reporting it.

pytest has no public way to do that. This does what it does between two tests, and stays inside the call, so
that plugins which take over the running of a test, such as those that retry failures, still work.
"""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Literal

import pytest

from ...runtime._core import unprofiled


class Repeater:
    def __init__(self, item: pytest.Item) -> None:
        """It must be made before the first run."""
        self._item: Any = item
        doctest = getattr(item, "dtest", None)
        self._doctest_globals = doctest and dict(doctest.globs)  # running it empties them
        self.is_repeating = False

    @property
    def has_failed(self) -> bool:
        """A TestCase does not raise. pytest keeps its failures until it makes the report."""
        return bool(getattr(self._item, "_excinfo", None))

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
            item.dtest.globs = copy.copy(self._doctest_globals)

    def again(self) -> bool:
        """Returns whether it passed. It leaves the fixtures set up, for pytest's own teardown."""
        item, is_first = self._item, not self.is_repeating
        self.is_repeating = True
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
    owners = {
        "subTest": getattr(item, "instance", None),
        "test": getattr(item, "funcargs", {}).get("subtests"),
    }
    with contextlib.ExitStack() as stack:
        for name, owner in owners.items():
            if (begin := getattr(owner, name, None)) and hasattr(owner, "__dict__"):

                def subtest(*arguments: object, _begin: Any = begin, **keywords: object) -> _Subtest:
                    return _Subtest(
                        _begin(*arguments, **keywords) if are_reported else contextlib.nullcontext()
                    )

                stack.enter_context(replaced(owner, name, unprofiled(subtest)))
        yield
