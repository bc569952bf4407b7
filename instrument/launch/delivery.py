"""Gives a launched program's profile to the user: in a file, or on the stderr that the launcher had."""

import os
from dataclasses import replace

from ..output import deliver
from ..reports.view import View
from ..runtime.control.spool import temporary_name
from ..runtime.descriptors import ErrorStream
from ..runtime.errors import AprofError, warn
from ..runtime.model.profile import Profile


class Delivery:
    def __init__(self, output: str | None, view: View, command: str) -> None:
        """`output` must be absolute, since the program may change directory."""
        self._output, self._view, self._command = output, view, command
        self._has_warned = False

    @property
    def file(self) -> str | None:
        """The output, if it can be written more than once."""
        is_special = self._output and os.path.exists(self._output) and not os.path.isfile(self._output)
        return None if is_special else self._output

    def save_progress(self, profile: Profile) -> None:
        try:
            deliver(replace(profile, command=self._command), self._view, self._output, None, quiet=True)
        except AprofError as error:
            self._warn_once(f"{error} The program goes on, and each interval tries again.")

    def finish(self, profile: Profile) -> None:
        profile = replace(profile, command=self._command)
        try:
            if self._output:
                deliver(profile, self._view, self._output, None)
            else:
                with ErrorStream() as stream:
                    deliver(profile, self._view, None, stream)
        except AprofError as error:
            self._warn_once(str(error))
            self._rescue(profile)
        except OSError as error:
            warn(f"the report could not be printed: {error.strerror}. Save the profile with -o.")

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
