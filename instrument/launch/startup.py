"""What happens as Python starts, if APROF_CONTROL or APROF_PARENT is set."""

import os
import sys
from collections.abc import Callable

from ..bootstrap import isolation, shadowing
from ..runtime.system import optional_core
from ..runtime.system.errors import AprofError, warn

TYPE_CHECKING = False  # without importing `typing`
if TYPE_CHECKING:
    from ..runtime.control.server import Server

_TRUE = ("1", "true", "t", "yes", "y", "on")
_NEED_NO_LAUNCHER = ("APROF_CONTROL", "APROF_DEBUG")
_has_started = False


def _first_path_entry() -> str | None:
    """Returns what Python will put first on `sys.path` once `site` is done."""
    if sys.flags.safe_path:
        return None
    target = sys.argv[0] if getattr(sys, "argv", None) else ""
    if target in ("", "-", "-c", "-m"):
        return ""
    return target if os.path.isdir(target) else os.path.dirname(os.path.realpath(target))


def _is_aprof_itself() -> bool:
    """Returns whether this is the `aprof` command. That joins no recording, and reads the variables."""
    first = sys.argv[0] if getattr(sys, "argv", None) else ""
    if first == "-m":
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") in ("aprof", "instrument")
    return os.path.basename(first) == "aprof"


def start(obey_variables: Callable[[str], None]) -> None:
    """`obey_variables` gets the directory that will be first on `sys.path`."""
    global _has_started
    if _has_started:  # `site` reads a virtualenv's .pth files twice
        return
    _has_started, home = True, _first_path_entry()
    try:
        _start(lambda: obey_variables(home or ""))
    except AprofError as error:
        warn(str(error))
    except Exception as error:  # the program must run whatever went wrong
        warn(f"process {os.getpid()} runs without the profiler, which could not start: {error!r}")
    shadowing.make_way_for_program(home)


def _start(obey_variables: Callable[[], None]) -> None:
    wants_control = os.environ.get("APROF_CONTROL", "").strip().lower() in _TRUE
    has_parent = "APROF_PARENT" in os.environ
    if not wants_control and not has_parent:
        return
    if wants_control and optional_core.IS_MISMATCHED:
        _load_server().open()
    optional_core.require()
    from ..runtime.control.background import background

    # Clients wait while a worker finds out what is on, or they could begin the same recording twice.
    with background.paused():
        if has_parent or _has_other_variables() or not _stand_by():
            _take_part(wants_control, has_parent, obey_variables)


def _has_other_variables() -> bool:
    return any(name.startswith("APROF_") and name not in _NEED_NO_LAUNCHER for name in os.environ)


def _load_server() -> "Server":
    from . import process

    return process.server


def _stand_by() -> bool:
    """Opens the channel with as little of aprof as that takes. Returns False if the rest is needed now."""
    # A server that embeds Python, such as uWSGI, forks unannounced, perhaps while the rest is half loaded.
    if not sys.orig_argv or "uwsgi" in sys.builtin_module_names:
        return False
    from ..runtime.control.listener import listener
    from ..runtime.control.standby import Standby
    from ..runtime.counting import lifecycle
    from ..runtime.platform import sockets
    from ..runtime.system import debug

    lifecycle.at(lifecycle.InChild.RELEASE_LOCK, isolation.forget_other_threads)
    Standby(_load_server)
    listener.opt_in()
    debug.log("opens its control channel, and loads the rest of aprof when that is needed")
    if _is_aprof_itself() or not sockets.has_listening_ancestor():
        return True
    from ..runtime.control.parent_link import ParentLink

    return not ParentLink().what_is_on()


def _take_part(wants_control: bool, has_parent: bool, obey_variables: Callable[[], None]) -> None:
    from ..runtime.counting.children import Command
    from . import process

    if wants_control:
        process.server.open()
    if has_parent:
        from . import workers

        workers.join_parent()
    if process.server.is_open and not _is_aprof_itself():
        if not has_parent and _has_other_variables():
            try:
                obey_variables()
            except (AprofError, OSError) as error:
                warn(f"{str(error).rstrip('.')}. The program runs without the APROF_ variables.")
        process.server.join_running_windows()
        if Command(tuple(sys.orig_argv)).is_worker and process.switch.is_on and not has_parent:
            from . import workers

            workers.give_script_probes()
