"""This process's one switch and one control server, put together from the parts in `runtime`."""

from ..bootstrap import isolation
from ..rewriting import preparation
from ..runtime.control.server import Server
from ..runtime.counting import lifecycle
from ..runtime.counting.patterns import Scope
from ..runtime.counting.recording import Recording
from ..runtime.counting.switch import Switch

switch = Switch(preparation)
lifecycle.at(lifecycle.InChild.RELEASE_LOCK, isolation.forget_other_threads)
server = Server(switch)


def prepare_for_launch(wanted: Scope, named_by_user: Scope, recording: Recording) -> None:
    """For before a program's first line, under the launcher or in one of its workers."""
    switch.set_defaults(wanted, recording)
    preparation.prepare_for_launch(wanted, named_by_user)
