"""Everything that `aprof` and `instrument` export."""

# ruff: noqa: F403, F405 - the functions come from api.py, or where there is no C core, api_without_core.py

from typing import TYPE_CHECKING, Any

from .runtime.counting.annotators import (
    Annotator,
    PprofLabels,
    TracedFunction,
    docstring_label,
    skip_libraries,
    skip_unless_marked,
)
from .runtime.counting.labels import label
from .runtime.counting.with_block import Run
from .runtime.merge.sums import merge
from .runtime.profile import Finding, Holder, Note, Pauses, Place, Profile, Row, Source
from .runtime.system import optional_core
from .runtime.system.errors import AprofError, ControlError, OptionError, ProfileFileError

if TYPE_CHECKING or optional_core.PROBLEM is None:
    from .api import *
else:
    from .api_without_core import *

__all__ = [
    "Annotator",
    "AprofError",
    "ControlError",
    "Finding",
    "Holder",
    "Note",
    "OptionError",
    "Pauses",
    "Place",
    "PprofLabels",
    "Profile",
    "ProfileFileError",
    "Row",
    "Run",
    "Source",
    "TracedFunction",
    "aprof_explain",
    "aprof_heap",
    "aprof_listen",
    "aprof_reset",
    "aprof_run",
    "aprof_show",
    "aprof_snapshot",
    "aprof_start",
    "aprof_stop",
    "docstring_label",
    "instrumented",
    "label",
    "load_ipython_extension",
    "measure",
    "merge",
    "perf_region",
    "profiling",
    "sample_thread",
    "sampling",
    "skip_libraries",
    "skip_unless_marked",
    "tracing",
    "uninstrumented",
]


def load_ipython_extension(shell: object) -> None:
    """Adds `%aprof` and `%%aprof` to an IPython `shell`. `%load_ext aprof` calls this."""
    optional_core.require()
    from .cli.notebook import register

    register(shell)


def publish(namespace: dict[str, Any]) -> None:
    """Fills in a public package. Pickles and tracebacks use the name that the program imported first."""
    namespace.update({name: globals()[name] for name in __all__}, __all__=list(__all__))
    for value in map(namespace.get, __all__):
        if isinstance(value, type) and value.__module__.startswith("_aprof."):
            value.__module__ = namespace["__name__"]
