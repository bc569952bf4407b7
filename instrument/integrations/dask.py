"""Profiles the workers of a Dask cluster, over Dask's own transport.

Counts belong to a process, which may hold several workers, and only ever add up. The scheduler, which
outlives workers and restarts, keeps an account for each process. A worker signs in when it starts counting,
and hands over its process's profile when it leaves. So one that is signed in and cannot be asked has died.
"""

import asyncio
import os
import pickle
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from itertools import count
from typing import Any

from ..public import aprof_snapshot, aprof_start, aprof_stop, merge
from ..runtime.profile.notes import Code
from ..runtime.profile.profile import Profile
from ..runtime.system import optional_core
from . import needs_extra

with needs_extra("dask"):
    import cloudpickle
    from distributed import WorkerPlugin

#: How long `collect` waits for a worker that has left the cluster. It hands over a moment after that.
HANDOVER_SECONDS = 5.0
#: How long a worker that is leaving tries to reach the scheduler, which may be gone.
CONNECT_SECONDS = 3.0

#: A profile's place in its process's history, and the profile. Plain data, so the scheduler needs no aprof.
_Reading = tuple[int, bytes]
_NO_READING: _Reading = (0, b"")
_REGISTER = "Call `client.register_plugin(AprofPlugin())` before the work."


class _Process:
    def __init__(self) -> None:
        self.token = os.urandom(16).hex()  # host names and PIDs repeat, in containers above all
        self._holders: set[tuple[int, int]] = set()
        self._was_on = False
        self._sequence = count(1)

    def hold(self, plugin: object, worker: object, *options: Any, native: bool | None) -> None:
        optional_core.require()
        from ..launch.process import switch

        if not self._holders:
            self._was_on = switch.is_on
        aprof_start(*options, native=native)
        self._holders.add((id(plugin), id(worker)))

    def release(self, plugin: object, worker: object) -> None:
        """Counting goes on for the other workers here, and for whoever had started it before."""
        self._holders.discard((id(plugin), id(worker)))
        if not self._holders and not self._was_on:
            aprof_stop()

    def read(self) -> _Reading:
        profile = aprof_snapshot()
        return (next(self._sequence), profile.to_bytes()) if profile.started_ns else _NO_READING


@cache
def _process_with(pid: int) -> _Process:
    return _Process()


def _this_process() -> _Process:
    return _process_with(os.getpid())


def _answer() -> tuple[str, _Reading]:
    return _this_process().token, _this_process().read()


def _on_scheduler() -> tuple[Callable[..., None], Callable[..., Any]]:
    """These are nested, and use no globals, so that they are pickled whole and not by name."""

    def sign(token, address, reading, dask_scheduler):  # type: ignore[no-untyped-def]
        accounts = vars(dask_scheduler).setdefault("_aprof_accounts", {})
        account = accounts.setdefault(token, {"workers": {}, "reading": (0, b""), "missed_at": None})
        account["workers"][address] = "counting" if reading is None else "left"
        account["reading"] = max(account["reading"], reading or (0, b""))
        account["missed_at"] = None

    def look(answered, dask_scheduler):  # type: ignore[no-untyped-def]
        """For each process that did not answer: its workers, last reading, and seconds of being missed."""
        import time

        found = {}
        for token, account in vars(dask_scheduler).get("_aprof_accounts", {}).items():
            if token in answered:
                account["missed_at"] = None
            else:
                account["missed_at"] = account["missed_at"] or time.monotonic()
                missed_for = time.monotonic() - account["missed_at"]
                found[token] = dict(account["workers"]), account["reading"], missed_for
        return found, list(dask_scheduler.workers)

    return sign, look


_sign, _look = _on_scheduler()


def _tell_scheduler(worker: Any, reading: _Reading | None) -> Awaitable[None] | None:
    """Dask awaits the result. It is a task, so that it also runs for a subclass that drops it."""

    async def tell() -> None:
        arguments = pickle.dumps((_this_process().token, worker.address, reading))
        try:
            if reading is not None:
                await asyncio.wait_for(worker.scheduler.echo(), CONNECT_SECONDS)
            await worker.scheduler.run_function(function=cloudpickle.dumps(_sign), args=arguments)
        except OSError:  # the scheduler has gone, or `collect` will find this worker missing
            return

    try:
        return asyncio.get_running_loop().create_task(tell())
    except RuntimeError:  # not called by a worker
        return None


class AprofPlugin(WorkerPlugin):  # type: ignore[misc]
    """`client.register_plugin(AprofPlugin())` starts counting on every worker, present and future."""

    name = "aprof"

    def __init__(
        self,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        stack_depth: int | None = None,
        *,
        native: bool | None = None,
    ) -> None:
        self._include, self._exclude, self._stack_depth = include, exclude, stack_depth
        self._native = native

    def setup(self, worker: Any) -> Awaitable[None] | None:
        _this_process().hold(
            self, worker, self._include, self._exclude, self._stack_depth, native=self._native
        )
        return _tell_scheduler(worker, None)

    def teardown(self, worker: Any) -> Awaitable[None] | None:
        _this_process().release(self, worker)
        return _tell_scheduler(worker, _this_process().read())


class _Collection:
    def __init__(self, client: Any) -> None:
        self._client = client
        #: By address: a token and a reading, or an exception.
        self._answers: dict[str, Any] = client.run(_answer, on_error="return")
        #: By token, for the processes that did not answer: the state of each worker, and the last reading.
        self._absent: dict[str, tuple[dict[str, str], _Reading, float]] = {}

    def _answered(self) -> dict[str, tuple[str, _Reading]]:
        return {address: answer for address, answer in self._answers.items() if isinstance(answer, tuple)}

    def wait_for_handovers(self) -> None:
        while True:
            tokens = {token for token, _ in self._answered().values()}
            self._absent, present = self._client.run_on_scheduler(_look, tokens)
            awaited = {
                address
                for workers, _, missed_for in self._absent.values()
                for address, state in workers.items()
                if state == "counting" and missed_for < HANDOVER_SECONDS
            }
            if not awaited:
                return
            if newcomers := list(awaited.intersection(present) - self._answers.keys()):
                self._answers |= self._client.run(_answer, workers=newcomers, on_error="return")
            else:
                time.sleep(0.1)

    def profile(self) -> Profile:
        readings = {token: reading for token, (_, reading, _) in self._absent.items()}
        for token, reading in self._answered().values():
            readings[token] = max(reading, readings.get(token, _NO_READING))
        total = merge(Profile.from_bytes(data, "a worker's profile") for _, data in readings.values() if data)
        gaps = list(self._gaps())
        if not gaps and not total.started_ns:
            gaps.append(f"no worker has counted anything. {_REGISTER}")
        return total.with_notes((*map(Code.WORKER_MISSING.note, gaps), *total.notes))

    def _gaps(self) -> Iterable[str]:
        states = {a: state for workers, _, _ in self._absent.values() for a, state in workers.items()}
        for address, answer in self._answers.items():
            if not isinstance(answer, tuple) and states.get(address) != "left":
                yield f"worker {address} did not answer: {answer!r}. Check its log, and collect again."
            elif isinstance(answer, tuple) and answer[1] == _NO_READING:
                yield f"worker {address} has not been counting. {_REGISTER}"
        for workers, _, _ in self._absent.values():
            for address, state in workers.items():
                if state == "counting" and not isinstance(self._answers.get(address), BaseException):
                    yield (
                        f"worker {address} died without handing over its counts. Find the cause in its log, "
                        "such as a memory limit, and end workers with `retire_workers`, not with a signal."
                    )


def collect(client: Any) -> Profile:
    """What all workers have counted, with those that have left. Each process counts once."""
    collection = _Collection(client)
    collection.wait_for_handovers()
    return collection.profile()
