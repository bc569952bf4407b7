"""What profiling(), sampling() and tracing() share: a measurement, and the `with` block around it."""

from collections.abc import Callable
from typing import Protocol, Self

from ..profile.profile import Profile
from ..system.errors import AprofError
from ..system.optional_core import entering, exiting, uninterrupted


class Measurement(Protocol):
    """Something that is being measured right now."""

    def read(self) -> Profile: ...
    def finish(self) -> Profile: ...


class Run:
    """A block being measured. `profile` holds only what happened inside it."""

    def __init__(self, begin: Callable[[], Measurement]) -> None:
        self._begin = begin
        self._measurement: Measurement | None = None
        self._profile: Profile | None = None

    @entering
    def __enter__(self) -> Self:
        if self._measurement:
            raise AprofError("this block is already running. Make a new one to nest it.")
        self._measurement = self._begin()
        return self

    @exiting
    def __exit__(self, *exception: object) -> None:
        measurement, self._measurement = self._measurement, None
        if measurement:
            self._profile = measurement.finish()

    @property
    @uninterrupted
    def profile(self) -> Profile:
        """Inside the block, what has been measured so far."""
        if self._measurement:
            return self._measurement.read()
        if self._profile is None:
            raise AprofError("this block has not run yet. Use it in a `with` statement.")
        return self._profile
