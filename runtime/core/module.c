/* The extension module: the functions that _core.pyi describes. */
#include "eviction.h"
#include "forks.h"
#include "gil_turns.h"
#include "guards.h"
#include "loaded_code.h"
#include "shutdown.h"
#include "start_stop.h"
#include "wrappers.h"
#include "platform/attach_stub.h"
#include "platform/clock.h"
#include "platform/file_lock.h"
#include "heap/walker.h"
#include "waste/inspection.h"
#include "time/sampler.h"
#include "time/tracer.h"
#include "readout/changes.h"
#include "readout/exporter.h"
#include "readout/ledger_readout.h"
#include "hooks/cffi.h"
#include "hooks/collector.h"
#include "hooks/greenlets.h"
#include "hooks/installation.h"
#include "hooks/numpy.h"
#include "native/slots.h"
#include "native/lock.h"
#include "native/resident.h"
#include "native/scheduler.h"
#include "ledger/journal.h"
#include "ledger/peak_watch.h"
#include "ledger/predictions.h"
#include "ledger/statistics.h"
#include "attribution/threads.h"
#include "cpython/lookups.h"
#include "cpython/layout.h"
#include "attribution/lifetimes.h"

/* A converter for PyArg_ParseTuple(). */
static int
to_detail(PyObject *tuple, void *result)
{
    unsigned callers;
    int threads, is_sampled;
    bool is_valid = PyArg_Parse(tuple, "(Ipp)", &callers, &threads, &is_sampled);
    *(Detail *)result = is_valid ? (Detail){callers, threads, .wants_samples = is_sampled} : (Detail){0};
    return is_valid;
}

static PyObject *
start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Detail wanted;
    int heap_at_gc;
    long long timeline_ns;
    if (!PyArg_ParseTuple(arguments, "O&Lp", to_detail, &wanted, &timeline_ns, &heap_at_gc)) {
        return NULL;
    }
    int status = profiler_start(wanted, timeline_ns, heap_at_gc);
    return status < 0 ? NULL : PyBool_FromLong(status);
}

static PyObject *
stop(PyObject *Py_UNUSED(module), PyObject *wants_readout)
{
    if (!ledger.on) {
        Py_RETURN_NONE;
    }
    /* The export takes memory, which must not make a peak for the program's other processes. */
    if (wants_readout == Py_True && !memory_exhausted && hooks_verify_and_commit()) {
        flush_for_readout();
    }
    scheduler_leave_family();
    PyObject *readout = wants_readout == Py_True ? export_ledger(0) : Py_NewRef(Py_None);
    profiler_stop();
    return readout;
}

static PyObject *
read_ledger(PyObject *Py_UNUSED(module), PyObject *first_row)
{
    uint64_t mark = PyLong_AsUnsignedLongLong(first_row);
    return PyErr_Occurred() ? NULL : ledger.on ? export_ledger(first_row_since(mark)) : Py_NewRef(Py_None);
}

static PyObject *
open_window(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    if (!ledger.on) {
        return PyLong_FromLong(0);
    }
    hooks_verify_and_commit();
    flush_for_new_window();
    predictions_forget();
    return PyLong_FromUnsignedLongLong(rows_open_window());
}

static PyObject *
take_changes(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int of_tests, of_others;
    if (!PyArg_ParseTuple(arguments, "pp", &of_tests, &of_others)) {
        return NULL;
    }
    ChangeFilter wanted = of_others ? ALL_CHANGES : of_tests ? CHANGES_OF_TESTS : NO_CHANGES;
    return ledger.on ? export_changes(wanted) : Py_NewRef(Py_None);
}

static PyObject *
watch_peak(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned long long mark;
    int imports, native, of_tests;
    if (!PyArg_ParseTuple(arguments, "Kppp", &mark, &imports, &native, &of_tests)) {
        return NULL;
    }
    if (ledger.on) {
        bring_rows_up_to_date();
    }
    PeakWatch settings = {
        .mark = mark, .has_imports = imports, .has_native = native, .is_of_tests = of_tests};
    return PyLong_FromLong(ledger.on ? peak_watch_open(settings) : -1);
}

static PyObject *
end_peak_watch(PyObject *Py_UNUSED(module), PyObject *argument)
{
    long number = PyLong_AsLong(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    if (ledger.on) {
        bring_rows_up_to_date();
    }
    return PyLong_FromLongLong(peak_watch_close(number));
}

static PyObject *
ran_out_of_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(memory_exhausted);
}

static PyObject *
count_native(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    if (ledger.on) {
        hooks_install_native();
    }
    Py_RETURN_NONE;
}

static PyObject *
allow_watcher(PyObject *Py_UNUSED(module), PyObject *is_allowed)
{
    scheduler_allow_watcher(is_allowed == Py_True);
    Py_RETURN_NONE;
}

static PyObject *
spare_thread(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    scheduler_defer_watcher();
    Py_RETURN_NONE;
}

#define EXPORT_SIZE(name, doc) .name = PyLong_FromLongLong(size.name),

static SizeReading
size_now(bool is_thorough)
{
    native_lock();
    SizeReading size = resident_read(is_thorough);
    native_unlock();
    return size;
}

static PyObject *
export_size(SizeReading size)
{
    return NEW_STRUCT(Size, SIZE_FIELDS(EXPORT_SIZE));
}

static PyObject *
read_size(PyObject *Py_UNUSED(module), PyObject *is_thorough)
{
    return export_size(size_now(is_thorough == Py_True));
}

static PyObject *
claim_growth(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    native_lock();
    resident_claim_growth(ledger.on && !memory_exhausted);
    native_unlock();
    Py_RETURN_NONE;
}

static PyObject *
claim_threads_pages(PyObject *Py_UNUSED(module), PyObject *argument)
{
    long long more;
    if (!PyArg_Parse(argument, "L", &more)) {
        return NULL;
    }
    native_lock();
    resident_claim_threads_pages(more);
    native_unlock();
    Py_RETURN_NONE;
}

static int
call_and_release(void *callable)
{
    PyObject *result = PyObject_CallNoArgs(callable);
    Py_DECREF((PyObject *)callable);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *
call_soon(PyObject *Py_UNUSED(module), PyObject *callable)
{
    if (Py_AddPendingCall(call_and_release, Py_NewRef(callable)) < 0) {
        return call_and_release(callable) < 0 ? NULL : Py_NewRef(Py_None);
    }
    Py_RETURN_NONE;
}

static PyObject *
get_turns_every(PyObject *Py_UNUSED(module), PyObject *argument)
{
    double seconds;
    if (!PyArg_Parse(argument, "d", &seconds)) {
        return NULL;
    }
    if (interpreter.layout_is_known) {
        gil_turns_every(seconds * 1e9);
    }
    Py_RETURN_NONE;
}

static PyObject *
read_attach_stub(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    Py_ssize_t size = (uintptr_t)attach_stub_end - (uintptr_t)attach_stub;
    return Py_BuildValue("Ns", PyBytes_FromStringAndSize(attach_stub, size), attach_request_fields);
}

static PyObject *
read_record(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    if (!ledger.on) {
        Py_RETURN_NONE;
    }
    if (!memory_exhausted && hooks_verify_and_commit()) {
        flush_for_readout();
    }
    MemoryRecord record = memory_record_copy();
    return PyBytes_FromStringAndSize((char *)&record, sizeof record);
}

static PyObject *
join_family(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *path;
    if (!PyArg_Parse(argument, "y", &path)) {
        return NULL;
    }
    return scheduler_join_family(path) ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *
leave_family(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    scheduler_leave_family();
    Py_RETURN_NONE;
}

static PyObject *
set_detail(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Detail wanted;
    if (!to_detail(argument, &wanted)) {
        return NULL;
    }
    if (wanted.callers != detail.callers || wanted.threads != detail.threads ||
        wanted.wants_samples != detail.wants_samples) {
        contexts_begin(wanted);
    }
    Py_RETURN_NONE;
}

static PyObject *
set_scope(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *rules;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &rules) || scope_set_rules(rules) < 0) {
        return NULL;
    }
    codes_forget();
    Py_RETURN_NONE;
}

static PyObject *
set_servers(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *table;
    if (!PyArg_ParseTuple(arguments, "O!", &PyDict_Type, &table)) {
        return NULL;
    }
    requests_set_servers(table);
    Py_RETURN_NONE;
}

static PyObject *
in_scope(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name, *path;
    if (!PyArg_ParseTuple(arguments, "yy", &name, &path)) {
        return NULL;
    }
    return PyBool_FromLong(scope_verdict(name, path) == INSIDE);
}

static PyObject *
note_opt_in(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    if (!some_function_opted_in) {
        some_function_opted_in = true;
        codes_forget();
    }
    Py_RETURN_NONE;
}

static bool
require_known_layout(void)
{
    if (!interpreter.layout_is_known) {
        PyErr_SetString(PyExc_RuntimeError, "this Python's internals differ from those of " PY_VERSION);
    }
    return interpreter.layout_is_known;
}

static PyObject *
untrack(PyObject *Py_UNUSED(module), PyObject *tuple)
{
    return PyTuple_Check(tuple) ? untracked(Py_NewRef(tuple)) : Py_NewRef(tuple);
}

static PyObject *
find_functions(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return require_known_layout() ? functions_in_scope() : NULL;
}

static PyObject *
find_uses_of_code(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *functions;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &functions) || !require_known_layout()) {
        return NULL;
    }
    return uses_of_code(functions);
}

static PyObject *
replace_code(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyFunctionObject *function;
    PyCodeObject *code;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyFunction_Type, &function, &PyCode_Type, &code) ||
        !require_known_layout() || function_replace_code(function, code) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *
use_labels(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *variable, *texts;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyContextVar_Type, &variable, &PyList_Type, &texts)) {
        return NULL;
    }
    Py_XSETREF(label_texts, Py_NewRef(texts));
    Py_XSETREF(label_variable, Py_NewRef(variable));
    Py_RETURN_NONE;
}

static PyObject *
is_on(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(ledger.on || sampler_is_running());
}

static PyObject *
count_entry(PyObject *Py_UNUSED(module), PyObject *name)
{
    const char *utf8 = PyUnicode_AsUTF8(name);
    if (utf8 && ledger.on) {
        statistic_add(label_of_running_thread(attached_thread()), utf8, 1);
    }
    return utf8 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *
configure(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyTypeObject *place_type;
    PyObject *opcode_names;
    const uint8_t *compiled_opcodes, *cache_units;
    Py_ssize_t sizes[2];
    if (!PyArg_ParseTuple(arguments, "O!O!y#y#", &PyType_Type, &place_type, &PyTuple_Type, &opcode_names,
                          &compiled_opcodes, &sizes[0], &cache_units, &sizes[1])) {
        return NULL;
    }
    if (sizes[0] != OPCODES || sizes[1] != OPCODES) {
        return PyErr_Format(PyExc_ValueError, "a table of opcodes has %d bytes", OPCODES);
    }
    bytecode_configure(compiled_opcodes, cache_units);
    return export_configure(place_type, opcode_names) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
unprofiled(PyObject *Py_UNUSED(module), PyObject *callable)
{
    return wrapper_new(callable, AS_OWN_WORK);
}

static PyObject *
profiled(PyObject *Py_UNUSED(module), PyObject *callable)
{
    return wrapper_new(callable, AS_PROGRAM);
}

static PyObject *
importing(PyObject *Py_UNUSED(module), PyObject *callable)
{
    return wrapper_new(callable, AS_IMPORT);
}

#define DEFINE_GUARD(name, role)                                           \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *callable) \
    {                                                                      \
        return guard_new(callable, role);                                  \
    }
DEFINE_GUARD(uninterrupted, UNINTERRUPTED)
DEFINE_GUARD(interruptible, INTERRUPTIBLE)
DEFINE_GUARD(entering, ENTERING)
DEFINE_GUARD(exiting, EXITING)

static PyObject *
call_around(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    PyObject *before = PyTuple_GetItem(arguments, 0),
             *function = before ? PyTuple_GetItem(arguments, 1) : NULL;
    PyObject *given = function ? PyTuple_GetSlice(arguments, 2, PY_SSIZE_T_MAX) : NULL;
    PyObject *result = given ? call_between(before, function, given, keywords) : NULL;
    Py_XDECREF(given);
    return result;
}

static PyObject *
watch_forks(PyObject *Py_UNUSED(module), PyObject *callback)
{
    return forks_watch(callback) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
announce_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    forks_announce();
    Py_RETURN_NONE;
}

static PyObject *
note_own_thread(PyObject *Py_UNUSED(module), PyObject *is_caller)
{
    if (interpreter.layout_is_known) {
        forks_note_own_thread(is_caller == Py_True);
    }
    if (is_caller == Py_True) {
        guards_note_own_thread();
    }
    Py_RETURN_NONE;
}

static PyObject *
was_just_forked(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(forks_check_and_clear());
}

static PyObject *
open_journal(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *rows_path, *log_path, *samples_path;
    if (!PyArg_ParseTuple(arguments, "yyy", &rows_path, &log_path, &samples_path)) {
        return NULL;
    }
    journal_leave_files();
    if (ledger.on && !memory_exhausted && !journal_open(rows_path, log_path, samples_path)) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

static PyObject *
describe_journal(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    JournalHeader unused, *header = journal ? journal : &unused;
    unsigned long long mark;
    if (!PyArg_ParseTuple(arguments, "Klll", &mark, &header->stack_depth, &header->started_ns,
                          &header->ended_ns)) {
        return NULL;
    }
    journal_note_window(mark);
    if (journal) {
        journal->memory = memory_record_copy();
    }
    Py_RETURN_NONE;
}

static PyObject *
add_own_work(PyObject *Py_UNUSED(module), PyObject *depth)
{
    long change = PyLong_AsLong(depth);
    if (PyErr_Occurred()) {
        return NULL;
    }
    activity_add((Activity){.own_work = change});
    Py_RETURN_NONE;
}

static PyObject *
run_main(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *target, *target_arguments;
    if (!PyArg_ParseTuple(arguments, "OO!", &target, &PyTuple_Type, &target_arguments)) {
        return NULL;
    }
    return require_known_layout() ? run_as_main(target, target_arguments) : NULL;
}

static PyObject *
start_sampler(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    long long interval_ns;
    int cpu_time;
    unsigned long thread;
    if (!PyArg_ParseTuple(arguments, "Lpk", &interval_ns, &cpu_time, &thread) || !require_known_layout() ||
        sampler_start(Py_MAX(interval_ns, 2), cpu_time, thread) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *
pause_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    sampler_pause();
    Py_RETURN_NONE;
}

static PyObject *
resume_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return sampler_resume() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
read_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return sampler_read();
}

static PyObject *
stop_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    sampler_stop();
    Py_RETURN_NONE;
}

static PyObject *
start_tracer(PyObject *Py_UNUSED(module), PyObject *listener)
{
    return tracer_start(listener) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
read_tracer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    return tracer_read();
}

static PyObject *
stop_tracer(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    tracer_stop();
    Py_RETURN_NONE;
}

static PyObject *
start_walker(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int program, asks_malloc, seeks_waste, is_queued;
    unsigned most_paths;
    long long smallest, most_blocks;
    if (!PyArg_ParseTuple(arguments, "iILppLp", &program, &most_paths, &smallest, &asks_malloc, &seeks_waste,
                          &most_blocks, &is_queued) ||
        !require_known_layout()) {
        return NULL;
    }
    WalkRequest request = {.most_paths = most_paths,
                           .smallest = smallest,
                           .asks_malloc = asks_malloc,
                           .is_queued = is_queued,
                           .inspect = seeks_waste ? inspect_objects : NULL,
                           .most_blocks = most_blocks};
    if (collector_is_running(interpreter.main)) {
        Py_RETURN_NONE;
    }
    /* The size is read here, so that no other thread can run Python between the reading and the copy. */
    SizeReading size = size_now(true);
    PyObject *walker = walker_start(program, request);
    return walker && walker != Py_None ? Py_BuildValue("NN", walker, export_size(size)) : walker;
}

static PyObject *
has_walker(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int program, patience_ms = 0;
    if (!PyArg_ParseTuple(arguments, "i|i", &program, &patience_ms)) {
        return NULL;
    }
    int64_t deadline = monotonic_ns() + patience_ms * INT64_C(1000000);
    bool must_wait;
    while ((must_wait = walker_must_wait(program)) && monotonic_ns() < deadline) {
        pause_for(1000000);
    }
    return PyBool_FromLong(must_wait);
}

static PyObject *
lock_for_life(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *path;
    if (!PyArg_Parse(argument, "y", &path)) {
        return NULL;
    }
    void *lock = file_lock_take(path, 0);
    if (lock) {
        file_lock_keep_from_forks(lock);
    }
    return PyBool_FromLong(lock != NULL);
}

static PyObject *
count_work(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    int64_t blocks[2] = {0};
    for (RowId id = 1; ledger.on && id < rows.all.count; id++) {
        blocks[!!ROW(id)->context->key.tags.imports] +=
            ROW(id)->kind == RESIDENT || ROW(id)->kind == STATISTIC ? 0 : ROW(id)->count;
    }
    int64_t paused_ns = 0;
    for (int i = 0; i < GENERATIONS; i++) {
        paused_ns += collector.pauses[i].total_ns;
    }
    return Py_BuildValue("LLL", (long long)blocks[false], (long long)blocks[true], (long long)paused_ns);
}

static PyObject *
use_fast_paths(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    int enabled = PyObject_IsTrue(wanted);
    if (enabled < 0) {
        return NULL;
    }
    if (ledger.on) {
        return PyErr_Format(PyExc_RuntimeError, "the paths can be chosen only while the profiler is off");
    }
    fast_path.disabled = !enabled;
    Py_RETURN_NONE;
}

static PyObject *
refuse_memory_after(PyObject *Py_UNUSED(module), PyObject *argument)
{
    long count = PyLong_AsLong(argument);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(pools_refuse_after(count));
}

#define METHOD(name, flags) {#name, name, flags, NULL}

static PyMethodDef methods[] = {
    METHOD(configure, METH_VARARGS),
    METHOD(start, METH_VARARGS),
    METHOD(stop, METH_O),
    METHOD(read_ledger, METH_O),
    METHOD(open_window, METH_NOARGS),
    METHOD(take_changes, METH_VARARGS),
    METHOD(watch_peak, METH_VARARGS),
    METHOD(end_peak_watch, METH_O),
    METHOD(ran_out_of_memory, METH_NOARGS),
    METHOD(count_native, METH_NOARGS),
    METHOD(allow_watcher, METH_O),
    METHOD(spare_thread, METH_NOARGS),
    METHOD(read_size, METH_O),
    METHOD(claim_growth, METH_NOARGS),
    METHOD(claim_threads_pages, METH_O),
    METHOD(call_soon, METH_O),
    METHOD(get_turns_every, METH_O),
    METHOD(read_attach_stub, METH_NOARGS),
    METHOD(read_record, METH_NOARGS),
    METHOD(join_family, METH_O),
    METHOD(leave_family, METH_NOARGS),
    METHOD(set_detail, METH_O),
    METHOD(set_scope, METH_VARARGS),
    METHOD(set_servers, METH_VARARGS),
    METHOD(in_scope, METH_VARARGS),
    METHOD(note_opt_in, METH_NOARGS),
    METHOD(untrack, METH_O),
    METHOD(find_functions, METH_NOARGS),
    METHOD(find_uses_of_code, METH_VARARGS),
    METHOD(replace_code, METH_VARARGS),
    METHOD(use_labels, METH_VARARGS),
    METHOD(is_on, METH_NOARGS),
    METHOD(count_entry, METH_O),
    METHOD(unprofiled, METH_O),
    METHOD(profiled, METH_O),
    METHOD(importing, METH_O),
    METHOD(uninterrupted, METH_O),
    METHOD(interruptible, METH_O),
    METHOD(entering, METH_O),
    METHOD(exiting, METH_O),
    {"call_around", _PyCFunction_CAST(call_around), METH_VARARGS | METH_KEYWORDS, NULL},
    METHOD(watch_forks, METH_O),
    METHOD(announce_fork, METH_NOARGS),
    METHOD(note_own_thread, METH_O),
    METHOD(was_just_forked, METH_NOARGS),
    METHOD(open_journal, METH_VARARGS),
    METHOD(describe_journal, METH_VARARGS),
    METHOD(add_own_work, METH_O),
    METHOD(run_main, METH_VARARGS),
    METHOD(start_sampler, METH_VARARGS),
    METHOD(pause_sampler, METH_NOARGS),
    METHOD(resume_sampler, METH_NOARGS),
    METHOD(read_sampler, METH_NOARGS),
    METHOD(stop_sampler, METH_NOARGS),
    METHOD(start_tracer, METH_O),
    METHOD(read_tracer, METH_NOARGS),
    METHOD(stop_tracer, METH_NOARGS),
    METHOD(start_walker, METH_VARARGS),
    METHOD(has_walker, METH_VARARGS),
    METHOD(lock_for_life, METH_O),
    METHOD(count_work, METH_NOARGS),
    {"_use_fast_paths", use_fast_paths, METH_O, NULL},
    {"_refuse_memory_after", refuse_memory_after, METH_O, NULL},
    {0},
};

static int
exec_module(PyObject *module)
{
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "aprof profiles the main interpreter only");
        return -1;
    }
    /* Each of these registers fork handlers, and their order matters: see pools_init() and
     * native_lock_init(). */
    if (!pools_init() || !guards_init() || !journal_init() || !native_lock_init() || !resident_init()) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    layout_check();
    sites_init();
    activity_init();
    predictions_init();
    eviction.run = evict_dead_names;
    if (lookups_init() < 0 || threads_init() < 0 || numpy_init() < 0 || cffi_init() < 0 ||
        greenlets_init() < 0 || structs_add_to_module(module) < 0 || packed_prepare() < 0) {
        return -1;
    }
    if (PyModule_AddStringConstant(module, "BUILT_FOR", PY_VERSION) < 0 ||
        PyModule_AddObjectRef(module, "LAYOUT_IS_KNOWN", interpreter.layout_is_known ? Py_True : Py_False) <
            0 ||
        (interpreter.layout_is_known && shutdown_watch() < 0)) {
        return -1;
    }
    if (PyModule_AddObjectRef(module, "CHECKED", IS_CHECKED ? Py_True : Py_False) < 0) {
        return -1;
    }
    slots_init();
    if (PyType_Ready(&GuardType) < 0) {
        return -1;
    }
    return PyModule_AddType(module, &WalkerType) < 0 ? -1 : PyModule_AddType(module, &WrapperType);
}

static PyModuleDef_Slot slots[] = {{Py_mod_exec, exec_module}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, MODULE_NAME, .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC
PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
