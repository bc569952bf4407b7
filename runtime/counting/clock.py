"""When a measurement began, and the header that its profile gets from that."""

import sys
import time
from typing import Any, NamedTuple


class Clock(NamedTuple):
    """When a window opened."""

    started_ns: int
    monotonic: float

    @classmethod
    def now(cls) -> "Clock":
        return cls(time.time_ns(), time.monotonic())

    def header(self) -> dict[str, Any]:
        """The fields of a Profile whose window closes now."""
        return {
            "started_ns": self.started_ns,
            "elapsed": time.monotonic() - self.monotonic,
            "command": " ".join(map(str, getattr(sys, "argv", ()))),
            "python": sys.version.split()[0],
        }
