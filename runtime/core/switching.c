#include "switching.h"
#include "collector.h"
#include "freelists.h"
#include "guesses.h"
#include "hooks.h"
#include "probes.h"
#include "series.h"

static JitState paused_jit;

/* Interpreter structs are private and can move in a patch release. Nothing is written to them
 * until they have been seen to behave as the headers that this was built with say. */
static bool
layout_is_known(void)
{
    return collector_is_where_expected() && freelists_are_where_expected() &&
           *gate.running == attached_thread();
}

static int
discard_compiled_traces(void)
{
    PyObject *clear = PySys_GetObject("_clear_internal_caches");
    PyObject *result = clear ? PyObject_CallNoArgs(clear) : Py_NewRef(Py_None);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static void
clear_tables(void)
{
    series_clear();
    guesses_forget();
    types_clear();
    blocks_clear();
    rows_clear();
    codes_forget();
    codes_release();
}

int
switch_on(uint32_t callers, bool threads, int64_t timeline_ns, bool heap_at_gc)
{
    if (collector_prepare() < 0) {
        return -1;
    }
    if (ledger.on) {
        return 1;
    }
    if (!layout_is_known()) {
        return 0;
    }
    /* No Python code may run from here on: another thread would find half a profiler. */
    int collector_was_enabled = PyGC_Disable();
    codes_retain();
    rows_begin();
    paused_jit = jit_pause(gate.interp);
    bool ready = (!paused_jit || discard_compiled_traces() == 0) && types_begin() == 0;
    if (ready) {
        contexts_begin(callers, threads);
        series_begin(timeline_ns, heap_at_gc);
        freelists_close();
        collector_watch();
        probes_connect();
        ledger = (Ledger){.on = true, .pending.guess = &blank.guesses.first, .observer = ledger.observer};
        hooks_install();
    }
    else {
        jit_resume(gate.interp, paused_jit);
        clear_tables();
    }
    if (collector_was_enabled) {
        PyGC_Enable();
    }
    return ready ? 1 : -1;
}

void
switch_off(void)
{
    ledger.on = false;
    gate_shut();
    hooks_remove();
    probes_disconnect();
    collector_unwatch();
    freelists_reopen();
    clear_tables();
    jit_resume(gate.interp, paused_jit);
}
