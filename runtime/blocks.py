"""What profiling(), sampling() and tracing() share: a measurement, and the `with` block around it."""

import atexit
from _thread import RLock
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, Self

from ._core import unprofiled
from .errors import AprofError
from .profile import Profile
from .recording import Recording
from .scope import Scope
from .switch import switch


class Measurement(Protocol):
    """Something that is being measured right now."""

    def read(self) -> Profile: ...
    def finish(self) -> Profile: ...


class UntilExit(ABC):
    """A measurement that ends once, whoever asks, and at the latest before Python does."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._final: Profile | None = None
        self._at_exit = unprofiled(self.finish)
        atexit.register(self._at_exit)

    @abstractmethod
    def _read_core(self) -> Profile: ...

    @abstractmethod
    def _stop_core(self) -> None: ...

    def read(self) -> Profile:
        return self._final or self._read_core()

    def finish(self) -> Profile:
        with self._lock:
            if self._final is None:
                try:
                    self._final = self._read_core()
                finally:
                    atexit.unregister(self._at_exit)
                    self._stop_core()
            return self._final


class Allocations:
    def __init__(self, scope: Scope, recording: Recording) -> None:
        self._window = switch.open(scope, recording)

    def read(self) -> Profile:
        return switch.read(self._window)

    def finish(self) -> Profile:
        return switch.close(self._window)()


class Run:
    """A block being measured. `profile` holds only what happened inside it."""

    def __init__(self, begin: Callable[[], Measurement]) -> None:
        self._begin = begin
        self._measurement: Measurement | None = None
        self._profile: Profile | None = None

    @unprofiled
    def __enter__(self) -> Self:
        if self._measurement:
            raise AprofError("this block is already running. Make a new one to nest it.")
        self._measurement = self._begin()
        return self

    @unprofiled
    def __exit__(self, *exception: object) -> None:
        measurement, self._measurement = self._measurement, None
        if measurement:
            self._profile = measurement.finish()

    @property
    @unprofiled
    def profile(self) -> Profile:
        """Inside the block, what has been measured so far."""
        if self._measurement:
            return self._measurement.read()
        if self._profile is None:
            raise AprofError("this block has not run yet. Use it in a `with` statement.")
        return self._profile
