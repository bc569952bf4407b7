"""Follows a launched program's processes, and hands its settings to those that are started afresh."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from ..analysis.view import View
from ..bootstrap import shadowing
from ..reports.output import warn_about
from ..rewriting import cache
from ..runtime._core import spare_thread, unprofiled
from ..runtime.control.heap_watch import HeapWatch, WholeRun
from ..runtime.counting import children, lifecycle
from ..runtime.counting.children import Command
from ..runtime.counting.lifecycle import Arguments
from ..runtime.counting.patterns import Scope
from ..runtime.counting.recording import Recording
from ..runtime.platform.processes import Process
from ..runtime.processes.census import Plan
from ..runtime.processes.following import Follower
from ..runtime.processes.run import Outcome
from ..runtime.processes.spool import Spool
from ..runtime.profile import sources
from ..runtime.profile.masking import masked
from ..runtime.profile.profile import Profile
from ..runtime.storage.pointer import Pointer
from ..runtime.system.errors import hide_own_frames, warn
from . import process
from .delivery import Delivery
from .process import server, switch

VARIABLE = "APROF_PARENT"


class Inheritance(NamedTuple):
    spool: str
    leader: Process
    scope: Scope
    recording: Recording
    #: What a child counts from its first line, if anything.
    counting: Recording | None
    control: bool
    subprocesses: bool
    interval: float | None
    #: The parent's `sys.path[0]`, which multiprocessing gives to its workers.
    home: str
    output: str | None
    view: View
    command: str
    launched_ns: int

    @classmethod
    def from_json(cls, text: str) -> "Inheritance":
        def tuples(value: Any) -> Any:
            return tuple(map(tuples, value)) if isinstance(value, list) else value

        found = cls(*tuples(json.loads(text)))
        return found._replace(
            leader=Process(*found.leader),
            scope=Scope(*found.scope),
            recording=Recording(*found.recording),
            counting=found.counting and Recording(*found.counting),
            view=View(*found.view),
        )


_site: Any = sys.modules.get("site")
_HAS_STARTUP_HOOK = any(
    os.path.exists(os.path.join(directory, "aprof.pth"))
    for directory in ([*_site.getsitepackages(), _site.USER_SITE or ""] if _site else [])
)


class CountingRun:
    """A run that counts allocations, as `Follower` needs it."""

    has_journal = True

    def __init__(self, inheritance: Inheritance) -> None:
        self._inheritance = inheritance
        spool = Spool(inheritance.spool)
        self._delivery = Delivery(
            inheritance.output, inheritance.view, inheritance.command, spool.outer, inheritance.leader.pid
        )
        self.interval, self.file = inheritance.interval, self._delivery.file
        self.survives_kill = self.has_journal and self._delivery.saves_profile
        self._pointer = Pointer(spool.outer, inheritance.launched_ns, inheritance.view.source)
        self.walks_heap = inheritance.view.section in ("holders", "leaks")
        self._watch: HeapWatch | None = None
        self.follower = Follower(spool, inheritance.leader, server, self)

    def read(self, is_final: bool) -> Profile:
        if is_final:
            if self._watch:
                self._watch.stop()
                self._watch.walk_at_exit()
            switch.close_all()
            if self._watch:
                self._watch.wait()
        profile = self._watch.added_to(switch.snapshot()) if self._watch else switch.snapshot()
        return profile if self._inheritance.view.source else profile.without_sources()

    def restart_after_fork(self) -> None:
        """The switch sees to the counts."""
        self.watch_heap()

    def watch_heap(self) -> None:
        if self.walks_heap:
            schedule = WholeRun() if self._inheritance.view.section == "leaks" else None
            self._watch = HeapWatch(schedule, self._inheritance.leader.pid)

    def walk_heap(self) -> None:
        if self._watch:
            self._watch.walk_at_exit()
            self._watch.wait()

    def plan_for(self, command: Command) -> Plan:
        if not command.is_worker:
            return Plan.SPAWNED if self._inheritance.subprocesses else Plan.NOT_ASKED
        if not _HAS_STARTUP_HOOK:
            return Plan.NO_HOOK
        return Plan.FORK_SERVER if command.is_fork_server else Plan.SPAWNED

    def publish(self) -> str:
        """A child that starts while this process counts starts counting too, as a fork would."""
        given = self._inheritance
        text = json.dumps(given._replace(counting=switch.recording_for_child or given.counting))
        if self._inheritance.subprocesses:
            os.environ[VARIABLE] = text
        else:  # children inherit it, and os.environ does not show it
            os.putenv(VARIABLE, text)
        return text

    def hand_down(self, function: str, arguments: Arguments) -> Arguments:
        if self.plan_for(children.python_command(function, arguments) or Command(())) in (
            Plan.NOT_ASKED,
            Plan.FORKS_ONLY,
        ):
            return arguments
        return children.with_variable(function, arguments, VARIABLE, self.publish())

    def save_pointer(self) -> bool:
        if self._inheritance.view.source and (lines := sources.read_lines("<string>")):
            # After a kill, the text of `-c` is nowhere else.
            Spool(self._inheritance.spool).keep_command(masked(lines), sources.checksum(lines))
        profile = Profile(started_ns=time.time_ns(), python=sys.version.split()[0])
        return self._delivery.save_progress(profile, self._pointer)

    def needs_spool(self) -> bool:
        return self._delivery.points_to_spool

    def save_progress(self, profile: Profile, points_to_spool: bool, is_handover: bool = False) -> None:
        if is_handover and not (points_to_spool and profile.started_ns):
            self.deliver(profile)
            return
        is_saved = self._delivery.save_progress(profile, self._pointer if points_to_spool else None)
        if is_handover and is_saved:
            warn_about((note for note in profile.notes if note.is_urgent), self._inheritance.view.notes)
        elif is_handover:
            self.deliver(profile)

    def deliver(self, profile: Profile) -> Outcome:
        if profile.started_ns or switch.was_ever_on or self.walks_heap:
            return self._delivery.finish(profile)
        warn("nothing was counted. Run with --enable, or call aprof_start() in the program.")
        return Outcome.DELIVERED


def _script_with_probes(load_plainly: Callable[..., Any], *arguments: Any) -> Any:
    """A spawned worker loads the parent's script through runpy."""
    try:
        path = max(map(str, arguments), key=lambda word: word.endswith(".py"))  # its place varies
        found = load_plainly(*arguments)
        if not path.endswith(".py"):
            return found
        with open(path, "rb") as stream:
            code = cache.instrumented_code(stream.read(), path)
        return (code, *found[1:]) if isinstance(found, tuple) else code
    except BaseException as error:
        hide_own_frames(error)
        raise


def give_script_probes() -> None:
    lifecycle.wrap_script_loading(_script_with_probes)


@unprofiled
def join_parent() -> None:
    if VARIABLE not in os.environ:
        return
    inheritance = Inheritance.from_json(os.environ[VARIABLE])
    command = Command(tuple(sys.orig_argv))
    if not inheritance.subprocesses:
        os.putenv(VARIABLE, os.environ.pop(VARIABLE))
    if not command.runs_program:
        return
    if not command.is_worker and not inheritance.subprocesses:
        Spool(inheritance.spool).announce(inheritance.leader, Plan.NOT_ASKED)
        return
    if command.is_worker:
        give_script_probes()
        shadowing.make_way_for_program(inheritance.home)
    spare_thread()
    process.prepare_for_launch(inheritance.scope, Scope(), inheritance.recording)
    run = CountingRun(inheritance)
    run.follower.join(
        Plan.FORK_SERVER if command.is_fork_server else Plan.SPAWNED, bool(inheritance.counting)
    )
    if inheritance.control:
        server.open()
    if inheritance.counting:
        switch.start(recording=inheritance.counting)
    if not command.is_fork_server:
        run.watch_heap()
