#include "heap/walker.h"
#include "heap/naming.h"
#include "heap/tally.h"
#include "readout/exporter.h"
#include "readout/ledger_readout.h"
#include "sources/hooks.h"
#include "base/mapped_lock.h"
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

/* ---- In the copy ---- */

enum { CHECK_SECONDS = 1, CHECKS_UNTIL_STUCK = 10, UNSHARE_AND_CLOSE = 2 };

static pid_t program_pid;

static void
give_up(WalkStatus status)
{
    const char *name = current_type ? current_type->tp_name : "";
    for (size_t i = 0; name[i] && i < sizeof result->culprit - 1; i++) {
        result->culprit[i] = name[i];
    }
    finish_walk(status);
}

static void
on_crash(int Py_UNUSED(signal))
{
    result->status = WALK_CRASHED; /* in case the type's name cannot be read either */
    give_up(WALK_CRASHED);
}

/* The signal of a parent's death also comes when only the thread that cloned ends, as it does at a fork. */
static void
on_timer_or_parents_death(int Py_UNUSED(signal))
{
    static uint64_t last_progress;
    static int checks_in_vain;
    checks_in_vain = progress == last_progress ? checks_in_vain + 1 : 0;
    last_progress = progress;
    if (getppid() != program_pid || checks_in_vain >= CHECKS_UNTIL_STUCK) {
        give_up(WALK_STUCK);
    }
}

/* The copy begins with all signals blocked, and sharing the program's table of descriptors. So it never has a
 * reference of its own to a pipe, a socket or a lock, which would keep that open. */
static void
leave_program(void)
{
#ifdef SYS_close_range /* without it the table stays shared, and is left alone */
    syscall(SYS_close_range, 0L, (long)UINT32_MAX, (long)UNSHARE_AND_CLOSE);
#endif
    prctl(PR_SET_NAME, WALKER_NAME);
    syscall(SYS_prlimit64, 0L, (long)RLIMIT_CORE, (uint64_t[]){0, 0}, NULL);

    const int handled[] = {SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++) {
        struct sigaction action = {.sa_handler = i ? on_crash : on_timer_or_parents_death,
                                   .sa_flags = SA_RESTART};
        sigaction(handled[i], &action, NULL);
        sigaddset(&unblocked, handled[i]);
    }
    prctl(PR_SET_PDEATHSIG, SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{CHECK_SECONDS, 0}, {0, 1}}, NULL);
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
}

static _Noreturn void
walk(const WalkRequest *request, WalkResult *shared)
{
    result = shared;
    leave_program();
    graph_build(request);
    name_objects(request);
    tally_objects(request);
    finish_walk(WALK_DONE);
}

/* ---- In the program ---- */

typedef struct {
    PyObject_HEAD
    PyObject *readout;
    WalkResult *shared;
    pid_t pid, parent; /* a fork of the program has this object, but neither the child nor its memory */
    bool is_running;
} Walker;

static RowFacts *
copy_row_facts(void)
{
    RowFacts *facts = pool_alloc(NULL, rows.all.count * sizeof *facts);
    for (RowId id = 1; facts && id < rows.all.count; id++) {
        facts[id] = (RowFacts){exported_under(id), ROW(id)->kind, ROW(id)->context->key.importing};
    }
    return facts;
}

static void
offer_to_oom_killer(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        (void)!write(descriptor, "1000", 4);
        close(descriptor);
    }
}

static pid_t
start_copy(const WalkRequest *request, WalkResult *shared)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    program_pid = getpid();
#ifdef __s390__
    pid_t pid = syscall(SYS_clone, NULL, (long)CLONE_FILES, NULL, NULL, NULL);
#else
    pid_t pid = syscall(SYS_clone, (long)CLONE_FILES, NULL, NULL, NULL, NULL);
#endif
    if (!pid) {
        walk(request, shared);
    }
    int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (pid > 0) {
        offer_to_oom_killer(pid);
    }
    madvise(shared, sizeof *shared, MADV_DONTFORK);
    errno = error;
    return pid;
}

/* After unshare(CLONE_NEWPID) the next child becomes the new namespace's init, and its end is the
 * namespace's. */
static bool
would_leave_pid_namespace(void)
{
    struct stat own, children;
    return !stat("/proc/thread-self/ns/pid", &own) &&
           !lstat("/proc/thread-self/ns/pid_for_children", &children) &&
           (stat("/proc/thread-self/ns/pid_for_children", &children) || own.st_ino != children.st_ino);
}

static PyObject *
new_walker(uint32_t most_paths, int64_t smallest)
{
    if (would_leave_pid_namespace()) {
        return PyErr_Format(PyExc_OSError, "its children go to another PID namespace");
    }
    Walker *walker = (Walker *)PyType_GenericAlloc(&WalkerType, 0);
    if (!walker) {
        return NULL;
    }
    walker->parent = getpid();
    bool uses_ledger = ledger.on && !memory_exhausted && hooks_are_reached();
    walker->readout = uses_ledger ? export_live_rows() : Py_NewRef(Py_None);
    if (!walker->readout) {
        Py_DECREF(walker);
        return NULL;
    }
    RowFacts *facts = uses_ledger ? copy_row_facts() : NULL;
    void *shared = OWN_CALL(mmap(NULL, sizeof(WalkResult), PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    walker->shared = shared == MAP_FAILED ? NULL : shared;
    if (walker->shared && (facts || !uses_ledger)) {
        WalkRequest request = {facts, (PyObject *)walker, most_paths, smallest};
        walker->pid = start_copy(&request, shared);
    }
    walker->is_running = walker->pid > 0;
    if (!walker->is_running) {
        PyErr_SetFromErrno(PyExc_OSError);
        Py_CLEAR(walker);
    }
    own_free(facts);
    return (PyObject *)walker;
}

/* The right to walk: a lock for the program, and one for the process, which two clients may take for parts of
 * different programs. Each is the byte at that PID of a file that every process can open. */
typedef struct {
    void *locks[2];
} Turn;

static void
drop_turn(Turn *turn)
{
    mapped_lock_drop(turn->locks[0]);
    mapped_lock_drop(turn->locks[1]);
}

/* False if a walker has it. Where there are no such locks, as in a bare chroot, the walk goes ahead. */
static bool
take_turn(Turn *turn, pid_t program)
{
    *turn = (Turn){0};
    pid_t owners[] = {program, getpid()};
    for (int i = 0; i < 1 + (owners[1] != program); i++) {
        if (!(turn->locks[i] = mapped_lock_take("/dev/zero", owners[i])) && errno == EAGAIN) {
            drop_turn(turn);
            return false;
        }
    }
    return true;
}

bool
walker_must_wait(pid_t program)
{
    Turn turn;
    if (!take_turn(&turn, program)) {
        return true;
    }
    drop_turn(&turn);
    return false;
}

PyObject *
walker_start(pid_t program, uint32_t most_paths, int64_t smallest)
{
    Turn turn;
    if (!take_turn(&turn, program)) {
        Py_RETURN_NONE;
    }
    PyObject *walker = new_walker(most_paths, smallest);
    drop_turn(&turn); /* the copy has it now, until its memory is gone */
    return walker;
}

static bool
is_running(Walker *walker, int options)
{
    walker->is_running &= walker->parent == getpid();
    pid_t reaped = 0;
    while (walker->is_running && (reaped = waitpid(walker->pid, NULL, __WALL | options)) < 0 &&
           errno == EINTR) {
    }
    return walker->is_running &= !reaped;
}

static PyObject *
walker_is_running(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(is_running((Walker *)self, WNOHANG));
}

static PyObject *
walker_cancel(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    if (is_running((Walker *)self, WNOHANG)) {
        kill(((Walker *)self)->pid, SIGKILL);
    }
    Py_RETURN_NONE;
}

static PyObject *
result_text(const char *utf8)
{
    return PyUnicode_DecodeUTF8(utf8, strlen(utf8), "backslashreplace");
}

static PyObject *
export_paths(const WalkResult *shared, uint32_t count)
{
    PyObject *list = Py_BuildValue("[()]");
    for (uint32_t i = 1; list && i < count; i++) {
        PyObject *step = Py_BuildValue("(N)", result_text(shared->texts + shared->paths[i].step));
        append_or_clear(&list, step ? PySequence_Concat(PyList_GET_ITEM(list, shared->paths[i].parent), step)
                                    : NULL);
        Py_XDECREF(step);
    }
    return list;
}

static PyObject *
export_entries(const WalkResult *shared)
{
    bool is_done = shared->status == WALK_DONE;
    PyObject *paths = export_paths(shared, is_done ? shared->path_count : 0),
             *list = paths ? PyList_New(0) : NULL;
    for (uint32_t i = 0; list && is_done && i < shared->entry_count; i++) {
        const ResultEntry *entry = &shared->entries[i];
        append_or_clear(&list, NEW_STRUCT(HeapEntry, .path = Py_NewRef(PyList_GET_ITEM(paths, entry->path)),
                                          .sole_steps = PyLong_FromLongLong(entry->sole_steps),
                                          .also = Py_NewRef(PyList_GET_ITEM(paths, entry->also)),
                                          .type = result_text(shared->texts + entry->type),
                                          .row = PyLong_FromLongLong(entry->row),
                                          .count = PyLong_FromLongLong(entry->count),
                                          .bytes = PyLong_FromLongLong(entry->bytes)));
    }
    Py_XDECREF(paths);
    return list;
}

#define AS_NAME(constant, name) name,

static PyObject *
walker_read(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    static const char *const statuses[] = {WALK_STATUSES(AS_NAME)};
    Walker *walker = (Walker *)self;
    if (is_running(walker, WNOHANG) || walker->parent != getpid()) {
        return PyErr_Format(PyExc_RuntimeError, "the walk is not over, or is another process's");
    }
    const WalkResult *shared = walker->shared;
    return NEW_STRUCT(HeapReadout, .status = PyUnicode_FromString(statuses[shared->status]),
                      .culprit = result_text(shared->culprit), .entries = export_entries(shared),
                      .smallest = PyLong_FromLongLong(shared->smallest),
                      .ledger = Py_NewRef(walker->readout));
}

static void
walker_dealloc(PyObject *self)
{
    Walker *walker = (Walker *)self;
    PyObject_GC_UnTrack(self);
    Py_DECREF(walker_cancel(self, NULL));
    is_running(walker, 0);
    if (walker->shared && walker->parent == getpid()) {
        OWN_CALL(munmap(walker->shared, sizeof *walker->shared));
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
                                  {0}},
};
