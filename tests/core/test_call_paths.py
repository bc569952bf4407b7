"""The core keeps the last stack, and checks only what it needs of it. Python's own frames say what is right."""

import pytest

pytestmark = pytest.mark.core

LIBRARY = """
def relay(function, *arguments): return function(*arguments)
def descend(depth, function): return descend(depth - 1, function) if depth else function()
def resume(generator): return next(generator)
"""
PROGRAM = """
import collections, random, sys, aprof, library
depth, deepest = int(sys.argv[1]), int(sys.argv[2])
sys.setrecursionlimit(20_000)
class Leaf: __slots__ = ()
expected, chance = collections.Counter(), random.Random(depth)
def leaf():
    frame, callers = sys._getframe(1), []
    while frame and len(callers) < depth - 1:
        callers.append((frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    expected[tuple(callers)] += 1
    Leaf()
def forever():
    while True:
        yield leaf()
shared = forever()
def wander(left):
    for _ in range(2):  # so that frames come back at the same addresses, under other callers
        way = chance.randrange(5) if left else -1
        if way == 0: wander(left - 1)
        elif way == 1: library.relay(wander, left - 1)
        elif way == 2: library.descend(chance.randrange(deepest), lambda: wander(left // 2))
        elif way == 3: library.resume(shared)
        elif way == 4: next(shared)
        else: leaf()
with aprof.profiling(exclude=["library"], stack_depth=depth) as run:
    for _ in range(600 if deepest < 100 else 40):
        wander(6 if deepest < 100 else 2)
found = collections.Counter()
for row in run.profile.rows:
    if row.type == "__main__.Leaf":
        found[tuple((place.function.rpartition(".")[2], place.line) for place in row.stack)] += row.count
assert len(expected) > 1 and found == expected
print("agreed")
"""


@pytest.mark.parametrize(("depth", "deepest"), [(2, 4), (5, 4), (100, 4), (5, 6000)])
def test_stacks_are_pythons_own(project, depth, deepest):
    project.write("library.py", LIBRARY)
    project.write("app.py", PROGRAM)
    assert project.python("app.py", depth, deepest).stdout == "agreed\n"


def test_every_pair_of_callers_has_its_own_row(project):
    """Sites and instructions have neighbouring addresses, which a weak hash of the two would confuse."""
    inner = "def inner(is_brief):\n    if is_brief: return set()\n" + "    leaf()\n" * 100
    outer = "def outer(is_brief):\n" + "    inner(is_brief)\n" * 100
    project.write(
        "app.py",
        f"import aprof\nclass Leaf: __slots__ = ()\ndef leaf(): Leaf()\n{inner}{outer}"
        # The brief call has the core describe outer's sites one straight after another.
        "with aprof.profiling(stack_depth=3) as run: outer(True); outer(False)\n"
        "counts = [row.count for row in run.profile.rows if row.type == '__main__.Leaf']\n"
        "print(len(counts), set(counts))",
    )
    assert project.python("app.py").stdout == "10000 {1}\n"
