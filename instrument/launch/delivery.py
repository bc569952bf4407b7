"""Gives a launched program's profile to the user: in a file, or on the stderr that the launcher had."""

import contextlib
import os
from collections.abc import Callable, Iterator
from enum import Enum, auto

from ..analysis.view import View
from ..reports.output import deliver, saved_form
from ..runtime.counting.journaling import share
from ..runtime.platform.locks import directory_locked
from ..runtime.processes.recovery import UNFINISHED, is_in_use, spool_of
from ..runtime.processes.spool_writer import POINTED_TO, SpoolWriter, remove_dead_spools, temporary_name
from ..runtime.profile import Profile, replace
from ..runtime.storage import file as storage
from ..runtime.storage.pointer import Pointer
from ..runtime.system import debug
from ..runtime.system.errors import AprofError, ProfileFileError, warn
from ..runtime.system.files import write_output
from ..runtime.system.text_stream import ErrorStream
from . import program


class Outcome(Enum):
    DELIVERED = auto()
    #: Saved, though not where it was meant to be.
    RESCUED = auto()
    LOST = auto()


class _TakenError(ProfileFileError):
    """The output is another run's."""


def _identity_of(file: str | None) -> list[int] | None:
    """Returns what changes whenever the file is written or replaced."""
    try:
        status = os.stat(file or "")
    except OSError:
        return None
    return [status.st_ino, status.st_mtime_ns]


class Delivery:
    def __init__(
        self,
        output: str | None,
        view: View,
        command: str,
        spool: str = "",
        first: int = 0,
        report: tuple[str | None, str | None] = (None, None),
    ) -> None:
        """`output` must be absolute, since the program may change directory.

        `spool` is the directory that this run's unfinished profiles point to, and `first` its first PID.
        `report` is as in `RunSettings`.
        """
        self._output, self._view, self._command = output, view, command
        self._spool, self._first, self._report = spool, first, report
        self._has_warned = self._has_written = False
        self._last_seen = _identity_of(self.file)

    @property
    def file(self) -> str | None:
        """The output, if it can be written more than once."""
        is_special = self._output and os.path.exists(self._output) and not os.path.isfile(self._output)
        return None if is_special else self._output

    @property
    def saves_profile(self) -> bool:
        """Whether the output is a profile, in a file that can be written more than once."""
        return bool(self.file) and self._view.format is None

    def save_progress(self, profile: Profile, pointer: Pointer | None) -> bool:
        """Saves the profile of a run that goes on. Returns whether that worked."""
        profile = replace(profile, command=self._command).with_notes((UNFINISHED, *profile.notes))
        try:
            with self._replacing_earlier_run():
                if pointer and self._output:
                    self._save_with(pointer, profile, self._output)
                else:
                    deliver(profile, self._view, self._output, None, quiet=True)
        except AprofError as error:
            self._warn_once(f"{error} The program goes on, and later saves try again.")
            return False
        return True

    def _save_with(self, pointer: Pointer, profile: Profile, file: str) -> None:
        parent, name = os.path.split(pointer.directory)
        if parent == os.path.dirname(os.path.realpath(file)):  # so that the two can be moved together
            pointer = pointer._replace(directory=name)
        stored = profile if self._view.source else profile.without_sources()
        write_output(file, storage.encode(stored, pointer))

    def _is_own(self, spool: str | None) -> bool:
        return bool(spool) and os.path.basename(spool or "") == os.path.basename(self._spool)

    @contextlib.contextmanager
    def _replacing_earlier_run(self) -> Iterator[None]:
        """Refuses to write over another live run's output. After the write, removes a dead run's spool."""
        spool = spool_of(self.file)
        if self.saves_profile and self._output != "/dev/stdout" and not self._is_own(spool):
            # For the other processes, OutputGuard makes this check.
            is_new = os.getpid() == self._first and _identity_of(self.file) not in (None, self._last_seen)
            if is_new or (spool and is_in_use(spool)):
                raise _TakenError(f"{self.file} has been written by another run or program, so it is kept.")
        yield
        if self.file and not self._has_written:
            remove_dead_spools(self.file, None if self._is_own(spool) else spool)
        self._has_written, self._last_seen = True, _identity_of(self.file)

    def finish(self, profile: Profile) -> Outcome:
        profile = replace(profile, command=self._command)
        if self._view.section == "explain":
            return self._finish_explained(profile)
        return self._finish(profile, self._view)

    def _finish_explained(self, profile: Profile) -> Outcome:
        """Saves the profile even if it cannot be explained, so that the run is not lost."""
        from ..explain import delivery
        from ..explain.explanation import explained

        view = self._view._replace(format=self._report[0])
        try:
            profile = explained(profile, view.source, has_exited_with_error=program.has_exited_with_error)
        finally:
            outcome = self._finish(profile, View(source=view.source), quiet=True)
        try:
            with ErrorStream() as stream:
                delivery.report(profile, view, self._report[1], stream)
                if outcome is Outcome.DELIVERED and self.file:
                    delivery.say_saved(self.file, view, stream)
        except (AprofError, OSError) as error:
            warn(f"there is no report: {error} `aprof explain {self._output}` shows it.")
        return outcome

    def _finish(self, profile: Profile, view: View, quiet: bool = False) -> Outcome:
        try:
            if self._output:
                with self._replacing_earlier_run():
                    deliver(profile, view, self._output, None, quiet=quiet)
            else:
                with ErrorStream() as stream:
                    deliver(profile, view, None, stream)
        except AprofError as error:
            self._warn_once(str(error))
            return self._rescue(profile, beside=self.file if isinstance(error, _TakenError) else None)
        except OSError as error:
            warn(f"the report could not be printed: {error.strerror}. Save the profile with -o.")
            return Outcome.LOST
        return Outcome.DELIVERED

    @property
    def points_to_spool(self) -> bool:
        return self._is_own(spool_of(self.file))

    def save_quietly(self, profile: Profile) -> bool:
        """Saves it at the least cost, without telling the user of its gaps. Returns whether that worked."""
        try:
            write_output(self._output or "", saved_form(replace(profile, command=self._command), self._view))
        except AprofError as error:
            self._warn_once(str(error))
            return False
        return True

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            warn(message)
        self._has_warned = True

    def _rescue(self, profile: Profile, beside: str | None) -> Outcome:
        """Saves the profile elsewhere, so that a long run is not lost because its destination was."""
        stem = f"{os.path.splitext(beside)[0]}-{os.urandom(3).hex()}" if beside else temporary_name()
        try:
            data = saved_form(profile, self._view)
            write_output(f"{stem}.aprof", data, mode=0o600)  # other users may look into TMPDIR
        except AprofError as error:
            debug.log_swallowed(error)
            if self.points_to_spool:
                remedy = f"`aprof report {self.file}` reads them from there."
                warn(f"the counts are kept in {self._spool}. {remedy}")
            return Outcome.LOST
        warn(f"the profile is in {stem}.aprof instead.")
        return Outcome.RESCUED


class OutputGuard:
    """Decides when a process other than the first may write the program's output file."""

    def __init__(self, spool: SpoolWriter, file: str | None) -> None:
        self._spool, self._file = spool, file
        #: This file says that the first process has gone, and what the output was like after the last write.
        self.path = os.path.join(spool.path, "handover")

    @property
    def is_handed_on(self) -> bool:
        return os.path.exists(self.path)

    @property
    def is_ours(self) -> bool:
        """False if a later run has written the output."""
        return _identity_of(self._file) in (None, (self._spool.read(self.path) or {}).get("file"))

    def hand_on(self) -> None:
        """Lets the processes that are still running write over the output as it is now."""
        with debug.swallow(OSError):
            self._spool.write(self.path, {"file": _identity_of(self._file)})

    def save_once(self, save_placeholder: Callable[[], bool]) -> None:
        """Saves the placeholder, unless another process has, or the output is final, or is a later run's."""
        marker = os.path.join(self._spool.path, POINTED_TO)
        if os.path.exists(marker):  # as it does for most workers, which then wait for no lock
            return
        with directory_locked(self._spool.path), debug.swallow(OSError):
            if os.path.exists(marker) or (self.is_handed_on and not self.is_ours):
                return
            share(marker, b"")  # fails if the profile has been delivered for good
            if not save_placeholder():
                os.unlink(marker)
            elif self.is_handed_on:
                self.hand_on()
