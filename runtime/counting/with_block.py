"""What profiling(), sampling() and tracing() share: a recorder, and the `with` block around it."""

from collections.abc import Callable
from typing import Protocol, Self

from ..profile import Profile
from ..system.errors import AprofError
from ..system.optional_core import entering, exiting, uninterrupted


class Recorder(Protocol):
    """Something that is being measured right now."""

    def read(self) -> Profile: ...
    def finish(self) -> Profile: ...


class Run:
    """The context manager that `profiling()`, `sampling()` and `tracing()` return.

    It measures from entry to exit, and its `profile` holds only what happened in between. It can be entered
    again once it has ended, which replaces that profile.
    """

    def __init__(self, begin: Callable[[], Recorder]) -> None:
        self._begin = begin
        self._recorder: Recorder | None = None
        self._profile: Profile | None = None

    @entering
    def __enter__(self) -> Self:
        if self._recorder:
            raise AprofError("this block is already running. Make a new one to nest it.")
        self._recorder = self._begin()
        return self

    @exiting
    def __exit__(self, *exception: object) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            self._profile = recorder.finish()

    @property
    @uninterrupted
    def profile(self) -> Profile:
        """The block's profile, or inside it, that so far. Raises `AprofError` before the block has begun."""
        if self._recorder:
            return self._recorder.read()
        if self._profile is None:
            raise AprofError("this block has not run yet. Use it in a `with` statement.")
        return self._profile
