"""Whether there is a C core, and the parts of it that code which only reads profiles can do without."""

from __future__ import annotations

import os
import sys

from .cpython import unsupported_interpreter
from .errors import AprofError

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import ContextVar
    from typing import Any, TypeVar

    _F = TypeVar("_F", bound=Callable[..., Any])


def _load_core() -> str | None:
    try:
        from .._core import BUILT_FOR, LAYOUT_IS_KNOWN
    except ModuleNotFoundError:
        runtime = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
        return (
            f"aprof cannot profile here, because its C core is not built for this Python in "
            f"{runtime}: with a C compiler and Python's headers "
            "installed, install aprof again (in a checkout, `pip install -e .`)."
        )
    except ImportError as error:  # in a subinterpreter, for one
        return f"aprof cannot profile here, because its C core does not load: {error}; install aprof again."
    if not LAYOUT_IS_KNOWN:
        return (
            f"aprof cannot profile here, because this Python's internals differ from those of {BUILT_FOR}, "
            "which its C core was built for: install aprof again from source with this interpreter "
            "(in a checkout, `pip install --force-reinstall --no-cache-dir .`)."
        )
    return None


#: One sentence on why this process cannot be profiled, or None.
PROBLEM = unsupported_interpreter() or _load_core()
#: The core is for another patch release of Python. It cannot count, but can serve a channel that says so.
IS_MISMATCHED = not getattr(sys.modules.get("_aprof.runtime._core"), "LAYOUT_IS_KNOWN", True)


def require() -> None:
    if PROBLEM:
        raise AprofError(PROBLEM)


if TYPE_CHECKING or PROBLEM is None:
    from .._core import count_entry as count_entry
    from .._core import entering as entering
    from .._core import exiting as exiting
    from .._core import is_on as is_on
    from .._core import uninterrupted as uninterrupted
    from .._core import unprofiled as unprofiled
    from .._core import untrack as untrack
    from .._core import use_labels as use_labels
else:

    def unprofiled(function: _F, /) -> _F:
        return function

    entering = exiting = uninterrupted = untrack = unprofiled

    def is_on() -> bool:
        return False

    def count_entry(name: str, /) -> None:
        return

    def use_labels(variable: ContextVar[int], texts: list[bytes], /) -> None:
        return
