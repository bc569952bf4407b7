"""Annotators turn the call tracer's events into something else, such as spans or labels."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from . import labels


class TracedFunction(NamedTuple):
    """The function that an annotator's `skip` and `labeler` are asked about, once each."""

    #: Its qualified name after its module's, as in `shop.cart.Cart.total`.
    name: str
    module: str
    file: str
    line: int
    #: Its docstring, or an empty string.
    doc: str
    #: Whether it counts as your own code.
    in_scope: bool


Skip = Callable[[TracedFunction], bool]
Labeler = Callable[[TracedFunction], str | None]


def skip_libraries(function: TracedFunction) -> bool:
    """An annotator's default `skip`. Returns True for a function that is not your own code."""
    return not function.in_scope


def skip_unless_marked(function: TracedFunction) -> bool:
    """A `skip` for an annotator. Returns True unless the function's docstring holds `@trace`."""
    return "@trace" not in function.doc


def docstring_label(function: TracedFunction) -> str | None:
    """A `labeler` for an annotator. Returns the label of `@trace{label}` in the docstring, or None."""
    found = re.search(r"@trace\s*\{([^}]+)\}", function.doc)
    return found[1].strip() if found else None


class Annotator:
    """The base of what `tracing()` can turn calls into, such as spans or labels.

    A subclass defines `begin`, `swap` and `end`. It manages one *ambient* value, such as the current span,
    which each annotated call replaces while it runs. A generator or coroutine is one call: `begin` and `end`
    come once, and its value is swapped in and out at every resumption. If any of these raises, there is one
    warning and the program goes on.

    Args:
        skip: Gets a `TracedFunction`, and returns True to leave it out. The default is `skip_libraries`.
        labeler: Gets a `TracedFunction`, and returns a name for its calls, or None for the function's own.
    """

    def __init__(self, skip: Skip | None = None, labeler: Labeler | None = None) -> None:
        self.skip = skip or skip_libraries
        self.labeler = labeler

    def begin(self, function: TracedFunction, name: str) -> tuple[Any, Any]:
        """Begins a call of `function`, labelled `name`. Returns what `end` needs, and its ambient value."""
        raise NotImplementedError

    def swap(self, ambient: Any) -> Any:
        """Makes `ambient` current, and returns what was."""
        raise NotImplementedError

    def end(self, call: Any, size: int, count: int, error: type[BaseException] | None) -> None:
        """Ends a call. `call` is the first item that `begin` returned.

        `size` and `count` are the bytes and objects that it and its callees allocated. `error` is the class
        of the exception that ended it, or None.
        """


class PprofLabels(Annotator):
    """An annotator that gives samples and allocations the label `function`: the innermost annotated call.

    It takes `skip` and `labeler`, as `Annotator` does. Use it in `tracing()`, beside `profiling()` or
    `sampling()`.
    """

    def begin(self, function: TracedFunction, name: str) -> tuple[None, int]:
        return None, labels.extended(labels.current.get(), {"function": name})

    def swap(self, ambient: int) -> int:
        outer = labels.current.get()
        labels.current.set(ambient)
        return outer
