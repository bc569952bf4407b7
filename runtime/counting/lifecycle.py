"""The one owner of what happens at a fork and at exit, and of every patch of the standard library.

Other modules say what they need done, and at which step. The order is written here alone, so it does
not depend on which module was imported first.
"""

from __future__ import annotations

import _frozen_importlib
import _posixsubprocess
import atexit
import contextlib
import os
import sys
from _thread import RLock, get_ident, get_native_id
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import partial, update_wrapper
from types import BuiltinFunctionType, FrameType

from .. import _core
from .._core import profiled, uninterrupted, unprofiled
from ..platform.descriptors import standard_error
from ..system import cpython
from ..system.errors import is_own_frame, warn

TYPE_CHECKING = False  # APROF_CONTROL=1 loads this module in every process, and `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

Arguments = tuple["Any", ...]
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
    """In order."""

    LOAD_SERVER = auto()
    #: Python warns about a fork while another thread exists.
    PAUSE_THREADS = auto()
    #: After that, since the profiler's threads may need the lock to finish what they are doing.
    TAKE_LOCK = auto()


class InParent(Enum):
    RELEASE_LOCK = auto()
    RESUME_THREADS = auto()
    NOTE_CHILD = auto()


class InChild(Enum):
    """In order. Each step may use what those before it have made the child's own."""

    RELEASE_LOCK = auto()
    COUNT_FROM_ZERO = auto()
    FORGET_THREAD = auto()
    REOPEN_CHANNEL = auto()
    BECOME_WORKER = auto()


Step = Exit | BeforeFork | InParent | InChild
_actions: dict[Step, list[Action]] = {
    step: [] for steps in (Exit, BeforeFork, InParent, InChild) for step in steps
}


def at(step: Step, action: Action) -> None:
    """Has `action` run at each such step, after those that were added before it."""
    _actions[step].append(action)


def cancel(step: Step, action: Action) -> None:
    _actions[step].remove(action)


def _run(steps: Iterable[Step]) -> None:
    for step in steps:
        for action in list(_actions[step]):
            try:
                action()
            except Exception as error:  # the later steps must still run
                warn(f"internal error in the step {step.name}: {error!r}")


#: Held for each change of what is being measured. A fork waits for it, so no child starts amid one.
lock: Any = RLock()


@uninterrupted
def notice_fork() -> None:
    """Runs the child's steps, once, if this process has been forked.

    Python's hook is not enough. The program's own hooks may come first, and servers such as uWSGI run none.
    """
    if _core.was_just_forked():
        _run(InChild)


def _after_noticing_fork(steps: type[Step]) -> None:
    notice_fork()
    _run(steps)


#: By each thread that is inside a wrapped `os.fork`, the steps that wait until that call returns.
_after_fork_call: dict[int, list[Step]] = {}


def _after_fork_in_parent() -> None:
    if (later := _after_fork_call.get(get_ident())) is not None:
        later.append(InParent.RESUME_THREADS)
    elif cpython.FORK_COUNTS_THREADS_LATE and get_native_id() == os.getpid():
        # The program took `os.fork`, or called it, before it was wrapped.
        _core.call_soon(uninterrupted(partial(_run, later := [InParent.RESUME_THREADS])))
    _run(step for step in InParent if step not in (later or ()))


def _release_lock() -> None:
    with contextlib.suppress(RuntimeError):  # aprof was first imported during this fork
        lock.release()


at(BeforeFork.TAKE_LOCK, lock.acquire)
at(BeforeFork.TAKE_LOCK, _core.announce_fork)
at(InParent.RELEASE_LOCK, _release_lock)
at(InChild.RELEASE_LOCK, lock._at_fork_reinit)
at(InChild.RELEASE_LOCK, standard_error.let_go)
_core.watch_forks(notice_fork)
atexit.register(unprofiled(partial(_after_noticing_fork, Exit)))
# Uninterrupted, or Python would drop a Ctrl-C that came during a hook.
os.register_at_fork(
    before=uninterrupted(partial(_after_noticing_fork, BeforeFork)),
    after_in_parent=uninterrupted(_after_fork_in_parent),
    after_in_child=notice_fork,
)


def is_forking_to_exec() -> bool:
    """Tells a fork hook whether `subprocess` forked, in which case the child is about to exec."""
    frame: FrameType | None = sys._getframe()
    while frame and is_own_frame(frame):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "subprocess"


def notice_uwsgi_forks() -> None:
    """Sets uWSGI's `post_fork_hook`, unless the program has. An idle worker runs no other Python code."""
    if "uwsgi" in sys.builtin_module_names:
        vars(__import__("uwsgi")).setdefault("post_fork_hook", notice_fork)


def leave_out_until_exit_handlers() -> None:
    """Leaves the launcher's return out of the counts. The program's exit handlers are counted again."""
    _core.add_own_work(1)
    atexit.register(_core.add_own_work, -1)


# ---- Patches. docs/limits.md tells users about each. ----


#: Gets a call's result, or None if it raised.
After = Callable[["Any"], object]
#: Gets the name of a function and the arguments of a call. Returns the arguments to use, and an `After`.
Watcher = Callable[[str, Arguments], tuple[Arguments, After | None]]

#: Linux refuses some of these while the process has another thread.
NEED_ONE_THREAD = ("unshare", "setns")

#: The real modules. `os` in this file is a stand-in.
_OS = vars(sys.modules["os"])
_POSIX = vars(sys.modules["posix"])
_FORK_EXEC = _posixsubprocess.fork_exec
_watchers: dict[str, list[Watcher]] = {}
_wrappers: dict[str, Callable[..., Any]] = {}


def _guarded(name: str, step: Callable[..., Any], *arguments: object) -> Any:
    try:
        return step(*arguments)
    except (TypeError, ValueError, LookupError):  # bad arguments, which the function itself will report
        return None
    except Exception as error:
        warn(f"internal error around {name}(): {error!r}")


def _before_call(name: str, arguments: Arguments) -> tuple[Arguments, After]:
    notice_fork()
    afterwards = []
    for watcher in list(_watchers[name]):
        arguments, after = _guarded(name, watcher, name, arguments) or (arguments, None)
        if after:
            afterwards.append(after)
    return arguments, uninterrupted(lambda result: [_guarded(name, after, result) for after in afterwards])


def _homes(name: str) -> list[tuple[dict[str, Any], str]]:
    """Returns the namespaces through which programs reach a function, with its name in each."""
    if name != "fork_exec":
        return [(_OS, name)]
    copied = vars(sys.modules["subprocess"]) if "subprocess" in sys.modules else {}
    return [(vars(_posixsubprocess), name), (copied, "_fork_exec")]


def _swap(name: str, old: object, new: object) -> None:
    """Replaces `old` with `new` wherever it is. Anything else that is there, such as a mock, stays."""
    for namespace, key in _homes(name):
        if namespace.get(key) is old:
            namespace[key] = new


def _original(name: str) -> Any:
    return _FORK_EXEC if name == "fork_exec" else _POSIX.get(name)


def watch_calls(names: tuple[str, ...], watcher: Watcher) -> None:
    """Wraps those of these functions that exist: `fork_exec`, which `subprocess` uses, and any in `os`."""
    for name in names:
        function = _original(name)
        if type(function) is not BuiltinFunctionType:
            continue
        if name not in _wrappers:
            # All in C: a Python frame would show in tracebacks, and be blamed for the warnings of `fork`.
            call = partial(_core.call_around, uninterrupted(partial(_before_call, name)), profiled(function))
            update_wrapper(call, function).__module__ = "_posixsubprocess" if name == "fork_exec" else "os"
            _wrappers[name] = unprofiled(call)
            if function in _OS["supports_fd"]:
                _OS["supports_fd"].add(_wrappers[name])
        _watchers.setdefault(name, []).append(watcher)
        _swap(name, function, _wrappers[name])


def unwatch_calls(watcher: Watcher) -> None:
    for name, watchers in _watchers.items():
        if watcher in watchers:
            watchers.remove(watcher)
            if not watchers:
                _swap(name, _wrappers[name], _original(name))


def _resume_threads_after_call(function: str, arguments: Arguments) -> tuple[Arguments, After]:
    _after_fork_call[thread := get_ident()] = []
    return arguments, lambda result: _run(_after_fork_call.pop(thread, ()))


if cpython.FORK_COUNTS_THREADS_LATE:
    watch_calls(("fork", "forkpty"), _resume_threads_after_call)


def mark_imports(marked: bool) -> None:
    """Tells the core when an import is running. Every import passes through this one function."""
    importlib: Any = _frozen_importlib
    current = importlib._find_and_load
    if marked:
        importlib._find_and_load = _core.importing(current)
    elif isinstance(current, _core.Wrapper):  # unless another tool has wrapped it in turn
        importlib._find_and_load = current.__wrapped__


def add_import_hook(finder: Any) -> None:
    """Adds a finder just ahead of the path finder, so that hooks such as pytest's stay first."""
    if finder not in sys.meta_path:
        names = [getattr(other, "__name__", "") for other in sys.meta_path]
        sys.meta_path.insert(names.index("PathFinder") if "PathFinder" in names else 0, finder)


def wrap_script_loading(load: Callable[..., Any]) -> None:
    """Wraps the loader of `runpy.run_path`, which no import hook sees. `load` gets it and its arguments."""
    import runpy

    runner: Any = runpy
    runner._get_code_from_file = unprofiled(partial(load, runner._get_code_from_file))


def silence_uncaught_exception() -> None:
    """Keeps Python from printing the next uncaught exception, which is raised only to set the exit status.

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


class _UnflushableAtExit:
    """Stands in for `sys.stderr`. If Python cannot flush that as it ends, it exits with status 120.

    Nothing else changes the status so late without cutting the program's own shutdown short.
    """

    closed = False

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        try:
            self._stream.flush()
        finally:
            if sys.is_finalizing():
                sys.stderr = self._stream
                raise OSError("the profile is lost")


def exit_with_120() -> None:
    """Makes the exit status 120, from an exit handler. The process otherwise ends as it would have."""
    sys.stderr = _UnflushableAtExit(sys.stderr)
