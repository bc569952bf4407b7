"""aprof: exact allocation counts by function, type and instruction.

Everything public is exported here. Importing this loads no third-party package.
"""

import sys

from instrument.isolation import own_imports

try:
    with own_imports():
        import runtime  # first, since it checks the interpreter and the C core

    with own_imports():
        from instrument.api import (
            aprof_listen,
            aprof_reset,
            aprof_run,
            aprof_show,
            aprof_snapshot,
            aprof_start,
            aprof_stop,
            instrumented,
            perf_region,
            profiling,
            sample_thread,
            sampling,
            tracing,
            uninstrumented,
        )
        from runtime.annotators import (
            Annotator,
            PprofLabels,
            TracedFunction,
            docstring_label,
            skip_libraries,
            skip_unless_marked,
        )
        from runtime.blocks import Run
        from runtime.errors import AprofError, ControlError, OptionError, ProfileFileError
        from runtime.labels import label
        from runtime.merging import merge
        from runtime.model import Pauses, Place, Row, Source
        from runtime.profile import Profile
except ImportError as error:
    # The wrong interpreter, or an unbuilt checkout. On the command line that is one sentence.
    if error.name == "runtime" and sys.argv[0].rpartition("/")[2] in ("-m", "aprof"):
        sys.exit(str(error))
    raise


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext instrument` calls. It adds `%%aprof`."""
    with own_imports():
        from instrument.cli.notebook import register

    register(shell)


__all__ = [
    "Annotator",
    "AprofError",
    "ControlError",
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

del runtime  # private

# Pickles and tracebacks then use the public name, which is also the only one a program cannot shadow.
for _public in (AprofError, ControlError, OptionError, Pauses, Place, Profile, ProfileFileError, Row, Source):
    _public.__module__ = __name__
