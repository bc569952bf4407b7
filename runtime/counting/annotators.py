"""Annotators turn the call tracer's events into something else, such as spans or labels."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from . import labels


class TracedFunction(NamedTuple):
    """What a skip filter or a labeler is asked about, once per function."""

    #: With its module's, as in `shop.cart.Cart.total`.
    name: str
    module: str
    file: str
    line: int
    doc: str
    in_scope: bool


Skip = Callable[[TracedFunction], bool]
Labeler = Callable[[TracedFunction], str | None]


def skip_libraries(function: TracedFunction) -> bool:
    """The default filter: annotate the code that is in scope."""
    return not function.in_scope


def skip_unless_marked(function: TracedFunction) -> bool:
    """Annotate only functions whose docstring holds `@trace`."""
    return "@trace" not in function.doc


def docstring_label(function: TracedFunction) -> str | None:
    """Name a function by the `@trace{label}` in its docstring."""
    found = re.search(r"@trace\s*\{([^}]+)\}", function.doc)
    return found[1].strip() if found else None


class Annotator:
    """Something ambient, such as the current span, that each annotated call replaces while it runs.

    A generator or coroutine is one call: `begin` and `end` come once, and between them its ambient
    value is swapped in and out at every resumption.
    """

    def __init__(self, skip: Skip | None = None, labeler: Labeler | None = None) -> None:
        self.skip = skip or skip_libraries
        self.labeler = labeler

    def begin(self, function: TracedFunction, name: str) -> tuple[Any, Any]:
        """Returns what `end` will need, and the call's ambient value."""
        raise NotImplementedError

    def swap(self, ambient: Any) -> Any:
        """Makes `ambient` current, and returns what was."""
        raise NotImplementedError

    def end(self, call: Any, size: int, count: int, error: type[BaseException] | None) -> None:
        """`size` and `count` are the bytes and objects allocated in the call and its callees."""


class PprofLabels(Annotator):
    """Labels samples and allocations with `function`: the innermost annotated function."""

    def begin(self, function: TracedFunction, name: str) -> tuple[None, int]:
        return None, labels.extended(labels.current.get(), {"function": name})

    def swap(self, ambient: int) -> int:
        outer = labels.current.get()
        labels.current.set(ambient)
        return outer
