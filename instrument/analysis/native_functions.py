"""Says which native function asked for some memory, past the allocators' wrappers."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import NamedTuple

from ..runtime.profile import Place, Stack
from ..runtime.profile.native_frames import FURTHER_FRAMES, has_symbol
from .grouping import sums_by_key

#: Functions that only pass a request on, whatever it is for.
_WRAPPER = re.compile(
    r"""(?ix) (m|c|z|re)alloc(?!at) | memalign | (str[n_]?|mem)dup | allocator | ^operator\ new
    | (^|_|::)x?(re)?alloc(ate)?(_(aligned|zeroed|cpu|impl|bytes|func))?$ | (?-i:Alloc(ate)?(Aligned)?)$"""
)
#: The standard libraries of C++ and Rust, and the glue between a module's functions and Python or a thread.
_PLUMBING = re.compile(
    r"""(?x) ^(std|core|alloc|hashbrown|__gnu_cxx|__rustc|pybind11|nanobind|boost::python)::
    | ^__(rust|rdl|Pyx)_ | ^pyo3::(impl_|callback)::(?!extract) | ::trampoline$
    | ^(start_thread|_*clone3?)$"""
)
_FOREIGN_CALLERS = ("libffi", "_ctypes", "_cffi_backend")
#: A stripped wrapper is known only by the named one that calls it, within this many frames.
_MOST_STRIPPED_WRAPPERS = 2
#: A function stands for some memory from this share of it.
_MAIN_SHARE = 0.5


@cache
def _is_plumbing(name: str) -> bool:
    return bool(_PLUMBING.search(name))


@cache
def _is_wrapper(name: str) -> bool:
    return bool(_WRAPPER.search(name))


def past_wrappers(stack: Stack) -> Stack:
    """Returns a native stack from the function that asked on, without plumbing."""
    frames = [
        place for place in stack if place.module not in _FOREIGN_CALLERS and not _is_plumbing(place.function)
    ]
    start = 0
    for at, place in enumerate(frames):
        if has_symbol(place) and _is_wrapper(place.function):
            start = at + 1
        elif has_symbol(place) or at - start >= _MOST_STRIPPED_WRAPPERS:
            break
    return tuple(frames[start:] or frames[-1:])


class MainFunction(NamedTuple):
    #: The function, and then the callers that most of its bytes have.
    frames: Stack
    bytes: int
    #: False if no one function asked for most of the memory, and this is the innermost that led to it.
    has_asked: bool


def _from(function: Place, stack: Stack) -> Stack:
    """Folds each run of stripped callers, so that the ways through them meet again at the next name."""
    callers = stack[stack.index(function) + 1 :]
    folded = groupby(place if has_symbol(place) else FURTHER_FRAMES for place in callers)
    return (function, *(place for place, _ in folded))


def _with_usual_callers(stacks: dict[Stack, int], function: Place) -> Stack:
    outer = [(_from(function, stack), size) for stack, size in stacks.items() if function in stack]
    least, frames = _MAIN_SHARE * sum(size for _, size in outer), [function]
    while callers := sums_by_key((s[len(frames)], size) for s, size in outer if len(s) > len(frames)):
        caller, size = callers.most_common(1)[0]
        if size < least:
            break
        outer = [(stack, size) for stack, size in outer if stack[len(frames) :][:1] == (caller,)]
        frames.append(caller)
    return tuple(frames)


def main_function(sampled: Iterable[tuple[Stack, int]]) -> MainFunction | None:
    """Takes native stacks with their bytes, and returns the function that best stands for them."""
    stacks = +sums_by_key((past_wrappers(stack), size) for stack, size in sampled)
    stacks.pop((), None)
    if not stacks:
        return None
    function, size = sums_by_key((stack[0], size) for stack, size in stacks.items()).most_common(1)[0]
    has_asked = True
    if size < (least := _MAIN_SHARE * stacks.total()):
        below = sums_by_key((place, size) for stack, size in stacks.items() for place in set(stack))
        trunk = {place for place, size in below.items() if size >= least and has_symbol(place)}
        # A helper that is called all over also has a large share. What tells more is where the calls fan out.
        nearest = sums_by_key((next((p for p in s if p in trunk), None), size) for s, size in stacks.items())
        if found := max(trunk, key=lambda place: (nearest[place], place), default=None):
            function, size, has_asked = found, below[found], False
    own = {stack: size for stack, size in stacks.items() if stack[0] == function or not has_asked}
    return MainFunction(_with_usual_callers(own, function), size, has_asked)
