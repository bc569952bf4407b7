"""Decides which loaded code must stay the object that it is, because the program could notice a copy."""

import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType

from ..runtime.counting import scope
from ..runtime.system import marker

_CODE_OF_A_FRAME = frozenset({"f_code", "gi_code", "cr_code", "ag_code"})
_CO_OPTIMIZED = 0x1


def is_of_a_function(code: CodeType) -> bool:
    """False for the code of a module or a class body."""
    return bool(code.co_flags & _CO_OPTIMIZED)


def _with_nested(codes: Iterable[CodeType]) -> Iterator[CodeType]:
    waiting, seen = list(codes), set()
    while waiting:
        code = waiting.pop()
        if id(code) not in seen:
            seen.add(id(code))
            waiting += (constant for constant in code.co_consts if type(constant) is CodeType)
            yield code


def frames_in_scope() -> Iterator[FrameType]:
    """Yields this thread's frames that are in scope, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if scope.contains(frame.f_globals.get("__name__"), frame.f_globals.get("__file__")):
            yield frame
        frame = frame.f_back


def code_to_keep(
    functions: list[FunctionType], held: list[CodeType], framed: list[CodeType]
) -> dict[int, CodeType]:
    """Returns the code objects that must not be replaced, by their ids.

    `functions` are those in scope. `held` and `framed` are what `_core.find_uses_of_code` says of their code.
    """
    running = [frame.f_code for frame in frames_in_scope()]
    programs = [*(function.__code__ for function in functions), *running]
    names = {name for code in _with_nested(programs) for name in code.co_names}

    # A frame keeps the code that it began with. Nearly every program has frames and tracebacks, and only
    # one that asks for the code of both a frame and a function can see that they differ.
    if "__code__" in names and not _CODE_OF_A_FRAME.isdisjoint(names):
        held += framed
    elif running and not is_of_a_function(running[-1]):  # the script, which only Python itself holds
        held = [code for code in held if code is not running[-1]]
    # Code with probes is not rewritten again, so what it has as constants stays too.
    held += filter(marker.is_marked, programs)
    # A function that stays goes on making closures from its constants, which must match the earlier ones.
    # A module's code is held by whatever runs it, and matters only to a program that looks inside it.
    parents = [code for code in held if is_of_a_function(code) or "co_consts" in names]
    return {id(code): code for code in (*held, *_with_nested(parents))}
