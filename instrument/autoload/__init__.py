"""What gets loaded without the program importing it: the start-up hook, the script and the pytest plugin.

Every process in the environment may run this, so it imports nothing more until it has work to do.
"""

import os
import sys


def start() -> None:
    """Called as Python starts: by aprof.pth, and from 3.15 by aprof.start."""
    if (
        any(name in os.environ for name in ("APROF_CONTROL", "APROF_DUMP_AT", "APROF_PARENT"))
        and _is_main_interpreter()
    ):
        from ..bootstrap.isolation import load

        load("launch.startup").start(lambda home: load("cli.variables").obey(home))


def _is_main_interpreter() -> bool:
    """Only the main interpreter may set a signal handler. SIGKILL can have none, so nothing changes."""
    if sys.platform != "win32":
        import _signal  # type: ignore[import-not-found]

        try:
            _signal.signal(_signal.SIGKILL, _signal.SIG_DFL)
        except ValueError:
            return False
        except OSError:
            pass
    return True


def main() -> None:
    """The command line."""
    import gc

    from ..bootstrap.isolation import load

    # Imports make objects that last. Searching them for garbage would be a tenth of the start-up.
    was_collecting = gc.isenabled()
    gc.disable()
    load("runtime.system.optional_core")  # first, since all that the process grows by from then on is aprof's
    dispatch = load("cli.main").dispatch
    if not gc.get_freeze_count():  # what is frozen already must stay so
        gc.freeze()
        gc.unfreeze()  # into the oldest generation, unsearched
    if was_collecting:
        gc.enable()
    if launch := dispatch():
        launch()
