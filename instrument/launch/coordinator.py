"""Makes one profile of a launched program's processes, however each of them forks, execs or ends.

The first process delivers the profile at its exit. If others run on, as a daemon does, it leaves its own
counts in the spool, and the last of them to end delivers the profile again. Until then a saved
profile points to the spool, so that it can be read whenever they are killed.
"""

import os
import sys
import time
from _signal import SIGKILL, SIGTERM  # type: ignore[import-not-found]
from _thread import RLock

from ..reports.output import warn_about
from ..runtime._core import claim_growth, interruptible, leave_family, uninterrupted
from ..runtime.control import channel
from ..runtime.control.background import background
from ..runtime.control.server import will_exit
from ..runtime.counting import children, lifecycle
from ..runtime.counting.journaling import Journals, share
from ..runtime.counting.lifecycle import After, Arguments, Exit, InChild
from ..runtime.platform.locks import directory_locked
from ..runtime.processes.scan import Role, SpoolScan
from ..runtime.processes.spool_writer import SpoolWriter
from ..runtime.processes.walk_journal import WalkJournal
from ..runtime.profile import Code, Note, Profile, sources
from ..runtime.profile.masking import masked
from ..runtime.storage.pointer import Pointer
from ..runtime.system import debug
from ..runtime.system.errors import AprofError, warn
from .child_tracker import ChildTracker
from .counting_run import CountingRun
from .delivery import Delivery, Outcome, OutputGuard
from .process import server, switch
from .run_settings import RunSettings

#: How long the program waits for a worker to save its profile, and for one that walks its heap first.
#: A worker that is stuck must not keep the program from killing it.
_SAVE_SECONDS, _WALK_SECONDS = 5.0, 30.0
#: The status that Python itself ends with when it could not write its output.
_LOST_STATUS = 120
#: How often finished walks go to the spool.
_KEEP_WALKS_SECONDS = 0.1


def _remove(*paths: str) -> None:
    for path in paths:
        with debug.swallow(OSError):
            os.unlink(path)


class Coordinator:
    """Each process of the program has one. It is the first process's until `join` is called."""

    def __init__(self, settings: RunSettings, run: CountingRun) -> None:
        self._settings, self._run = settings, run
        self._spool = spool = SpoolWriter(settings.spool)
        view, first = settings.view, settings.first
        self._delivery = Delivery(
            settings.output, view, settings.command, spool.outer, first.pid, settings.report
        )
        #: The regular file that the profile goes to, if any.
        self.file = self._delivery.file
        self._guard = OutputGuard(spool, self.file)
        #: If the first process keeps a journal too, the spool has all counts, and a saved profile names it.
        survives_kill = run.has_journal and self._delivery.saves_profile
        self._pointer = Pointer(spool.outer, settings.launched_ns, view.source) if survives_kill else None
        self.children = ChildTracker(settings, not run.has_journal, self._expect_company)
        self._is_first = True
        self._is_done = self.is_profile_lost = self._has_family = False
        #: This process's name in the spool, once it has one.
        self._name: str | None = None
        self._journals: Journals | None = None
        self._walks = WalkJournal()
        self._expects_counts = True
        self._saving = RLock()
        self._failures: list[Note] = []

    def install(self) -> None:
        """Hooks fork, exit, and the calls that start and end processes."""
        lifecycle.at(Exit.DELIVER_PROFILE, self.end)
        lifecycle.at(InChild.BECOME_WORKER, self._after_fork)
        lifecycle.watch_calls(children.FORKS + children.SPAWNS, self.children.before_start)
        lifecycle.watch_calls(children.EXECS, interruptible(self.before_exec))
        lifecycle.watch_calls(("_exit",), interruptible(self._before_exit))
        lifecycle.watch_calls(("kill",), self._before_kill)

    def lead(self, expects_counts: bool = True) -> None:
        """Begins as the first process. If it `expects_counts`, it says so at exit when there are none."""
        self._expects_counts = expects_counts
        self._keep_first_journals()
        if self._settings.interval:
            background.every(self._settings.interval, self._save_progress)

    def join(self, role: Role, will_count: bool = False) -> None:
        """Begins as a worker."""
        self._is_first, self._is_done, first = False, False, self._settings.first
        self._name = self._spool.new_name(os.getpid())
        # The journal first: a pool may end a fork at once, and half a journal would look like lost counts.
        if self._run.has_journal:
            self._journals = Journals(lambda: self._name, self._point_to_spool)
            switch.keep_journals(self._journals)
        self._name = self._spool.announce(first, role, self._run.has_journal, self._name, will_count)
        self._join_family()
        if not self._name and not first.is_running:  # no profile is left to say so in
            warn(f"process {os.getpid()} is not counted: it began after the program had ended.")
        if self._name and (self._run.walks_heap or not self._run.has_journal):
            server.listen_for_flush(self._flush)
        if self._name and self._run.walks_as_it_runs and role != Role.FORK_SERVER:
            background.every(_KEEP_WALKS_SECONDS, self._keep_walks)
        if self._settings.interval and role != Role.FORK_SERVER:
            background.every(self._settings.interval, self._save_progress)

    def so_far(self) -> Profile:
        scan, own = SpoolScan(self._spool, reads_running_walks=False), self._own(is_final=False)
        return scan.profile(own if self._is_first else None, scan.running(), None) or own

    def _own(self, is_final: bool) -> Profile:
        profile = self._run.read(is_final).without_note(Code.OTHER_PROCESSES)
        return profile.with_notes((*self.children.notes(), *self._failures, *profile.notes))

    def note_failure(self, failure: type | None) -> None:
        """Takes the class of the exception that ended the program. Ctrl-C is how a service ends."""
        if failure and failure is not KeyboardInterrupt:
            self._failures = [Code.PROGRAM_FAILED.note(f"The program ended early, with {failure.__name__}.")]

    # ---- Surviving a kill ----

    def _keep_first_journals(self) -> None:
        if self._pointer:
            self._journals = Journals(self._name_for_journals, self._point_to_spool)
            switch.keep_journals(self._journals)

    def keep_first_walks(self) -> None:
        """Has the first process's walks survive a kill. It waits for one, so that there is a verdict."""
        if self._pointer and self._run.walks_as_it_runs and (self._name or self._name_for_journals()):
            self._run.wait_for_walker()
            self._keep_walks()
            self._point_to_spool()
            background.every(_KEEP_WALKS_SECONDS, self._keep_walks)

    @uninterrupted  # or its objects would set off collections in the program
    def _keep_walks(self) -> None:
        # A thread that is saving may be waiting for workers, which need this one to answer them.
        if self._saving.acquire(blocking=False):
            try:
                if self._name and not self._is_done:
                    self._walks.keep(self._name, self._run.finished_walks())
            finally:
                self._saving.release()

    def _name_for_journals(self) -> str | None:
        if problem := self._make_spool():
            warn(f"the counts are lost if the program is killed: {problem}, in {self._spool.outer}.")
        return self._name

    def _point_to_spool(self) -> None:
        """Saves a placeholder that names the spool. Any process may, since the first may never count."""
        if self._pointer and not self._is_done:
            self._guard.save_once(self._save_placeholder)

    def _save_placeholder(self) -> bool:
        if self._settings.view.source and (lines := sources.read_lines("<string>")):
            self._spool.keep_command(masked(lines), sources.checksum(lines))  # `-c` has no file to read later
        profile = Profile(started_ns=time.time_ns(), python=sys.version.split()[0])
        return self._delivery.save_progress(profile, self._pointer)

    def _save_progress(self) -> None:
        """The first process saves it. Once that has gone, its workers do."""
        with self._saving:
            if not self._is_done and self._is_first:
                self._delivery.save_progress(self.so_far(), self._pointer if self._name else None)
            elif not self._is_done and self._guard.is_handed_on:
                self._deliver_again(only_if_last=False)

    # ---- Children ----

    def _after_fork(self) -> None:
        self._saving, self._name, self._journals = RLock(), None, None
        self._walks = WalkJournal()
        self.children.forget()
        self._is_first, self._is_done = False, True
        if not lifecycle.is_forking_to_exec():
            self._run.begin()
            self.join(Role.FORKED)
            claim_growth()

    def _expect_company(self) -> str | None:
        """Prepares for a child. Returns what went wrong, if anything did."""
        problem = self._make_spool()
        self._join_family()
        if self._settings.view.source:
            masked([])  # compiles the patterns here, or else each fork would as it ends
        return problem

    def _join_family(self) -> None:
        if self._run.has_journal and not self._has_family and not self._is_done:
            self._has_family = True  # and so has every fork, whose core joins by itself
            self._spool.join_family()

    def _make_spool(self) -> str | None:
        """Makes the spool when the first process first needs it. Returns what went wrong, if anything did."""
        if self._is_first and not self._is_done:
            try:
                self._spool.create()
            except OSError as error:
                return error.strerror
            if self._pointer and not self._name:
                self._name = self._spool.announce(self._settings.first, Role.FIRST, has_journal=True)
                return None if self._name else "nothing can be written"
        return None

    def _before_kill(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        """Notes that the program itself ends a process, as leaving `with Pool()` does. That is no crash."""
        pid, signal = arguments
        if signal not in (SIGTERM, SIGKILL) or not isinstance(pid, int) or pid <= 0:
            return arguments, None

        def note(result: object = None) -> None:
            with debug.swallow(OSError):
                self._spool.write(f"{self._spool.new_name(pid)}.killed", {"at_ns": time.time_ns()})

        if pid != os.getpid():
            self._ask_to_save(pid, is_ending=True)
            return arguments, note  # afterwards, so as not to delay the signal
        note()
        if not self._run.has_journal:
            self._save_own()
        elif self._run.walks_as_it_runs:
            with self._saving:
                self._keep_walks()
        return arguments, None

    def _flush(self) -> None:
        with self._saving:
            if not self._is_done:  # or else what it saved at its end would be replaced by less
                self._run.walk_heap()
                self._save_own()

    def _ask_to_save(self, pid: int, is_ending: bool = False) -> None:
        if not self._run.has_journal or (is_ending and self._run.walks_heap):
            with debug.swallow(AprofError, OSError):
                channel.ask(pid, "flush", _WALK_SECONDS if self._run.walks_heap else _SAVE_SECONDS)

    # ---- Ending ----

    def _before_exit(self, function: str, arguments: Arguments) -> tuple[Arguments, None]:
        if will_exit(arguments):
            self.end()
            if self.is_profile_lost and arguments == (0,):
                return (_LOST_STATUS,), None
        return arguments, None

    def before_exec(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        """An exec skips exit handlers, so this saves now, and rolls back if the exec fails."""
        if self._is_done or not children.can_exec(function, arguments):
            return arguments, None
        written = [self._guard.path] if self._is_first else []
        if command := children.python_command(function, arguments):
            self._make_spool()
            written.append(self.children.expect(os.getpid(), command, time.monotonic_ns()))
            arguments = self.children.with_settings(function, arguments, command)
        with self._saving:
            leave_family()  # the program that this becomes is not counted as this process
            self._run.walk_heap()
            others = self._finish(is_final=False)
            written += [f"{self._name}.aprof"] if self._name else []

        def roll_back(result: object) -> None:
            debug.log("goes on, since its exec failed")
            _remove(*written)
            if self._is_first and self._name and not self._pointer:  # it joined only to leave its counts
                _remove(f"{self._name}.process")
                self._name = None
            self.is_profile_lost = False
            if self._is_first and not self._spool.exists:
                self._renew_spool(others)

        return arguments, roll_back

    def _renew_spool(self, others: Profile | None) -> None:
        """Makes the spool again, if it was removed for an exec that then failed."""
        self._name = None
        if others:
            self._make_spool()
            self._leave_in_spool(others, None)
        self._keep_first_journals()
        if not self.file:
            warn("the program's exec failed, so it goes on, and the report above was not the last.")

    def end(self) -> None:
        with self._saving:
            if not self._is_done:
                self._is_done = True
                self._finish(is_final=True)

    def _finish(self, is_final: bool) -> Profile | None:
        """Saves or delivers. If that removes the spool before an exec, returns the other processes' sum."""
        if self._is_first:
            return self._deliver_first(is_final)
        if self._save_own(is_final) and is_final and self._journals:
            self._journals.discard(keep_current=False)
            if self._run.walks_as_it_runs:
                _remove(f"{self._name}.walks")
        self._deliver_again(only_if_last=True)
        return None

    def _save_own(self, is_final: bool = False) -> bool:
        if not self._is_first and self._name and self._spool.exists:
            with debug.swallow(AprofError, OSError):  # the journal then stands in for it
                share(f"{self._name}.aprof", self._own(is_final).to_bytes())
                debug.log("saved its profile in the spool")
                return True
        return False

    def _leave_in_spool(self, profile: Profile, name: str | None) -> str | None:
        if name := name or self._spool.announce(self._settings.first, Role.FORKED):
            with debug.swallow(OSError):
                share(f"{name}.aprof", profile.to_bytes())
        return name

    def _deliver_first(self, is_final: bool) -> Profile | None:
        self.children.check_spool()
        own = self._own(is_final)
        with directory_locked(self._spool.path):  # so that only one process decides that it is the last
            running = SpoolScan(self._spool).running()
            debug.log(f"delivers the profile. Still running: {running}")
            for pid in running:
                self._ask_to_save(pid)
            remedy = self.file or "Save the profile with -o FILE, which"
            remedy += " is written again when the last of them ends."
            profile = SpoolScan(self._spool).profile(own, running, remedy) or own
            if running and (self.file or not is_final):
                self._name = self._leave_in_spool(own, self._name)
                can_point = self._pointer and profile.started_ns
                if can_point and self._delivery.save_progress(profile, self._pointer):
                    warn_about((note for note in profile.notes if note.is_urgent), self._settings.view.notes)
                else:
                    self._deliver(profile)
                self._guard.hand_on()
                return None
            outcome = self._deliver(profile)
            self.is_profile_lost = outcome is Outcome.LOST
            if self._must_keep_spool(outcome):
                return None
            if self._name:  # so that it is not taken for one of the others
                _remove(f"{self._name}.process")
            if self._journals:
                self._journals.discard(keep_current=False)
            others = None if is_final else SpoolScan(self._spool).profile(None, running, None)
            self._spool.remove()
            return others

    def _deliver(self, profile: Profile) -> Outcome:
        if profile.started_ns or switch.was_ever_on or self._run.walks_heap:
            return self._delivery.finish(profile)
        if self._expects_counts:
            warn("nothing was counted. Run with --enable, or call aprof_start() in the program.")
        return Outcome.DELIVERED

    def _must_keep_spool(self, outcome: Outcome) -> bool:
        """The journals go only once the profile is safe, and no file points to them."""
        if outcome is Outcome.DELIVERED or not self._spool.exists:
            return False
        return self._delivery.points_to_spool or (outcome is Outcome.LOST and bool(self._pointer))

    def _deliver_again(self, only_if_last: bool) -> None:
        """Writes the output from a worker, if the first process has ended before it."""
        with directory_locked(self._spool.path):
            if not self._guard.is_handed_on:
                return
            scan = SpoolScan(self._spool)
            running, outcome = scan.running(), Outcome.DELIVERED
            if running and only_if_last:
                return
            may_write = self.file and self._guard.is_ours
            if may_write and (profile := scan.profile(None, running, "It is not final.")):
                if running:
                    self._delivery.save_progress(profile, self._pointer if scan.first() else None)
                else:
                    outcome = self._deliver(profile)
                self._guard.hand_on()
            elif self.file and not running:
                warn(f"{self.file} has been replaced, so process {os.getpid()} did not add its counts.")
            if not running and not self._must_keep_spool(outcome):
                self._spool.remove()
