"""One line that labels each Celery task with its name."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from ..runtime.system.errors import OptionError
from ..runtime.system.optional_core import is_on, unprofiled
from .request_labels import RequestLabel
from .routes import loaded_class

_App = TypeVar("_App")


@unprofiled
def _begin(name: str) -> RequestLabel:
    request_label = RequestLabel("task")
    request_label.settle(name)
    return request_label


def _labelled(run: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(run)
    def run_with_label(*arguments: Any, **keywords: Any) -> Any:
        if not is_on():
            return run(*arguments, **keywords)
        request_label = _begin(name)
        try:
            return run(*arguments, **keywords)
        finally:
            request_label.leave()

    return run_with_label


def label_tasks(app: _App) -> _App:
    """`label_tasks(app)` labels each task of a Celery application with `task`, its name."""
    if not isinstance(app, loaded_class("celery.app.base", "Celery")):
        raise OptionError(f"label_tasks() takes a Celery application, not {app!r}.")
    given: Any = app

    # Celery's signals for each task would cost several microseconds while the profiler is off.
    def wrap_tasks(**signal: object) -> None:
        for name, task in list(given.tasks.items()):
            if not name.startswith("celery.") and not vars(task).get("_aprof_labels"):
                task.run, task._aprof_labels = _labelled(task.run, name), True

    __import__("celery.signals")
    sys.modules["celery.signals"].worker_init.connect(wrap_tasks, weak=False)  # every task is known by then
    if given.finalized:
        wrap_tasks()
    else:
        given.on_after_finalize.connect(wrap_tasks, weak=False)
    return app
