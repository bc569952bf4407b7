"""Runs once as Python starts, if APROF_CONTROL or APROF_PARENT is set."""

import os
import sys

from .. import shadowing
from ..runtime import optional_core
from ..runtime.errors import AprofError, warn


def _first_path_entry() -> str | None:
    """What Python will put first on `sys.path` once `site` is done."""
    if sys.flags.safe_path:
        return None
    target = sys.argv[0] if getattr(sys, "argv", None) else ""
    if target in ("", "-", "-c", "-m"):
        return ""
    return target if os.path.isdir(target) else os.path.dirname(os.path.realpath(target))


def _start() -> None:
    wants_control = os.environ.get("APROF_CONTROL", "").strip().lower() in (
        "1",
        "true",
        "t",
        "yes",
        "y",
        "on",
    )
    if not wants_control and "APROF_PARENT" not in os.environ:
        return
    if wants_control and optional_core.IS_MISMATCHED:
        from . import process

        process.server.open()
    optional_core.require()
    from . import process

    if wants_control:
        process.server.open()
    if "APROF_PARENT" in os.environ:
        from . import workers

        workers.join_parent()


try:
    _start()
except AprofError as error:
    warn(str(error))
except Exception as error:  # APROF_PARENT from another version of aprof, say
    warn(f"process {os.getpid()} runs without the profiler, which could not start: {error!r}")
shadowing.make_way_for_program(_first_path_entry())
