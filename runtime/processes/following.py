"""This process's part in a program of many processes, whose counts make one profile.

The first process delivers the profile at its exit. If others run on, as a daemon does, it leaves its own
counts in the spool, and the last of them to end delivers the profile again. Until then a saved
profile points to the spool, so that it can be read whenever they are killed.
"""

import contextlib
import os
import time
from _signal import SIGKILL, SIGTERM  # type: ignore[import-not-found]
from _thread import RLock
from collections.abc import Callable

from .._core import interruptible
from ..control import channel
from ..control.background import background
from ..control.server import Server
from ..counting import children, lifecycle
from ..counting.journaling import Journals, share
from ..counting.lifecycle import After, Arguments, Exit, InChild
from ..platform.processes import Process
from ..profile.notes import Code
from ..profile.profile import Profile
from ..system.errors import AprofError, warn
from .census import Census, Plan
from .handover import Handover
from .offspring import Offspring
from .run import Outcome, Run
from .spool import Spool

FLUSH_TIMEOUT = 5.0
WALK_TIMEOUT = 30.0
#: The status that Python itself ends with when it could not write its output.
LOST_STATUS = 120


class Follower:
    def __init__(self, spool: Spool, leader: Process, server: Server, run: Run) -> None:
        self._spool, self._leader, self._server, self._run = spool, leader, server, run
        self._is_leader = True
        self._is_done = False
        self.is_profile_lost = False
        #: This process's name in the spool, once it has one.
        self._name: str | None = None
        self._journals: Journals | None = None
        self._handover = Handover(spool, run.file)
        #: Whether the spool has all that the run counts.
        self._points_to_spool = run.survives_kill
        self._before_end: Callable[[bool], None] = lambda others_run_on: None
        self._saving = RLock()
        self._offspring = Offspring(spool, run, self._make_spool)
        lifecycle.at(Exit.DELIVER_PROFILE, self._end)
        lifecycle.at(InChild.BECOME_WORKER, self._on_fork)
        lifecycle.watch_calls(children.FORKS + children.SPAWNS, self._offspring.before_start)
        lifecycle.watch_calls(children.EXECS, interruptible(self._before_exec))
        lifecycle.watch_calls(("_exit",), interruptible(self._before_exit))
        lifecycle.watch_calls(("kill",), self._before_kill)

    def lead(self, before_end: Callable[[bool], None] | None = None) -> None:
        self._before_end = before_end or self._before_end
        self._keep_first_journals()
        if self._run.interval:
            background.every(self._run.interval, self._save_progress)

    def join(self, plan: Plan, will_count: bool = False) -> None:
        self._is_leader, self._is_done = False, False
        self._name = self._spool.new_name(os.getpid())
        # The journal first: a pool may end a fork at once, and half a journal would look like lost counts.
        if self._run.has_journal:
            self._journals = Journals(lambda: self._name, self._point_to_spool)
            self._server.switch.keep_journals(self._journals)
        self._name = self._spool.announce(self._leader, plan, self._run.has_journal, self._name, will_count)
        if not self._name and not self._leader.is_running:  # no profile is left to say so in
            warn(f"process {os.getpid()} is not counted: it began after the program had ended.")
        if self._name and (self._run.walks_heap or not self._run.has_journal):
            self._server.listen_for_flush(self._flush)
        if self._run.interval and plan != Plan.FORK_SERVER:
            background.every(self._run.interval, self._save_progress_for_leader)

    def so_far(self) -> Profile:
        census = Census(self._spool)
        own = self._own(is_final=False)
        return census.profile(own, census.running(), None) or own

    def _own(self, is_final: bool) -> Profile:
        profile = self._run.read(is_final).without_note(Code.OTHER_PROCESSES)
        return profile.with_notes((*self._offspring.notes, *profile.notes))

    # ---- Being killed ----

    def _keep_first_journals(self) -> None:
        if self._run.survives_kill:
            self._journals = Journals(self._name_for_journals, self._point_to_spool)
            self._server.switch.keep_journals(self._journals)

    def _name_for_journals(self) -> str | None:
        if problem := self._make_spool():
            warn(f"the counts are lost if the program is killed: {problem}, in {self._spool.outer}.")
        return self._name

    def _point_to_spool(self) -> None:
        """The first process to count does this, since the one that was launched may never count."""
        if self._points_to_spool and not self._is_done:
            self._handover.save_once(self._run.save_pointer)

    # ---- Children ----

    def _on_fork(self) -> None:
        self._saving, self._name, self._journals = RLock(), None, None
        self._offspring.notes.clear()
        self._is_leader, self._is_done = False, True
        if not lifecycle.is_forking_to_exec():
            self._run.restart_after_fork()
            self.join(Plan.FORKED)

    def _make_spool(self) -> str | None:
        """Returns what went wrong, if anything did."""
        if self._is_leader and not self._is_done:
            try:
                self._spool.create()
            except OSError as error:
                return error.strerror
            if self._points_to_spool and not self._name:
                self._name = self._spool.announce(self._leader, Plan.FIRST, has_journal=True)
                return None if self._name else "nothing can be written"
        return None

    def _before_kill(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        """A worker that the program ends, as leaving `with Pool()` does, has not ended abruptly."""
        pid, signal = arguments
        if signal not in (SIGTERM, SIGKILL) or not isinstance(pid, int) or pid <= 0:
            return arguments, None

        def note(result: object = None) -> None:
            with contextlib.suppress(OSError):
                self._spool.write(f"{self._spool.new_name(pid)}.killed", {"at_ns": time.time_ns()})

        if pid != os.getpid():
            self._ask_to_save(pid, is_ending=True)
            return arguments, note  # afterwards, so as not to delay the signal
        note()
        if not self._run.has_journal:
            self._save_own()
        return arguments, None

    def _flush(self) -> None:
        with self._saving:
            if not self._is_done:  # or else what it saved at its end would be replaced by less
                self._run.walk_heap()
                self._save_own()

    def _ask_to_save(self, pid: int, is_ending: bool = False) -> None:
        if not self._run.has_journal or (is_ending and self._run.walks_heap):
            with contextlib.suppress(AprofError, OSError):
                channel.ask(pid, "flush", WALK_TIMEOUT if self._run.walks_heap else FLUSH_TIMEOUT)

    # ---- Ending ----

    def _before_exit(self, function: str, arguments: Arguments) -> tuple[Arguments, None]:
        if len(arguments) < 2 and all(isinstance(status, int) for status in arguments):
            self._end()
            if self.is_profile_lost and arguments == (0,):
                return (LOST_STATUS,), None
        return arguments, None

    def _before_exec(self, function: str, arguments: Arguments) -> tuple[Arguments, After | None]:
        """Nothing runs after an exec that succeeds, so this ends as for good, in a way that can be undone."""
        if self._is_done or not children.can_exec(function, arguments):
            return arguments, None
        undone = [self._handover.path] if self._is_leader else []
        if command := children.python_command(function, arguments):
            self._make_spool()
            undone.append(self._offspring.expect(os.getpid(), command, time.monotonic_ns()))
            arguments = self._run.hand_down(function, arguments)
        with self._saving:
            self._run.walk_heap()
            others = self._finish(is_final=False)
            undone.append(f"{self._name}.aprof")
            if self._is_leader and not self._points_to_spool:
                undone.append(f"{self._name}.process")

        def go_on(result: object) -> None:
            for path in undone:
                with contextlib.suppress(OSError):
                    os.unlink(path)
            if self._is_leader and not self._points_to_spool:
                self._name = None
            self.is_profile_lost = False
            if self._is_leader and not self._spool.exists:
                self._renew_spool(others)

        return arguments, go_on

    def _renew_spool(self, others: Profile | None) -> None:
        """After an `exec` that failed, for which the profile was delivered and the journals removed."""
        self._name = None
        self._offspring.forget_entries()
        if others:
            self._make_spool()
            self._leave_in_spool(others, None)
        self._keep_first_journals()
        if not self._run.file:
            warn("the program's exec failed, so it goes on, and the report above was not the last.")

    def _end(self) -> None:
        with self._saving:
            if not self._is_done:
                self._is_done = True
                self._finish(is_final=True)

    def _finish(self, is_final: bool) -> Profile | None:
        """Returns the other processes' profile, if this one may go on and they have all ended."""
        if self._is_leader:
            return self._deliver_first(is_final)
        if self._save_own(is_final) and is_final and self._journals:
            self._journals.discard(keep_current=False)
        self._deliver_again(only_if_last=True)
        return None

    def _save_own(self, is_final: bool = False) -> bool:
        if self._is_leader or not self._name or not self._spool.exists:
            return False
        try:
            share(f"{self._name}.aprof", self._own(is_final).to_bytes())
        except (AprofError, OSError):  # the journal stands in for it
            return False
        return True

    def _leave_in_spool(self, profile: Profile, name: str | None) -> str | None:
        name = name or self._spool.announce(self._leader, Plan.FORKED)
        with contextlib.suppress(OSError):
            if name:
                share(f"{name}.aprof", profile.to_bytes())
        return name

    def _deliver_first(self, is_final: bool) -> Profile | None:
        self._offspring.note_if_lost()
        own = self._own(is_final)
        with self._spool.locked():
            running = Census(self._spool).running()
            self._before_end(bool(running))
            for pid in running:
                self._ask_to_save(pid)
            census = Census(self._spool)
            hands_over = bool(running) and bool(self._run.file or not is_final)
            remedy = (
                f"{self._run.file} is written again when the last of them ends."
                if self._run.file
                else "Save the profile with -o FILE, which is written again when the last of them ends."
            )
            profile = census.profile(own, running, remedy) or own
            if hands_over:
                self._name = self._leave_in_spool(own, self._name)
                self._run.save_progress(profile, self._points_to_spool, is_handover=True)
                self._handover.record()
                return None
            outcome = self._run.deliver(profile)
            self.is_profile_lost = outcome is Outcome.LOST
            if self._must_keep_spool(outcome):
                return None
            if self._name:  # so that it is not taken for one of the others
                with contextlib.suppress(OSError):
                    os.unlink(f"{self._name}.process")
            if self._journals:
                self._journals.discard(keep_current=False)
            others = None if is_final else Census(self._spool).profile(None, running, None)
            self._spool.remove()
            return others

    def _must_keep_spool(self, outcome: Outcome) -> bool:
        """The journals go only once the profile is safe, and no file points to them."""
        if outcome is Outcome.DELIVERED or not self._spool.exists:
            return False
        return self._run.needs_spool() or (outcome is Outcome.LOST and self._points_to_spool)

    def _deliver_again(self, only_if_last: bool) -> None:
        with self._spool.locked():
            if not self._handover.has_happened:
                return
            census = Census(self._spool)
            running = census.running()
            if running and only_if_last:
                return
            outcome, is_ours = Outcome.DELIVERED, self._run.file and self._handover.is_file_ours
            if is_ours and (profile := census.profile(None, running, "It is not final.")):
                if running:
                    self._run.save_progress(profile, bool(census.first()))
                else:
                    outcome = self._run.deliver(profile)
                self._handover.record()
            elif self._run.file and not running:
                warn(f"{self._run.file} has been replaced, so process {os.getpid()} did not add its counts.")
            if not running and not self._must_keep_spool(outcome):
                self._spool.remove()

    def _save_progress(self) -> None:
        with self._saving:
            if not self._is_done:
                self._run.save_progress(self.so_far(), self._points_to_spool and bool(self._name))

    def _save_progress_for_leader(self) -> None:
        with self._saving:
            if not self._is_done and self._handover.has_happened:
                self._deliver_again(only_if_last=False)
