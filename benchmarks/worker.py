"""Times workloads on request, under one profiler. overhead.py keeps one of these running per mode.

Each line on stdin names a workload, and is answered with the CPU seconds of one run.
"""

import contextlib
import gc
import os
import sys
import time
from functools import cache, partial

import performance_suite
import workloads


@contextlib.contextmanager
def tracemalloc_running(depth):
    import tracemalloc

    tracemalloc.start(depth)
    yield
    tracemalloc.stop()


def memray_running(**options):
    import memray

    destination = memray.FileDestination(os.devnull, overwrite=True, compress_on_exit=False)
    return memray.Tracker(destination=destination, **options)


def cprofile_running():
    import cProfile

    return cProfile.Profile()


def aprof_running(function, **options):
    import instrument

    return getattr(instrument, function)(**options)


#: By mode: the launcher's options (None for plain Python), and what runs around each workload.
MODES = {
    "plain": (None, contextlib.nullcontext),
    "plain again": (None, contextlib.nullcontext),
    "off": (["--all"], contextlib.nullcontext),
    "on": (["--all"], partial(aprof_running, "profiling")),
    "native": (["--all"], partial(aprof_running, "profiling", native=True)),
    "tracemalloc": (None, partial(tracemalloc_running, 1)),
    "memray": (None, memray_running),
    "memray all": (None, partial(memray_running, trace_python_allocators=True)),
    "default scope": ([], partial(aprof_running, "profiling")),
    "stack 16": (["--all"], partial(aprof_running, "profiling", stack_depth=16)),
    "tracemalloc 16": (None, partial(tracemalloc_running, 16)),
    "sampler": (None, partial(aprof_running, "sampling")),
    "tracer": ([], partial(aprof_running, "tracing")),
    "cProfile": (None, cprofile_running),
}


@cache
def prepared(name):
    run = getattr(workloads, name)() if hasattr(workloads, name) else performance_suite.load(name)
    run()
    return run


def serve(mode):
    for line in sys.stdin:
        run = prepared(line.strip())
        gc.collect()
        with MODES[mode][1]():
            start = time.process_time()
            os.getppid()  # these two calls tell callgrind where a run starts and ends
            run()
            os.getpgrp()
            seconds = time.process_time() - start
        print(seconds, flush=True)
    if mode == "off":  # or the launcher would remark that it was never switched on
        aprof_running("aprof_start")


if __name__ == "__main__":
    serve(sys.argv[1])
