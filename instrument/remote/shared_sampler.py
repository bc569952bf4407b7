"""Lets any number of requests use the one sampler that a process has.

One thread samples in slices. A slice ends whenever a request comes or has had its time, and is added to every
request that was waiting throughout it.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..analysis.grouping import sums_by_key
from ..runtime.counting.parameters import DEFAULT_INTERVAL_MS
from ..runtime.merge.parts import parts_of
from ..runtime.merge.sums import added_up
from ..runtime.profile import Code, Profile, Row, replace
from ..runtime.system.errors import AprofError
from .recorder import RemoteRecorder

#: How soon a slice ends after another request has come.
_POLL_SECONDS = 0.1
#: A shorter slice would hardly have a sample.
_LEAST_SECONDS = DEFAULT_INTERVAL_MS / 1000
#: A look at the threads takes this long, and is repeated up to so many times while a process has no sample.
_LOOK_SECONDS, _MAX_LOOKS = 0.03, 10
_THREADS = Code.METHOD.note("Each goroutine is a thread that runs Python code. Tasks are not listed apart.")


@dataclass(eq=False)
class _Request:
    #: How long to sample processor time. None asks for the threads' stacks.
    seconds: float | None
    reply: Future[Profile] = field(default_factory=Future)
    #: These are set as its first slice begins, and as it ends.
    ends: float = 0
    so_far: Profile | None = None

    def add(self, later: Profile) -> None:
        slices = [self.so_far, later] if self.so_far else [later]
        elapsed = sum(one.elapsed for one in slices)
        self.so_far = replace(added_up(slices), elapsed=elapsed, processes=later.processes, memory=())

    def fail(self, error: Exception) -> None:
        if self.so_far and isinstance(error, AprofError):
            note = Code.UNFINISHED.note(f"sampling ended after {self.so_far.elapsed:.1f} s: {error}")
            self.reply.set_result(self.so_far.with_notes((*self.so_far.notes, note)))
        else:
            self.reply.set_exception(error)


def _threads_in(process: Profile) -> Iterator[Row]:
    """Turns a few samples of wall-clock time into rows whose `samples` are numbers of threads.

    Threads may share a name, so they are counted by time: each was sampled for as long as the process was.
    """
    elapsed = process.elapsed * 1e9
    by_name = sums_by_key((row.thread, row.nanoseconds) for row in process.rows)
    one_thread = max((spent for spent in by_name.values() if spent <= elapsed), default=elapsed)
    spent = counted = 0
    for row in sorted(process.rows, key=lambda row: (row.thread or "", row.nanoseconds)):
        spent += row.nanoseconds
        if threads := int(spent / one_thread + 0.5) - counted:
            counted += threads
            yield row._replace(samples=threads, nanoseconds=0)


class SharedSampler:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._lock = threading.Lock()
        #: The thread runs for as long as there are any.
        self._requests: list[_Request] = []

    def processor_time(self, seconds: float) -> Profile:
        return self._wait_for(_Request(seconds))

    def threads(self) -> Profile:
        """Returns a row for each stack that threads are in now, with their number as its `samples`."""
        return self._wait_for(_Request(None))

    def _wait_for(self, request: _Request) -> Profile:
        with self._lock:
            if not self._requests:
                threading.Thread(target=self._run, daemon=True).start()
            self._requests.append(request)
        return request.reply.result()

    def _unanswered(self) -> list[_Request]:
        with self._lock:
            self._requests = [request for request in self._requests if not request.reply.done()]
            return list(self._requests)

    def _run(self) -> None:
        while requests := self._unanswered():
            looking = [request for request in requests if request.seconds is None]
            timing = [request for request in requests if request.seconds is not None]
            for served, serve in ((looking, self._look), (timing, self._sample_slice)):
                try:
                    if served:
                        serve(served)
                except Exception as error:  # each request's own thread raises it again
                    for request in served:
                        if not request.reply.done():
                            request.fail(error)

    def _recorder(self, seconds: float, is_cpu: bool) -> contextlib.closing[RemoteRecorder]:
        request = {"interval": DEFAULT_INTERVAL_MS, "cpu": is_cpu}
        return contextlib.closing(RemoteRecorder(self._pid, "sample", max(seconds, _LEAST_SECONDS), request))

    def _look(self, requests: list[_Request]) -> None:
        with self._recorder(_LOOK_SECONDS * _MAX_LOOKS, is_cpu=False) as recorder:
            recorder.begin()
            while recorder.follow(_LOOK_SECONDS, takes_readings=False):
                if all(part.columns for part in parts_of(recorder.so_far())):
                    break
            sampled = recorder.finish()
        rows = tuple(row for part in parts_of(sampled) for row in _threads_in(part))
        notes = (_THREADS, *(note for note in sampled.notes if note.is_urgent))
        for request in requests:
            request.reply.set_result(Profile(rows, "samples", notes, started_ns=time.time_ns()))

    def _sample_slice(self, requests: list[_Request]) -> None:
        now = time.monotonic()
        seconds = min(one.ends - now if one.ends else one.seconds or 0 for one in requests)
        with self._recorder(seconds, is_cpu=True) as recorder:
            recorder.begin()
            for request in requests:
                request.ends = request.ends or time.monotonic() + (request.seconds or 0)
            while recorder.follow(_POLL_SECONDS) and self._unanswered() == requests:
                pass
            sampled = recorder.finish()
        for request in requests:
            request.add(sampled)
            if request.so_far and request.ends < time.monotonic() + _LEAST_SECONDS:
                request.reply.set_result(request.so_far)
