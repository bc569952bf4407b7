"""A random program, run once through the core's fast paths and once through its general path alone.

    python random_program.py CORE_MODULE SEED STEPS

writes what each run read to fast.json and general.json. The runs are forks of one process, so they start
with the same heap, the same collector counts and equally warm code. Nothing here may depend on an
address, since the paths hand out different ones.
"""

import array
import collections
import ctypes
import gc
import importlib
import json
import os
import random
import re
import sys
import traceback
import types
import weakref

import instrument

core = importlib.import_module(sys.argv[1])

#: Either side of each limit in the core: the smallest block, a size class, what an index entry can hold,
#: pymalloc's largest block, and the largest block that is reused.
EDGES = [0, 1, 15, 16, 17, 31, 32, 33, 47, 48, 64, 496, 497, 510, 511, 512, 513, 2000, 16384, 16385]
WORDS = re.compile(r"(\w+) (\w+)")


class Plain:
    def __init__(self, n):
        self.n = n
        self.items = [n]


class Slotted:
    __slots__ = ("first", "second")

    def __init__(self, n):
        self.first, self.second = n, Slotted


class Cycle:
    def __init__(self):
        self.me = self


class Finalized(Cycle):
    def __del__(self):
        self.last_words = [str(1e3), {}]


class Subclass(list):
    pass


def generator(n):
    yield from range(n)


def caught(n):
    try:
        raise KeyError(n)
    except KeyError as error:
        return error.args


def short_lived(n):
    return [Plain(n), (n, n), str(n)]


MAKERS = [
    lambda n: (n, n),
    lambda n: [n, n, n],
    lambda n: [],
    lambda n: {},
    lambda n: {"a": n, "b": n},
    lambda n: {n},
    lambda n: lambda: n,
    lambda n: f"{n}-{n}",
    lambda n: n * 1.5,
    lambda n: 7**n,
    lambda n: complex(n, n),
    lambda n: "é" * n,
    lambda n: bytes(n * 8),
    lambda n: bytearray(n * 8),
    lambda n: tuple(range(n)),
    lambda n: tuple(generator(n)),
    lambda n: list(generator(n)),
    lambda n: [str(i) for i in range(n)],
    lambda n: dict.fromkeys(range(n)),
    lambda n: set(range(n)),
    lambda n: frozenset(range(n)),
    lambda n: slice(n),
    lambda n: array.array("d", range(n)),
    lambda n: collections.deque(range(n)),
    lambda n: memoryview(bytes(n)),
    lambda n: object(),
    lambda n: Plain(n),
    lambda n: Slotted(n),
    lambda n: Cycle(),
    lambda n: Finalized(),
    lambda n: Subclass(range(n)),
    lambda n: weakref.ref(Plain(n)),
    lambda n: WORDS.match("two words"),
    lambda n: json.dumps({"n": [n]}),  # allocates in frames that are out of scope
    # One instruction and one size, but different types and pre-headers, so that predictions miss.
    lambda n: (object, float, complex, Cycle, Finalized, list, Subclass, dict)[n % 8](),
    lambda n: ((n, Slotted), (Slotted, n), (None, None, Cycle), (n, tuple))[n % 4][::-1],
    generator,
    caught,
]


class Address(ctypes.c_void_p):
    """ctypes would turn a plain pointer into an int, whose size goes by its value."""


fill = ctypes.PYFUNCTYPE(None, Address, ctypes.c_int, ctypes.c_size_t)(("memset", ctypes.CDLL(None)))


class Domain:
    """One of Python's allocators, called as a C extension would."""

    def __init__(self, prefix):
        def bind(name, result, *arguments):
            return ctypes.PYFUNCTYPE(result, *arguments)((prefix + name, ctypes.pythonapi))

        pointer, size = Address, ctypes.c_size_t
        self.malloc = bind("Malloc", pointer, size)
        self.calloc = bind("Calloc", pointer, size, size)
        self.realloc = bind("Realloc", pointer, pointer, size)
        self.free = bind("Free", None, pointer)


DOMAINS = [Domain("PyObject_"), Domain("PyMem_")]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.objects = [None] * 64
        self.blocks = [None] * 32  # even places belong to the first domain
        self.windows = []  # the first row of each; empty while the profiler is off
        self.readouts = []

    def size(self):
        return self.random.choice(EDGES) if self.random.random() < 0.7 else self.random.randrange(600)

    def keep(self, value):
        self.objects[self.random.randrange(len(self.objects))] = value

    def make(self):
        maker, n = self.random.choice(MAKERS), self.random.choice((0, 1, 2, 3, 5, 9, 30, 70))
        for i in range(self.random.randrange(1, 6)):  # repeats are what the caches serve
            maker(n)
            self.keep(maker(n + i % 2))

    def drop(self):
        self.keep(None)

    def resize(self):
        value, n = self.random.choice(self.objects), self.random.randrange(80)
        if isinstance(value, list | bytearray | array.array):
            value.extend(range(n))
            del value[self.random.randrange(100) :]
        elif isinstance(value, dict):
            value.update(dict.fromkeys(range(n))) if n % 4 else value.clear()
        elif isinstance(value, set):
            value.update(range(n))
        elif isinstance(value, Plain):
            vars(value)["more"] = n

    def use_raw_block(self):
        place, size, how = self.random.randrange(len(self.blocks)), self.size(), self.random.randrange(4)
        domain, block = DOMAINS[place % 2], self.blocks[place]
        if how == 0:
            block = domain.realloc(block, size)
        else:
            domain.free(block)
            block = domain.malloc(size) if how == 1 else domain.calloc(1, size) if how == 2 else None
            assert how != 2 or ctypes.string_at(block, size) == bytes(size)
        if block:
            fill(block, 0xFF, size)
        self.blocks[place] = block

    def make_class(self):
        """Classes die, and others take their addresses."""
        made = type(self.random.choice(("One", "Two", "Three")), (), {})
        for _ in range(3):
            self.keep(made())

    def make_code(self):
        """Code objects die, and others take their addresses."""
        code = short_lived.__code__.replace(co_qualname=self.random.choice(("one", "two", "three")))
        function = types.FunctionType(code, globals())
        for n in range(1000, 1003):
            self.keep(function(n))

    def collect(self):
        gc.collect(self.random.randrange(3))
        gc.set_threshold(self.random.choice((3, 50, 700)))

    def change_detail(self):
        callers, is_sampled = self.random.choice([(0, False), (0, False), (2, False), (50, True)])
        core.set_detail((callers, self.random.random() < 0.15, is_sampled))

    def open_window(self):
        if self.windows:
            self.windows.append(core.open_window())
        else:
            assert core.start((0, False, False), 0, True)
            self.windows.append(0)

    def close_window(self):
        if self.windows:
            first_row = self.windows.pop()
            self.readouts.append(core.read_ledger(first_row) if self.windows else core.stop(True))
        if not self.windows:
            for _ in range(20):  # blocks that the next window has never seen
                self.make()
                self.use_raw_block()
            self.open_window()

    def run(self, steps):
        weights = {
            self.make: 400, self.drop: 100, self.resize: 150, self.use_raw_block: 300, self.make_class: 15,
            self.make_code: 15, self.collect: 10, self.change_detail: 3, self.open_window: 3,
            self.close_window: 5,
        }  # fmt: skip
        plan = self.random.choices(list(weights), list(weights.values()), k=steps)
        self.open_window()
        for step in plan:
            step()
        self.readouts.append(core.stop(True))


def described(readout):
    """All that a readout says, except the times of pauses and the numbers that the core gave to rows."""
    heaps = collections.defaultdict(collections.Counter)
    for change in readout.heap:
        heaps[change.row][f"objects at {change.at}"] += change.amount
        heaps[change.row][f"bytes at {change.at}"] += change.live_bytes
    rows = []
    for row in readout.rows:
        fields = {name: getattr(row, name) for name in row.__match_args__ if name != "id"}
        fields["place"] = f"{row.place.function}:{row.place.line}:{row.place.pc}"
        fields["stack"] = [f"{place.function}:{place.pc}" for place in row.stack]
        fields["heap"] = sorted(item for item in heaps[row.id].items() if item[1])
        rows.append(fields)
    return {
        "rows": rows,
        "collections": [pauses.collections for pauses in readout.pauses],
        "unknown_resizes": [readout.unknown_resizes, readout.unknown_resize_bytes],
        "complete": not readout.displaced and not readout.exhausted,
    }


def run_and_exit(path, seed, steps):
    try:
        core._use_fast_paths(path == "fast")
        program = Program(seed)
        gc.collect()
        program.run(steps)
        with open(f"{path}.json", "w") as file:
            file.write(json.dumps([described(readout) for readout in program.readouts]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main():
    # This gives the functions above their probes. The launcher would too, but it starts a thread in each
    # fork, whose allocations would move the collections.
    with instrument.profiling():
        pass
    gc.collect()
    gc.freeze()  # full collections then cost only what the program has made
    for path in ("fast", "general"):
        if not os.fork():
            run_and_exit(path, int(sys.argv[2]), int(sys.argv[3]))
        if os.wait()[1]:
            sys.exit(f"the run through the {path} path failed")


main()
