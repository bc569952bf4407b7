"""When a measurement began, and the header that its profile gets from that."""

import os
import sys
import time
from typing import Any, NamedTuple

from .._core import Size, read_size
from ..profile import Balance, Memory, Note
from ..profile.notes import ROUGH_FOOTPRINT


def resident_of(size: Size) -> int:
    return size.footprint + size.own + size.file_backed + size.borrowed


def notes_on_kernel() -> tuple[Note, ...]:
    """Returns the notes for a profile that has this process's size."""
    return (ROUGH_FOOTPRINT,) if read_size(False).is_coarse else ()


class StartState(NamedTuple):
    """When a window opened, and how large the process was."""

    started_ns: int
    monotonic: float
    size: Size

    @classmethod
    def now(cls) -> "StartState":
        return cls(time.time_ns(), time.monotonic(), read_size(False))

    def header(self, native: bool = False) -> dict[str, Any]:
        """Returns the fields of a Profile whose window closes now. All growth is in the part `other`."""
        elapsed, start, end = time.monotonic() - self.monotonic, self.size, read_size(False)

        def balance(footprint: int) -> Balance:
            before = min(footprint, start.footprint)
            beside = {name: getattr(end, name) for name in ("own", "file_backed", "borrowed", "shared")}
            return Balance(before, other=footprint - before, **beside)

        # The kernel's mark is this window's peak only if the window moved it.
        passed = end.high_water_mark - resident_of(end) if end.high_water_mark > start.high_water_mark else 0
        peak = balance(max(start.footprint, end.footprint + max(passed, 0)))
        times = self.started_ns, self.started_ns + int(elapsed * 1e9)
        memory = Memory(os.getpid(), *times, native, resident_of(start), peak, balance(end.footprint))
        return {
            "started_ns": self.started_ns,
            "elapsed": elapsed,
            "command": "".join(map(str, getattr(sys, "argv", ())[:1])),  # the arguments can hold passwords
            "python": sys.version.split()[0],
            "host": os.uname().nodename,
            "pid": os.getpid(),
            "memory": (memory._replace(start_footprint=start.footprint, most_file_backed=end.file_backed),),
        }
