"""Made-up processes, for tests that drive the parts which gather them without starting any."""

import json
import os

from _aprof.runtime.platform.processes import Process
from _aprof.runtime.processes.spool_writer import SpoolWriter
from _aprof.runtime.profile.memory import Memory
from _aprof.runtime.profile.rows import Place, Row
from aprof import Profile

SECOND = 10**9
#: A process that is running, since it is the test's own.
LIVING = Process.of(os.getpid())


def dead(pid):
    """No process has this start time, whichever has the PID."""
    return Process(pid, -2)


def worker(pid, start=1, end=2, peak=1):
    """The profile of a process that counted between these seconds, and held one object of `peak` bytes."""
    row = Row(Place("work"), "bytes", count=1, bytes=peak, peak_count=1, peak_bytes=peak)
    memory = Memory(pid, start * SECOND, end * SECOND)
    return Profile((row,), started_ns=start * SECOND, elapsed=float(end - start), pid=pid, memory=(memory,))


def peak_of(profile):
    return sum(row.peak_bytes for row in profile.rows)


def urgent(profile):
    return [note.text for note in profile.notes if note.is_urgent]


class MadeUpSpool(SpoolWriter):
    """Writes the files that processes would, with the names, keys and values of release 0.3.0."""

    def _put(self, process, suffix, facts, name=None):
        self.create()
        name = name or self.new_name(process.pid)
        with open(f"{name}.{suffix}", "w") as stream:
            json.dump({**process._asdict(), "command": "python work.py", **facts}, stream)
        return name

    def started(self, process, plan="forked", at=10, is_worker=True):
        self._put(process, "child", {"plan": plan, "at": at, "is_worker": is_worker})

    def joined(self, process, plan="forked", at=20, ancestors=(), saved=None):
        facts = {"plan": plan, "at": at, "at_ns": SECOND, "ancestors": list(ancestors), "python": "3.11.2"}
        name = self._put(process, "process", facts | {"names": [], "recycling": []})
        if saved:
            saved.save(f"{name}.aprof")
        return name

    def killed(self, process):
        self._put(process, "killed", {"at_ns": 2 * SECOND})
