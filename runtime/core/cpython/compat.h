/* Every difference between CPython versions that the C core depends on. */
#ifndef APROF_CPYTHON_COMPAT_H
#define APROF_CPYTHON_COMPAT_H

#ifdef APROF_PLATFORM_COMPILER_H
#error "Python.h must come before any system header, so include base/ and platform/ last"
#endif

#define Py_BUILD_CORE_MODULE 1
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <opcode.h>
#include <stdbool.h>
#include <stdint.h>
#include <structmember.h>

#define PY312 (PY_VERSION_HEX >= 0x030C0000)
#define PY313 (PY_VERSION_HEX >= 0x030D0000)
#define PY314 (PY_VERSION_HEX >= 0x030E0000)
#define PY315 (PY_VERSION_HEX >= 0x030F0000)

#if defined(Py_GIL_DISABLED) || SIZEOF_VOID_P != 8
#error "aprof needs a 64-bit CPython with the GIL"
#endif

#undef _PyGC_FINALIZED
#include "internal/pycore_ceval.h"
#include "internal/pycore_context.h"
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_interp.h"
#include "internal/pycore_object.h"
#include "internal/pycore_pymem.h"
#include "internal/pycore_pystate.h"
#include "internal/pycore_runtime.h"
#if PY314
#include "internal/pycore_interpframe.h"
#endif

#include "base/checks.h"
#include "platform/process.h"
#include "platform/threads.h"

typedef _PyInterpreterFrame Frame;

/* ---- Threads and the GIL ---- */

static inline PyThreadState *
attached_thread(void)
{
#if PY313
    return PyThreadState_GetUnchecked();
#else
    return _PyThreadState_UncheckedGet();
#endif
}

static inline bool
python_is_finalizing(void)
{
#if PY313
    return Py_IsFinalizing();
#else
    return _Py_IsFinalizing();
#endif
}

static inline struct _gil_runtime_state *
gil_of(PyInterpreterState *interp)
{
#if PY312
    return interp->ceval.gil;
#else
    (void)interp;
    return &_PyRuntime.ceval.gil;
#endif
}

/* How often the GIL has gone from one thread to another. */
static inline uint64_t
gil_switches(PyInterpreterState *interp)
{
    return gil_of(interp)->switch_number;
}

/* Returns where the interpreter stores the thread that holds the GIL. Reading the slot is one load, whereas
 * attached_thread() is a call. The slot holds the calling thread only while under_one_gil() is true. */
static inline PyThreadState *const volatile *
running_thread_slot(PyInterpreterState *interp)
{
#if PY312
    return (PyThreadState *const volatile *)&gil_of(interp)->last_holder;
#else
    (void)interp;
    return (PyThreadState *const volatile *)&_PyRuntime.gilstate.tstate_current;
#endif
}

/* False when another GIL may exist, so that two threads can be inside a hook at once. */
static inline bool
under_one_gil(void)
{
#if PY312
    return _PyRuntime.interpreters.head == _PyRuntime.interpreters.main;
#else
    return true;
#endif
}

/* Returns the thread that holds the GIL, or NULL. The caller has the GIL's mutex, without which that thread
 * can neither release the GIL nor end. */
static inline PyThreadState *
gil_holder(struct _gil_runtime_state *gil)
{
#if PY313
    return gil->locked ? gil->last_holder : NULL;
#else
    return _Py_atomic_load_relaxed(&gil->locked) ? (PyThreadState *)_Py_atomic_load_relaxed(&gil->last_holder)
                                                 : NULL;
#endif
}

/* The same for a caller without the mutex, who may only compare the result. */
static inline const PyThreadState *
gil_holder_now(PyInterpreterState *interp)
{
    struct _gil_runtime_state *gil = gil_of(interp);
    mutex_lock((Mutex *)&gil->mutex);
    const PyThreadState *holder = gil_holder(gil);
    mutex_unlock((Mutex *)&gil->mutex);
    return holder;
}

/* Asks the GIL's holder to let go at its next check, unless it is `spared`. Returns the thread that was
 * asked, or NULL. That thread then waits until another has taken the GIL. */
static inline PyThreadState *
request_gil_drop_unless(PyInterpreterState *interp, const PyThreadState *spared, unsigned long *switches)
{
    struct _gil_runtime_state *gil = gil_of(interp);
    mutex_lock((Mutex *)&gil->mutex);
    PyThreadState *holder = gil_holder(gil) == spared ? NULL : gil_holder(gil);
    *switches = gil->switch_number;
    if (holder) {
#if PY313
        _Py_set_eval_breaker_bit(holder, _PY_GIL_DROP_REQUEST_BIT);
#else
        _Py_atomic_store_relaxed(&interp->ceval.gil_drop_request, 1);
        _Py_atomic_store_relaxed(&interp->ceval.eval_breaker, 1);
#endif
    }
    mutex_unlock((Mutex *)&gil->mutex);
    return holder;
}

/* For a caller that takes the GIL next. */
static inline PyThreadState *
request_gil_drop(PyInterpreterState *interp)
{
    return request_gil_drop_unless(interp, NULL, &(unsigned long){0});
}

/* Whether the GIL is held, and by the same thread as when it had been switched so often. */
static inline bool
gil_is_kept_since(PyInterpreterState *interp, unsigned long switches)
{
    struct _gil_runtime_state *gil = gil_of(interp);
    mutex_lock((Mutex *)&gil->mutex);
    bool is_kept = gil_holder(gil) && gil->switch_number == switches;
    mutex_unlock((Mutex *)&gil->mutex);
    return is_kept;
}

/* Lets a thread that was asked to let go have the GIL back, though no other has taken it. */
static inline void
gil_end_wait_for_taker(PyInterpreterState *interp)
{
    condition_wake_all((Mutex *)&gil_of(interp)->switch_mutex, &gil_of(interp)->switch_cond);
}

/* Whether another thread has waited for the GIL, which `holder` has, for a whole switch interval. */
static inline bool
gil_drop_is_requested(PyThreadState *holder)
{
#if PY313
    return _Py_eval_breaker_bit_is_set(holder, _PY_GIL_DROP_REQUEST_BIT);
#else
    return _Py_atomic_load_relaxed(&holder->interp->ceval.gil_drop_request);
#endif
}

/* If the GIL is free, locks its mutex so that no thread can take it until gil_unblock(), and returns true.
 * The caller may then use the data that the GIL guards, but not Python's API. This never waits. */
static inline bool
gil_block_if_free(PyInterpreterState *interp)
{
    struct _gil_runtime_state *gil = gil_of(interp);
    if (!mutex_try_lock((Mutex *)&gil->mutex)) {
        return false;
    }
#if PY313
    bool is_free = !gil->locked;
#else
    bool is_free = !_Py_atomic_load_relaxed(&gil->locked);
#endif
    if (!is_free) {
        mutex_unlock((Mutex *)&gil->mutex);
    }
    return is_free;
}

static inline void
gil_unblock(PyInterpreterState *interp)
{
    mutex_unlock((Mutex *)&gil_of(interp)->mutex);
}

/* Resets the GIL's mutexes and condition variables in the child of a fork that Python was not told of.
 * Threads that were waiting for the GIL do not exist in the child, and releasing the GIL would wait for ever
 * for one of them to wake. This also undoes gil_block_if_free(). */
static inline void
gil_forget_waiters(PyInterpreterState *interp)
{
    struct _gil_runtime_state *gil = gil_of(interp);
    mutex_and_condition_reset((Mutex *)&gil->mutex, &gil->cond);
    mutex_and_condition_reset((Mutex *)&gil->switch_mutex, &gil->switch_cond);
#if PY313
    if (attached_thread()) {
        _Py_unset_eval_breaker_bit(attached_thread(), _PY_GIL_DROP_REQUEST_BIT);
    }
#else
    _Py_atomic_store_relaxed(&interp->ceval.gil_drop_request, 0);
#endif
}

/* Empties the call stack of a thread state that will never run again, so that nothing reads its stale
 * frames. */
static inline void
thread_forget_frames(PyThreadState *thread)
{
#if PY315
    thread->current_frame = thread->base_frame;
#elif PY313
    thread->current_frame = NULL;
#else
    thread->cframe = &thread->root_cframe;
    thread->root_cframe.current_frame = NULL;
#endif
}

/* Returns the calling thread's state if it holds a GIL, or NULL. Any thread may call this, whereas in 3.11
 * attached_thread() returns the GIL's holder no matter who asks. */
static inline PyThreadState *
thread_if_attached(void)
{
    PyThreadState *thread = attached_thread();
    return PY312 || (thread && thread == PyGILState_GetThisThreadState()) ? thread : NULL;
}

/* The id of the one thread that runs Python's signal handlers and pending calls. */
static inline unsigned long *
main_thread_slot(void)
{
    return &_PyRuntime.main_thread;
}

#if !PY312
/* Recomputes 3.11's eval_breaker, the one flag (the "alert") that interrupts whichever thread holds the GIL.
 * Only the main thread can run pending calls and signal handlers. If the flag is set for those while another
 * thread runs, it stays set: that thread slows down, and under a trace function it repeats one instruction
 * for ever. */
static inline void
update_alert(PyInterpreterState *interp, bool is_main_running)
{
    struct _ceval_state *state = &interp->ceval;
    /* Signals and other threads can change the inputs at any moment, so repeat until the result is stable. */
    for (int stored = -1;;) {
        bool has_work = _Py_atomic_load(&state->pending.calls_to_do) ||
                        _Py_atomic_load(&_PyRuntime.ceval.signals_pending);
        bool is_due = _Py_atomic_load(&state->gil_drop_request) || state->pending.async_exc ||
                      (has_work && is_main_running && __atomic_load_n(main_thread_slot(), __ATOMIC_SEQ_CST));
        if (is_due == stored) {
            return;
        }
        stored = is_due;
        _Py_atomic_store(&state->eval_breaker, stored);
    }
}
#endif

/* Queues `function` to run in the main thread as soon as that is back in the evaluation loop. Any thread may
 * call this. Returns false if nothing was queued. */
static inline bool
call_soon_in_main_thread(PyInterpreterState *interp, const PyThreadState *main_thread,
                         int (*function)(void *))
{
#if PY312
    (void)interp, (void)main_thread;
    return Py_AddPendingCall(function, NULL) == 0;
#else
    /* 3.11 sets eval_breaker as if the calling thread held the GIL, so update_alert() corrects it. 3.11 also
     * cannot run a pending call inside another, and nothing shows when one is running. A traced thread would
     * spin on the flag meanwhile, so no call is queued for one. */
    struct _gil_runtime_state *gil = &_PyRuntime.ceval.gil;
    if (!mutex_try_lock((Mutex *)&gil->mutex)) { /* in a fork's child, a thread that is gone may hold it */
        return false;
    }
    const PyThreadState *holder = (PyThreadState *)_Py_atomic_load(&gil->last_holder);
    bool is_main_running = holder == main_thread && _Py_atomic_load(&gil->locked);
    bool is_traced = is_main_running && (PEEK(holder->c_tracefunc) || PEEK(holder->c_profilefunc));
    bool is_added = !is_traced && _PyEval_AddPendingCall(interp, function, NULL) == 0;
    if (is_added) {
        update_alert(interp, is_main_running);
    }
    mutex_unlock((Mutex *)&gil->mutex);
    return is_added;
#endif
}

static inline int
run_signal_handlers(void *Py_UNUSED(argument))
{
    return PyErr_CheckSignals();
}

/* Call this in the main thread. With `wanted` false, no thread counts as the main one, so Python postpones
 * signal handlers and pending calls. With true, they run again. */
static inline void
act_as_main_thread(PyInterpreterState *interp, bool wanted)
{
    __atomic_store_n(main_thread_slot(), wanted ? PyThread_get_thread_ident() : 0, __ATOMIC_SEQ_CST);
#if PY312
    (void)interp;
    if (wanted) { /* Python has stopped checking for the signals that it postponed */
        Py_AddPendingCall(run_signal_handlers, NULL);
    }
#else
    update_alert(interp, true);
#endif
}

static inline int *
python_recursion_remaining(PyThreadState *thread)
{
#if PY312
    return &thread->py_recursion_remaining;
#else
    return &thread->recursion_remaining;
#endif
}

static inline int
python_recursion_depth(PyThreadState *thread)
{
    return Py_GetRecursionLimit() - *python_recursion_remaining(thread);
}

/* 3.12 and 3.13 limit how deeply C calls to the evaluator can nest. With a frame-evaluation hook, every
 * Python call is such a C call, so the tracer raises the limit by the amount that it uses up. */
static inline void
allow_evaluator_entries(PyThreadState *thread, int entries)
{
#if PY312 && !PY314
    thread->c_recursion_remaining += 3 * entries;
#else
    (void)thread, (void)entries;
#endif
}

/* In 3.13 a specialized class call enters __init__ without asking the frame-evaluation hook. */
#define INLINED_INIT_SKIPS_FRAME_HOOK (PY313 && !PY314)
/* Before 3.11.4, and so in Debian 12, a specialized subscript enters __getitem__ likewise (gh-104405). */
#define INLINED_GETITEM_SKIPS_FRAME_HOOK (!PY312 && Py_Version < 0x030B0400)

/* Returns the first function in PyObject_Malloc()'s chain of allocators. From 3.12 this reads the field
 * directly, because PyMem_GetAllocator() takes a lock, and a hook must not. */
static inline void *
outermost_object_malloc(void)
{
#if PY312
    return (void *)_PyRuntime.allocators.standard.obj.malloc;
#else
    PyMemAllocatorEx allocator;
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    return (void *)allocator.malloc;
#endif
}

/* ---- Frames ---- */

static inline Frame **
current_frame_slot(PyThreadState *thread)
{
#if PY313
    return &thread->current_frame;
#else
    return &thread->cframe->current_frame;
#endif
}

/* The value of a thread's current frame while it has no Python code running. */
static inline Frame *
bottom_frame(PyThreadState *thread)
{
#if PY315
    return thread->base_frame;
#else
    (void)thread;
    return NULL;
#endif
}

/* Returns an address in the C frame of the thread's innermost run of the interpreter's loop, or 0. */
static inline uintptr_t
address_in_interpreter_loop(PyThreadState *thread)
{
#if PY312
    Frame *frame = thread ? *current_frame_slot(thread) : NULL;
    while (frame && frame->owner <= FRAME_OWNED_BY_FRAME_OBJECT) {
        frame = frame->previous;
    }
    return frame && frame != bottom_frame(thread) ? (uintptr_t)frame : 0;
#else
    return thread && thread->cframe != &thread->root_cframe ? (uintptr_t)thread->cframe : 0;
#endif
}

/* The instruction that a frame is running. Before 3.13, while a callee runs, this is the last inline cache
 * unit of the call and not the call itself. */
static inline const _Py_CODEUNIT *
frame_instruction(const Frame *frame)
{
#if PY313
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

/* Returns the frame's code, or NULL for the interpreter's own entry frames. */
static inline PyCodeObject *
frame_code(Frame *frame)
{
#if PY312
    if (frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) {
        return NULL;
    }
#endif
#if PY313
    return _PyFrame_GetCode(frame);
#else
    return frame->f_code;
#endif
}

/* From 3.13 a specialized class call pushes a frame of the interpreter's own under __init__. Its code is
 * static and read-only, and is no part of the program. */
static inline bool
code_is_shim(PyCodeObject *code)
{
#if PY313
    return code->_co_firsttraceable >= Py_SIZE(code) && _Py_IsImmortal(code);
#else
    (void)code;
    return false;
#endif
}

/* False for the interpreter's own frames, whose `f_globals` is whatever was in that memory before. */
static inline bool
frame_runs_program(Frame *frame)
{
    return frame_code(frame) && !code_is_shim(frame_code(frame));
}

/* When a sys.monitoring tool starts, Python instruments the code of every running frame. It misses frames
 * that run_as_main() had unlinked from the stack at the time, so this instruments those. From 3.15, an
 * exception in an uninstrumented frame would otherwise crash. */
static inline void
frames_catch_up_with_monitoring(PyThreadState *thread)
{
#if PY315
    PyObject *exception = PyErr_GetRaisedException();
    for (Frame *frame = thread->current_frame; frame; frame = frame->previous) {
        if (frame_runs_program(frame)) {
            _Py_Instrument(frame_code(frame), thread->interp);
        }
    }
    PyErr_SetRaisedException(exception);
#else
    (void)thread;
#endif
}

static inline PyFunctionObject *
frame_function(Frame *frame)
{
#if PY314
    PyObject *function = PyStackRef_AsPyObjectBorrow(frame->f_funcobj);
#elif PY312
    PyObject *function = frame->f_funcobj;
#else
    PyObject *function = (PyObject *)frame->f_func;
#endif
    return function && PyFunction_Check(function) ? (PyFunctionObject *)function : NULL;
}

/* Python 3.11.0 leaves a frame on the stack while it releases the frame's function and then its code. Neither
 * is safe to read during that time. */
static inline bool
frame_is_dying(Frame *frame)
{
#if PY312
    (void)frame;
    return false;
#else
    return !Py_REFCNT(frame->f_code) || (frame->f_func && !Py_REFCNT(frame->f_func));
#endif
}

/* Marks are bits that the core sets in a running frame, and that Python clears before the frame can have
 * other callers. Not every frame can take one, and Python may clear them sooner.
 *
 * From 3.14 they are in `visited`, a hint for the collector that is zeroed in each new frame, but not when a
 * generator resumes. Before, they are in `stacktop`, which is -1 while the frame runs or calls C code. Python
 * treats every negative value alike, and writes the field whenever the frame starts, resumes or stops. */
typedef enum { NOTED_MARK = 2, CALL_PATH_MARK = 4 } FrameMark;

static inline bool
frame_takes_marks(const Frame *frame)
{
#if PY314 && defined(Py_DEBUG) /* `visited` is then a single bit */
    return !frame;
#elif PY314
    return frame->owner == FRAME_OWNED_BY_THREAD;
#else
    return frame->stacktop < 0;
#endif
}

static inline bool
frame_has_mark(const Frame *frame, FrameMark mark)
{
#if PY314
    return frame->visited & mark && frame_takes_marks(frame);
#else
    return frame_takes_marks(frame) && !(frame->stacktop & mark);
#endif
}

/* Returns whether the frame took it. */
static inline bool
frame_add_mark(Frame *frame, FrameMark mark)
{
#if PY314
    return frame_takes_marks(frame) && (frame->visited |= mark);
#else
    return frame_takes_marks(frame) && (frame->stacktop &= ~mark);
#endif
}

/* A local variable's value, borrowed, or NULL. */
static inline PyObject *
frame_local(Frame *frame, int index)
{
#if PY314
    _PyStackRef local = frame->localsplus[index];
    return PyStackRef_IsNull(local) ? NULL : PyStackRef_AsPyObjectBorrow(local);
#else
    return frame->localsplus[index];
#endif
}

static inline bool
is_any_generator(PyObject *object)
{
    return PyGen_CheckExact(object) || PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object);
}

/* Returns the code of a generator, a coroutine or an asynchronous generator. *references receives the number
 * of references that the generator holds to that code. */
static inline PyCodeObject *
generator_code(PyGenObject *generator, int *references)
{
#if PY312
    *references = 1;
    return frame_code((Frame *)&generator->gi_iframe);
#else
    *references = 1 + (generator->gi_frame_state < FRAME_CLEARED);
    return generator->gi_code;
#endif
}

/* Whether a generator's frame, just back from the evaluator, can be resumed. */
static inline bool
generator_is_suspended(Frame *frame)
{
    PyGenObject *generator = (PyGenObject *)((char *)frame - offsetof(PyGenObject, gi_iframe));
#if PY313
    return FRAME_STATE_SUSPENDED(generator->gi_frame_state);
#else
    return generator->gi_frame_state == FRAME_SUSPENDED;
#endif
}

#define CONTAINS_OP_CACHE_UNITS (PY313 ? 1 : 0)

/* 3.11 makes specialized calls from PRECALL; they belong to the CALL that follows. */
static inline bool
opcode_precedes_call(int opcode)
{
#if PY312
    (void)opcode;
    return false;
#else
    return opcode == PRECALL;
#endif
}

static inline bool
opcode_is_call(int opcode)
{
#if PY313
    return opcode == CALL || opcode == CALL_FUNCTION_EX || opcode == CALL_KW;
#else
    return opcode == CALL || opcode == CALL_FUNCTION_EX;
#endif
}

/* ---- Functions ---- */

/* Assigns __code__. From 3.13, that assignment clears the function's version permanently, and calls to a
 * function without a version are never specialized. So if the function still had its old code's version, it
 * gets the new code's version, as if it had been created from the new code. */
static inline int
function_replace_code(PyFunctionObject *function, PyCodeObject *code)
{
#if PY313
    uint32_t version = function->func_version;
    bool was_intact = version && version == ((PyCodeObject *)function->func_code)->co_version;
#endif
    int status = PyObject_SetAttrString((PyObject *)function, "__code__", (PyObject *)code);
#if PY313
    if (status == 0 && was_intact && function->func_code == (PyObject *)code) {
        function->func_version = code->co_version;
    }
#endif
    return status;
}

/* Whether a sys.monitoring tool has asked for events from this code object in particular. */
static inline bool
code_has_local_events(PyCodeObject *code)
{
#if PY312
    static const _Py_LocalMonitors none;
    return code->_co_monitoring && memcmp(&code->_co_monitoring->local_monitors, &none, sizeof none);
#else
    (void)code;
    return false;
#endif
}

/* Whether the object's reference count is meaningless. 3.11 has no immortal objects, but gives the code of
 * frozen modules a count of about a billion, which the threshold is just below. */
static inline bool
object_is_immortal(PyObject *object)
{
#if PY312
    return _Py_IsImmortal(object);
#else
    return Py_REFCNT(object) > 900000000;
#endif
}

/* ---- Object layout ---- */

static inline size_t
preheader_size(PyTypeObject *type)
{
    return _PyType_PreHeaderSize(type);
}

static inline void *
block_of(PyObject *object)
{
    return (char *)object - preheader_size(Py_TYPE(object));
}

static inline bool
has_inline_values(PyTypeObject *type)
{
#if PY313
    return type->tp_flags & Py_TPFLAGS_INLINE_VALUES;
#else
    (void)type;
    return false;
#endif
}

/* The start of the block behind a dict's or an instance's array of values. */
static inline void *
values_block(PyDictValues *values)
{
#if PY313
    return values;
#else
    return values ? (char *)values - ((uint8_t *)values)[-1] : NULL;
#endif
}

/* An instance's attributes while it has no dict, in the order of its class's shared keys; or NULL. */
static inline PyDictValues *
instance_values(PyObject *object)
{
#if PY313
    bool is_inline = has_inline_values(Py_TYPE(object)) && _PyObject_InlineValues(object)->valid;
    return is_inline ? _PyObject_InlineValues(object) : NULL;
#else
    if (!(Py_TYPE(object)->tp_flags & Py_TPFLAGS_MANAGED_DICT)) {
        return NULL;
    }
#if PY312
    PyDictOrValues slot = *_PyObject_DictOrValuesPointer(object);
    return _PyDictOrValues_IsValues(slot) ? _PyDictOrValues_GetValues(slot) : NULL;
#else
    return *_PyObject_ValuesPointer(object);
#endif
#endif
}

/* The separate block that holds an instance's attributes, or NULL. */
static inline void *
instance_values_block(PyObject *object)
{
    return PY313 ? NULL : values_block(instance_values(object));
}

/* The dict of an instance, borrowed, or NULL if it has none yet. It never makes one. */
static inline PyObject *
instance_dict(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (!(type->tp_flags & Py_TPFLAGS_MANAGED_DICT)) {
        return type->tp_dictoffset > 0 ? *(PyObject **)((char *)object + type->tp_dictoffset) : NULL;
    }
#if PY313
    return (PyObject *)_PyObject_GetManagedDict(object);
#elif PY312
    PyDictOrValues slot = *_PyObject_DictOrValuesPointer(object);
    return _PyDictOrValues_IsValues(slot) ? NULL : _PyDictOrValues_GetDict(slot);
#else
    return *_PyObject_ManagedDictPointer(object);
#endif
}

static inline PyDictUnicodeEntry *
shared_key_entries(PyDictKeysObject *keys)
{
    return (PyDictUnicodeEntry *)(keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes));
}

static inline void *
bytearray_block(PyObject *object)
{
#if PY315
    return ((PyByteArrayObject *)object)->ob_bytes_object;
#else
    return ((PyByteArrayObject *)object)->ob_bytes;
#endif
}

/* Whether Python uses the allocator that PYTHONMALLOC calls `wanted`. This is false while any tool has hooked
 * the allocators. */
static inline bool
allocator_is(const char *wanted)
{
    const char *name = _PyMem_GetCurrentAllocatorName();
    return name && !strcmp(name, wanted);
}

/* ---- The collector ---- */

/* 3.11 can start a collection between allocating an object and writing its header. */
#define COLLECTS_INSIDE_ALLOCATION (!PY312)

static inline bool
collector_is_running(PyInterpreterState *interp)
{
    return interp->gc.collecting;
}

/* The count that starts an automatic collection when it passes the first threshold. */
static inline int *
young_object_count(PyInterpreterState *interp)
{
#if PY314 && PY_VERSION_HEX < 0x030E0500
    return &interp->gc.young.count;
#else
    return &interp->gc.generations[0].count;
#endif
}

/* In 3.14.0 to 3.14.4 every automatic collection is an increment, and is reported as generation 1. It takes
 * the young objects and a part of the old ones. */
#if PY314 && !PY315 && defined(_PyGC_NEXT_MASK_OLD_SPACE_1)
#define COLLECTOR_IS_INCREMENTAL 1
#else
#define COLLECTOR_IS_INCREMENTAL 0
#endif

/* The number of objects that survived the last pass over the whole heap, and that the next pass must examine
 * again. */
static inline Py_ssize_t
old_object_count(PyInterpreterState *interp)
{
#if COLLECTOR_IS_INCREMENTAL
    return interp->gc.heap_size;
#else
    return interp->gc.long_lived_total;
#endif
}

typedef struct {
    Py_ssize_t collections; /* as in gc.get_stats(), which leaves out an increment that frees nothing */
    bool pass_is_under_way; /* between marking the roots and examining the last of the old objects */
    bool is_ahead; /* the collector is so far ahead of its schedule that the next increment will do nothing */
} Increments;

static inline Increments
increments_now(PyInterpreterState *interp)
{
#if COLLECTOR_IS_INCREMENTAL
    /* From 3.14.1 an increment first adds to work_to_do, by at most three times the count of new objects,
     * and returns if that leaves it negative. */
    struct _gc_runtime_state *gc = &interp->gc;
    return (Increments){gc->generation_stats[1].collections, gc->phase == GC_PHASE_COLLECT,
                        Py_Version >= 0x030E0100 && gc->work_to_do + 3 * (Py_ssize_t)gc->young.count < 0};
#else
    (void)interp;
    return (Increments){0};
#endif
}

/* ---- Patch releases ---- */

/* Whether the layout that the running interpreter reports matches the headers that the core was built with.
 * From 3.13 the interpreter publishes the offsets of some fields, at the very start of _PyRuntime. */
static inline bool
published_layout_matches(void)
{
    bool matches = Py_Version >> 16 == PY_VERSION_HEX >> 16;
#if PY313
#define PUBLISHES(name, value) (_PyRuntime.debug_offsets.name == (value))
    matches = matches && PUBLISHES(interpreter_state.gc, offsetof(PyInterpreterState, gc)) &&
              PUBLISHES(interpreter_state.ceval_gil, offsetof(PyInterpreterState, ceval.gil)) &&
              PUBLISHES(thread_state.current_frame, offsetof(PyThreadState, current_frame)) &&
              PUBLISHES(thread_state.datastack_chunk, offsetof(PyThreadState, datastack_chunk)) &&
              PUBLISHES(interpreter_frame.instr_ptr, offsetof(Frame, instr_ptr)) &&
              PUBLISHES(interpreter_frame.owner, offsetof(Frame, owner)) &&
              PUBLISHES(gc.collecting, offsetof(struct _gc_runtime_state, collecting));
#endif
#if PY314 && !PY315
    matches = matches && COLLECTOR_IS_INCREMENTAL == (Py_Version < 0x030E0500);
#endif
    return matches;
}

/* Checks that gil_of() points into or near _PyRuntime. The pointer is not followed, because under another
 * layout it could be garbage. */
static inline bool
gil_is_where_expected(PyInterpreterState *interp)
{
#if PY312
    return (uintptr_t)gil_of(interp) - (uintptr_t)&_PyRuntime < 2 * sizeof _PyRuntime;
#else
    (void)interp;
    return true;
#endif
}

/* ---- The JIT ----
 *
 * The JIT is paused while the profiler is on. Its compiled traces would not see a probe's patched jump, and
 * they do not keep the frame's instruction pointer up to date. */

#if PY313 && !PY314
typedef PyObject *JitState; /* the optimizer that was set aside */
#else
typedef bool JitState;
#endif

/* Disables the JIT. The result is for jit_resume(), and is nonzero if the JIT was enabled. */
static inline JitState
jit_pause(PyInterpreterState *interp)
{
#if PY314
    bool enabled = interp->jit;
    interp->jit = false;
    return enabled;
#elif PY313
    (void)interp;
    PyObject *(*get)(void) = (PyObject * (*)(void)) process_find_symbol("_Py_GetOptimizer");
    int (*set)(PyObject *) = (int (*)(PyObject *))process_find_symbol("_Py_SetTier2Optimizer");
    PyObject *optimizer = get && set ? get() : NULL;
    if (optimizer) {
        set(NULL);
    }
    return optimizer;
#else
    (void)interp;
    return false;
#endif
}

static inline void
jit_resume(PyInterpreterState *interp, JitState paused)
{
#if PY314
    interp->jit = paused;
#elif PY313
    (void)interp;
    if (paused) {
        ((int (*)(PyObject *))process_find_symbol("_Py_SetTier2Optimizer"))(paused);
        Py_DECREF(paused);
    }
#else
    (void)interp, (void)paused;
#endif
}

/* Before 3.14.5, a loop that is already specialized for the JIT still gets compiled while the JIT is
 * paused. */
static inline bool
warm_loops_ignore_jit_pause(void)
{
    return PY314 && Py_Version < 0x030E0500;
}

/* Whether the unit may be a loop's backward jump that is specialized for or against the JIT. An inline cache
 * can hold the same bytes, so the caller must confirm it. */
static inline bool
looks_like_warm_loop(const _Py_CODEUNIT *unit)
{
#if PY314
    return unit->op.code == JUMP_BACKWARD_JIT || unit->op.code == JUMP_BACKWARD_NO_JIT;
#else
    (void)unit;
    return false;
#endif
}

/* ---- Free lists ----
 * From 3.14 they share one struct and all honour a size of -1. Before that each has its own
 * shape, given here as tables for freelists.c:
 *   *_FREELIST_HEAD, *_FREELIST_COUNT   the linked ones; FREELIST_CLOSED is the count that closes
 *   ARRAY_FREELISTS(X)    X(items, count, free)
 *   UNCLOSABLE_TYPES(X)   X(name, type): no count closes them, so their deallocator drains them */

#define FREELISTS_ARE_UNIFORM PY314
#define ARRAY_FREELISTS_CAN_CLOSE PY313

#if PY314
#define FREELISTS(interp) ((interp)->object_state.freelists)
#define FLOAT_FREELIST_HEAD(interp) (FREELISTS(interp).floats.freelist)
#define TUPLE_FREELIST_HEAD(interp, i) (FREELISTS(interp).tuples[i].freelist)
#elif PY313
#define FREELISTS(interp) ((interp)->object_state.freelists)
#define FREELIST_CLOSED (-1)
#define FLOAT_FREELIST_HEAD(interp) (FREELISTS(interp).floats.items)
#define FLOAT_FREELIST_COUNT(interp) (FREELISTS(interp).floats.numfree)
#define TUPLE_FREELIST_HEAD(interp, i) (FREELISTS(interp).tuples.items[i])
#define TUPLE_FREELIST_COUNT(interp, i) (FREELISTS(interp).tuples.numfree[i])
#define CONTEXT_FREELIST_HEAD(interp) (FREELISTS(interp).contexts.items)
#define CONTEXT_FREELIST_COUNT(interp) (FREELISTS(interp).contexts.numfree)
#define SLICE_CACHE(interp) (FREELISTS(interp).slices.slice_cache)
#define FREELIST_OF(interp, name) FREELISTS(interp).name.items, FREELISTS(interp).name.numfree
#define APPLY(X, ...) X(__VA_ARGS__)
#define ARRAY_FREELISTS(X, interp)                             \
    APPLY(X, FREELIST_OF(interp, lists), PyObject_GC_Del)      \
    APPLY(X, FREELIST_OF(interp, dicts), PyObject_GC_Del)      \
    APPLY(X, FREELIST_OF(interp, dictkeys), PyMem_Free)        \
    APPLY(X, FREELIST_OF(interp, async_gens), PyObject_GC_Del) \
    APPLY(X, FREELIST_OF(interp, async_gen_asends), PyObject_GC_Del)
#define UNCLOSABLE_TYPES(X) X(slice, PySlice_Type) X(context, PyContext_Type)
#else
#define FREELIST_CLOSED PyTuple_MAXFREELIST /* makes the tuple and float lists look full */
#define FLOAT_FREELIST_HEAD(interp) ((interp)->float_state.free_list)
#define FLOAT_FREELIST_COUNT(interp) ((interp)->float_state.numfree)
#define TUPLE_FREELIST_HEAD(interp, i) ((interp)->tuple.free_list[i])
#define TUPLE_FREELIST_COUNT(interp, i) ((interp)->tuple.numfree[i])
#define CONTEXT_FREELIST_HEAD(interp) ((interp)->context.freelist)
#define CONTEXT_FREELIST_COUNT(interp) ((interp)->context.numfree)
#define SLICE_CACHE(interp) ((interp)->slice_cache)
#define ARRAY_FREELISTS(X, interp)                                                            \
    X((interp)->list.free_list, (interp)->list.numfree, PyObject_GC_Del)                      \
    X((interp)->dict_state.free_list, (interp)->dict_state.numfree, PyObject_GC_Del)          \
    X((interp)->dict_state.keys_free_list, (interp)->dict_state.keys_numfree, PyObject_Free)  \
    X((interp)->async_gen.value_freelist, (interp)->async_gen.value_numfree, PyObject_GC_Del) \
    X((interp)->async_gen.asend_freelist, (interp)->async_gen.asend_numfree, PyObject_GC_Del)
#define UNCLOSABLE_TYPES(X)    \
    X(slice, PySlice_Type)     \
    X(context, PyContext_Type) \
    X(list, PyList_Type)       \
    X(dict, PyDict_Type) X(asend, _PyAsyncGenASend_Type) X(yielded, _PyAsyncGenWrappedValue_Type)
#endif

/* Before 3.13 the free list of dict key tables cannot be closed. Resizing or clearing a dict adds to that
 * list without running any deallocator that could be wrapped. So the hooks check whether the list has items,
 * and drain it. */
static inline bool
dict_keys_await_reuse(PyInterpreterState *interp)
{
#if PY313
    (void)interp;
    return false;
#else
    return interp->dict_state.keys_numfree > 0;
#endif
}

static inline void *
take_waiting_dict_keys(PyInterpreterState *interp)
{
#if PY313
    (void)interp;
    return NULL;
#else
    return interp->dict_state.keys_free_list[--interp->dict_state.keys_numfree];
#endif
}

#endif
