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
        return cls(_time_ns(), _monotonic())

    def header(self) -> dict[str, Any]:
        """The fields of a Profile whose window closes now."""
        return {
            "started_ns": self.started_ns,
            "elapsed": _monotonic() - self.monotonic,
            "command": " ".join(map(str, getattr(sys, "argv", ()))),
            "python": sys.version.split()[0],
        }


# Bound now, so that a program that mocks time does not change a profile's.
_time_ns, _monotonic = time.time_ns, time.monotonic
