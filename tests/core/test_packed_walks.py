"""A walk that is handed over in the walker's own tables has the same holders as one that the core reads out."""

import pytest

from _aprof.runtime.counting.walking import FULL, RunningWalk
from _aprof.runtime.profile import Heap
from _aprof.runtime.readout.packed_walks import with_walks
from instrument import Profile, label, profiling


@pytest.mark.parametrize("stack", [1, "sampled"])
def test_both_ways_agree(stack):
    with profiling(stack_depth=stack), label(route="/\u00e9"):
        kept = [[bytes(50_000), {"n": str(n)}] for n in range(200)]
        walking = RunningWalk.begin_soon(FULL)
        walk = walking.wait()
    piece = walking.packed(Heap(7, True, (walking.outline,), 3))
    assert with_walks(Profile(), piece).heaps == (Heap(7, True, (walk,), 3),)
    assert sum(h.count for h in walk.holders if h.type == "bytes" and h.origin and h.origin.labels) >= len(
        kept
    )
