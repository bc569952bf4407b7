"""A recording that a client has asked for. All of a program's processes know it by the client's token."""

import time

from ..counting import recording
from ..counting.measurements import Measurement
from ..counting.sampling import Sampler
from ..counting.switch import Allocations, Switch
from .channel import Message
from .requests import settings_in, token_in

COMMANDS = ("record", "sample")


class Session:
    def __init__(self, switch: Switch, request: Message) -> None:
        self._switch, self._request = switch, request
        self.token = token_in(request)
        self._ends = time.monotonic() + recording.seconds(request.get("seconds"))
        #: False in a new worker, until the client has found it.
        self.has_client = False
        self.measurement = self._begin()

    def _begin(self) -> Measurement:
        request = self._request
        if request.get("command") == "sample":
            return Sampler(recording.sampling_interval(request.get("interval")), bool(request.get("cpu")))
        is_private = bool(request.get("private"))
        return Allocations(self._switch, *settings_in(request), is_remote=True, is_private=is_private)

    @property
    def request(self) -> Message:
        """What begins the rest of this session in another process."""
        return {**self._request, "seconds": max(self._ends - time.monotonic(), 0.01)}

    def restart_after_fork(self) -> None:
        """The switch sees to a window's counts."""
        self.has_client = False
        if isinstance(self.measurement, Sampler):
            self.measurement.finish()
            self.measurement = self._begin()
