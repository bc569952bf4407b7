"""The one owner of what happens at a fork and at exit, and of every patch of the standard library.

Other modules say what they need done, and at which step. The order is written here alone, so it does
not depend on which module was imported first.
"""

import _frozen_importlib
import atexit
import os
import runpy
import sys
from collections.abc import Callable
from enum import Enum, auto
from functools import partial, update_wrapper
from types import FrameType
from typing import Any

from .. import _core
from .._core import unprofiled
from ..errors import hide_own_frames, is_own_frame, warn

Action = Callable[[], object]


class Exit(Enum):
    """In order. They run after the exit handlers that the program registers once aprof is loaded."""

    END_MEASUREMENTS = auto()
    #: Needs the channel and the thread, to ask workers for their data.
    DELIVER_PROFILE = auto()
    CLOSE_CHANNEL = auto()
    STOP_THREAD = auto()
    #: Before Python frees the modules and types that the core refers to.
    STOP_COUNTING = auto()


class BeforeFork(Enum):
    """Python warns about a fork while another thread exists, so the profiler's threads end first."""

    PAUSE_THREADS = auto()


class InParent(Enum):
    RESUME_THREADS = auto()


class InChild(Enum):
    """In order. Each step may use what those before it have made the child's own."""

    COUNT_FROM_ZERO = auto()
    FORGET_THREAD = auto()
    REOPEN_CHANNEL = auto()
    BECOME_WORKER = auto()


Step = Exit | BeforeFork | InParent | InChild
_actions: dict[Step, list[Action]] = {
    step: [] for steps in (Exit, BeforeFork, InParent, InChild) for step in steps
}


def at(step: Step, action: Action) -> None:
    _actions[step].append(action)


def cancel(step: Step, action: Action) -> None:
    _actions[step].remove(action)


def _run(steps: type[Step]) -> None:
    for step in steps:
        for action in list(_actions[step]):
            try:
                action()
            except Exception as error:  # the later steps must still run
                warn(f"internal error in the step {step.name}: {error!r}")


atexit.register(unprofiled(partial(_run, Exit)))
os.register_at_fork(
    before=unprofiled(partial(_run, BeforeFork)),
    after_in_parent=unprofiled(partial(_run, InParent)),
    after_in_child=unprofiled(partial(_run, InChild)),
)


def is_forking_to_exec() -> bool:
    """In a fork hook: whether `subprocess` forked, in which case the child is about to exec."""
    frame: FrameType | None = sys._getframe()
    while frame and is_own_frame(frame):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "subprocess"


def leave_out_until_exit_handlers() -> None:
    """Unwinding the launcher is the profiler's work. The program's exit handlers are not."""
    _core.add_own_work(1)
    atexit.register(_core.add_own_work, -1)


# ---- Patches. docs/accounting.md tells users about each. ----


def _call_after(
    first: Callable[..., object], function: Callable[..., Any], /, *arguments: Any, **named: Any
) -> Any:
    try:
        first(*arguments)
        return function(*arguments, **named)
    except BaseException as error:
        hide_own_frames(error)
        raise


def _precede(name: str, first: Callable[..., object]) -> None:
    """Runs `first` before each call of a function in `os`."""
    function = getattr(os, name)
    wrapper = update_wrapper(partial(_call_after, first, function), function)
    wrapper.__module__ = "os"
    setattr(os, name, unprofiled(wrapper))
    if function in os.supports_fd:
        os.supports_fd.add(getattr(os, name))


def before_abrupt_exit(action: Action) -> None:
    """For the ways of ending a program that skip exit handlers."""
    for name in ("_exit", "execv", "execve"):
        _precede(name, lambda *arguments: action())


def before_kill(action: Callable[..., None]) -> None:
    """`action` gets the arguments of `os.kill`."""
    _precede("kill", action)


def mark_imports(marked: bool) -> None:
    """Tells the core when an import is running. Every import passes through this one function."""
    importlib: Any = _frozen_importlib
    current = importlib._find_and_load
    if marked:
        importlib._find_and_load = _core.importing(current)
    elif isinstance(current, _core.Wrapper):  # unless another tool has wrapped it in turn
        importlib._find_and_load = current.__wrapped__


def add_import_hook(finder: Any) -> None:
    """Goes just ahead of the path finder, so hooks that programs put first, such as pytest's, stay first."""
    if finder not in sys.meta_path:
        names = [getattr(other, "__name__", "") for other in sys.meta_path]
        sys.meta_path.insert(names.index("PathFinder") if "PathFinder" in names else 0, finder)


def wrap_script_loading(load: Callable[..., Any]) -> None:
    """`runpy.run_path` bypasses import hooks. `load` gets its loader, and that loader's arguments."""
    runner: Any = runpy
    runner._get_code_from_file = unprofiled(partial(load, runner._get_code_from_file))


def silence_uncaught_exception() -> None:
    """For one that has been printed already, and is raised again only to set the exit status.

    Python records the second exception in `sys` just before it calls the hook. The first must be put back:
    its traceback is what keeps the program's locals alive until after the exit handlers.
    """
    names = vars(sys)
    recorded = ("last_exc", "last_type", "last_value", "last_traceback", "excepthook")
    earlier = {name: names[name] for name in recorded if name in names}

    def put_back(*exception: object) -> None:
        for name in names.keys() & recorded - earlier.keys():
            del names[name]
        names.update(earlier)

    sys.excepthook = put_back
