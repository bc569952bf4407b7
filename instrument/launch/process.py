"""This process's one switch and one control server, put together from the parts in `runtime`."""

from .. import isolation
from ..runtime.control.server import Server
from ..runtime.counting import lifecycle
from ..runtime.counting.patterns import Scope
from ..runtime.counting.recording import Recording
from ..runtime.counting.switch import Switch
from . import preparation

switch = Switch(preparation)
lifecycle.at(lifecycle.InChild.RELEASE_LOCK, isolation.forget_other_threads)
server = Server(switch)


_api_counts_native = False


def api_counts_native() -> bool:
    """Whether the program's own windows count native memory without asking for it."""
    return _api_counts_native


def prepare_for_launch(
    wanted: Scope, named_by_user: Scope, recording: Recording, native_in_api: bool
) -> None:
    """For before a program's first line, under the launcher or in one of its workers."""
    global _api_counts_native
    _api_counts_native = native_in_api
    # Native counting changes the totals, so it is no part of the minimum: each window asks for it or not.
    switch.set_minimum(wanted, recording._replace(native=False))
    preparation.prepare_for_launch(wanted, named_by_user)
