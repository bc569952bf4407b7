"""This process's one switch and control server, put together from the parts in `runtime`."""

from functools import partial

from ..bootstrap import isolation
from ..rewriting import preparation
from ..runtime.control import handler
from ..runtime.control.listener import listener
from ..runtime.control.server import Server
from ..runtime.counting import lifecycle
from ..runtime.counting.parameters import Parameters
from ..runtime.counting.patterns import Scope
from ..runtime.counting.switch import Switch

switch = Switch(preparation)
lifecycle.at(lifecycle.InChild.RELEASE_LOCK, isolation.forget_other_threads)
server = Server(switch)
listener.hand_connections_to(partial(handler.admit, server))


def prepare_for_launch(wanted: Scope, named_by_user: Scope, recording: Parameters) -> None:
    """Sets the defaults and the import hook, before the first line of a launched program or of its worker."""
    switch.set_defaults(wanted, recording)
    preparation.prepare_for_launch(wanted, named_by_user)
