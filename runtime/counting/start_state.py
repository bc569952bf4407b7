"""When a measurement began, and the header that its profile gets from that."""

import os
import sys
import time
from typing import Any, NamedTuple

from ..profile import Balance, Memory
from ..system.optional_core import read_resident


class StartState(NamedTuple):
    """When a window opened, and how large the process was."""

    started_ns: int
    monotonic: float
    resident: int
    high_water_mark: int

    @classmethod
    def now(cls) -> "StartState":
        return cls(time.time_ns(), time.monotonic(), *read_resident())

    def header(self, native: bool = False) -> dict[str, Any]:
        """Returns the fields of a Profile whose window closes now."""
        elapsed = time.monotonic() - self.monotonic
        resident, high_water_mark = read_resident()
        # The kernel's mark is this window's peak only if the window moved it.
        peak = max(self.resident, resident, high_water_mark if high_water_mark > self.high_water_mark else 0)
        at_peak, at_end = (Balance.fitted(size, self.resident, 0, 0, 0, 0) for size in (peak, resident))
        times = self.started_ns, self.started_ns + int(elapsed * 1e9)
        return {
            "started_ns": self.started_ns,
            "elapsed": elapsed,
            "command": "".join(map(str, getattr(sys, "argv", ())[:1])),  # the arguments can hold passwords
            "python": sys.version.split()[0],
            "host": os.uname().nodename,
            "pid": os.getpid(),
            "memory": (Memory(os.getpid(), *times, native, self.resident, at_peak, at_end),),
        }
