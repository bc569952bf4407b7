"""Sampled stacks leave every row exact, and come near the shares that the program is written to have."""

import json
import os
import textwrap
from collections import Counter

import pytest
from support import count, report_text, slow

pytestmark = pytest.mark.core

#: Of what `make` allocates, 10% is for `early`, 30% for `late` and 60% for `passing`, which keeps nothing.
STEPS = """
KEPT = []
def make(n): return str(n).zfill(60)
def early(n): KEPT.append(make(n))
def late(n): KEPT.extend((make(n), make(n), make(n)))
def passing(n):
    for _ in range(6): make(n)
for n in range(30_000): early(n); passing(n); late(n)
"""
SAMPLED = "--stack", "sampled"


def shares(profile, field, function="make"):
    sums = Counter()
    for row in profile.rows:
        if row.function == function and not row.is_native:
            sums[row.stack[0].function if row.stack else None] += getattr(row, field)
    return {name: 100 * size / sums.total() for name, size in sums.items() if size}


def lines(profile):
    sums = Counter()
    for row in profile.rows:
        for field in ("count", "bytes", "live_count", "live_bytes") if not row.is_native else ():
            sums[row.place, row.type, row.kind, row.via, field] += getattr(row, field)
    return sums


@slow
def test_rows_are_exact_and_callers_are_near_and_the_same_each_time(project):
    project.env["PYTHONHASHSEED"] = "0"
    plain, first, again = (project.profile(STEPS, *options) for options in ((), SAMPLED, SAMPLED))
    assert lines(first) == lines(plain)
    assert shares(first, "bytes") == pytest.approx({"early": 10, "late": 30, "passing": 60}, abs=2)
    for field in ("live_bytes", "peak_resident"):
        assert {"passing": 0} | shares(first, field) == pytest.approx(
            {"early": 25, "late": 75, "passing": 0}, abs=2
        )
    assert [shares(first, f) for f in ("bytes", "live_bytes")] == [
        shares(again, f) for f in ("bytes", "live_bytes")
    ]
    assert all(row.sampled for row in first.rows if row.function == "make" and not row.is_native)
    assert first.has_note("sampled-stacks") and not first.has_note("overflow")

    late = next(line for line in project.report("--tree").splitlines() if "__main__.late" in line)
    assert "~" in late and "~" not in project.report("--function", "make", "--type", "str", "--by", "type")
    assert any(row["sampled"] for row in json.loads(project.report("--format", "json"))["rows"])


def test_what_was_made_outside_a_sampled_window_gets_none_of_its_callers(project):
    source = """
        import aprof, os
        def make(n): return list(map(str, range(n)))
        def outside(): make(100_000)
        def inside(): make(1000)
        outside()
        with aprof.profiling(stack_depth="sampled"): inside()
        outside()
        if os.environ.get("KILL"): os.kill(os.getpid(), 9)
        """
    for settings in ({}, {"env": {"KILL": "1"}, "status": -9}):
        found = shares(project.profile(source, **settings), "count")
        assert found == pytest.approx({"inside": 0.5, None: 99.5}, abs=0.2)
    assert "(callers not recorded)" in project.report("--tree")


def test_a_line_that_keeps_little_of_what_it_makes_has_near_shares_and_counts(project):
    source = """
        KEPT = []
        def make(size): return b"x" * size
        def passing():
            for _ in range(20): make(20_000)
        def small(): KEPT.extend(make(67) for _ in range(3))
        def large(): KEPT.append(make(867))
        for _ in range(10_000): passing(); small(); large()
        """
    profile, small = project.profile(source, *SAMPLED), "small.<locals>.<genexpr>"
    for field, share in {"live_bytes": 25, "live_count": 75, "peak_bytes": 25, "peak_count": 75}.items():
        assert shares(profile, field)[small] == pytest.approx(share, abs=2)


@pytest.mark.parametrize("block", ["b'x' * size", "[None] * (size // 8)", "bytearray(b'x') * size"])
def test_the_block_that_sets_a_peak_has_its_own_callers_there(project, block):
    source = f"""
        def make(size): return {block}
        def kept(): return make(10_000_000)
        def passing(): make(30_000_000)
        KEPT = kept(); passing()
        """
    profile = project.profile(source, *SAMPLED)
    # AddressSanitizer takes more memory to mark a block as freed, so the footprint then peaks after the free.
    for field in ("peak_bytes",) if "ASAN_OPTIONS" in os.environ else ("peak_bytes", "peak_resident"):
        assert shares(profile, field) == pytest.approx({"kept": 25, "passing": 75}, abs=0.1)


@slow
def test_the_report_says_when_stacks_were_too_deep(project):
    source = """
        import sys
        sys.setrecursionlimit(20_000)
        def down(n): return down(n - 1) if n else bytes(10**6) + b"x"
        down(12_000)
        """
    project.profile(source, *SAMPLED)
    assert "stacks were too deep" in " ".join(project.report("--sort", "stack").split())


def test_claimed_and_resized_blocks_keep_their_rows(project):
    source = """
        import array, collections
        class Plain:
            def __init__(self, n): self.a, self.b = n, [n] * (n % 90)
        def build(n):
            return [
                [i for i in range(n % 300)], dict.fromkeys(range(n % 50)), Plain(n), bytearray(n % 3000),
                array.array("d", range(n % 99)), collections.deque(range(n % 200)), "x" * (n % 700), set(range(n % 40)),
            ]
        kept = [build(n) for n in range(3000)][::7]
        """
    project.env["PYTHONHASHSEED"] = "0"
    assert lines(project.profile(source, *SAMPLED)) == lines(project.profile(source))


#: Calls whose blocks are trimmed, grown or claimed, which moves their bytes from one row to another.
RESIZING_CALLS = """
import aprof, array, collections, itertools, json, pickle
def call(function, *arguments):
    try: return function(*arguments)
    except AttributeError: return None
ONES = [1] * 200
CALLS = [
    lambda: call(dict.fromkeys, range(5)),
    lambda: call(getattr, {}, "missing"),
    lambda: call("%s-%d".__mod__, ("a", 3)),
    lambda: call(tuple, filter(None, [1] * 3)),
    lambda: call(list, filter(None, ONES)),
    lambda: call([0].extend, ONES),
    lambda: call(str.encode, "\\xe9" + "ab " * 60),
    lambda: call(pickle.dumps, ONES),
]
def share_of_first(first, second, times, depth):
    with aprof.profiling(stack_depth=depth) as run:
        for _ in range(times): first()
        for _ in range(1000): second()
    sums = collections.Counter()
    for row in run.profile.rows:
        if row.function == "call" and not row.is_native: sums[row.stack[0].line] += row.bytes
    return 100 * sums[first.__code__.co_firstlineno] / sums.total()
cases = [(*pair, times) for pair in itertools.combinations(CALLS, 2) for times in (1, 1000)]
print(json.dumps([[share_of_first(*case, depth) for case in cases] for depth in (2, "sampled")]))
"""


@slow
def test_bytes_that_move_to_another_row_keep_their_callers(project):
    project.write("calls.py", RESIZING_CALLS)
    exact, sampled = json.loads(project.aprof("-o", "calls.aprof", "calls.py").stdout)
    assert sampled == pytest.approx(exact, abs=2)


@pytest.mark.parametrize("stack", ["1", "all", "sampled"])
def test_a_list_that_a_library_grows_has_its_storage_with_any_stacks(project, stack):
    source = """
        import copy
        def clone(items): return copy.deepcopy(items)
        kept = clone([None] * 12_000)
        """
    rows = [row for row in project.profile(source, "--stack", stack).rows if row.function == "clone"]
    assert count(rows, "list", field="live_bytes") >= 8 * 12_000


def test_every_large_block_has_its_own_callers_even_after_a_kill(project):
    source = """
        import os
        def make(size): return b"x" * size
        def small(): return make(70_000)
        def large(): return make(30_000_000)
        for _ in range(2000): make(1000)
        kept = small(), large(), str(1e9)
        if os.environ.get("KILL"): os.kill(os.getpid(), 9)
        """
    for settings in ({}, {"env": {"KILL": "1"}, "status": -9}):
        profile = project.profile(source, *SAMPLED, **settings)
        made = (row for row in profile.rows if row.function == "make" and not row.is_native)
        live = {row.stack[0].function: row.live_bytes for row in made}
        assert (live["small"], live["large"]) == (70_033, 30_000_033)


def test_the_steps_inside_a_library_are_told_apart_in_forks_and_windows(project):
    project.write(
        "lib/site-packages/steps.py",
        "def grow(n): return [str(i).zfill(50) for i in range(n)]\n"
        "def one(): return grow(20_000)\ndef two(): return grow(60_000)\ndef run(): return one(), two()\n",
    )
    project.env["PYTHONPATH"] = str(project.path / "lib/site-packages")
    source = """
        import aprof, os, steps
        with aprof.profiling(): pass
        if os.fork(): os.wait()
        else: kept = steps.run()
        """
    sums = Counter()
    for row in project.profile(source, *SAMPLED).rows:
        sums.update({place.function: row.live_bytes for place in row.callees})
    assert 100 * sums["one"] / sums["run"] == pytest.approx(25, abs=2)


@slow
def test_a_holder_has_the_callers_of_its_own_objects(project):
    source = """
        def make(n): return str(n).zfill(200)
        def fill_one(): return list(map(make, range(40_000)))
        def fill_two(): return list(map(make, range(10_000)))
        ONE, TWO = fill_one(), fill_two()
        """
    profile = project.profile(source, *SAMPLED, "--holders")
    for name, caller, number in (("ONE", "fill_one", 40_000), ("TWO", "fill_two", 10_000)):
        held = [one for one in profile.holders if one.name == f"__main__.{name}[*]"]
        assert {one.origin.stack[0].function for one in held} == {caller}
        assert sum(one.count for one in held) == number
    assert "(sampled)" in report_text(profile, section="holders")


#: Every leaf has a stack of its own. `left` has a quarter of the leaves below it, and `right` the rest.
TREE = """
class Leaf: __slots__ = ()
def tree(depth): return (tree(depth - 1), tree(depth - 1)) if depth else Leaf()
def left(): return tree(15)
def right(): return [tree(15), tree(16)]
kept = left(), right()
"""


@slow
@pytest.mark.parametrize("stack", ["sampled", "all"])
def test_endless_distinct_stacks_take_bounded_room_and_keep_their_shares(project, stack):
    profile = project.profile(TREE, "--stack", stack)
    assert count(profile, "__main__.Leaf") == 2**17
    assert len(profile.rows) < 40_000
    assert profile.has_note("overflow") == (stack == "all")
    assert ("later callers are sampled" in " ".join(project.report("--tree").split())) == (stack == "all")
    counted = [row for row in profile.rows if not row.is_native]
    below = [row for row in counted if any(place.function == "left" for place in row.stack)]
    for field in ("bytes", "live_bytes"):
        assert 100 * count(below, field=field) / count(counted, field=field) == pytest.approx(25, abs=2)


@slow
def test_a_timeline_stays_whole_and_is_packed_when_large(project):
    functions = "".join(f"def f{n}(): return [0] * 9\n" for n in range(1500))
    source = functions + textwrap.dedent("""
        import time
        def one(): [globals()[f"f{n}"]() for n in range(1500)]
        def two(): one()
        for _ in range(40): one(); two(); time.sleep(0.01)
        """)
    profile = project.profile(source, *SAMPLED, "--timeline", "5")
    rows = [row for row in profile.rows if row.function.startswith("f")]
    assert sum(len(row.timeline) for row in rows) > 20_000
    assert sum(size for row in rows for _, size, _ in row.timeline) == count(rows, field="bytes")
