"""What counts as one new object. Each statement runs 1,000 times cold, and 1,000 times specialized."""

import json

import pytest
from support import Project

pytestmark = pytest.mark.core

SETUP = """
import collections, dataclasses, enum, functools, json, array, library
from dataclasses import dataclass, field
class Foo: pass
class Slotted:
    __slots__ = ("a",)
class MyList(list): pass
class MyDict(dict): pass
class MyInt(int): pass
class MyStr(str): pass
class MyTuple(tuple): pass
class Keeper:
    last = None
    def __init__(self): Keeper.last = self
    def get(self): return old_list
    @property
    def held(self): return old_list
@dataclass
class Data:
    x: int
@dataclass
class Factory:
    items: set = field(default_factory=set)
Named = collections.namedtuple("Named", "x y")
class Color(enum.Enum):
    RED = 1
class Single:
    it = None
    def __new__(cls):
        cls.it = cls.it or object.__new__(cls)
        return cls.it
@functools.lru_cache
def cached(n): return Foo()
def star(*args): pass
def stars(**kwargs): pass
def generator(): yield
async def coroutine(): pass
def make(): return Foo()
def helper(): return make()
def decorate(function):
    @functools.wraps(function)
    def wrapper(): return function()
    return wrapper
decorated, partial = decorate(make), functools.partial(make)
def yielding():
    while True: yield Foo()
async def inner(): return Foo()
async def outer(): return await inner()
async def numbers():
    yield 1
async def gathered(): return {x async for x in numbers()}
def drive(awaitable):
    try: awaitable.send(None)
    except StopIteration as stop: return stop.value
def old_objects(): return [Foo() for _ in range(3100)]
t, d, old_list, s, x, n, big = (1, 2, 3), {"a": 1}, [1, 2, 3], "text", 1.5, 3, 10**6
keeper, stream, missing = Keeper(), yielding(), collections.defaultdict(set)
decoder = json.JSONDecoder()
Single(), cached(1)
stack, items = old_objects(), iter(old_objects())
"""

# The statement, the type to count, how many each run makes, and what every such row must say.
RESULT, IMPLICIT = {"kind": "result"}, {"kind": "implicit"}
IN_MAKE = {"function": "make", "kind": "result"}
CASES = [
    ("r = [i, i]", "list", 1, RESULT),
    ("r = []", "list", 1, RESULT),
    ("r = [1, 2, 3]", "list", 1, RESULT),
    ("r = [*t, i]", "list", 1, RESULT),
    ("r = (i, s)", "tuple", 1, RESULT),
    ("r = (*t, i)", "tuple", 1, RESULT),
    ("r = {i, s}", "set", 1, RESULT),
    ("r = {1, 2, 3}", "set", 1, RESULT),
    ("r = {i: s}", "dict", 1, RESULT),
    ("r = {'a': i, 'b': s}", "dict", 1, RESULT),
    ("r = {**d, **d}", "dict", 1, RESULT),
    ("r = [v for v in t]", "list", 1, RESULT),
    ("r = [w for v in t if v for w in t]", "list", 1, RESULT),
    ("r = [[w for w in t] for v in t]", "list", 4, RESULT),
    ("r = {v for v in t}", "set", 1, RESULT),
    ("r = {v: v for v in t}", "dict", 1, RESULT),
    ("r = drive(gathered())", "set", 1, RESULT),
    ("r = old_list * n", "list", 1, IMPLICIT),
    ("r = [0] * n", "list", 2, {}),  # the display, and the product
    ("r = old_list + old_list", "list", 1, IMPLICIT),
    ("r = s + s", "str", 1, IMPLICIT),
    ("r = x * 0.5", "float", 1, IMPLICIT),
    ("r = old_list[1:]", "list", 1, RESULT),
    ("r = old_list[::n]", "list", 1, RESULT),
    ("r = s[1:n]", "str", 1, RESULT),
    ("r = f'{s}!'", "str", 1, RESULT),
    ("r = f'{big}'", "str", 1, RESULT),
    ("r = lambda: 0", "function", 1, RESULT),
    ("r = generator()", "generator", 1, RESULT),
    ("r = (v for v in t)", "generator", 1, RESULT),
    ("coroutine().close()", "coroutine", 1, RESULT),
    ("star(i, i)", "tuple", 1, IMPLICIT),
    ("stars(a=i)", "dict", 1, IMPLICIT),
    ("r = keeper.get", "method", 1, IMPLICIT),
    ("r = list(t)", "list", 1, RESULT),
    ("r = sorted(t)", "list", 1, RESULT),
    ("r = d.copy()", "dict", 1, RESULT),
    ("r = bytearray(n)", "bytearray", 1, RESULT),
    ("r = array.array('i', t)", "array.array", 1, RESULT),
    ("Foo()", "__main__.Foo", 1, RESULT),
    ("r = Data(i)", "__main__.Data", 1, RESULT),
    ("r = Named(i, i)", "__main__.Named", 1, RESULT),
    ("r = Slotted()", "__main__.Slotted", 1, RESULT),
    ("r = MyList(t)", "__main__.MyList", 1, RESULT),
    ("r = MyDict(d)", "__main__.MyDict", 1, RESULT),
    ("r = MyInt(big)", "__main__.MyInt", 1, RESULT),
    ("r = MyStr(s)", "__main__.MyStr", 1, RESULT),
    ("r = MyTuple(t)", "__main__.MyTuple", 1, RESULT),
    ("r = ValueError(s)", "ValueError", 1, RESULT),
    ("try: raise KeyError\n        except KeyError: pass", "KeyError", 1, IMPLICIT),
    ("Keeper()", "__main__.Keeper", 1, RESULT),
    ("r = (1, 2, 3)", "tuple", 0, {}),
    ("r = tuple(t)", "tuple", 0, {}),
    ("r = n + 1", "int", 0, {}),
    ("r = int(n)", "int", 0, {}),
    ("r = f'{s}'", "str", 0, {}),
    ("r = Color(1)", "__main__.Color", 0, {}),
    ("r = Single()", "__main__.Single", 0, {}),
    ("r = cached(1)", "__main__.Foo", 0, {}),
    ("r = stack.pop()", "__main__.Foo", 0, {}),
    ("r = next(items)", "__main__.Foo", 0, {}),
    ("r = keeper.get()", "list", 0, {}),
    ("r = keeper.held", "list", 0, {}),
    ("r = helper()", "__main__.Foo", 1, IN_MAKE),
    ("r = decorated()", "__main__.Foo", 1, IN_MAKE),
    ("r = partial()", "__main__.Foo", 1, IN_MAKE),
    ("r = next(stream)", "__main__.Foo", 1, {"function": "yielding"}),
    ("r = drive(outer())", "__main__.Foo", 1, {"function": "inner"}),
    ("r = missing[object()]", "set", 1, {"function": "case"}),
    ("r = library.make()", "set", 1, {"function": "case", "via": "library", "kind": "result"}),
    ("r = decoder.decode('[[], []]')", "list", 3, {"function": "case", "via": "json"}),
    ("r = Factory()", "set", 1, {"function": "Factory.__init__"}),
]

MEASURE = """
import gc, instrument, itertools
answers = []
for case, kind in cases:
    answers.append([])
    for warm_up in (False, True):
        if warm_up:
            case([0] * 1000)
        rounds = [7] * 1000
        with instrument.profiling() as run:
            case(rounds)
        answers[-1].append([[r.count, r.kind, r.function, r.via] for r in run.profile.rows if r.type == kind])
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("truth"))
    project.write("library.py", "def make(): return helper()\ndef helper(): return set()\n")
    cases = "".join(
        f"def case(rounds):\n    for i in rounds:\n        {statement}\ncases.append((case, {kind!r}))\n"
        for statement, kind, *_ in CASES
    )
    project.write("app.py", f"{SETUP}cases = []\n{cases}{MEASURE}")
    return json.loads(project.aprof("--exclude", "library", "app.py").stdout)


@pytest.mark.parametrize("index", range(len(CASES)), ids=[f"{case[0]} {case[1]}" for case in CASES])
def test_case(answers, index):
    _, _, each, expected = CASES[index]
    for rows in answers[index]:
        rows = [dict(zip(("count", "kind", "function", "via"), row, strict=True)) for row in rows]
        assert sum(row["count"] for row in rows) == 1000 * each
        assert all(row.items() >= expected.items() for row in rows)
