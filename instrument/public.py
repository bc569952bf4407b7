"""Everything that `aprof` and `instrument` export."""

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
from .runtime.counting.measurements import Run
from .runtime.merge.sums import merge
from .runtime.profile.holders import Holder
from .runtime.profile.notes import Note
from .runtime.profile.profile import Profile
from .runtime.profile.rows import Pauses, Place, Row, Source
from .runtime.system import optional_core
from .runtime.system.errors import AprofError, ControlError, OptionError, ProfileFileError

if TYPE_CHECKING or optional_core.PROBLEM is None:
    from .api import (
        aprof_heap,
        aprof_listen,
        aprof_reset,
        aprof_run,
        aprof_show,
        aprof_snapshot,
        aprof_start,
        aprof_stop,
        instrumented,
        measure,
        perf_region,
        profiling,
        sample_thread,
        sampling,
        tracing,
        uninstrumented,
    )
else:
    from .api_without_core import *  # noqa: F403

__all__ = [
    "Annotator",
    "AprofError",
    "ControlError",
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


_STORED_BY_NAME = (
    AprofError,
    ControlError,
    Holder,
    Note,
    OptionError,
    Pauses,
    Place,
    Profile,
    ProfileFileError,
    Row,
    Source,
)


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext aprof` calls. It adds `%aprof` and `%%aprof`."""
    optional_core.require()
    from .cli.notebook import register

    register(shell)


def publish(namespace: dict[str, Any]) -> None:
    """Fills in a public package. Pickles and tracebacks use the name that the program imported first."""
    namespace.update({name: globals()[name] for name in __all__}, __all__=list(__all__))
    for kind in _STORED_BY_NAME:
        if "." in kind.__module__:
            kind.__module__ = namespace["__name__"]
