"""The base of the sampler and the tracer, which must stop before Python shuts down."""

from abc import ABC, abstractmethod

from .._core import uninterrupted
from ..profile import Profile
from . import lifecycle
from .lifecycle import Exit


class UntilExit(ABC):
    """A measurement that ends once, whoever asks, and at the latest before Python does."""

    def __init__(self) -> None:
        self._final: Profile | None = None
        lifecycle.at(Exit.END_MEASUREMENTS, self.finish)

    @abstractmethod
    def _read_core(self) -> Profile: ...

    @abstractmethod
    def _stop_core(self) -> None: ...

    def _after_stop(self) -> None:  # noqa: B027
        """Does the work that runs the program's code, and so must not hold the lock."""

    @uninterrupted
    def read(self) -> Profile:
        with lifecycle.lock:
            return self._final or self._read_core()

    @uninterrupted
    def finish(self) -> Profile:
        with lifecycle.lock:
            if self._final:
                return self._final
            try:
                self._final = self._read_core()
            finally:
                lifecycle.cancel(Exit.END_MEASUREMENTS, self.finish)
                self._stop_core()
        self._after_stop()
        return self._final
