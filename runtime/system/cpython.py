"""What differs between interpreters, under the names of behaviours.

The C core's counterpart is core/cpython/compat.h. setup.py runs this file alone, so it imports no sibling.
"""

import sys
from types import ModuleType

_VERSION = sys.version_info[:2]

#: `python -X perf` exists.
HAS_PERF_TRAMPOLINE = _VERSION >= (3, 12)
#: Tracebacks show the source of `python -c`.
COMMAND_HAS_SOURCE = _VERSION >= (3, 13)
#: `python -c` removes common indentation.
COMMAND_IS_DEDENTED = _VERSION >= (3, 14)
#: A script's globals include `__cached__`.
MAIN_HAS_CACHED = _VERSION < (3, 15)
#: A script's globals start with an empty `__annotations__`.
MAIN_HAS_ANNOTATIONS = _VERSION < (3, 14)
#: `dis.stack_effect` counts the value that a generator is first resumed with.
RETURN_GENERATOR_PUSHES = _VERSION >= (3, 13)
#: The index of a name in LOAD_ATTR's argument is shifted by this many bits.
LOAD_ATTR_SHIFT = int(_VERSION >= (3, 12))
#: `os.fork` counts threads for its warning only after the hooks have run in the parent.
FORK_COUNTS_THREADS_LATE = (3, 13) <= sys.version_info < (3, 13, 10) or sys.version_info[:3] == (3, 14, 0)

_FUTURES = "Iterators over asyncio futures that the interpreter recycles are counted only when first made."
_KEYS = "A small dict's key table is not counted again when it is reused straight after a clear or resize."
#: Recycling that the C core cannot close, as sentences for `Profile.not_measured`.
UNCLOSED_RECYCLING = tuple(text for text, end in ((_FUTURES, (3, 14)), (_KEYS, (3, 13))) if end > _VERSION)


def register_command_source(linecache: ModuleType, code: object, text: str) -> None:
    """Does for `-c` what Python does. Early 3.13 keyed the text by file name, later ones by code object."""
    by_name = not hasattr(linecache, "_interactive_cache")
    linecache._register_code("<string>" if by_name else code, text, "<string>")


def opcode_tables() -> tuple[bytes, bytes]:
    """By opcode: the one that it is a specialized or instrumented form of, and its units of inline cache."""
    import dis

    tables = vars(dis)
    names, units = tables["_all_opname"][:256], tables["_inline_cache_entries"]
    compiled = (tables["deoptmap"].get(name, name.removeprefix("INSTRUMENTED_")) for name in names)
    return (
        bytes(dis.opmap.get(name, 0) for name in compiled),
        bytes(units.get(name, 0) for name in names) if _VERSION >= (3, 13) else bytes(units),
    )


def unsupported_interpreter() -> "str | None":
    """One sentence if aprof cannot profile on this interpreter."""
    if sys.implementation.name != "cpython" or not (3, 11) <= _VERSION <= (3, 15):
        found = f"{sys.implementation.name} {_VERSION[0]}.{_VERSION[1]}"
    elif "t" in getattr(sys, "abiflags", ""):
        found = "a free-threaded build"
    elif sys.maxsize < 2**32:
        found = "a 32-bit build"
    elif sys.platform != "linux":
        found = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
    else:
        return None
    return f"aprof needs 64-bit CPython 3.11 to 3.15 with the GIL, on Linux, to profile, and this is {found}."
