"""What aprof costs beside run time: imports, start-up, memory, saving, builds, pauses, merging and rendering.

python benchmarks/costs.py [SECTION]...
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _aprof.analysis.view import FORMATS, View
from _aprof.reports.output import render
from instrument import Place, Profile, Row

ROUNDS = 15
APROF = ["-m", "instrument", "-o", os.devnull]
# It first imports what the launcher would have loaded, so that both sides time the same modules.
TIMED_IMPORT = "import click, contextvars, dataclasses, json, time, zlib; t = time.process_time(); import sqlglot.optimizer; print(time.process_time() - t)"
PEAK_MEMORY = "print(__import__('resource').getrusage(0).ru_maxrss)"
# Each label gives each of 500 types a row. Rows that share a site cost the core least, so this is the worst case.
MANY_ROWS = """
import collections, instrument, operator, sys
kinds = [type(f"T{n}", (), {"__slots__": [f"a{i}" for i in range(n % 90)]}) for n in range(500)]
for n in range(int(sys.argv[1]) // 500):
    with instrument.label(job=n):
        collections.deque(map(operator.call, kinds), 0)
print(int(open("/proc/self/statm").read().split()[1]) * __import__("os").sysconf("SC_PAGESIZE") // 1024)
"""
PEAK_OF_CHILD = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(resource.getrusage(-1).ru_maxrss)"
PAUSES = """
import gc, instrument, threading, time
longest = 0
def watch():
    global longest
    while True:
        before = time.perf_counter(); time.sleep(0.001); longest = max(longest, time.perf_counter() - before)
threading.Thread(target=watch, daemon=True).start()
def measure(name, step):
    global longest
    time.sleep(0.05); longest = 0; start = time.perf_counter(); step(); took = time.perf_counter() - start
    time.sleep(0.05)
    print(f"{name}: takes {took * 1e3:.0f} ms, and holds up other threads for at most {longest * 1e3:.0f} ms")
"""
MANY_OBJECTS = """
gc.disable(); kept = [[[n]] for n in range(5_000_000)]
measure("start", instrument.aprof_start)
"""
MANY_SITES = """
import sites
measure("start", instrument.aprof_start)
for function in sites.ALL: function(1)
measure("dump", lambda: instrument.aprof_snapshot().to_bytes())
measure("stop", instrument.aprof_stop)
"""


def python(*words, **variables):
    done = subprocess.run(
        [sys.executable, *words], env=os.environ | variables, capture_output=True, text=True, check=True
    )
    return done.stdout


def wall_time(*words, **variables):
    start = time.perf_counter()
    python(*words, **variables)
    return time.perf_counter() - start


def compare(title, ours, plain, rounds=ROUNDS):
    ratio = statistics.median(float(ours()) / float(plain()) for _ in range(rounds))
    print(f"{title}: {ratio:.2f} times plain")


def copy_of_sqlglot(directory):
    package = importlib.util.find_spec("sqlglot").submodule_search_locations[0]
    shutil.copytree(package, f"{directory}/sqlglot", ignore=shutil.ignore_patterns("__pycache__"))
    return directory


def imports():
    path = copy_of_sqlglot("fresh")
    Path("timed.py").write_text(TIMED_IMPORT)
    python(*APROF, "timed.py")
    for title, flags in (("first import of sqlglot", ["-B"]), ("cached import of sqlglot", [])):
        compare(
            title,
            lambda flags=flags: python(*flags, *APROF, "timed.py", PYTHONPATH=path),
            lambda flags=flags: python(*flags, "timed.py", PYTHONPATH=path),
        )
    Path("first_line.py").write_text("import time; print(time.process_time())")
    click = "import click, time; print(time.process_time())"
    compare(
        "launcher, against `import click`",
        lambda: python(*APROF, "first_line.py"),
        lambda: python("-c", click),
        200,
    )


def memory():
    for name, maker in (("floats", "n * 0.5"), ("instances", "Point(n)"), ("pairs", "(n, None)")):
        program = f"class Point:\n  def __init__(self, x): self.x = None\nkept = [{maker} for n in range(10**7)]\n{PEAK_MEMORY}"
        ours, plain = python(*APROF, "--enable", "-c", program), python("-c", program)
        print(f"peak memory, 10 million {name}: {int(ours) / int(plain):.2f} times plain")


def saving():
    for rows in (300_000, 4_000_000):
        command = [
            sys.executable,
            "-m",
            "instrument",
            "--enable",
            "-o",
            os.devnull,  # with a file, counts are kept in a mapping whose idle pages are not resident
            "-c",
            MANY_ROWS,
            str(rows),
        ]
        counting, peak = map(int, python("-c", PEAK_OF_CHILD, *command).split())
        print(
            f"peak memory while saving {rows:,} rows: {peak / counting:.2f} times the {counting // 1024} MB of counting"
        )


def deployment():
    python("-m", "instrument", "build", copy_of_sqlglot("plain"), "-o", "built")
    python("-m", "compileall", "-q", "plain")
    ours, plain = (
        sum(p.stat().st_size for p in Path(tree).rglob(f"*{sys.implementation.cache_tag}.pyc"))
        for tree in ("built", "plain")
    )
    print(f".pyc size: {ours / plain:.2f} times plain")
    work = (
        "import sqlglot.optimizer; [sqlglot.transpile('SELECT a FROM b WHERE c > 1') for _ in range(100)]; "
        + PEAK_MEMORY
    )
    for title, program, variables in [
        ("start-up of a build", TIMED_IMPORT, {}),
        ("memory, off", work, {}),
        ("memory, off with the control channel", work, {"APROF_CONTROL": "1"}),
        ("memory, on", f"import sqlglot.optimizer, instrument; instrument.aprof_start(); {work}", {}),
    ]:
        compare(
            title,
            lambda program=program, variables=variables: python(
                "-c", program, PYTHONPATH="built", **variables
            ),
            lambda program=program: python(
                "-c", TIMED_IMPORT if program == TIMED_IMPORT else work, PYTHONPATH="plain"
            ),
        )
    added = statistics.median(
        wall_time("-c", "", APROF_CONTROL="1") - wall_time("-c", "") for _ in range(ROUNDS)
    )
    print(f"APROF_CONTROL adds {added * 1e3:.0f} ms to a bare start")
    os.mkdir("many")
    Path("many/sites.py").write_text(
        "ALL = []\n" + ("def f(n):\n" + "    x = set()\n" * 10 + "ALL.append(f)\n") * 5000
    )
    python("-m", "instrument", "build", "many", "--in-place")
    print(
        "with 50,000 sites, all of which allocate:\n" + python("-c", PAUSES + MANY_SITES, PYTHONPATH="many"),
        end="",
    )
    print("with 10 million lists:\n" + python("-c", PAUSES + MANY_OBJECTS), end="")


def synthetic(size, host=0):
    places = (
        Place(
            f"f{n // 5}", f"m{n // 100}", f"/host{host}/m{n // 100}.py", n // 5, 0, n, 4, n, 9, 2 * n, "CALL"
        )
        for n in range(size)
    )
    return Profile(tuple(Row(place, "list", count=place.line, bytes=88 * place.line + 1) for place in places))


def files():
    for host in range(1000):
        synthetic(2000, host).save(f"{host}.aprof")
    program = f"import atexit, runpy; atexit.register(lambda: {PEAK_MEMORY}); runpy.run_module('instrument', run_name='__main__')"
    start = time.perf_counter()
    kilobytes = python("-c", program, "merge", *(f"{host}.aprof" for host in range(1000)), "-o", "all.aprof")
    print(
        f"merging 1,000 profiles of 2,000 rows: {time.perf_counter() - start:.1f} s, {int(kilobytes) / 1024:.0f} MB"
    )
    large = synthetic(100_000)
    for name in FORMATS:
        start = time.perf_counter()
        render(large, View(format=name, top=0, by="site"))
        print(f"100,000 rows as {name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sections = {section.__name__: section for section in (imports, memory, saving, deployment, files)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or sections:
            sections[name]()
