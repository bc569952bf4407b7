"""Programs that look like a kind of waste and are not. Each must get no finding of that kind."""

import textwrap

import pytest
from explaining import explain, of_kind
from support import slow

pytestmark = slow

POINTS = """
import functools, weakref

class Point:
    def __init__(self, n):
        self.x = self.y = None
    # METHODS

points = [Point(n) for n in range(200_000)]
rest()
"""
#: By kind, each with what makes it no waste. `rest()` keeps the program at its peak for a moment.
NEAR_MISSES = {
    "duplicates": {
        "distinct values": "names = [f'name {n}' for n in range(300_000)]",
        "shared already": "NAMES = [f'name {n}' for n in range(9)]\nnames = [NAMES[n % 9] for n in range(2_000_000)]",
        "too few copies for a table to pay": "names = [f'name {n % 270_000}' for n in range(300_000)]",
        "equal texts with different attributes": """
            class Word(str):
                def __init__(self, text):
                    self.parent = object()
            words = [Word('same') for n in range(50_000)]
        """,
        "tuples of things that can change": "pairs = [(1, bytearray()) for n in range(200_000)]",
    },
    "no-slots": {
        "has slots": POINTS.replace("# METHODS", "__slots__ = 'x', 'y'"),
        "one gets an attribute after the peak": POINTS
        + "last = points.pop(); del points; globals()['last'].z = 1",
        "one is weakly held": POINTS + "held = functools.partial(weakref.ref)(points[5]); rest()",
        "a weak set": POINTS + "held = weakref.WeakSet(); held.update(points[:1])",
        "a cached property": POINTS.replace("# METHODS", "size = functools.cached_property(lambda self: 1)"),
        "a default in the class": POINTS.replace("# METHODS", "x = 0"),
    },
    "dict-records": {
        "keys that are data": "maps = [{f'key {n}': 1, f'other {n}': 2} for n in range(100_000)]",
        "instances' own dicts": POINTS + "for one in points: vars(one)\nrest()",
        "numbers for keys": "maps = [{1: n, 2: n} for n in range(100_000)]",
    },
    "empty-containers": {
        "nearly all filled": "lists = [[n] * (n % 20 > 0) for n in range(400_000)]",
        "one shared list": "NONE = []\nrows = [(n, NONE) for n in range(400_000)]",
        "a table that is full": "table = dict.fromkeys(range(500_000))",
        "a table that is emptied after the peak": """
            table = dict.fromkeys(range(500_000))
            rest()
            for key in range(499_990):
                del table[key]
        """,
    },
    "boxed-numbers": {
        "some are None": "values = [n * 0.5 if n % 1000 else None for n in range(600_000)]",
        "too large for an array": "values = [2**70 + n for n in range(600_000)]",
        "small integers, which are shared": "values = [n % 100 for n in range(2_000_000)]",
        "short lists": "values = [[n * 0.5, n * 0.25] for n in range(200_000)]",
    },
    "pinned-base": {
        "the base has a name too": "bases = [b'x' * n for n in range(4_000_000, 4_000_009)]\n"
        "heads = [memoryview(base)[:9] for base in bases]",
        "the views use most of it": "tails = [memoryview(b'x' * n)[9:] for n in range(4_000_000, 4_000_009)]",
    },
    "unused-variable": {
        "nothing is made after its last use": "data = b'x' * 40_000_000\nprint(len(data))",
        "it has a second name": "data = b'x' * 40_000_000\nsame = [data]\nmore = b'y' * 40_000_000\nrest()\n"
        "print(len(same), len(more))",
        "it has a finalizer": """
            class Lease:
                def __init__(self):
                    self.data = b'x' * 40_000_000
                def __del__(self):
                    print('released')
            lease = Lease()
            more = b'y' * 40_000_000
        """,
        "it holds a temporary directory": """
            import tempfile
            job = [tempfile.TemporaryDirectory(), b'x' * 40_000_000]
            more = b'y' * 40_000_000
        """,
        "it holds an open file": "job = [open('lock', 'w'), b'x' * 40_000_000]\nmore = b'y' * 40_000_000",
        "a function reads it": "data = b'x' * 40_000_000\nsize = lambda: len(data)\nmore = b'y' * 40_000_000",
    },
    "garbage": {
        "cycles that are in use": "rings = [[b'x' * 1000 + b'%d' % n] for n in range(30_000)]\n"
        "for ring in rings: ring.append(ring)",
        "a structure that is dropped at the end": """
            def main():
                rings = [[b'x' * 1000 + b'%d' % n] for n in range(30_000)]
                for ring in rings:
                    ring.append(ring)
                rest()
            import gc
            gc.disable()
            main()
        """,
    },
    "leak": {
        "a result": """
            squares = []
            for n in range(60_000):
                squares.append(f'{n:0300}')
                n % 1000 or time.sleep(0.01)
            print(max(squares) > '')
        """,
        "imports that take the whole run": """
            import os, sys
            os.makedirs('site-packages')
            sys.path.append('site-packages')
            open('site-packages/registry.py', 'w').write('TABLES = []')
            for n in range(60):
                with open(f'site-packages/plugin_{n}.py', 'w') as file:
                    file.write('import registry; registry.TABLES += [str(n) for n in range(8000)]; sum(range(10**6))')
            for n in range(60):
                __import__(f'plugin_{n}')
            rest = int
        """,
        "the results of threads": """
            from concurrent.futures import ThreadPoolExecutor
            with ThreadPoolExecutor(4) as pool:
                futures = [pool.submit(lambda n: time.sleep(0.002) or b'%d' % n * 4000, n) for n in range(2000)]
            print(sum(len(one.result()) for one in futures))
        """,
        "the results of tasks": """
            import asyncio
            async def fetch(n):
                await asyncio.sleep(n / 2000)
                return b'%d' % n * 4000
            async def main():
                print(sum(map(len, await asyncio.gather(*map(fetch, range(2000))))))
            asyncio.run(main())
        """,
        "a bounded history": """
            import collections
            RECENT = collections.deque(maxlen=5000)
            for n in range(60_000):
                RECENT.append(f'{n:0300}')
                n % 1000 or time.sleep(0.01)
        """,
    },
}


def program(body):
    return f"import time\nrest = lambda: time.sleep(0.15)\n{textwrap.dedent(body)}\nrest()\n"


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in NEAR_MISSES for name in NEAR_MISSES[kind]]
)
def test_a_near_miss_gets_no_finding(project, kind, name):
    document = explain(project, program(NEAR_MISSES[kind][name]))
    assert not of_kind(document, kind)
    assert not [text for text in document["explanation"]["left_out"] if "waste" in text]


def test_the_class_of_those_near_misses_does_get_one(project):
    assert of_kind(explain(project, program(POINTS)), "no-slots")
