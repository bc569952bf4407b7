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

from ..public import aprof_snapshot, aprof_start, aprof_stop
from ..runtime.merge.roster import Gap, Roster, State
from ..runtime.profile import Code, Profile
from ..runtime.system import debug, optional_core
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

_CHECK_LOG = (
    "Find the cause in the worker's log, such as a memory limit, and end workers with `retire_workers`, "
    "not with a signal."
)


class _LocalCounts:
    """The counting in this process, which all its workers share."""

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
        """Stops counting, unless other workers here need it, or the program had started it before."""
        self._holders.discard((id(plugin), id(worker)))
        if not self._holders and not self._was_on:
            aprof_stop()

    def read(self) -> _Reading:
        profile = aprof_snapshot()
        return (next(self._sequence), profile.to_bytes()) if profile.started_ns else _NO_READING


@cache
def _process_with(pid: int) -> _LocalCounts:
    return _LocalCounts()


def _this_process() -> _LocalCounts:
    return _process_with(os.getpid())


def _answer() -> tuple[str, _Reading]:
    return _this_process().token, _this_process().read()


def _on_scheduler() -> tuple[Callable[..., None], Callable[..., Any]]:
    """Returns the scheduler's functions. Being nested, and using no globals, they are pickled whole."""

    def sign(token, address, reading, dask_scheduler):  # type: ignore[no-untyped-def]
        accounts = vars(dask_scheduler).setdefault("_aprof_accounts", {})
        account = accounts.setdefault(token, {"workers": {}, "reading": (0, b""), "missed_at": None})
        account["workers"][address] = "counting" if reading is None else "left"
        account["reading"] = max(account["reading"], reading or (0, b""))
        account["missed_at"] = None

    def look(answered, dask_scheduler):  # type: ignore[no-untyped-def]
        """Returns, for each process that did not answer: its workers, reading and seconds of absence."""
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
    """Signs a worker in, or out with its reading. It is a task, so it runs even if a subclass drops it."""

    async def tell() -> None:
        arguments = pickle.dumps((_this_process().token, worker.address, reading))
        try:
            if reading is not None:
                await asyncio.wait_for(worker.scheduler.echo(), CONNECT_SECONDS)
            await worker.scheduler.run_function(function=cloudpickle.dumps(_sign), args=arguments)
        except OSError as error:  # the scheduler has gone, or `collect` will find this worker missing
            debug.log_swallowed(error)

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
        options = self._include, self._exclude, self._stack_depth
        _this_process().hold(self, worker, *options, native=self._native)
        return _tell_scheduler(worker, None)

    def teardown(self, worker: Any) -> Awaitable[None] | None:
        _this_process().release(self, worker)
        return _tell_scheduler(worker, _this_process().read())


def collect(client: Any) -> Profile:
    """What all workers have counted, with those that have left. Each process counts once."""
    answers: dict[str, Any] = client.run(_answer, on_error="return")
    while True:
        tokens = {answer[0] for answer in answers.values() if isinstance(answer, tuple)}
        absent, present = client.run_on_scheduler(_look, tokens)
        awaited = {
            address
            for workers, _, missed_for in absent.values()
            for address, state in workers.items()
            if state == "counting" and missed_for < HANDOVER_SECONDS
        }
        if not awaited:
            return _added_up(answers, absent)
        if newcomers := list(awaited.intersection(present) - answers.keys()):
            answers |= client.run(_answer, workers=newcomers, on_error="return")
        else:
            time.sleep(0.1)


def _added_up(answers: dict[str, Any], absent: dict[str, tuple[dict[str, str], _Reading, float]]) -> Profile:
    """`answers` has what `_answer` returned or raised at each address, and `absent` what `_look` returned."""
    roster, readings, left = Roster(("worker", "workers")), [], set()
    for token, (workers, reading, _) in absent.items():
        died = [address for address, state in workers.items() if state == "counting"]
        left |= workers.keys() - died
        readings.append((reading, token, next(iter(workers)), State.RUNNING if died else State.ENDED))
        for address in died:
            if not isinstance(answers.get(address), BaseException):
                roster.report(Gap.DIED_UNCOUNTED, address, _CHECK_LOG)
    for address, answer in answers.items():
        if isinstance(answer, tuple) and answer[1] != _NO_READING:
            readings.append((answer[1], answer[0], address, State.RUNNING))
        elif isinstance(answer, tuple):
            roster.report(Gap.NOT_COUNTING, address, _REGISTER)
        elif address not in left:
            reason = f"did not answer: {answer!r}. Check its log, and collect again."
            roster.report(Gap.NO_ANSWER, address, reason)
    for (_, data), token, address, state in sorted(readings):  # so each process's latest reading stands
        if data:
            roster.add(token, address, state, data)
    if not roster:
        note = Code.WORKER_MISSING.note(f"no worker has counted anything. {_REGISTER}")
        return Profile().with_notes([note])
    return roster.profile()
