"""What another process reads from a journal is what the process itself reads from the core."""

import pytest

pytestmark = pytest.mark.core

PRELUDE = """
import json, os, time
from _aprof.launch.process import switch
from _aprof.runtime.counting import journaling
from _aprof.runtime.processes import journal_sum
switch.keep_journals(journaling.Journals(lambda: os.path.abspath("own")))
class Item:
    def __init__(self): self.parts = [1, 2, 3]; self.itself = self
def work(kept):
    for number in range(300):
        kept.append({"ñ": Item(), "text": json.dumps([number] * 40), "pair": lambda: number})
        with instrument.label(odd=number % 2): dict.fromkeys(range(number % 20))
def from_journal():
    suffixes = [name.partition(".")[2] for name in os.listdir() if name.startswith("own.")]
    profile, flaw = journal_sum.read("own", suffixes, journaling.NAMES, {}, time.time_ns())
    assert not flaw
    return profile
def assert_equal():
    own, read = aprof_snapshot(), from_journal()
    assert count("__main__.Item", read) > 0
    # Each run's clock is read twice, so times are compared from the first point of all.
    # After a nested reset the process reads its rows just before the stop, which may still revise an estimate.
    def plain(profile):
        rows = [row for row in profile.rows if not (row.estimated and own.has_note("nested-window"))]
        origin = min((at for row in rows for at, _, _ in row.timeline), default=0)
        return {row._replace(timeline=tuple((at - origin, *rest) for at, *rest in row.timeline)) for row in rows}
    assert plain(read) == plain(own), (plain(read) - plain(own), plain(own) - plain(read))
    assert (read.pauses, read.stack_depth, read.heap_step) == (own.pauses, own.stack_depth, own.heap_step)
kept = []
"""


@pytest.mark.parametrize(
    "steps",
    [
        "aprof_start(); work(kept)",
        "aprof_start(stack_depth=5, threads=True, timeline=1, heap_at_gc=True)\n"
        "for _ in range(4): work(kept); gc.collect(); del kept[:100]",
        "aprof_start(); work(kept)\nwith profiling(): work(kept); aprof_reset(); work(kept)",
        "aprof_start(); work(kept); aprof_stop(); aprof_reset(); aprof_start(); work(kept)",
        "for _ in range(70): aprof_start(); Item(); aprof_stop()\nassert len(os.listdir()) < 40",
        "aprof_start(timeline=1); work(kept)\n"
        "for _ in range(1100): journaling._core.read_ledger(2**31); Item()",
        "def churn(name):\n    for n in range(10_000): type(f'{name}{n}', (), {})()\n"
        "aprof_start(); churn('A')\nwith profiling(): aprof_reset(); work(kept); churn('B')\n"
        "assert count('<overflow>') and aprof_snapshot().has_note('nested-window')",
    ],
    ids=["plain", "detailed", "nested reset", "reset", "many runs", "many samples", "folded"],
)
def test_a_journal_has_the_same_rows(check, steps):
    check(f"{PRELUDE}{steps}\naprof_stop(); assert_equal()")


def test_a_child_does_not_write_to_its_parents_journal(check):
    """libc's own fork runs none of Python's hooks."""
    check(f"""{PRELUDE}
import ctypes
aprof_start(); Item()
if not ctypes.PyDLL(None).fork():
    work(kept); os._exit(count("__main__.Item") != 300)
assert os.wait()[1] == 0
aprof_stop(); assert_equal()
assert count("__main__.Item") == 1
""")


def test_counting_goes_on_when_the_journal_cannot_grow(check):
    check(f"""{PRELUDE}
import resource
aprof_start(); Item()
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
work(kept); aprof_stop()
assert count("__main__.Item") == 301
assert journal_sum.read("own", ["1.rows", "1.log"], journaling.NAMES, {{}}, 0)[1]
""")
