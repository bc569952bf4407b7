"""The program's memory stays as it was. Every size here is the kernel's."""

import contextlib
import ctypes
import os
import time
from pathlib import Path

import pytest
from support import slow

MB = 10**6
READING = """
def kernel_says(name):
    with open("/proc/self/smaps_rollup") as lines:
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))
"""
with_glibc = pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "malloc_trim"), reason="needs glibc's malloc")


def printed_number(project, source):
    project.profile(READING + source)
    return int(project.last.stdout)


def test_a_forked_worker_does_not_copy_its_parents_heap(project):
    source = """
import os
ROWS = [f"{n:0700}" for n in range(100_000)]  # 75 MB from malloc
if not os.fork():
    print(kernel_says("Private_Dirty"), flush=True); os._exit(0)
os.wait()
"""
    assert printed_number(project, source) < 15 * MB


@with_glibc
def test_what_the_program_frees_goes_back_to_the_kernel(project):
    source = """
start = kernel_says("Rss")
pages = [b"x" * (50_000 + n) for n in range(2000)]  # 100 MB from malloc, in blocks of as many sizes
del pages
print(kernel_says("Rss") - start)
"""
    assert printed_number(project, source) < 15 * MB


@with_glibc
def test_a_buffer_that_shrank_in_its_own_mapping_is_not_kept_for_a_small_object(project):
    source = """
import ctypes, socket
ctypes.CDLL(None).mallopt(-3, 128 << 10)  # M_MMAP_THRESHOLD, which a free would otherwise raise
sender, receiver = socket.socketpair()
start, KEPT, MESSAGE = kernel_says("Rss"), [], bytes(100)
for n in range(5000):
    sender.send(MESSAGE)
    receiver.recv(256 << 10)  # as asyncio reads
    KEPT.append(MESSAGE.upper())
print(kernel_says("Rss") - start)
"""
    assert printed_number(project, source) < 5 * MB  # a page each would be 20


def test_small_objects_that_are_freed_in_any_order_leave_no_arena_pinned(project):
    source = """
import random
start = kernel_says("Rss")
rows = [bytes(300 + n % 100) for n in range(250_000)]  # 100 MB in pymalloc's arenas
random.shuffle(rows)
del rows
print(kernel_says("Rss") - start)
"""
    assert printed_number(project, source) < 30 * MB


def test_starting_writes_to_no_object_that_it_does_not_change(project):
    """Frozen or not, the objects stay shared with the parent."""
    source = """
import gc, os, aprof
gc.disable()
FROZEN = [[[n]] for n in range(250_000)]; gc.freeze()  # each of these is about 45 MB
OTHERS = [[[n]] for n in range(250_000)]
if not os.fork():
    before = kernel_says("Private_Dirty")
    aprof.aprof_start(include=["json"]); aprof.aprof_stop()
    print(kernel_says("Private_Dirty") - before, flush=True); os._exit(0)
os.wait()
"""
    project.write("app.py", READING + source)
    assert int(project.python("app.py").stdout) < 20 * MB


def walkers_of(pid):
    """Those that still have memory. One that has ended waits to be reaped."""
    found = []
    with contextlib.suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                is_walker = Path(f"/proc/{child}/comm").read_text() == "aprof-heap\n"
                has_memory = not Path(f"/proc/{child}/statm").read_text().startswith("0")
                found += [child] * has_memory if is_walker else walkers_of(child)
    return found


@slow
def test_a_program_has_one_walker_at_a_time(project):
    source = """
        import os, time
        KEPT = [(n,) for n in range(200_000)]
        is_parent = os.fork() and os.fork()
        while time.process_time() < 0.8: made = [0]
        if is_parent: os.wait(), os.wait()
        """
    project.write("app.py", source)
    process = project.start("-m", "instrument", "--enable", "--leaks", "-o", "out.aprof", "app.py")
    seen = set()
    while process.poll() is None:
        # The list is not read in one instant, so only those in two readings were surely there together.
        together = set(walkers_of(process.pid)) & set(walkers_of(process.pid))
        assert len(together) <= 1
        seen |= together
        time.sleep(0.01)
    assert len(seen) > 3 and len(project.load().heaps) == 3


@slow
@pytest.mark.parametrize("attempt", range(3))
def test_a_pool_worker_keeps_the_holders_that_it_had_while_counting(project, attempt):
    source = f"""
        import multiprocessing, os
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        KEPT = []
        def task(n): KEPT.append(bytes(100_000))
        with multiprocessing.get_context("fork").Pool(1) as pool: pool.map(task, range(40))
        """
    (kept,) = (one for one in project.profile(source, "--holders").holders if one.name == "__main__.KEPT[*]")
    assert (kept.count, kept.origin.function) == (40, "task")
