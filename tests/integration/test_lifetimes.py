"""Stacks, what stays alive, the collector, the timeline, labels and threads."""

import asyncio
import gc
import re
import sys
import threading
import time
import weakref

import pytest
from support import count

from _aprof.analysis.leaks import site_leaks
from _aprof.runtime.counting import labels
from instrument import label, profiling

pytestmark = pytest.mark.core


def make(number=1):
    for _ in range(number):
        made = {number}
    return made


def zeros(size):
    """A test's own frame has no probes if it is the first to start the profiler. A call from it has."""
    return bytearray(size)


def test_depth_counts_the_allocating_function():
    def middle():
        return make()

    for depth, callers in [
        (1, []),
        (2, ["middle"]),
        (3, ["middle", "test_depth_counts_the_allocating_function"]),
    ]:
        with profiling(stack_depth=depth) as run:
            middle()
        (row,) = (row for row in run.profile.rows if row.type == "set")
        assert [place.function.rpartition(".")[2] for place in row.stack] == callers


def test_live_and_peak():
    with profiling() as run:
        spike = [zeros(10_000) for _ in range(1000)]
        del spike
        kept = [make() for _ in range(10)]
    assert count(run.profile, "set", "live_bytes") == 10 * sys.getsizeof(kept[0])
    assert count(run.profile, "bytearray", "live_count") == count(run.profile, "set", "peak_count") == 0
    assert count(run.profile, "bytearray", "peak_bytes") == pytest.approx(
        1000 * sys.getsizeof(bytearray(10_000)), rel=0.012
    )


def test_the_profiler_keeps_no_object_alive():
    with profiling(stack_depth=4):
        reference = weakref.ref(make())
        assert reference() is None


LEAKY = """
import collections, gc
leaked, cache = [None] * 3000, collections.OrderedDict()
class Receipt: __slots__ = ("number",)
def handle(request):
    leaked[request] = Receipt()
    for _ in range(1000): churn = [request]
    cache[request] = bytearray(500)
    if len(cache) > 200: cache.popitem(last=False)
for request in range(1000):
    handle(request)
    if request % 50 == 0: gc.collect()
"""


@pytest.mark.slow
def test_a_small_leak_ranks_first_and_churn_and_caches_are_not_flagged(project):
    assert [(leak.type, leak.place.line) for leak in site_leaks(project.profile(LEAKY, "--heap-at-gc"))] == [
        ("__main__.Receipt", 5)
    ]
    assert "Receipt()" in project.report("--leaks")
    project.profile("pass")
    project.refuses("report", "out.aprof", "--leaks", saying="Record it with --leaks")
    project.profile("pass", "--heap-at-gc")
    assert "takes 4 full collections" in project.report("--leaks")


def cycle():
    """Not inside its test, whose own code may be left without probes. See zeros()."""
    made = {}
    made[0] = made


def test_collections_match_gc_stats_and_name_their_sites():
    gc.collect()
    with profiling() as run:
        before = sum(generation["collections"] for generation in gc.get_stats())
        kept = [[n] for n in range(20_000)]
        for _ in range(500):
            cycle()
        make(5000)
        gc.collect()
        after = sum(generation["collections"] for generation in gc.get_stats())
    assert sum(pauses.collections for pauses in run.profile.pauses) == after - before
    assert all(0 <= pauses.worst_ns <= pauses.total_ns for pauses in run.profile.pauses)
    assert count(run.profile, "list", "survived") == pytest.approx(len(kept), abs=2)
    assert count(run.profile, "dict", "collected", kind="result") == 500
    assert count(run.profile, "set", "survived") == count(run.profile, "set", "collected") == 0


@pytest.mark.slow
def test_the_gc_report_says_when_the_collector_is_not_the_problem(project):
    project.profile("for n in range(20_000): dropped = [n]\n__import__('time').sleep(0.3)")
    assert "not the problem" in project.report("--gc")
    project.profile("kept = [[[]] for n in range(300_000)]")
    assert re.search(r"matters here.*Survived.*\[\]", project.report("--gc"), re.S)


def test_the_timeline_orders_phases_and_thins_itself():
    with profiling(timeline=1) as run:
        for _ in range(850):
            make(10)
            time.sleep(0.001)
        time.sleep(0.05)
        late = zeros(1000)
    early, late = (
        next(row for row in run.profile.rows if (row.type, row.kind) == (name, "result"))
        for name in ("set", "bytearray")
    )
    # 850 steps of 1 ms must have been halved at least twice, to fit in 256.
    assert run.profile.timeline_step_ns >= 4_000_000
    assert 4 < len(early.timeline) <= 256
    assert count([row for row in run.profile.rows if row.type == "set"], field="bytes") == sum(
        size for row in run.profile.rows if row.type == "set" for _, size, _ in row.timeline
    )
    assert late.timeline[0][0] > early.timeline[-1][0]


@pytest.mark.slow
def test_sparklines_and_watch(project):
    source = "import time\nfor n in range(130):\n    made = bytearray(n * 1000); time.sleep(0.01)"
    project.profile(source, "--timeline", "20", "--watch")
    assert "Bytes/s" in project.last.stderr
    assert re.search("▁.*▄.*█", project.report("--timeline"))


def test_interleaved_tasks_get_exactly_their_own_counts():
    async def task(name, rounds):
        with label(route=name):
            for _ in range(rounds):
                make(3)
                await asyncio.sleep(0)

    async def main():
        with label(app="shop"):
            await asyncio.gather(task("/cart", 40), task("/pay", 25))
        make(7)

    with profiling() as run:
        asyncio.run(main())
    by_labels = {
        row.labels: row.count for row in run.profile.rows if row.type == "set" and row.function == "make"
    }
    assert by_labels == {
        (("app", "shop"), ("route", "/cart")): 120,
        (("app", "shop"), ("route", "/pay")): 75,
        (): 7,
    }


def test_threads_and_labels_group_and_filter(project):
    def work(name, number):
        with label(job=name):
            make(number)

    with profiling(threads=True) as run:
        threads = [
            threading.Thread(target=work, args=job, name=f"T{job[0]}") for job in (("a", 1000), ("b", 3000))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    run.profile.save(project.path / "out.aprof")
    assert re.search(r"3,000  Tb\n.*1,000  Ta\n", project.report("--by", "thread", "--type", "set"))
    assert re.search(r"3,000  job=b\n.*1,000  job=a\n", project.report("--by", "label:job", "--type", "set"))
    assert "1,000  total" in project.report("--label", "job=a", "--type", "set")
    assert "3,000  total" in project.report("--thread", "Tb", "--type", "set")


def test_label_values_past_the_limit_overflow(monkeypatch):
    monkeypatch.setattr(labels, "MAX_LABEL_SETS", 0)
    with profiling() as run:
        for number in range(5):
            with label(request=number):
                make()
    assert count(run.profile, "set", labels=(("request", "<overflow>"),)) == 5


MIXED_DEPTHS = """
    import aprof, os, sys
    def f(): return bytes(1_000_000)
    def g(): return f()
    def main():
        aprof.aprof_start(stack_depth=int(sys.argv[1]))
        for _ in range(9): g()
        with aprof.profiling(stack_depth=8): g()
        if sys.argv[2:]: os.kill(os.getpid(), 9)
    main()
    """


def roots_of_tree(report):
    """The percentage of each branch that has no caller above it."""
    column = len(re.search(r"^(.*)Callers above", report, re.M)[1])
    lines = (line for line in report.splitlines() if re.match(r" *\d+\.\d ", line) and line[column] != " ")
    return {line[column:].split("  ")[0]: round(float(line.split()[0])) for line in lines}


@pytest.mark.parametrize("arguments", [["1"], ["2"], ["2", "killed"]], ids=" ".join)
def test_rows_of_a_shallower_window_stand_under_callers_not_recorded(project, arguments):
    project.write("app.py", MIXED_DEPTHS)
    project.aprof("-o", "out.aprof", "app.py", *arguments, status=None)
    assert roots_of_tree(project.report("--tree")) == {"(callers not recorded)": 90, "__main__.<module>": 10}


def test_nested_blocks_state_the_depth_that_their_rows_have():
    with profiling(stack_depth=1) as outer, profiling(stack_depth=8) as middle, profiling() as inner:
        make()
    depths = [(run.profile.least_stack_depth, run.profile.stack_depth) for run in (outer, middle, inner)]
    assert depths == [(1, 8), (0, 8), (0, 8)]


def test_the_main_thread_has_its_name_before_threading_is_imported(project):
    source = """
        import sys, aprof
        sys.modules.pop("threading", None)
        with aprof.profiling(threads=True) as run:
            kept = {0}
        print(*{row.thread for row in run.profile.rows if row.type == "set"})
        """
    project.write("app.py", source)
    assert project.python("app.py").stdout == "MainThread\n"


def test_rows_of_a_shallower_profile_in_a_sum_stand_under_callers_not_recorded(project):
    project.write("app.py", "def f(): return bytes(5_000_000)\ndef g(): f()\ng()")
    for depth in 2, 8:
        project.aprof("--enable", "--stack", depth, "-o", depth, "app.py")
    report = project.aprof("report", 2, 8, "--tree").stdout
    assert roots_of_tree(report) == {"(callers not recorded)": 50, "__main__.<module>": 50}
