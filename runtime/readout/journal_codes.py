"""What a journal's writer and reader agree on. It is apart, so that a writer need not load the reader."""

from collections.abc import Sequence
from typing import NamedTuple

DEPTH_LIMIT = 1 << 32


class Names(NamedTuple):
    """What the numbers in a journal stand for, in the process that wrote it."""

    kinds: Sequence[str]
    causes: Sequence[str]
    opcodes: Sequence[str]
    #: The core's SUMMED_COUNTERS. The default is what 0.3.0 had, whose spools do not name them.
    counters: Sequence[str] = ("collected_bytes",)


def packed_depths(stack_depth: int, least_stack_depth: int) -> int:
    """Puts a profile's two depths into the header's one field. `divmod(field, DEPTH_LIMIT)` undoes it."""
    return least_stack_depth * DEPTH_LIMIT + stack_depth
