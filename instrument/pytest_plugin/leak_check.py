"""The `no_leaks` marker: runs a test over and over, and fails it if some holder keeps growing."""

import contextlib
import gc
import io
import os
import sys
import unittest
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from types import ModuleType

import pytest

from ..analysis import leak_judge
from ..analysis.leak_findings import combined
from ..api import profiling
from ..reports.sections.leaks import finding_lines
from ..reports.terminal import TextWriter
from ..runtime._core import profiled, unprofiled
from ..runtime.counting.walking import BRIEF, RunningWalk
from ..runtime.profile import Heap, Holder, Profile, Walk
from ..runtime.profile.holders import BOUNDED_CACHE_STEP
from ..runtime.system import debug
from ..runtime.system.errors import AprofError, OptionError
from .bookkeeping import Bookkeeping
from .rerun import fixtures_of
from .row_filters import PYTEST_PACKAGES, is_in_scope

#: The calls are made in rounds, with a walk after each. There is one more than the rises that make a trend.
ROUNDS = leak_judge.LEAST_STEPS + 1
FIXTURES = "<fixtures>"
_CAPTURED = "<captured output>"
#: A bounded cache of the standard library's, and what pytest captures.
_HARMLESS_HOLDERS = ("re._cache", _CAPTURED)


@contextlib.contextmanager
def _as_module(name: str, values: Mapping[str, object]) -> Iterator[None]:
    """Makes the values a module's globals, and so the nearest holders of what they have."""
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(values)
    try:
        yield
    finally:
        del sys.modules[name]


def _begin_walk(fixtures: Mapping[str, object], bookkeeping: Bookkeeping, progress: int) -> RunningWalk:
    """Starts a walk in which the fixtures have their names, and pytest's and mocks' records are hidden."""
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        with debug.swallow(OSError, ValueError):
            stream.flush()  # or text that waits to be written would look like growth
    gc.collect()  # or weak registries would grow with the garbage that they list
    with bookkeeping.hidden() as buffers:
        captured = {f"buffer{number}": buffer for number, buffer in enumerate(buffers)}
        with _as_module(FIXTURES, fixtures), _as_module(_CAPTURED, captured):
            return RunningWalk.begin_soon(BRIEF, progress)


@dataclass(frozen=True, kw_only=True)
class LeakCheck:
    calls: int = 100
    warmup: int = 20
    ignore: Sequence[str] = ()
    native: bool = True

    def __post_init__(self) -> None:
        if type(self.calls) is not int or self.calls < 3 * ROUNDS:
            raise OptionError(f"`calls` is a whole number, {3 * ROUNDS} or more, not {self.calls!r}.")
        if type(self.warmup) is not int or self.warmup < 0:
            raise OptionError(f"`warmup` is a whole number, zero or more, not {self.warmup!r}.")
        if isinstance(self.ignore, str) or not all(isinstance(pattern, str) for pattern in self.ignore):
            raise OptionError(f"`ignore` is a list of holders, such as ['shop.CACHE'], not {self.ignore!r}.")

    def _is_wanted(self, holder: Holder) -> bool:
        """Whether a holder is judged: the test made its objects, and it is no cache with a size limit."""
        name, ignored = holder.name, (*self.ignore, *_HARMLESS_HOLDERS)
        is_ignored = any(name.startswith(pattern) or fnmatchcase(name, pattern) for pattern in ignored)
        # What pytest makes when the test calls it is the test's only if the program keeps it.
        is_tests = holder.origin is not None and (
            holder.origin.via not in PYTEST_PACKAGES or is_in_scope(holder.path[0])
        )
        return is_tests and not (is_ignored or BOUNDED_CACHE_STEP in name)

    @unprofiled
    def problems(self, item: pytest.Item, test: Callable[[], object], include: Sequence[str]) -> str:
        """Repeats the test, and returns a report of what kept growing, or ""."""
        fixtures, bookkeeping = fixtures_of(item), Bookkeeping(item.config)
        call, per_round = profiled(test), self.calls // ROUNDS

        def walk_after(calls: int, progress: int) -> Walk:
            for _ in range(calls):
                with warnings.catch_warnings(record=True):  # or pytest would keep each one
                    call()
            walk = _begin_walk(fixtures, bookkeeping, progress).wait()
            return walk._replace(resident=0, holders=tuple(filter(self._is_wanted, walk.holders)))

        with profiling(include, native=self.native):
            # The judge looks at the later half of a run, so the walks are numbered as if they were that.
            walks = [walk_after(per_round if n else self.warmup, ROUNDS + n) for n in range(ROUNDS + 1)]
        heap = Heap(os.getpid(), True, tuple(walks))
        # The smallest leak is a list that gains an 8-byte reference a call. Half of that is a finding.
        found = combined(leak_judge.judge(heap, least=4 * ROUNDS * per_round).findings, lambda holder: True)
        # Libraries drop dead weak references in batches. If the objects were alive, they would be a finding.
        if not (found := [finding for finding in found if not finding.is_weak]):
            return ""
        out, profile = TextWriter(io.StringIO()), Profile(heaps=(heap,)).with_sources()
        calls = f"{ROUNDS * per_round:,} calls of this test"
        if all(holder.estimated for finding in found for holder in finding.holders):
            out.paragraph(
                f"no_leaks() cannot judge this test: the process kept growing over {calls}, outside all "
                "counted blocks. If that is no leak, give ignore=['<resident>']."
            )
        else:
            out.paragraph(f"memory kept growing over {calls}:")
        for finding in found:
            finding.bytes_per_second = 0
        lines = [line for finding in found for line in finding_lines(profile, finding)]
        out.table(["", ""], lines, has_heading=False)
        return out.text()


def leaks_of(item: pytest.Item, mark: pytest.Mark, call: Callable[[], object], include: Sequence[str]) -> str:
    """Returns why a test that has passed once fails its `no_leaks` marker, or ""."""
    try:
        check = LeakCheck(*mark.args, **mark.kwargs)
    except (AprofError, TypeError) as error:
        return f"no_leaks() takes calls, warmup, ignore and native by keyword: {error}"
    try:
        return check.problems(item, call, include)
    except AprofError as error:
        return f"no_leaks() cannot judge this test: {error}"
    except (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception) as error:
        return f"no_leaks() cannot judge this test: it passed once, and gave up when called again: {error}"
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(
            "This test passed once, and failed when no_leaks() called it again with the same fixtures."
        )
        raise
