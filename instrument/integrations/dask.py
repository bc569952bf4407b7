"""Profiles the workers of a Dask cluster. Profiles pickle, so they travel over Dask's own transport."""

from collections.abc import Iterable
from typing import Any

from ..public import aprof_snapshot, aprof_start, aprof_stop, merge
from ..runtime.model.notes import Code
from ..runtime.model.profile import Profile
from . import needs_extra

with needs_extra("dask"):
    from distributed import WorkerPlugin


def _snapshot() -> tuple[tuple[str, int], Profile]:
    import os
    import socket

    return (socket.gethostname(), os.getpid()), aprof_snapshot()


class AprofPlugin(WorkerPlugin):  # type: ignore[misc]
    """`client.register_plugin(AprofPlugin())` starts counting on every worker, present and future."""

    name = "aprof"

    def __init__(
        self, include: Iterable[str] = (), exclude: Iterable[str] = (), stack_depth: int | None = None
    ) -> None:
        self._include, self._exclude, self._stack_depth = include, exclude, stack_depth

    def setup(self, worker: Any) -> None:
        aprof_start(self._include, self._exclude, self._stack_depth)

    def teardown(self, worker: Any) -> None:
        aprof_stop()


def collect(client: Any) -> Profile:
    """What all workers have counted. Workers that share a process share its profile, which counts once."""
    answers = client.run(_snapshot, on_error="return")
    profile = merge(dict(answer for answer in answers.values() if isinstance(answer, tuple)).values())
    missing = tuple(
        Code.WORKER_MISSING.note(f"worker {address} did not answer: {answer!r}.")
        for address, answer in answers.items()
        if not isinstance(answer, tuple)
    )
    return profile.with_notes(missing + profile.notes)
