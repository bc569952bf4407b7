"""When the core's own memory runs out, counting stops with a note and the program goes on."""

import pytest
from support import need_tool

pytestmark = [pytest.mark.core, pytest.mark.heavy]  # the sanitizers have a malloc of their own

#: Refuses every request that comes from the core, after the first `allowed`.
SHIM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
long allowed = -1, refused;
char *core_start, *core_end;
static int refuses(char *caller) {
    if (allowed < 0 || caller < core_start || caller >= core_end) return 0;
    return allowed ? (allowed--, 0) : ++refused;
}
#define REFUSES refuses(__builtin_return_address(0))
void *malloc(size_t size) { return REFUSES ? 0 : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return REFUSES ? 0 : __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return REFUSES ? 0 : __libc_realloc(old, size); }
void *mmap64(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    return REFUSES ? MAP_FAILED : (void *)syscall(SYS_mmap, at, size, protection, flags, file, offset);
}
/* Python's allocators end in a jump to libc's, which would make its requests look like the core's. */
struct { void *state, *(*get)(), *(*zeroed)(), *(*resize)(), *release; } raw, through;
static void *get(void *state, size_t size) { return raw.get(state, size); }
static void *zeroed(void *state, size_t count, size_t size) { return raw.zeroed(state, count, size); }
static void *resize(void *state, void *old, size_t size) { return raw.resize(state, old, size); }
void PyMem_GetAllocator(int, void *), PyMem_SetAllocator(int, void *);
void spare_python(void) {
    PyMem_GetAllocator(0, &raw);
    through = raw, through.get = get, through.zeroed = zeroed, through.resize = resize;
    PyMem_SetAllocator(0, &through);
}
"""


def test_every_request_of_the_core_can_fail(project, check):
    project.command(
        need_tool("cc"),
        "-std=gnu11",
        "-O0",
        "-shared",
        "-fPIC",
        "-o",
        "shim.so",
        project.write("shim.c", SHIM),
    )
    check(
        """
        import ctypes, threading, time
        ctypes.PyDLL(None).spare_python()
        def variable(name): return ctypes.c_long.in_dll(ctypes.CDLL(None), name)
        spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if "/runtime/_core." in line]
        variable("core_start").value, variable("core_end").value = int(spans[0][0], 16), int(spans[-1][1], 16)
        allowed, refused = variable("allowed"), variable("refused")
        def leaf(n): return [{n}, bytearray(600), "é" * n, [m for m in range(40)], type("Ü", (), {})()]
        def work(): return [len(leaf(n)) for n in range(3)], gc.collect(0)
        def wait():
            while allowed.value: time.sleep(0.001)
            time.sleep(0.01)
        measures = {
            "rows": (lambda: profiling(stack_depth=3, threads=True, timeline=1, heap_at_gc=True), work, 10**6),
            "calls": (instrument.tracing, work, 10**6),
            "samples": (lambda: instrument.sampling(interval=1), wait, 4),
        }
        for name, (measure, action, most) in measures.items():
            with measure(): work()
            for limit in range(most):
                refused.value, allowed.value = 0, limit
                with measure() as run:
                    result = action()
                    was_refused, allowed.value = refused.value, 0 if refused.value else -1
                allowed.value = -1
                assert action is wait or result[0] == [5, 5, 5]
                assert any(note.code == "out-of-memory" for note in run.profile.notes) == bool(was_refused), (name, limit)
                if not was_refused: break
            assert limit >= min(most - 1, 50), (name, limit)
        with profiling() as run: work()
        assert count("set", run.profile) == 3
        """,
        env={"LD_PRELOAD": "./shim.so"},
    )
