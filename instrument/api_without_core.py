"""The functions of api.py, where there is no C core.

Those that measure refuse. Those that only mark code do nothing, so a program that is written to be
profiled on a server still runs on a laptop.
"""

from contextlib import nullcontext
from typing import NoReturn, TypeVar

from .runtime.system import optional_core
from .runtime.system.errors import AprofError

_F = TypeVar("_F")


def _refuse(*arguments: object, **options: object) -> NoReturn:
    raise AprofError(optional_core.PROBLEM)


def _do_nothing() -> None:
    return


def _unchanged(function: _F) -> _F:
    return function


aprof_explain = aprof_heap = aprof_listen = aprof_run = aprof_show = aprof_snapshot = aprof_start = _refuse
measure = profiling = sample_thread = sampling = tracing = _refuse
aprof_reset = aprof_stop = _do_nothing
instrumented = uninstrumented = _unchanged
perf_region = nullcontext
