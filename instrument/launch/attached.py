"""What happens in a process once attach/ has put aprof there."""

from collections.abc import Callable

from ..runtime import _core
from ..runtime.system.errors import AprofError


def _pause_thread() -> None:
    from ..runtime.control.background import background

    if not background.is_pausing:
        background.pause()
        _core.announce_fork()


@_core.uninterrupted  # or loading could set off a collection, and run the program's finalizers in this thread
def listen(parcel_bytes: int) -> Callable[[], None]:
    """Opens the channel. Returns what a fork or an exit must call if it began before aprof had hooked it."""
    from ..runtime.platform import sockets

    try:  # the listener would say so on the program's stderr
        sockets.new_socket().close()
    except OSError as error:
        raise AprofError(
            f"it may not open a socket, by seccomp or for want of descriptors ({error})"
        ) from None
    from .process import server

    if not server.is_open:  # if it is, the process is exiting or about to exec, and has closed the channel
        server.open()
        _core.claim_threads_pages(parcel_bytes)
    return _pause_thread
