"""Finds the applications behind any middleware, by following its references. It runs none of their code."""

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from types import CodeType, CoroutineType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

from ..runtime.system import debug

#: Bounds the time of one search, and the size of a container that it looks into.
_MOST_OBJECTS = 10_000
#: The rest of the standard library's objects, such as loggers and event loops, lead all over the program.
_HOLDING_MODULES = ("builtins", "collections", "functools", "types")
_NOT_HOLDERS = (type, ModuleType, FrameType, GeneratorType, CoroutineType)
_CONTAINERS: tuple[Any, ...] = (dict, list, tuple, set, frozenset, deque)


class Layer:
    """One of aprof's own wrappers around an application."""

    __wrapped__: Any
    #: The program's own function for routes, which makes the wrapper an application for the search.
    route_function: Callable[[Any], object] | None


class Behind(NamedTuple):
    #: Applications in attributes, closures and containers. Requests most likely go to these.
    held: list[Any]
    #: Those that only its code names, as global variables or class attributes.
    named: list[Any]


def _is_standard(module: object) -> bool:
    return type(module) is str and module.partition(".")[0] in sys.stdlib_module_names


def _held_by(value: Any) -> Iterable[object]:
    kind = type(value)  # isinstance() would ask a proxy for its `__class__`, and so wake a lazy one
    if kind is FunctionType:
        return value.__closure__, value.__defaults__, value.__kwdefaults__
    if issubclass(kind, Layer):
        return (value.__wrapped__,)
    is_skipped = _is_standard(kind.__module__) and kind.__module__ not in _HOLDING_MODULES
    is_large = any(issubclass(kind, base) and base.__len__(value) > _MOST_OBJECTS for base in _CONTAINERS)
    return () if is_skipped or is_large or issubclass(kind, _NOT_HOLDERS) else gc.get_referents(value)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)


def _named_by(value: Any) -> Iterator[object]:
    """Yields a class's attributes, or what a function names among its globals and in modules."""
    kind = type(value)
    if issubclass(kind, type) and not issubclass(value, Layer):
        for base in value.__mro__:
            if not _is_standard(base.__module__):
                yield from list(vars(base).values())
    elif kind is FunctionType and not _is_standard(value.__module__):
        names = dict.fromkeys(_names_in(value.__code__))
        modules = {id(sys.modules)}
        waiting = [value.__globals__, sys.modules]
        while waiting:
            for found in map(waiting.pop().get, names):
                if type(found) is not ModuleType:
                    yield found
                elif id(found) not in modules and not _is_standard(vars(found).get("__name__")):
                    modules.add(id(found))
                    waiting.append(vars(found))


def _next_to(value: object, *ways: Callable[[Any], Iterable[object]]) -> list[object]:
    with debug.swallow(Exception):  # from a metaclass of the program's
        return [found for way in ways for found in way(value) if gc.is_tracked(found)]
    return []


def apps_behind(start: object, is_app: Callable[[object], bool]) -> Behind:
    """Returns the first application on each path of references from `start`, which may itself be one."""
    seen: dict[int, object] = {}

    def search(starts: list[object], *ways: Callable[[Any], Iterable[object]]) -> list[Any]:
        """Takes callables first, and then data by how widely it fans out, so that a cache comes last."""
        found, limit, order = [], len(seen) + _MOST_OBJECTS, count()
        waiting: list[tuple[int, int, Any]] = [(1, next(order), value) for value in starts]
        while waiting and len(seen) < limit:
            breadth, _, value = heappop(waiting)
            if id(value) in seen:
                continue
            seen[id(value)] = value
            if is_app(value) or (issubclass(type(value), Layer) and value.route_function):
                found.append(value)
                continue
            following = _next_to(value, *ways)
            for item in following:
                heappush(waiting, (1 if callable(item) else breadth * len(following), next(order), item))
        return found

    held = search([start], _held_by)
    named = [found for value in seen.values() for found in _next_to(value, _named_by)]
    return Behind(held, search(named, _held_by, _named_by))
