"""What happens in a process once attach/ has put aprof there."""

import sys
from collections.abc import Callable

from ..bootstrap import isolation
from ..bootstrap.arrival import FAILED, LISTENING
from ..runtime import _core
from ..runtime.control.background import background
from ..runtime.platform import sockets
from ..runtime.system.errors import AprofError

#: The server, from the bottom up. A fork or the exit waits for only one of these, since the thread can end
#: between them. The last has all the rest, so the list needs no care.
_PARTS = (
    "runtime.control.channel", "runtime.counting.patterns", "runtime.profile.notes", "runtime.merge.sums",
    "runtime.merge.roster", "runtime.readout.ledger", "runtime.counting.switch", "runtime.control.server",
    "runtime.control.handler", "launch.process",
)  # fmt: skip
_SLOW_STANDARD_MODULES = ("re", "typing", "ast", "dis", "tokenize", "inspect")


def _pause_thread() -> None:
    if not background.is_pausing:
        background.pause()
        _core.announce_fork()


def _open() -> None:
    try:  # the listener would say so on the program's stderr
        sockets.new_socket().close()
    except OSError as error:
        raise AprofError(
            f"it may not open a socket, by seccomp or for want of descriptors ({error})"
        ) from None
    from .process import server

    if not server.is_open:  # if it is, the process is exiting or about to exec, and has closed the channel
        server.open()


def listen(parcel_bytes: int, reply: Callable[[str], None]) -> Callable[[], None]:
    """Opens the channel, soon. Returns what a fork or an exit must call if it began too early to be seen."""
    is_new = f"{__package__}.process" not in sys.modules
    steps: list[Callable[[], object]] = [
        *(lambda name=name: __import__(name) for name in _SLOW_STANDARD_MODULES),
        *(lambda name=name: isolation.load(name) for name in _PARTS),
        _open,
    ]

    @_core.uninterrupted  # or loading could set off a collection, and run the program's finalizers here
    def take_step() -> None:
        outcome = LISTENING
        try:
            steps.pop(0)()
        except Exception as error:
            steps.clear()
            outcome = f"{FAILED} {type(error).__name__}: {error}"
        if is_new:
            _core.claim_threads_pages(0)
        background.set_awaited(bool(steps))
        if not steps:
            reply(outcome)
        elif is_stepwise:
            background.after(0, take_step)

    # uWSGI forks unannounced, so its thread is held until this one ends.
    if is_stepwise := is_new and "uwsgi" not in sys.builtin_module_names and not background.is_pausing:
        background.set_awaited(True)
        background.after(0.005, take_step)  # late enough that a fork which is waiting already comes first
    while steps and not is_stepwise:
        take_step()
    _core.claim_threads_pages(parcel_bytes)
    return _pause_thread
