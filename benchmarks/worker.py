"""Times workloads on request, under one profiler. overhead.py keeps one of these running per mode.

Each line on stdin names a workload, and is answered with the CPU seconds of one run.
"""

import contextlib
import gc
import glob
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


def ddtrace_settings(directory):
    """Its allocation profiler alone. It writes to files, and its agent's address is one that does not exist."""
    unwanted = (
        "TRACE INSTRUMENTATION_TELEMETRY REMOTE_CONFIGURATION CRASHTRACKING PROFILING_STACK PROFILING_LOCK"
    )
    return {f"DD_{name}_ENABLED": "0" for name in unwanted.split()} | {
        "DD_TRACE_AGENT_URL": f"unix://{directory}/none",
        "DD_PROFILING_ENABLED": "1",
        "DD_PROFILING_MEMORY_ENABLED": "1",
        "DD_PROFILING_OUTPUT_PPROF": f"{directory}/saved",
    }


@contextlib.contextmanager
def ddtrace_running():
    directory = os.environ["PYTHONPYCACHEPREFIX"]
    os.environ.update(ddtrace_settings(directory))
    from ddtrace.profiling import Profiler

    profiler = Profiler()
    profiler.start()
    yield
    profiler.stop()
    assert glob.glob(f"{directory}/saved.{os.getpid()}.*"), "ddtrace wrote no profile"


def cprofile_running():
    import cProfile

    return cProfile.Profile()


def aprof_running(function, **options):
    import instrument

    return getattr(instrument, function)(**options)


def counting(**options):
    def profiling():
        return aprof_running("profiling", **options)

    return profiling


#: By mode: the launcher's options (None for plain Python), and what runs around each workload.
MODES = {
    "plain": (None, contextlib.nullcontext),
    "plain again": (None, contextlib.nullcontext),
    "off": (["--all"], contextlib.nullcontext),
    "default": ([], counting()),
    "all": (["--all"], counting()),
    "sampled": ([], counting(stack_depth="sampled")),
    "stack 16": ([], counting(stack_depth=16)),
    "timeline": ([], counting(timeline=50)),
    "leaks": ([], counting(heap_at_gc=True)),
    "stack all": ([], counting(stack_depth="all")),
    "ddtrace": (None, ddtrace_running),
    "memray": (None, memray_running),
    "memray all": (None, partial(memray_running, trace_python_allocators=True)),
    "tracemalloc": (None, partial(tracemalloc_running, 1)),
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
