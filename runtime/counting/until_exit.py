"""The base of the sampler and the tracer."""

from _thread import RLock
from abc import ABC, abstractmethod

from ..model.profile import Profile
from . import lifecycle
from .lifecycle import Exit


class UntilExit(ABC):
    """A measurement that ends once, whoever asks, and at the latest before Python does."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._final: Profile | None = None
        lifecycle.at(Exit.END_MEASUREMENTS, self.finish)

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
                    lifecycle.cancel(Exit.END_MEASUREMENTS, self.finish)
                    self._stop_core()
            return self._final
