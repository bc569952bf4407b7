"""What the timeline says about memory that changes hands, is given back, or goes with its process."""

from dataclasses import replace
from itertools import accumulate

import pytest
from shop_profile import MB, START, STEP, process
from support import slow

from _aprof.analysis.timeline import after_exits, timeline_buckets
from aprof import merge

SLOW_CALL = """
import time
def slowly():
    yield from range(200_000)
    time.sleep(0.1)
made = list(slowly())
"""


def test_a_result_s_storage_is_its_own_from_when_it_was_allocated(project):
    rows = project.profile(SLOW_CALL, "--timeline", "5").rows
    assert [row for row in rows if any(size < 0 for _, size, _ in row.timeline)] == []
    for row in rows:
        assert sum(size for _, size, _ in row.timeline) == row.bytes
        assert min(accumulate(live for _, _, live in row.timeline), default=0) >= 0


@slow
@pytest.mark.parametrize("options", [[], ["--no-native"]])
def test_resident_memory_falls_when_it_is_given_back(project, options):
    # Without native counting, the size is read only as the program allocates.
    program = """
        import time
        def work(steps):
            for _ in range(steps): time.sleep(0.01); len([])
        block = b"x" * 80_000_000
        work(30); del block; work(90)
        """
    (record,) = project.profile(program, "--timeline", "20", *options).memory
    is_high = [size > record.start + 40 * MB for _, size in record.timeline]
    assert 0.1 < sum(is_high) / len(is_high) < 0.5
    assert not any(is_high[-20:])


def test_what_a_worker_had_alive_goes_when_it_exits():
    worker = process(2, process(2).rows[9:10])  # 36 MB, from the first step on
    worker = replace(worker, memory=(worker.memory[0]._replace(ended_ns=START + 3 * STEP),))
    both = after_exits(merge([process(1, worker.rows), worker]))
    assert timeline_buckets(both, both.rows, 10, START + 10 * STEP)[1] == [72 * MB] * 3 + [36 * MB] * 7


def test_a_nested_block_has_its_own_part_of_the_timeline(check):
    check("""
        import time
        aprof_start(timeline=10); time.sleep(0.5)
        with profiling(timeline=10) as run:
            before = time.time_ns(); made = {len}; after = time.time_ns(); time.sleep(0.05)
        ((at, _, _),) = next(row.timeline for row in run.profile.rows if row.type == "set")
        assert before - 2e7 < at < after + 2e8
        """)
