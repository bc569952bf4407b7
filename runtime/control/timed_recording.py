"""This process's part of a `record` or `sample`. All of a program's processes know it by one token."""

import time

from ..counting import parameters
from ..counting.sampling import Sampler
from ..counting.switch import AllocationRecorder, Switch
from ..counting.with_block import Recorder
from ..system.errors import ControlError
from .channel import Message
from .settings import Settings


class TimedRecording:
    def __init__(self, switch: Switch, request: Message) -> None:
        self._switch, self._request = switch, request
        self._ends = time.monotonic() + parameters.seconds(request.get("seconds"))
        self.token: str = request.get("token", "")
        if type(self.token) is not str or not self.token.isalnum() or len(self.token) > 32:
            raise ControlError("a recording needs a token of 1 to 32 letters and digits.")
        #: False in a new worker, until the client has found it.
        self.has_client = False
        self.measurement = self._begin()

    def _begin(self) -> Recorder:
        request = self._request
        if request.get("action") == "sample":
            return Sampler(parameters.sampling_interval(request.get("interval")), bool(request.get("cpu")))
        settings, is_private = Settings.from_json(request), bool(request.get("private"))
        return AllocationRecorder(self._switch, *settings, is_remote=True, is_private=is_private)

    @property
    def request(self) -> Message:
        """The request that begins the rest of this recording in another process."""
        return {**self._request, "seconds": max(self._ends - time.monotonic(), 0.01)}

    def restart_after_fork(self) -> None:
        """Starts the sampler afresh. The switch does that for allocations by itself."""
        self.has_client = False
        if isinstance(self.measurement, Sampler):
            self.measurement.finish()
            self.measurement = self._begin()
