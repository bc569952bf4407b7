#include "start_stop.h"
#include "hooks/collector.h"
#include "hooks/installation.h"
#include "hooks/probes.h"
#include "native/scheduler.h"
#include "ledger/peak_watch.h"
#include "ledger/predictions.h"
#include "ledger/samples.h"
#include "ledger/series_recorder.h"
#include "ledger/reported_totals.h"
#include "cpython/freelists.h"
#include "cpython/jit_loops.h"
#include "attribution/lifetimes.h"
#include "ledger/row_lookup.h"

static JitState paused_jit;

static int
discard_compiled_traces(void)
{
    PyObject *clear = PySys_GetObject("_clear_internal_caches");
    PyObject *result = clear ? PyObject_CallNoArgs(clear) : Py_NewRef(Py_None);
    Py_XDECREF(result);
    if (result) {
        jit_loops_reset();
    }
    return result ? 0 : -1;
}

static void
resume_jit(void)
{
    jit_resume(interpreter.main, paused_jit);
    if (paused_jit && !python_is_finalizing() && !PyErr_Occurred()) {
        jit_loops_reset();
    }
}

static void
clear_state(void)
{
    series_clear();
    samples_clear();
    reported_totals_clear();
    peak_watches_clear();
    predictions_forget();
    types_clear();
    blocks_clear();
    rows_clear();
    contexts_clear();
    codes_forget();
    tables_release();
}

int
profiler_start(Detail wanted, int64_t timeline_ns, bool heap_at_gc)
{
    if (collector_prepare() < 0) {
        return -1;
    }
    if (ledger.on) {
        return 1;
    }
    if (!interpreter.layout_is_known) {
        return 0;
    }
    /* No Python code may run from here on: it could let in another thread, which would find the profiler
     * half installed. */
    int collector_was_enabled = PyGC_Disable();
    tables_retain();
    rows_begin();
    paused_jit = jit_pause(interpreter.main);
    bool ready = (!paused_jit || discard_compiled_traces() == 0) && types_begin() == 0;
    if (ready) {
        contexts_begin(wanted);
        series_begin(timeline_ns, heap_at_gc);
        freelists_close();
        collector_watch();
        probes_connect();
        ledger = (Ledger){
            .on = true, .pending.prediction = &placeholder.predictions.first, .observer = ledger.observer};
        scheduler_begin(); /* before the hooks, since it asks Python which allocator is in use */
        hooks_install();
    }
    else {
        resume_jit();
        clear_state();
    }
    if (collector_was_enabled) {
        PyGC_Enable();
    }
    return ready ? 1 : -1;
}

void
profiler_stop(void)
{
    ASSERT(ledger.on);
    ledger.on = false;
    fast_path_close();
    hooks_remove();
    scheduler_end();
    probes_disconnect();
    collector_unwatch();
    freelists_reopen();
    clear_state();
    pools_trim();
    resume_jit();
}
