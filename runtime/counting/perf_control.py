"""Turns `perf record` on and off from inside the program, through its control FIFOs."""

import os
from _thread import RLock

from ..platform import perf
from ..system.errors import warn
from ..system.optional_core import entering, exiting

#: The directory that holds the FIFOs `control` and `ack`.
VARIABLE = "APROF_PERF_FIFOS"

_lock = RLock()
_depth = 0


def _tell_perf(command: str) -> None:
    try:
        if (directory := os.environ.get(VARIABLE)) and not perf.send(directory, command):
            warn(f"perf did not acknowledge `{command}`, so its recording may not match the region.")
    except OSError as error:
        warn(f"cannot reach perf to {command} recording: {error.strerror}.")


class PerfRegion:
    """Regions may nest and overlap: perf records while any is open."""

    @entering
    def __enter__(self) -> None:
        global _depth
        with _lock:
            _depth += 1
            if _depth == 1:
                _tell_perf("enable")

    @exiting
    def __exit__(self, *exception: object) -> None:
        global _depth
        with _lock:
            _depth -= 1
            if _depth == 0:
                _tell_perf("disable")
