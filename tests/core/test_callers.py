"""Library code is charged to its nearest caller in scope, which the core remembers by marks on frames."""

import pytest

pytestmark = pytest.mark.core

LIBRARY = """
class Leaf: __slots__ = ()
def leaf(): Leaf()
def descend(depth, function): return descend(depth - 1, function) if depth else function()
def through_c(depth, function): return next(map(through_c, [depth - 1], [function])) if depth else function()
def forever(depth):
    if depth: yield from forever(depth - 1)
    while True: yield descend(6, leaf)
def failing(depth):
    descend(depth, leaf)
    raise KeyError
"""
PROGRAM = """
import collections, contextlib, random, sys, aprof, library, other
expected, chance = collections.Counter(), random.Random(1)
generators = [library.forever(8), other.forever(8)]
def note(via, label): expected[sys._getframe(1).f_lineno, via.__name__, label] += 1
def wander(left, label):
    for _ in range(3):  # so that frames come back at the same addresses, under other callers
        way, via, depth = chance.randrange(7 if left else 4), chance.choice((library, other)), chance.choice((0, 9, 9))
        if way == 0: note(via, label); via.descend(depth, library.leaf)
        elif way == 1: note(via, label); via.through_c(depth, other.leaf)
        elif way == 2: note(via, label); next(generators[via is other])
        elif way == 3:
            with contextlib.suppress(KeyError): note(via, label); via.failing(depth)
        elif way == 4: via.descend(depth, lambda: wander(left - 1, label))
        elif way == 5: via.through_c(depth, lambda: wander(left - 1, label))
        else:
            with aprof.label(n=depth): wander(left - 1, str(depth))
with aprof.profiling(exclude=["library", "other"], stack_depth=eval(sys.argv[1])) as run:
    for _ in range(300): wander(4, None)
found = collections.Counter()
for row in run.profile.rows:
    if row.type.endswith(".Leaf"):
        found[row.line, row.via, dict(row.labels).get("n")] += row.count
assert len(expected) == 24 and found == expected, (found - expected, expected - found)
print("agreed")
"""


@pytest.mark.parametrize("stack", [None, 100, "sampled"])
def test_each_block_goes_to_the_line_the_library_and_the_label_that_python_has(project, stack):
    project.write("library.py", LIBRARY)
    project.write("other.py", LIBRARY)
    project.write("app.py", PROGRAM)
    assert project.python("app.py", repr(stack)).stdout == "agreed\n"


def test_labels_follow_tasks_that_take_turns_at_one_line(project):
    project.check("""
        import asyncio, collections, aprof
        class Leaf: __slots__ = ()
        async def work(name, count):
            with aprof.label(task=name):
                for _ in range(50):
                    for _ in range(count): Leaf()
                    await asyncio.sleep(0)
        async def main(): await asyncio.gather(work("a", 3), work("b", 7))
        with aprof.profiling() as run: asyncio.run(main())
        found = collections.Counter()
        for row in run.profile.rows: found[row.labels] += row.count * row.type.endswith("Leaf")
        assert +found == {(("task", "a"),): 150, (("task", "b"),): 350}
        """)
