"""What `--leaks` concludes about real programs whose growth is easy to misjudge."""

import json
import sysconfig
import textwrap

import pytest
from support import count, need_module, need_tool, report_text, slow

#: A verdict takes several walks. They come by CPU time, so each round takes the same on any machine. On a busy
#: one, a short program that did not wait for the walks would end first.
ROUNDS = """
import os, time
from _aprof.runtime._core import has_walker
def rounds(count=400):
    for n in range(count):
        yield n
        until = time.thread_time() + 0.001
        while time.thread_time() < until: sum(len(str(i)) for i in range(400))
        while n % 10 == 0 and has_walker(os.getpid()): time.sleep(0.005)
"""


def judged(project, source, **settings):
    """Returns the verdict, and the container of each finding."""
    project.write("pace.py", ROUNDS)
    source = "import gc, mmap, os, threading, time\nfrom pace import rounds\n" + textwrap.dedent(source)
    project.profile(source, "--leaks", **settings)
    leaks = json.loads(project.report("--leaks", "--format", "json"))["leaks"]
    return leaks["verdict"], [finding["container"] for finding in leaks["findings"]]


def words(project):
    return report_text(project.load(), section="leaks")


pytestmark = slow


def test_a_leak_under_an_import(project):
    project.write("job.py", "from pace import rounds\nKEPT = []\nfor _ in rounds(): KEPT.append(bytes(2000))")
    assert judged(project, "import job") == ("leak", ["job.KEPT"])


def test_cycles_that_were_frozen(project):
    source = "for _ in rounds():\n    cycle = [bytes(5000)]; cycle.append(cycle); gc.freeze()"
    assert judged(project, source) == ("leak", ["<frozen garbage> list"])


HIDDEN_CYCLE = "held = [bytes(5000)]; held.append(holders.Box(held))"


def test_a_cycle_through_a_type_that_the_collector_cannot_traverse(project, extensions):
    source = f"import holders\nfor _ in rounds(): {HIDDEN_CYCLE}"
    verdict, containers = judged(project, source, env=extensions)
    assert (verdict, len(containers)) == ("leak", 1)
    assert "a cycle through holders.Box, which the collector cannot traverse" in words(project)


def test_no_leaks_fails_on_such_a_cycle(project, extensions):
    source = f"import holders, pytest\n@pytest.mark.no_leaks\ndef test_it(): {HIDDEN_CYCLE}"
    project.write("test_it.py", source)
    assert "holders.Box" in project.python("-m", "pytest", env=extensions, status=1).stdout


def test_a_holder_that_gains_at_every_walk_is_named_however_small_with_its_rate_a_day(project):
    source = "SEEN = set()\nfor n in rounds(800):\n    if n % 8 == 0: SEEN.add(n + 0.5)"
    assert judged(project, source) == ("leak", ["__main__.SEEN"])
    assert "a day" in words(project)


@pytest.mark.long
def test_threads_that_do_not_end_are_one_finding(project):
    source = """
        never = threading.Event()
        for _ in rounds(): threading.Thread(target=never.wait, daemon=True).start()
        """
    assert judged(project, source) == ("leak", ["threading._active"])


def test_a_librarys_own_memory_is_not_blamed_on_the_sleep_that_follows_its_call(project):
    source = """
        #include <Python.h>
        #include <sys/mman.h>
        static PyObject *take(PyObject *module, PyObject *unused) {
            Py_BEGIN_ALLOW_THREADS
            mmap(0, 1 << 17, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
            Py_END_ALLOW_THREADS
            Py_RETURN_NONE;
        }
        static PyMethodDef methods[] = {{"take", take, METH_NOARGS}, {0}};
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pool", NULL, -1, methods};
        PyMODINIT_FUNC PyInit_pool(void) { return PyModule_Create(&definition); }
        """
    project.write("pool.c", source)
    project.command(
        need_tool("cc"), "-shared", "-fPIC", "-I" + sysconfig.get_path("include"), "-o", "pool.so", "pool.c"
    )
    profile = project.profile(
        "import pool, time\nfor _ in range(400):\n    pool.take()\n    time.sleep(0.003)"
    )
    assert count(profile, field="live_bytes", estimated=True, line=3) > 0.8 * 400 * 2**17


FILLING = {
    "an array": "import numpy\nout = numpy.zeros((400, 20_000))\nfor n in rounds(): out[n] = 1",
    "a mapped file": """
        with open("data", "w+b") as file:
            file.truncate(400 * 150_000)
            data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        for n in rounds(): data.find(b"x", n * 150_000, (n + 1) * 150_000)
        """,
}


@pytest.mark.parametrize("source", FILLING.values(), ids=FILLING)
def test_pages_that_come_into_memory_as_they_are_reached_are_no_leak(project, source):
    need_module("numpy")
    assert judged(project, source) == ("no leak", [])
    assert "is not ruled out" in words(project)


def test_what_a_job_builds_and_drops_is_a_result(project):
    source = "def job():\n    return len([bytes(20_000) for _ in rounds()])\njob()"
    assert judged(project, source)[0] == "no leak"
    assert "a result that the job built and then dropped" in words(project)


def test_workers_that_read_a_finished_list_are_copying_and_it_is_no_leak(project):
    source = """
        ITEMS = [[str(n)] for n in range(200_000)]
        for _ in range(2):
            if os.fork() == 0:
                for n in rounds(): sum(len(item[0]) for item in ITEMS[n * 500 : (n + 1) * 500])
                break
        else:
            os.wait(), os.wait()
        """
    assert judged(project, source) in [("unknown", []), ("too short", [])]  # three processes walk in turn
    assert "each of __main__.ITEMS. Reading does it" in words(project)


def test_a_walk_and_its_footprint_are_of_one_moment_while_another_thread_writes(project):
    source = """
        import ctypes, mmap, sys, threading
        from _aprof.runtime.counting.walking import BRIEF, FIRST_PROCESS, Room, RunningWalk
        BLOCK, size = bytes(64 << 20), 32 << 20
        start = ctypes.c_void_p((id(BLOCK) | (mmap.PAGESIZE - 1)) + 1)
        def fill_and_empty():  # calls through pythonapi keep the GIL
            while is_wanted.wait():
                ctypes.pythonapi.memset(start, 1, size)
                ctypes.pythonapi.madvise(start, size, mmap.MADV_DONTNEED)
        is_wanted = threading.Event()
        sys.setswitchinterval(1e-5)
        threading.Thread(target=fill_and_empty, daemon=True).start()
        for _ in range(12):
            is_wanted.set()
            while not (begun := RunningWalk.begin(FIRST_PROCESS, BRIEF, Room(0, 1 << 32))): pass
            is_wanted.clear()
            walk = begun.wait()
            print(walk.footprint + sum(holder.untouched for holder in walk.holders))
        """
    sums = list(map(int, project.python("-c", textwrap.dedent(source)).stdout.split()))
    assert max(sums) - min(sums) < 16 << 20  # each page of the block is in just one of the two figures


def test_a_walk_that_follows_pointers_into_an_unwritten_array_leaves_it_unwritten(project):
    need_module("numpy")  # which asks for huge pages
    source = """
        import ctypes, numpy
        ARRAY = numpy.zeros(64 << 20, "u1")
        INSIDE = [ctypes.c_void_p(ARRAY.ctypes.data + at) for at in range(0, ARRAY.size, 1 << 20)]
        VIEWS = [ARRAY[at + 48 :] for at in range(0, ARRAY.size, 1 << 20)]
        """
    (heap,) = project.profile(textwrap.dedent(source), "--holders").heaps
    assert sum(holder.untouched for holder in heap.walks[-1].holders) > 63 << 20


@slow
def test_a_program_that_mostly_waits_gets_its_verdict_with_counting_off(project):
    source = "import time\nKEPT = []\nfor _ in range(400):\n    KEPT.append(b'x' * 100_000)\n    time.sleep(0.01)\n"
    project.write("app.py", source)
    report = project.aprof("--leaks", "app.py").stderr
    assert "held by __main__.KEPT[*]" in report and "Too short" not in report
