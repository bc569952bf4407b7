"""The constant that marks a code object as instrumented, and says where its probes are.

It is the last of `co_consts`, and plain bytes, so the code stays marshallable:

    b"aprof\\0", format version, flags, then little-endian uint32 pairs (position, site)

Positions are code units in the rewritten bytecode, in order. `site` is the instruction whose result
the probe at `position` examines, or NO_SITE for an EXTENDED_ARG that rewriting added.
core/attribution/marker.c reads the same layout. Builds store it, so a change needs a new version.
"""

import struct
from collections.abc import Iterable
from itertools import chain
from types import CodeType

PREFIX = b"aprof\x00\x01"
NO_SITE = 0xFFFFFFFF
#: Not taken from the core, which `build` does without. A test holds the two equal.
OPTED_IN = 1
OPTED_OUT = 2


def pack(flags: int, insertions: Iterable[tuple[int, int]] = ()) -> bytes:
    numbers = list(chain.from_iterable(insertions))
    return PREFIX + struct.pack(f"<B{len(numbers)}I", flags, *numbers)


def is_marked(code: CodeType) -> bool:
    last = code.co_consts[-1] if code.co_consts else None
    return type(last) is bytes and len(last) > len(PREFIX) and len(last) % 8 == 0 and last.startswith(PREFIX)


def flags_of(code: CodeType) -> int:
    return int(code.co_consts[-1][len(PREFIX)]) if is_marked(code) else 0


def insertions_of(code: CodeType) -> list[tuple[int, int]]:
    return list(struct.iter_unpack("<II", code.co_consts[-1][len(PREFIX) + 1 :])) if is_marked(code) else []
