"""Gives a launched program's profile to the user: in a file, or on the stderr that the launcher had."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from ..output import deliver
from ..reports.view import View
from ..runtime.control.spool import remove_dead_spools, temporary_name
from ..runtime.descriptors import ErrorStream
from ..runtime.errors import AprofError, warn
from ..runtime.files import write_output
from ..runtime.model import storage
from ..runtime.model.pointer import REACH, Pointer
from ..runtime.model.profile import Profile
from ..runtime.model.recovery import UNFINISHED


class Delivery:
    def __init__(self, output: str | None, view: View, command: str) -> None:
        """`output` must be absolute, since the program may change directory."""
        self._output, self._view, self._command = output, view, command
        self._has_warned = self._has_written = False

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
        write_output(
            file, storage.encode(profile if self._view.source else profile.without_sources(), pointer)
        )

    @contextlib.contextmanager
    def _replacing_earlier_run(self) -> Iterator[None]:
        """A killed run's spool is of no use once its profile has been written over."""
        file, pointer = None if self._has_written else self.file, None
        if file:
            with contextlib.suppress(OSError), open(file, "rb") as stream:
                pointer = storage.pointer_in(stream.read(REACH))
        yield
        self._has_written = True
        if file:
            remove_dead_spools(file, pointer.seen_from(file) if pointer else None)

    def finish(self, profile: Profile) -> bool:
        """Returns whether the profile went where it was meant to."""
        profile = replace(profile, command=self._command)
        try:
            if self._output:
                with self._replacing_earlier_run():
                    deliver(profile, self._view, self._output, None)
            else:
                with ErrorStream() as stream:
                    deliver(profile, self._view, None, stream)
        except AprofError as error:
            self._warn_once(str(error))
            self._rescue(profile)
        except OSError as error:
            warn(f"the report could not be printed: {error.strerror}. Save the profile with -o.")
        else:
            return True
        return False

    def save_again(self, profile: Profile) -> None:
        """After `finish`, with more in it. The user has been told of its gaps."""
        try:
            deliver(replace(profile, command=self._command), self._view, self._output, None, quiet=True)
        except AprofError as error:
            self._warn_once(str(error))

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            warn(message)
        self._has_warned = True

    def _rescue(self, profile: Profile) -> None:
        """A long run is not lost because its destination went away."""
        path = f"{temporary_name()}.aprof"
        try:
            (profile if self._view.source else profile.without_sources()).save(path)
        except AprofError:
            return
        warn(f"the profile is in {path} instead.")
