"""The accounting rules, against `dis`, `sys.getsizeof`, tracemalloc and PyRefTracer."""

import ctypes
import dis
import gc
import json
import sys
import sysconfig
import threading

import pytest
from support import ROOT, count, need_module

from instrument import profiling

pytestmark = pytest.mark.core

LOOP = """
class Point:
    def __init__(self, x):
        self.x = x
def loop(a):
    for i in range(100_000):
        first = [i, i]
        second = (i, a)
        third = Point(i)
loop(None)
"""


def test_each_site_has_its_line_and_the_pc_that_dis_shows(project):
    profile = project.profile(LOOP)
    code = next(
        c for c in compile(LOOP.lstrip(), "", "exec").co_consts if getattr(c, "co_name", "") == "loop"
    )
    for kind, line, opcode in [
        ("list", 6, "BUILD_LIST"),
        ("tuple", 7, "BUILD_TUPLE"),
        ("__main__.Point", 8, "CALL"),
    ]:
        (row,) = (
            row for row in profile.rows if (row.type, row.kind, row.function) == (kind, "result", "loop")
        )
        (plain,) = (i for i in dis.get_instructions(code) if (i.positions.lineno, i.opname) == (line, opcode))
        assert (row.count, row.pc, row.opcode) == (100_000, plain.offset, opcode)
        assert (row.line, row.end_line, row.column, row.end_column) == tuple(plain.positions)
    assert count(profile, "list", "bytes", function="loop") == 100_000 * sys.getsizeof([LOOP, LOOP])


def test_nothing_is_counted_while_off(project):
    project.check(LOOP + "import instrument\nassert instrument.aprof_snapshot().rows == ()")


MAKERS = {
    "list": lambda: [v for v in range(200)],  # noqa: C416
    "long display": eval(f"lambda v=1: [{'v, ' * 50}]", globals()),
    "dict": lambda: {v: v for v in range(200)},
    "set": lambda: {v for v in range(200)},  # noqa: C416
    "from iterator": lambda: list(iter(lambda items=iter(range(100)): next(items), None)),  # noqa: B008
    "split": lambda: ("a " * 100).split(),
    "bytearray": lambda: bytearray(5000),
    "formatted": lambda: "{}:{}".format(*"ab"),
    "tuple": lambda: tuple(map(int, range(100))),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_has_the_size_of_the_object_with_its_storage(name):
    with profiling() as run:
        made = MAKERS[name]()
    largest = max(
        (row for row in run.profile.rows if row.kind == "result" and row.live_count), key=lambda r: r.bytes
    )
    assert (largest.type, largest.count) == (type(made).__name__, 1)
    # From 3.15 a bytearray's storage is a bytes object, whose header getsizeof rounds differently.
    assert (
        largest.bytes
        == largest.live_bytes
        == pytest.approx(sys.getsizeof(made), abs=8 * (name == "bytearray"))
    )
    assert all(min(row.count, row.bytes, row.live_count, row.live_bytes) >= 0 for row in run.profile.rows)


def test_growth_is_the_increase_of_a_reallocated_block():
    def fill():
        items = []
        for _ in range(200):
            items.append(None)
        return items

    with profiling() as run:
        items = fill()
    first_storage = 4 * 8  # the first append makes room for four
    assert count(run.profile, "<buffer>", "bytes") == first_storage
    assert count(run.profile, "<growth>", "bytes") == sys.getsizeof(items) - sys.getsizeof([]) - first_storage
    assert run.profile.total_count == count(run.profile, kind="result") + count(run.profile, kind="implicit")


def test_resizing_a_block_from_before_the_start_is_flagged():
    items = [None] * 1000
    with profiling() as run:
        items.append(None)
    assert any("from before the start" in note for note in run.profile.not_measured)


def test_storage_that_looks_like_an_object_is_not_one():
    class Empty:
        __slots__ = ()

    empty = Empty()
    header = ctypes.string_at(id(1.5), sys.getsizeof(1.5))
    originals = [bytearray(header[:size]) for size in (16, 23, 24)] + [
        bytearray(ctypes.string_at(id(empty), 15))
    ]
    with profiling() as run:
        kept = [
            [[0, str], [1, float, 0.5], (Empty,), bytearray(old), old[:], old + b""]
            for old in originals
            for _ in "ab"
        ]
    assert kept
    assert count(run.profile, "str") == count(run.profile, "float") == 0
    assert not any("Empty" in row.type for row in run.profile.rows)


@pytest.mark.parametrize("size", [100, 640])
def test_storage_is_counted_whatever_it_holds(size):
    original = bytearray(b"\xff" * size)
    with profiling() as run:
        kept = [original + b"" for _ in range(10)]
    assert run.profile.total_bytes >= 10 * size
    assert count(run.profile, field="live_bytes") >= len(kept) * size


def test_one_site_with_fifty_types_has_fifty_rows():
    classes = [type(f"Type{n}", (), {}) for n in range(50)]
    with profiling() as run:
        for cls in classes * 20:
            cls()
    rows = [row for row in run.profile.rows if ".Type" in row.type]
    assert (len(rows), {row.count for row in rows}, len({row.pc for row in rows})) == (50, {20}, 1)


def churn():
    for i in range(3000):
        made = [{"i": i}, (i, i), f"{i}!", i * 0.5, {i}]
    return made


def churned(profile):
    return sorted((r.pc, r.type, r.kind, r.count, r.bytes) for r in profile.rows if r.function == "churn")


def test_eight_threads_count_eight_times_one():
    def with_threads(number):
        threads = [threading.Thread(target=churn) for _ in range(number)]
        with profiling() as run:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        return churned(run.profile)

    with_threads(1)
    one = with_threads(1)
    assert len(one) >= 6
    assert with_threads(8) == [(*row[:3], 8 * row[3], 8 * row[4]) for row in one]


@pytest.mark.slow
def test_counts_do_not_depend_on_free_lists_or_the_collector():
    def measured(before, during):
        before()
        with profiling() as run:
            during()
            churn()
        return churned(run.profile)

    measured(churn, int)  # instruments it
    usual = measured(churn, int)
    assert measured(gc.collect, int) == measured(churn, gc.collect) == usual
    try:
        assert measured(gc.disable, gc.collect) == usual
    finally:
        gc.enable()


def test_free_lists_work_again_after_stop():
    def blocks_kept_by_dropping_floats():
        floats = [n + 0.5 for n in range(300)]  # this empties the free list
        before = sys.getallocatedblocks()
        del floats[:50]
        return 50 - (before - sys.getallocatedblocks())

    with profiling():
        churn()
    assert blocks_kept_by_dropping_floats() >= 45


def test_json_is_typed_and_charged_to_its_caller():
    text = json.dumps([{"name": f"name {n}", "id": 1000 + n} for n in range(100)])
    with profiling() as run:
        json.loads(text)
    through_json = {kind: count(run.profile, kind, via="json") for kind in ("dict", "list")}
    assert through_json in ({"dict": 100, "list": 1}, {"dict": 101, "list": 1})  # 3.15 makes a memo of keys
    # One value and two keys each; equal keys are then dropped.
    assert count(run.profile, "str", via="json") == 300
    assert 100 <= count(run.profile, "int", via="json") <= 104  # and a few offsets into the text


LIVE_LINES = """
import json, sys, numpy
text = json.dumps([{"id": 1000 + n, "name": f"name {n}", "tags": [1.5] * 20} for n in range(2000)])
words = "some words to split " * 5000
def work():
    parsed = json.loads(text)
    pieces = words.split()
    growing, table, data = [], {}, bytearray()
    for n in range(1000, 30000):
        growing.append(n)
        table[n] = None
        data.extend(b"0123456789")
    buffer = bytearray(1_000_000)
    zeros = numpy.zeros(10**6)
    doubled = zeros * 2
    squares = [n * n for n in range(20000)]
    return locals()
"""


@pytest.mark.slow
def test_live_bytes_agree_with_tracemalloc_line_by_line(project):
    project.write("plain.py", LIVE_LINES + """
import collections, gc, tracemalloc
gc.collect(); tracemalloc.start(20); kept = work(); lines = collections.Counter()
for trace in tracemalloc.take_snapshot().traces:
    lines[[frame.lineno for frame in trace.traceback if frame.filename == __file__][-1]] += trace.size
print(json.dumps({line: size for line, size in lines.items() if size > 50_000}))
""")  # fmt: skip
    expected = {int(line): size for line, size in json.loads(project.python("plain.py").stdout).items()}
    profile = project.profile(
        LIVE_LINES + "import instrument\ninstrument.aprof_start(); kept = work()", enable=False
    )
    assert len(expected) == 10
    counted = [row for row in profile.rows if row.kind != "resident"]  # a sanitizer's memory is estimated
    assert {line: count(counted, field="live_bytes", line=line) for line in expected} == pytest.approx(
        expected, rel=0.02
    )


def test_numpy_data_is_counted_whichever_thread_switched_on(project):
    source = """
        import threading, instrument
        thread = threading.Thread(target=instrument.aprof_start); thread.start(); thread.join()
        import numpy as np
        zeros = np.zeros(10**7)
        """
    profile = project.profile(source, enable=False)
    assert count(profile, "numpy.ndarray", "bytes", line=4, importing=False) == pytest.approx(80e6, abs=500)


def test_imports_are_marked_and_the_profiler_is_in_no_row(project):
    project.write("heavy.py", "table = [[n] for n in range(100)]")
    source = """
        import heavy, instrument, io
        stream = io.StringIO()
        instrument.aprof_snapshot(); instrument.aprof_show(stream=stream, top_n=3)
        with instrument.profiling() as run, instrument.label(a=1): pass
        """
    profile = project.profile(source, "--all")
    assert (
        count(profile, "list", module="heavy")
        == count(profile, "list", module="heavy", importing=True)
        == 101
    )
    assert [
        row
        for row in profile.rows
        if row.module == "__main__" and row.line > 2 and row.opcode != "STORE_NAME"
    ] == []
    assert not {row.module.partition(".")[0] for row in profile.rows} & {
        "instrument",
        "aprof",
        "_aprof",
        "rich",
        "click",
    }


def compile_library(project, name, source):
    project.write(f"{name}.c", source)
    project.command(
        "cc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", f"{name}.c", "-o", f"{name}.so"
    )


REFERENCE_TRACER = r"""
#include <Python.h>
static PyTypeObject *types[4096]; static long counts[4096];
static int note(PyObject *object, PyRefTracerEvent event, void *data) {
    int i = 0;
    if (event != PyRefTracer_CREATE) return 0;
    while (types[i] && types[i] != Py_TYPE(object)) i++;
    types[i] = Py_TYPE(object); counts[i]++;
    return 0;
}
PyObject *created_by(PyObject *function) {
    memset(types, 0, sizeof types); memset(counts, 0, sizeof counts);
    PyRefTracer_SetTracer(note, NULL);
    Py_XDECREF(PyObject_CallNoArgs(function));
    PyRefTracer_SetTracer(NULL, NULL);
    PyObject *result = PyDict_New();
    for (int i = 0; types[i]; i++) PyDict_SetItem(result, (PyObject *)types[i], PyLong_FromLong(counts[i]));
    return result;
}
"""


@pytest.mark.skipif(sys.version_info < (3, 13), reason="PyRefTracer is new in 3.13")
def test_counts_agree_with_pyreftracer(project):
    compile_library(project, "tracer", REFERENCE_TRACER)
    project.check(
        """
        import ctypes, gc, instrument, workloads
        created_by = ctypes.PyDLL("./tracer.so").created_by
        created_by.argtypes, created_by.restype = [ctypes.py_object], ctypes.py_object
        gc.disable()
        for prepare in workloads.WORKLOADS:
            work = prepare(); work()
            with instrument.profiling() as run:
                theirs = created_by(work)
            ours = {}
            for row in run.profile.rows:
                ours[row.type] = ours.get(row.type, 0) + row.count
            for kind, number in theirs.items():
                name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
                # PyRefTracer reports a resized str, bytes or tuple as created again, and a recycled FutureIter.
                if number > 1000 and kind not in (str, bytes, tuple) and "FutureIter" not in name:
                    assert abs(ours.get(name, 0) - number) <= 50, (prepare, name, number, ours.get(name))
        """,
        env={"PYTHONPATH": str(ROOT / "benchmarks")},
    )


OBJECT_DOMAIN_COUNTER = r"""
#include <Python.h>
static PyMemAllocatorEx under; static long blocks;
static void *count_malloc(void *c, size_t n) { blocks++; return under.malloc(under.ctx, n); }
static void *count_calloc(void *c, size_t m, size_t n) { blocks++; return under.calloc(under.ctx, m, n); }
long object_blocks(PyObject *function) {
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &under);
    PyMemAllocatorEx hook = {under.ctx, count_malloc, count_calloc, under.realloc, under.free};
    blocks = 0;
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &hook);
    Py_XDECREF(PyObject_CallNoArgs(function));
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &under);
    return blocks;
}
"""


@pytest.mark.long
@pytest.mark.heavy
def test_object_blocks_of_the_workloads_get_their_type(project):
    """Every block from the object allocator is typed, or is one of the known kinds of raw storage."""
    need_module("sqlglot")
    compile_library(project, "counter", OBJECT_DOMAIN_COUNTER)
    project.check(
        """
        import ctypes, gc, sys, instrument, workloads
        object_blocks = ctypes.PyDLL("./counter.so").object_blocks
        object_blocks.argtypes, object_blocks.restype = [ctypes.py_object], ctypes.c_long
        gc.disable()
        for prepare in workloads.WORKLOADS:
            work = prepare(); work()
            with instrument.profiling() as run:
                work()  # so that the profiler has met every function, and allocates nothing itself
                with instrument.profiling() as inner:
                    blocks = object_blocks(work)
            rows = inner.profile.rows
            typed, raw = inner.profile.total_count, sum(r.count for r in rows if r.kind == "buffer")
            if sys.version_info >= (3, 13):
                assert 0.99 * blocks <= typed <= blocks + 20, (prepare, typed, blocks)
            else:  # dict tables, regex stacks and the text of str subclasses come from the object allocator too
                tables = sum(r.count for r in rows if r.kind == "result" and r.type in ("dict", "markupsafe.Markup"))
                assert 0.99 * blocks <= typed + raw + tables and typed <= blocks + 20, (prepare, typed, blocks)
        """,
        "--all",
        env={"PYTHONPATH": str(ROOT / "benchmarks")},
    )


@pytest.mark.parametrize("length", [10, 1000, 100_000])
def test_a_string_that_grows_and_is_then_trimmed_leaves_no_row_negative(project, length):
    profile = project.profile(f"def wrap(text): return '<%s>' % text\nkept = wrap('x' * {length})")
    rows = [row for row in profile.rows if row.function == "wrap"]
    assert min(row.bytes for row in rows) > 0
    assert count(rows, "str", "live_bytes") == sys.getsizeof("x" * (length + 2))
