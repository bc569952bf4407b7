"""What happens as Python starts, if APROF_CONTROL, APROF_DUMP_AT or APROF_PARENT is set."""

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
_NEED_NO_LAUNCHER = ("APROF_CONTROL", "APROF_DEBUG", "APROF_DUMP_AT", "APROF_DUMP_FOR")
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
    wants_control, has_parent = _is_true("APROF_CONTROL"), "APROF_PARENT" in os.environ
    wants_dump = any(map(os.environ.get, ("APROF_DUMP_AT", "APROF_DUMP_FOR"))) and not _is_aprof_itself()
    if not (wants_control or has_parent or wants_dump):
        return
    if wants_control and optional_core.IS_MISMATCHED:
        _load_server().open()
    optional_core.require()
    from ..runtime.control.background import background

    # Clients wait while a worker finds out what is on, or they could begin the same recording twice.
    with background.paused():
        if has_parent or (wants_control and (_has_other_variables() or not _open_on_standby())):
            _take_part(wants_control, has_parent, obey_variables)
        if wants_dump:
            _take_dump_duty(has_listener=wants_control or has_parent)


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in _TRUE


def _take_dump_duty(has_listener: bool) -> None:
    from .dump_duty import DumpDuty

    if DumpDuty.is_assigned:  # by the launcher, which other variables asked for
        return
    if duty := DumpDuty.inherited():
        if not has_listener and not _stand_by():
            _load_server()
        duty.join()
    elif os.environ.get("APROF_DUMP_AT"):
        from . import dump_variable

        dump_variable.begin(with_source=not _is_true("APROF_NO_SOURCE"))


def _has_other_variables() -> bool:
    return any(name.startswith("APROF_") and name not in _NEED_NO_LAUNCHER for name in os.environ)


def _load_server() -> "Server":
    from . import process

    return process.server


def _stand_by() -> bool:
    """Prepares to listen, with as little of aprof as that takes. Returns False if the rest is needed now."""
    # A server that embeds Python, such as uWSGI, forks unannounced, perhaps while the rest is half loaded.
    if not sys.orig_argv or "uwsgi" in sys.builtin_module_names:
        return False
    from ..runtime.control.standby import Standby
    from ..runtime.counting import lifecycle

    lifecycle.at(lifecycle.InChild.RELEASE_LOCK, isolation.forget_other_threads)
    Standby(_load_server)
    return True


def _open_on_standby() -> bool:
    """Opens the channel. Returns False if the rest of aprof is needed now."""
    if not _stand_by():
        return False
    from ..runtime.control.listener import listener
    from ..runtime.platform import sockets
    from ..runtime.system import debug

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
