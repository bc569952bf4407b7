"""Keeps what pytest, its plugins and mocks note about a test out of a walk of the heap.

A holder's path has names and no types, so it cannot say whose attribute a step is. Instead the references
from those objects to their containers are hidden while the process is copied. What only they hold then
belongs to the profiler, and what the program holds too is still found under the program's own path.
"""

import contextlib
import gc
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from .row_filters import PYTEST_PACKAGES, is_in_scope

_MOCK_MODULES = ("unittest.mock", "mock.mock")
#: The hidden containers. A walk reaches the profiler's own modules last, so any other holder comes first.
_hidden: "WeakKeyDictionary[_StandIn, Any]" = WeakKeyDictionary()


def _forwarded(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(_hidden[self], f"__{name}__")(*arguments)


class _StandIn:
    """Acts as a container without referring to it, since a plugin's thread may use it at any moment."""

    __slots__ = ("__weakref__",)

    def __init__(self, container: object) -> None:
        _hidden[self] = container

    def __getattr__(self, name: str) -> Any:
        return getattr(_hidden[self], name)

    def __bool__(self) -> bool:
        return bool(_hidden[self])

    __len__, __iter__, __reversed__, __contains__ = map(_forwarded, ("len", "iter", "reversed", "contains"))
    __getitem__, __setitem__, __delitem__ = map(_forwarded, ("getitem", "setitem", "delitem"))
    __iadd__ = _forwarded("iadd")


def _module_of(kind: type) -> str:
    return name if isinstance(name := vars(kind).get("__module__"), str) else ""


def _is_filled_container(value: Any) -> bool:
    """Whether it may hold records. This uses `type`, since `isinstance` would run a lazy proxy's code."""
    kind, containers = type(value), (list, dict, set, deque)
    return kind is io.StringIO or any(issubclass(kind, one) and one.__len__(value) for one in containers)


def _take_over_text(stream: Any) -> None:
    """Replaces a StringIO's text with the profiler's own copy. On 3.14 a walk cannot see who holds it."""
    if not stream.closed:
        state = stream.__getstate__()
        stream.__init__()
        stream.__setstate__(state)


def _is_mock(kind: type) -> bool:
    return any(_module_of(base) in _MOCK_MODULES for base in kind.__mro__)


def _is_record_of_calls(value: object) -> bool:
    return type(value).__name__ in ("_Call", "_CallList") and _module_of(type(value)) in _MOCK_MODULES


def _attributes_of(owner: object) -> dict[str, Any]:
    with contextlib.suppress(AttributeError):
        if type(attributes := object.__getattribute__(owner, "__dict__")) is dict:
            return attributes
    return {}


class Bookkeeping:
    """The objects of pytest, of its installed plugins, and of mocks."""

    def __init__(self, config: pytest.Config) -> None:
        self._plugins = {
            plugin.__name__ if isinstance(plugin, ModuleType) else _module_of(type(plugin))
            for plugin in config.pluginmanager.get_plugins()
            if plugin is not None
        }

    def _belongs_to_pytest(self, kind: type) -> bool:
        """Whether a class is pytest's or a plugin's. A conftest.py, or a plugin under test, is neither."""
        module = _module_of(kind)
        package = module.partition(".")[0]
        is_plugin = package in PYTEST_PACKAGES or package.startswith("pytest") or module in self._plugins
        is_node = any(base is pytest.Item or base is pytest.Collector for base in kind.__mro__)
        return is_node or (is_plugin and package != "_aprof" and not is_in_scope(module))

    def _owners(self) -> tuple[list[Any], list[Any]]:
        """Finds the objects of pytest and its plugins, and the mocks."""
        objects = gc.get_objects()
        kinds = {id(kind): kind for kind in map(type, objects)}
        of_runner = {number for number, kind in kinds.items() if self._belongs_to_pytest(kind)}
        of_mocks = {number for number, kind in kinds.items() if _is_mock(kind)}
        mocks = [one for one in objects if id(type(one)) in of_mocks]
        # A mock that was made from a function's signature keeps its record on that function.
        mocks += [_attributes_of(mock).get("_mock_delegate") for mock in mocks]
        return [one for one in objects if id(type(one)) in of_runner], mocks

    @contextlib.contextmanager
    def hidden(self) -> Iterator[list[object]]:
        """Hides their containers during the block. Yields the buffers that hold captured output."""
        runners, mocks = self._owners()
        # A stash has a slot and no dict, so it is its values that are hidden.
        tables: list[dict[Any, Any]] = [
            one._storage if type(one) is pytest.Stash else _attributes_of(one) for one in runners
        ]
        groups: list[tuple[Iterable[dict[Any, Any]], Callable[[Any], bool]]]
        groups = [(tables, _is_filled_container), (map(_attributes_of, mocks), _is_record_of_calls)]
        replaced: list[tuple[dict[Any, Any], object, _StandIn]] = []
        try:
            for its_tables, is_wanted in groups:
                for table in its_tables:
                    for key, value in list(table.items()):
                        if is_wanted(value):
                            if type(value) is io.StringIO:
                                _take_over_text(value)
                            replaced.append((table, key, stand_in := _StandIn(value)))
                            table[key] = stand_in
            yield [one.buffer for one in runners if issubclass(type(one), io.TextIOWrapper)]
        finally:
            for table, key, stand_in in replaced:
                if table.get(key) is stand_in:  # or another thread has put something else there
                    table[key] = _hidden[stand_in]
