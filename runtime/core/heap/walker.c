#include "heap/walker.h"
#include "heap/memory_scan.h"
#include "heap/naming.h"
#include "heap/result_pages.h"
#include "heap/summary.h"
#include "readout/exporter.h"
#include "readout/ledger_readout.h"
#include "hooks/collector.h"
#include "hooks/installation.h"
#include "native/lock.h"
#include "native/process_size.h"
#include "native/scheduler.h"
#include "native/watcher.h"
#include "platform/clock.h"
#include "platform/file_lock.h"
#include "platform/page_states.h"
#include "platform/pages.h"
#include "platform/process.h"
#include "platform/process_copy.h"
#include "heap/graph_builder.h"

/* The right to walk. It takes two global locks, keyed by PID: one for the program and one for this
 * process. The second is needed because two clients may regard one process as part of different programs. */
typedef struct {
    void *locks[2];
} WalkLock;

static void
drop_walk_lock(WalkLock *lock)
{
    file_lock_drop(lock->locks[0]);
    file_lock_drop(lock->locks[1]);
}

/* Returns false if a walker holds either lock. Where such locks are unavailable, as in a bare chroot, the
 * walk goes ahead without them. */
static bool
take_walk_lock(WalkLock *lock, int program, int process)
{
    *lock = (WalkLock){0};
    int owners[] = {program, process};
    for (int i = 0; i < 1 + (process != program); i++) {
        if (!(lock->locks[i] = file_lock_take_global(owners[i])) && errno == EAGAIN) {
            drop_walk_lock(lock);
            return false;
        }
    }
    return true;
}

/* ---- In the copy ---- */

/* A walk that makes no progress for this many seconds has hung, as in a tp_traverse that waits for a lock. */
enum { TICKS_UNTIL_STUCK = 10 };

/* Asking malloc comes last, and the walk is good without it. It is given up if the copy sleeps through a
 * short tick, since it is then waiting for a lock, or after this many in any case. */
enum { MALLOC_TICK_MICROSECONDS = 50000, MOST_MALLOC_TICKS = 200, LEAST_WORK_NS = 200000 };

static void
give_up(WalkStatus status)
{
    const char *name = current_type ? current_type->tp_name : "";
    for (size_t i = 0; name[i] && i < sizeof result->culprit - 1; i++) {
        result->culprit[i] = name[i];
    }
    finish_walk(status);
}

/* A mapping can be listed as readable and have pages that are not: a stack's guard, or those past the end of
 * a file. They hold no pointer. */
static void
on_crash(uintptr_t address)
{
    if (result->status == WALK_KILLED && !current_type && mappings.count && mapping_at(address) &&
        process_copy_blank_page(address)) {
        return;
    }
    if (result->status == WALK_DONE) {
        process_copy_exit();
    }
    result->status = WALK_CRASHED; /* set first, in case reading the type's name crashes too */
    give_up(WALK_CRASHED);
}

static void
on_tick_while_asking_malloc(void)
{
    static int64_t last_cpu_ns, ticks;
    int64_t cpu_ns = process_cpu_ns();
    if (cpu_ns - last_cpu_ns < LEAST_WORK_NS || ++ticks > MOST_MALLOC_TICKS) {
        process_copy_exit();
    }
    last_cpu_ns = cpu_ns;
}

static void
on_tick(bool is_orphaned)
{
    if (result->status == WALK_DONE) {
        return on_tick_while_asking_malloc();
    }
    static uint64_t last_progress;
    static int idle_ticks;
    idle_ticks = progress == last_progress ? idle_ticks + 1 : 0;
    last_progress = progress;
    if (is_orphaned || idle_ticks >= TICKS_UNTIL_STUCK) {
        give_up(WALK_STUCK);
    }
}

enum { QUEUE_POLL_NS = 2000000 };

/* Keeps the heap as it was at the copy's start, until the walk before it is over. */
static void
wait_for_turn(const WalkRequest *request)
{
    WalkLock lock;
    for (; request->is_queued && !take_walk_lock(&lock, request->program, request->process); progress++) {
        pause_for(QUEUE_POLL_NS);
    }
}

static void
walk(void *request)
{
    wait_for_turn(request);
    memory_scan_begin(request);
    graph_build(request);
    name_objects(request);
    if (((WalkRequest *)request)->inspect) {
        ((WalkRequest *)request)->inspect();
    }
    RELEASE_ARRAY(graph.dominator, graph.end);
    summarize_objects(request);
    if (((WalkRequest *)request)->asks_malloc) {
        result->status = WALK_DONE;
        process_copy_tick_every(MALLOC_TICK_MICROSECONDS);
        result->malloc_heaps = malloc_heaps_by_trimming();
    }
    finish_walk(WALK_DONE);
}

/* ---- In the program ---- */

typedef struct {
    PyObject_HEAD
    PyObject *readout;
    WalkResult *shared;
    int pid, parent; /* a fork inherits this object, but not the walker or its shared memory */
    bool is_running, is_trimmed;
} Walker;

static RowFacts *
copy_row_facts(void)
{
    RowFacts *facts = pool_alloc(NULL, rows.all.count * sizeof *facts);
    for (RowId id = 1; facts && id < rows.all.count; id++) {
        facts[id] = (RowFacts){ROW(id)->context, exported_under(id), ROW(id)->kind,
                               ROW(id)->context->key.tags.imports};
    }
    return facts;
}

static VECTOR(PageRun) shared_runs;

static void
note_shared_run(uintptr_t start, uintptr_t end)
{
    VECTOR_PUSH(shared_runs, ((PageRun){start, end}));
}

/* A mapping that is this many times as large as all that is resident is a reservation, with little in it. Any
 * allocator may reserve the second size, which takes a few hundredths of a second to search. */
enum { RESERVATION_FACTOR = 64 };
#define ORDINARY_RESERVATION (INT64_C(16) << 30)

static void
find_shared_pages(WalkRequest *request)
{
    native_lock();
    ProcessSize size = process_size_now(true);
    native_unlock();
    if ((request->is_sharing = size.shares_anonymous)) {
        each_run_of_shared_pages(RESERVATION_FACTOR * size.made, note_shared_run);
    }
    request->largest_mapping = Py_MAX(RESERVATION_FACTOR * size.made, ORDINARY_RESERVATION);
    request->shared_runs = shared_runs.items, request->run_count = shared_runs.count;
}

static VECTOR(LibraryData) globals;
static LibraryData own_data;

static void
note_library_data(LibraryData data)
{
    data.library ? (void)VECTOR_PUSH(globals, data) : (void)(own_data = data);
}

/* The native lock keeps other threads from changing the table of malloc's blocks while it is copied. */
static int
start_copy(WalkRequest request)
{
    find_shared_pages(&request);
    each_library_data(note_library_data);
    request.globals = globals.items, request.globals_count = globals.count, request.own_data = own_data;
    destructor_of_classes = place_class() ? place_class()->tp_dealloc : NULL;
    request.own_stacks[0] = (uintptr_t)__builtin_frame_address(0), request.own_stacks[1] = watcher_stack();
    scheduler_before_fork();
    native_lock();
    int pid = process_copy_start(&(ProcessCopy){WALKER_NAME, walk, &request, on_crash, on_tick}),
        error = errno;
    native_unlock();
    VECTOR_CLEAR(shared_runs);
    VECTOR_CLEAR(globals);
    errno = error;
    return pid;
}

static void
note_walker(int change)
{
    native_lock();
    process_size_note_walker(change);
    native_unlock();
}

static PyObject *
new_walker(WalkRequest request)
{
    const char *obstacle = process_copy_obstacle();
    if (obstacle) {
        return PyErr_Format(PyExc_OSError, "%s", obstacle);
    }
    Walker *walker = (Walker *)PyType_GenericAlloc(&WalkerType, 0);
    if (!walker) {
        return NULL;
    }
    walker->parent = process_id();
    bool uses_ledger = ledger.on && !memory_exhausted && hooks_verify_and_commit();
    walker->readout = uses_ledger ? export_live_rows() : Py_NewRef(Py_None);
    if (!walker->readout) {
        Py_DECREF(walker);
        return NULL;
    }
    RowFacts *facts = uses_ledger ? copy_row_facts() : NULL;
    walker->shared = result_map();
    if (walker->shared && (facts || !uses_ledger)) {
        request.rows = facts, request.row_count = rows.all.count, request.walker = (PyObject *)walker;
        result = walker->shared;
        walker->pid = start_copy(request);
        int error = errno;
        pages_keep_from_forks(walker->shared, sizeof(WalkResult));
        note_walker(walker->pid > 0);
        collector.has_been_walked = true;
        errno = error;
    }
    walker->is_running = walker->pid > 0;
    if (!walker->is_running) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_CLEAR(walker);
    }
    own_free(facts);
    return (PyObject *)walker;
}

bool
walker_must_wait(int program)
{
    WalkLock lock;
    if (!take_walk_lock(&lock, program, process_id())) {
        return true;
    }
    drop_walk_lock(&lock);
    return false;
}

PyObject *
walker_start(int program, WalkRequest request)
{
    WalkLock lock = {0};
    request.program = program, request.process = process_id();
    if (!request.is_queued && !take_walk_lock(&lock, program, request.process)) {
        Py_RETURN_NONE;
    }
    PyObject *walker = new_walker(request);
    drop_walk_lock(&lock); /* the copy inherited the locks, and holds them until it ends */
    return walker;
}

static bool
is_running(Walker *walker, bool wait)
{
    walker->is_running &= walker->parent == process_id();
    if (walker->is_running && process_copy_has_ended(walker->pid, wait)) {
        walker->is_running = false;
        note_walker(-1);
        result_trim(walker->shared);
        walker->is_trimmed = true;
        if (walker->shared->status == WALK_DONE && ledger.on && is_counting_native && !memory_exhausted) {
            trace_suspects(walker->shared->suspects);
        }
    }
    return walker->is_running;
}

static PyObject *
walker_is_running(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(is_running((Walker *)self, false));
}

static PyObject *
walker_cancel(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    if (is_running((Walker *)self, false)) {
        process_copy_kill(((Walker *)self)->pid);
    }
    Py_RETURN_NONE;
}

static PyObject *
result_text(const char *utf8)
{
    return PyUnicode_DecodeUTF8(utf8, strlen(utf8), "backslashreplace");
}

/* Returns the one copy of a text that the dict `known` keeps. Thousands of entries have the same type. */
static PyObject *
shared_text(const char *utf8, PyObject *known)
{
    PyObject *text = result_text(utf8);
    PyObject *kept = text ? Py_XNewRef(PyDict_SetDefault(known, text, text)) : NULL;
    Py_XDECREF(text);
    return kept;
}

/* Returns a list of tuples: of texts, or with `paths` of its items. */
static PyObject *
export_links(const WalkResult *shared, const ResultLink *links, uint32_t count, PyObject *paths)
{
    PyObject *list = Py_BuildValue("[()]");
    for (uint32_t i = 1; list && shared->status == WALK_DONE && i < count; i++) {
        PyObject *last = Py_BuildValue("(N)", paths ? Py_NewRef(PyList_GET_ITEM(paths, links[i].last))
                                                    : result_text(shared->texts + links[i].last));
        append_or_clear(&list,
                        last ? PySequence_Concat(PyList_GET_ITEM(list, links[i].earlier), last) : NULL);
        Py_XDECREF(last);
    }
    return list;
}

#define EXPORT_FIGURE(name, doc) .name = PyLong_FromLongLong(entry->name),

static PyObject *
export_entries(const WalkResult *shared)
{
    bool is_done = shared->status == WALK_DONE;
    PyObject *paths = export_links(shared, shared->paths, shared->path_count, NULL);
    PyObject *sets = paths ? export_links(shared, shared->sets, shared->set_count, paths) : NULL;
    PyObject *types = sets ? PyDict_New() : NULL;
    PyObject *list = types ? PyList_New(0) : NULL;
    for (uint32_t i = 0; list && is_done && i < shared->entry_count; i++) {
        const ResultEntry *entry = &shared->entries[i];
        append_or_clear(&list,
                        NEW_STRUCT(HeapEntry, .path = Py_NewRef(PyList_GET_ITEM(paths, entry->path)),
                                   .sole_steps = PyLong_FromLongLong(entry->sole_steps),
                                   .also = Py_NewRef(PyList_GET_ITEM(sets, entry->also)),
                                   .type = shared_text(shared->texts + entry->type, types),
                                   .row = PyLong_FromLongLong(entry->row),
                                   .stack = result_text(shared->texts + entry->stack),
                                   .sample = PyLong_FromLongLong(entry->sample),
                                   .sample_weight = PyLong_FromLongLong(entry->sample_weight),
                                   .count = PyLong_FromLongLong(entry->count),
                                   .bytes = PyLong_FromLongLong(entry->bytes), PAGE_FIGURES(EXPORT_FIGURE)));
    }
    Py_XDECREF(paths);
    Py_XDECREF(sets);
    Py_XDECREF(types);
    return list;
}

#define AS_NAME(constant, name) name,

static PyObject *
walker_read(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    static const char *const statuses[] = {WALK_STATUSES(AS_NAME)};
    Walker *walker = (Walker *)self;
    if (is_running(walker, false) || walker->parent != process_id()) {
        return PyErr_Format(PyExc_RuntimeError, "the walk is not over, or is another process's");
    }
    const WalkResult *shared = walker->shared;
    MallocHeaps heaps = shared->malloc_heaps;
    return NEW_STRUCT(HeapReadout, .status = PyUnicode_FromString(statuses[shared->status]),
                      .culprit = result_text(shared->culprit), .entries = export_entries(shared),
                      .smallest = PyLong_FromLongLong(shared->smallest),
                      .malloc_heaps =
                          Py_BuildValue("LLLL", (long long)heaps.arenas, (long long)heaps.trimmable,
                                        (long long)heaps.scattered, (long long)heaps.at_ends),
                      .clues = PyBytes_FromStringAndSize(shared->clues, shared->clue_size),
                      .ledger = Py_NewRef(walker->readout));
}

_Static_assert(sizeof(ResultEntry) == 88, "readout/packed_walks.py must unpack each field of an entry");

#define VIEW_OF(table, count) \
    PyMemoryView_FromMemory((char *)shared->table, shared->count * sizeof *shared->table, PyBUF_READ)

static PyObject *
walker_tables(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    Walker *walker = (Walker *)self;
    const WalkResult *shared = walker->shared;
    if (is_running(walker, false) || walker->parent != process_id() || shared->status != WALK_DONE) {
        Py_RETURN_NONE;
    }
    MallocHeaps heaps = shared->malloc_heaps;
    return Py_BuildValue("L(LLLL)O(NNNNN)", (long long)shared->smallest, (long long)heaps.arenas,
                         (long long)heaps.trimmable, (long long)heaps.scattered, (long long)heaps.at_ends,
                         walker->readout, VIEW_OF(paths, path_count), VIEW_OF(sets, set_count),
                         VIEW_OF(entries, entry_count), VIEW_OF(texts, text_size), VIEW_OF(clues, clue_size));
}

static PyObject *
walker_unload(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    Walker *walker = (Walker *)self;
    if (walker->parent == process_id()) {
        result_each_part(walker->shared, walker->is_trimmed, pages_unload_shared);
    }
    Py_RETURN_NONE;
}

static void
walker_dealloc(PyObject *self)
{
    Walker *walker = (Walker *)self;
    PyObject_GC_UnTrack(self);
    Py_DECREF(walker_cancel(self, NULL));
    is_running(walker, true);
    if (walker->shared && walker->parent == process_id()) {
        result_each_part(walker->shared, walker->is_trimmed, pages_unmap);
    }
    Py_XDECREF(walker->readout);
    Py_TYPE(self)->tp_free(self);
}

static int
walker_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Walker *)self)->readout);
    return 0;
}

PyTypeObject WalkerType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = MODULE_NAME ".Walker",
    .tp_basicsize = sizeof(Walker),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_dealloc = walker_dealloc,
    .tp_traverse = walker_traverse,
    .tp_free = PyObject_GC_Del,
    .tp_members = (PyMemberDef[]){{"pid", T_INT, offsetof(Walker, pid), READONLY, NULL}, {0}},
    .tp_methods = (PyMethodDef[]){{"is_running", walker_is_running, METH_NOARGS, NULL},
                                  {"cancel", walker_cancel, METH_NOARGS, NULL},
                                  {"read", walker_read, METH_NOARGS, NULL},
                                  {"tables", walker_tables, METH_NOARGS, NULL},
                                  {"unload", walker_unload, METH_NOARGS, NULL},
                                  {0}},
};
