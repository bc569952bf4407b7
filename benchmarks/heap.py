"""What a walk of the heap costs, beside guppy3.

    python benchmarks/heap.py [MILLIONS]

Each measurement has a process of its own. The pause is the longest that another thread of it could not run.
Extra memory is the most by which the process and its walker had grown together, with the walker's page tables.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path


class Node:
    __slots__ = ("next", "previous")


def records(objects):
    """Five objects each: a dict, a list, a str, an int and a float."""
    return [{"id": n + 1000, "price": n * 1.5, "tags": [str(n + 10)]} for n in range(objects // 5)]


def linked_list(objects):
    """Every object has two holders, and the search is as deep as the heap is large."""
    head = last = Node()
    for _ in range(objects):
        last.next = Node()
        last.next.previous, last = last, last.next
    return head


def nested(objects):
    inner = []
    for _ in range(objects):
        inner = [inner]
    return inner


def with_aprof():
    import aprof

    return lambda: aprof.aprof_heap().retained_by("__main__.DATA")


def with_guppy():
    from guppy import hpy

    def ask():
        """A census, one path and one retained size."""
        tool = hpy()
        str(tool.heap())
        data = tool.iso(DATA)
        str(data.sp)
        return data.domisize

    return ask


def cpu_seconds():
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_THREAD, resource.RUSAGE_CHILDREN))
    return own.ru_utime + own.ru_stime + children.ru_utime + children.ru_stime


def measure(tool, shape, objects):
    global DATA
    ask = globals()[f"with_{tool}"]()
    DATA = globals()[shape](objects)
    gaps = [0.0]

    def tick():
        last = time.perf_counter()
        while True:
            time.sleep(0.001)
            now = time.perf_counter()
            gaps[0], last = max(gaps[0], now - last), now

    threading.Thread(target=tick, daemon=True).start()
    print("built", flush=True)
    input()
    gaps[0], before = 0, cpu_seconds()
    retained = ask()
    cpu = cpu_seconds() - before
    time.sleep(0.01)
    print(json.dumps({"pause": gaps[0], "cpu": cpu, "retained": retained}), flush=True)
    os._exit(0)


def anonymous_bytes(pid):
    """A walker's own are those beyond what it was cloned with, and its page tables."""
    fields = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return [1024 * int(fields[name].split()[0]) for name in ("RssAnon", "VmPTE")]


def run(tool, shape, objects):
    command = [sys.executable, __file__, tool, shape, str(objects)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    before, extra = anonymous_bytes(process.pid)[0], 0
    print(file=process.stdin, flush=True)
    while process.poll() is None:
        with contextlib.suppress(OSError, KeyError):
            walkers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            growth = anonymous_bytes(process.pid)[0] - before
            extra = max(extra, growth + sum(sum(anonymous_bytes(pid)) - before for pid in walkers))
        time.sleep(0.005)
    found = json.loads(process.stdout.readline())
    print(
        f"| {tool} | {shape.replace('_', ' ')} | {objects / 1e6:g} M | {found['retained'] / 1e6:,.0f} MB | "
        f"{1000 * found['pause']:,.0f} ms | {found['cpu']:.2f} s | {extra / objects:.0f} B |",
        flush=True,
    )
    return found["cpu"]


def main(objects):
    print("| Tool | Heap | Objects | Retained | Pause | CPU | Extra memory per object |\n" + "|---" * 7 + "|")
    small, large = (run("aprof", "records", size) for size in (objects // 10, objects))
    run("aprof", "linked_list", objects)
    run("aprof", "nested", objects // 10)
    guppy = run("guppy", "records", objects) if find_spec("guppy") else None
    print(f"\nTen times the objects take {large / small:.1f} times the CPU.")
    print(f"guppy3 takes {guppy / large:.1f} times aprof's." if guppy else "guppy3 is not installed.")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        measure(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    main(int(float(sys.argv[1]) * 1e6) if sys.argv[1:] else 10_000_000)
