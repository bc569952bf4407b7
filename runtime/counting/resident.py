"""Keeps the thread that watches resident memory out of the program's way. core/native/ does the watching."""

from functools import partial

from .. import _core
from . import lifecycle
from .lifecycle import After, Arguments, BeforeFork, InChild, InParent

lifecycle.at(BeforeFork.PAUSE_THREADS, partial(_core.allow_watcher, False))
lifecycle.at(InParent.RESUME_THREADS, partial(_core.allow_watcher, True))
lifecycle.at(InChild.RELEASE_LOCK, _core.spare_thread)


def _step_aside(function: str, arguments: Arguments) -> tuple[Arguments, After]:
    _core.allow_watcher(False)
    return arguments, lambda result: _core.allow_watcher(True)


def let_watcher_step_aside() -> None:
    """Has the thread end for each call that the kernel refuses to a process with two threads."""
    forget_watcher()
    lifecycle.watch_calls(lifecycle.NEED_ONE_THREAD, _step_aside)


def forget_watcher() -> None:
    lifecycle.unwatch_calls(_step_aside)
