"""How much one call allocates: measure(), `aprof bench` and the notebook's magics."""

import itertools
import json
import pickle
import sys

import pytest
from support import need_module, slow

from aprof import OptionError, measure, profiling

pytestmark = pytest.mark.core


def two_at_a_time(size, *, again):
    first, second = bytes(size), bytes(size)
    del first, second
    return bytes(again)


def test_only_the_call_s_own_objects_count():
    found, size = measure(two_at_a_time, 1000, again=1000), sys.getsizeof(bytes(1000))
    assert (found.types["bytes"], found.seconds > 0) == ((3, 3 * size), True)
    assert found.types.keys() <= {"bytes", "tuple"}  # a type's arguments, where it has no vectorcall
    assert 2 * size <= found.peak <= 2 * size + sys.getsizeof((1,))
    nothing = measure(len, ())
    assert (nothing.objects, nothing.bytes, nothing.peak, nothing.types) == (0, 0, 0, {})


def test_a_cache_is_warm_and_what_varies_is_a_range():
    cache, sizes = {}, itertools.cycle([(), (1, 2, 3)])

    def call():
        return cache or cache.update(table=[{n} for n in range(99)]), [{n} for n in next(sizes)]

    sets = pickle.loads(pickle.dumps(measure(call))).types["set"].count
    assert (sets.least, sets.most, str(sets)) == (0, 3, "0 to 3")


def test_there_is_no_time_while_something_else_counts():
    with profiling():
        found = measure(bytes, 100)
    assert (found.types["bytes"].count, found.seconds) == (1, None) and "no time" in repr(found)


def test_a_coroutine_is_refused_and_an_error_passes_through():
    async def wait():
        pass

    with pytest.raises(OptionError, match="only makes a coroutine"):
        measure(wait)
    with pytest.raises(ZeroDivisionError):
        measure(divmod, 1, 0)
    assert measure(len, ()).seconds is not None  # so the profiler is off again


@slow
@pytest.mark.heavy
def test_bench_shows_statements_side_by_side(project):
    words = (
        "bench",
        "-s",
        "import sqlite3; n = 0; db = sqlite3.connect(':memory:')",
        "{len}",
        "n += 0; {len}; {min}",
    )
    size = sys.getsizeof({len})
    shown = " ".join(project.aprof(*words).stdout.split())
    assert f"Per call 1 {size} 2 {2 * size} in all {size} " in shown
    blob = "db.execute('select length(randomblob(500000))').fetchall()"
    (found,) = json.loads(project.aprof(*words[:3], blob, "--format=json", "--calls=3").stdout)
    assert (500_000 < found["peak"]["least"] < 600_000, found["calls"]) == (True, 3)
    project.refuses("bench", "1 / 0", saying="'1 / 0' failed: ZeroDivisionError")
    project.refuses("bench", "-s", "import nonesuch", "pass", saying="the setup failed")


@slow
@pytest.mark.heavy
def test_the_magics_in_a_real_kernel(project):
    need_module("ipykernel")
    cells = [
        "%load_ext instrument",
        "from __future__ import annotations\nimport asyncio\ndef earlier(n): return {n}",
        "%%aprof --stack 2\nfor n in range(77): earlier(n)",
        "sorted({(r.function, r.type, r.kind) for r in _.rows if r.count == 77}), {r.module for r in _.rows}",
        "%%aprof --by type --type set\ndef later(x: Undefined): pass\nawait asyncio.sleep(0)\nkept = [{n} for n in range(55)]",
        "len(kept)",
        "%aprof earlier(1)",
        "def outer(n=1):\n    return get_ipython().run_line_magic('aprof', '{n}').types['set'].count\nouter()",
        "%%aprof --holders\nlarge = bytes(30_000_000)",
    ]
    project.write("cells.json", json.dumps(cells))
    project.write(
        "drive.py",
        """
        import json, jupyter_client.manager
        # The thread that saves each cell's history would now and then allocate during a measured call.
        manager, client = jupyter_client.manager.start_new_kernel(
            kernel_name="python3", extra_arguments=["--HistoryManager.enabled=False"])
        shown = []
        for cell in json.load(open("cells.json")):
            reply = client.execute_interactive(
                cell, timeout=60, output_hook=lambda m: shown.append(m["content"].get("data") or m["content"].get("text")))
            assert reply["content"]["status"] == "ok", reply
        manager.shutdown_kernel(now=True)
        print(json.dumps(list(filter(None, shown))))
        """,
    )
    table, rows, report, kept, call, braces, held = json.loads(
        project.python("drive.py", env={"HOME": str(project.path)}).stdout
    )
    assert "__main__.earlier" in table["text/html"]
    assert rows["text/plain"] == "([('earlier', 'set', 'result')], {'__main__'})"
    assert "Allocated, by type" in report and " 55  set" in report and kept["text/plain"] == "55"
    assert call["text/plain"].startswith(f"Per call: 1 objects, {sys.getsizeof({1})} bytes")
    assert braces["text/plain"] == "1"
    assert "30,000,033" in held and "large" in held
