#include "time/tracer.h"
#include "time/call_tree.h"
#include "readout/exporter.h"
#include "hooks/installation.h"
#include "ledger/pending.h"
#include "platform/clock.h"
#include "attribution/lifetimes.h"

/* Where one call stack is in the call tree. Each thread has its own, and so has each greenlet. */
typedef struct {
    StackId stack;
    uint32_t calls; /* traced calls under way */
    Node *node;
    int64_t since;
    int64_t bytes, objects; /* running totals; the listener gets their change during each call */
} Cursor;

/* What the listener's choose() returned when a function first ran. */
typedef struct {
    Function *function;
    PyObject *value;
} Choice;

static struct {
    bool running, too_deep;
    /* Incremented at each start and stop. A call that outlives its trace sees the change, and does not touch
     * the next trace's nodes. */
    uint64_t run;
    _PyFrameEvalFunction original_evaluate;
    PyObject *listener;
    Map cursors, choices;
    VECTOR(PyObject *) unwanted_choices; /* released later, since an eviction must not run Python code */
    /* The most recently used cursor. Every other cursor is freed when its last call returns, so that the
     * cursors of finished threads and greenlets do not pile up. */
    Cursor *current;
    Cursor *allocating; /* the cursor that allocated the ledger's pending block, or NULL */
    Node *allocating_node;
} tracer;

static THREAD_LOCAL char *stack_floor;

static void
drop_if_idle(Cursor *cursor)
{
    if (cursor && !cursor->calls) {
        tracer.allocating = tracer.allocating == cursor ? NULL : tracer.allocating;
        own_free((void *)map_pop(&tracer.cursors, cursor->stack));
    }
}

/* NULL if no traced call is under way on the stack. */
HOT Cursor *
cursor_of(StackId stack)
{
    if (LIKELY(tracer.current && tracer.current->stack == stack)) {
        return tracer.current;
    }
    drop_if_idle(tracer.current);
    return tracer.current = (Cursor *)map_get(&tracer.cursors, stack);
}

/* Returns the running stack's cursor, or NULL if memory has run out. */
HOT Cursor *
call_begins(PyThreadState *state)
{
    StackId stack = LIKELY(state->datastack_chunk) ? stack_id(state) : stack_id_ensured(state);
    Cursor *cursor = cursor_of(stack);
    if (UNLIKELY(!cursor)) {
        if (!stack || !(cursor = tracer.current = map_put_new(&tracer.cursors, stack, sizeof *cursor))) {
            memory_ran_out();
            return NULL;
        }
        cursor->stack = stack;
    }
    cursor->calls++;
    return cursor;
}

HOT void
call_ends(Cursor *cursor)
{
    if (!--cursor->calls && cursor != tracer.current) {
        drop_if_idle(cursor);
    }
}

static void
observe(Context *context, int64_t bytes, int64_t objects)
{
    if (bytes || !tracer.allocating_node) {
        Cursor *cursor = tracer.allocating = cursor_of(stack_id(attached_thread()));
        /* A frame that was running before the trace began has no node of its own. */
        tracer.allocating_node =
            cursor && cursor->node ? cursor->node : node_for(&call_tree_root, context->key.site->function);
    }
    if (tracer.allocating) {
        tracer.allocating->bytes += bytes;
        tracer.allocating->objects += objects;
    }
    if (tracer.allocating_node) {
        tracer.allocating_node->bytes += bytes;
        tracer.allocating_node->objects += objects;
    }
}

static void
switch_node(Cursor *cursor, Node *node)
{
    int64_t now = monotonic_ns();
    if (cursor->node) {
        cursor->node->nanoseconds += now - cursor->since;
    }
    cursor->since = now;
    cursor->node = node;
}

/* Calls a method of the listener as the profiler's own work, and preserves any exception that is already set.
 * An ordinary error in the listener is dropped. Returns NULL only for an exception that the program must
 * receive, such as KeyboardInterrupt. */
static PyObject *
tell_listener(PyObject *listener, const char *method, const char *format, ...)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Activity undo = activity_add((Activity){.own_work = 1});
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? PyObject_GetAttrString(listener, method) : NULL;
    PyObject *result = function ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    activity_add(undo);
    if (!result && !PyErr_ExceptionMatches(PyExc_Exception)) {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
        return NULL;
    }
    PyErr_Restore(type, value, traceback);
    return result ? result : Py_NewRef(Py_None);
}

static void
release_unwanted_choices(void)
{
    while (tracer.unwanted_choices.count) {
        PyObject *value = tracer.unwanted_choices.items[--tracer.unwanted_choices.count];
        Py_DECREF(value);
    }
}

/* Returns the listener's choice for this function, as a new reference. None means that the listener ignores
 * the function's calls. */
static PyObject *
choice_for(Frame *frame, Code *code)
{
    Function *function = code->function;
    Choice *choice = (Choice *)map_get(&tracer.choices, (uint64_t)function);
    if (choice) {
        return Py_NewRef(choice->value);
    }
    uint64_t run = tracer.run;
    Exporter exporter = export_begin();
    PyObject *place = export_place(&exporter, function->whole->id);
    export_end(&exporter);
    PyFunctionObject *object = frame_function(frame);
    PyObject *value =
        tell_listener(tracer.listener, "choose", "(NOi)", place,
                      object && object->func_doc ? object->func_doc : Py_None, code->verdict == INSIDE);
    if (value && run == tracer.run && !map_get(&tracer.choices, (uint64_t)function) &&
        (choice = map_put_new(&tracer.choices, (uint64_t)function, sizeof *choice))) {
        *choice = (Choice){function, Py_NewRef(value)};
    }
    release_unwanted_choices();
    return value;
}

HOT PyObject *
evaluate_original(PyThreadState *state, Frame *frame, int throwing)
{
    allow_evaluator_entries(state, 1);
    PyObject *result = tracer.original_evaluate(state, frame, throwing);
    allow_evaluator_entries(state, -1);
    return result;
}

HOT PyObject *
evaluate_in_node(PyThreadState *state, Frame *frame, int throwing, Cursor *cursor, Function *function)
{
    uint64_t run = tracer.run;
    Node *caller = cursor->node;
    Node *node = node_for(caller ? caller->branch : &call_tree_root, function);
    if (UNLIKELY(!node)) {
        return evaluate_original(state, frame, throwing);
    }
    node->calls++;
    switch_node(cursor, node);
    PyObject *result = evaluate_original(state, frame, throwing);
    if (run == tracer.run) {
        switch_node(cursor, caller);
    }
    return result;
}

static PyObject *
evaluate_with_listener(PyThreadState *state, Frame *frame, int throwing, Cursor *cursor, Code *code)
{
    uint64_t run = tracer.run;
    Function *function = code->function;
    bool is_generator = frame->owner == FRAME_OWNED_BY_GENERATOR;
    bool is_first = frame_instruction(frame) < _PyCode_CODE(code->code) + code->code->_co_firsttraceable;
    PyObject *listener = Py_NewRef(tracer.listener), *choice = choice_for(frame, code), *call = NULL;
    if (choice) {
        call = choice == Py_None ? Py_NewRef(Py_None)
                                 : tell_listener(listener, "enter", "(OKi)", choice,
                                                 is_generator ? (unsigned long long)frame : 0, is_first);
    }
    throwing |= !call;
    int64_t bytes = 0, objects = 0;
    PyObject *result;
    if (run == tracer.run) { /* the listener may have let another thread stop the tracer */
        Cursor before = (hooks_verify_and_commit(), *cursor);
        result = evaluate_in_node(state, frame, throwing, cursor, function);
        if (run == tracer.run && hooks_verify_and_commit()) {
            bytes = cursor->bytes - before.bytes;
            objects = cursor->objects - before.objects;
        }
    }
    else {
        result = evaluate_original(state, frame, throwing);
    }
    if (call && call != Py_None) {
        bool suspended = result && is_generator && generator_is_suspended(frame);
        PyObject *failure = result ? Py_None : PyErr_Occurred();
        PyObject *left = tell_listener(listener, "leave", "(OiLLO)", call, suspended, (long long)bytes,
                                       (long long)objects, failure ? failure : Py_None);
        if (!left) {
            Py_CLEAR(result);
        }
        Py_XDECREF(left);
    }
    Py_XDECREF(call);
    Py_XDECREF(choice);
    Py_DECREF(listener);
    return result;
}

/* With a frame-evaluation hook, every Python call uses C stack. To avoid an overflow, the tracer stops
 * tracing at half of the stack, and leaves the rest to the program. If the stack's bounds are unknown, it
 * assumes that 256 KB are left. */
static bool
stack_is_low(void)
{
    char *here = __builtin_frame_address(0);
    if (UNLIKELY(!stack_floor)) {
        void *lowest = here - (256 << 10);
        size_t size = 256 << 10;
        find_stack_bounds(&lowest, &size);
        stack_floor = (char *)lowest + size / 2;
    }
    return here < stack_floor;
}

static PyObject *evaluate(PyThreadState *state, Frame *frame, int throwing);

static OUTLINED PyObject *
evaluate_unhooked(PyThreadState *state, Frame *frame, int throwing)
{
    uint64_t run = tracer.run;
    tracer.too_deep = true;
    _PyInterpreterState_SetEvalFrameFunc(interpreter.main, tracer.original_evaluate);
    PyObject *result = evaluate_original(state, frame, throwing);
    if (run == tracer.run) {
        _PyInterpreterState_SetEvalFrameFunc(interpreter.main, evaluate);
    }
    return result;
}

static PyObject *
evaluate(PyThreadState *state, Frame *frame, int throwing)
{
    if (!tracer.running) {
        return evaluate_original(state, frame, throwing);
    }
    if (UNLIKELY(stack_is_low())) {
        return evaluate_unhooked(state, frame, throwing);
    }
    Code *code = activity_now().own_work || memory_exhausted ? NULL : code_of(frame);
    /* Calling a generator function only makes the generator; its resumptions are the calls. */
    if (!code || code->verdict == HIDDEN ||
        (code->code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) &&
         frame->owner != FRAME_OWNED_BY_GENERATOR)) {
        return evaluate_original(state, frame, throwing);
    }
    if (INLINED_GETITEM_SKIPS_FRAME_HOOK && code->code->co_argcount == 2 && frame_function(frame) &&
        !PyUnicode_CompareWithASCIIString(code->code->co_name, "__getitem__")) {
        getitem_forbid_inlining(frame_function(frame));
    }
    Cursor *cursor = call_begins(state);
    if (UNLIKELY(!cursor)) {
        return evaluate_original(state, frame, throwing);
    }
    /* The frame's code can be freed before this function returns. Count the call as a user of the Function,
     * or an eviction could free the call's node meanwhile. */
    uint64_t run = tracer.run;
    Function *function = code->function;
    function->user_count++;
    PyObject *result = tracer.listener ? evaluate_with_listener(state, frame, throwing, cursor, code)
                                       : evaluate_in_node(state, frame, throwing, cursor, function);
    if (run == tracer.run) {
        function->user_count--;
        call_ends(cursor);
    }
    return result;
}

int
tracer_start(PyObject *listener)
{
    if (tracer.running || !ledger.on) {
        PyErr_SetString(PyExc_RuntimeError, "the call tracer is already running");
        return -1;
    }
    tables_retain();
    if (hooks_verify_and_commit() && !memory_exhausted) { /* otherwise the set of types may hold dead ones */
        types_forbid_inlined_calls(true);
    }
    tracer.running = true;
    tracer.too_deep = false;
    tracer.run++;
    tracer.listener = listener == Py_None ? NULL : Py_NewRef(listener);
    ledger.observer = observe;
    predictions_forget(); /* a predicted block would be committed without calling the observer */
    fast_path_close();
    tracer.original_evaluate = _PyInterpreterState_GetEvalFrameFunc(interpreter.main);
    _PyInterpreterState_SetEvalFrameFunc(interpreter.main, evaluate);
    return 0;
}

PyObject *
tracer_read(void)
{
    if (ledger.on) {
        hooks_verify_and_commit();
    }
    MAP_EACH(item, &tracer.cursors) { /* charge the time so far of calls that are still running */
        switch_node((Cursor *)item->value, ((Cursor *)item->value)->node);
    }
    return NEW_STRUCT(TracerReadout, .rows = call_tree_export(),
                      .too_deep = PyBool_FromLong(tracer.too_deep));
}

static bool
set_aside_if_evicted(uint64_t value)
{
    Choice *choice = (Choice *)value;
    if (!choice->function->usage.is_evicted) {
        return false;
    }
    VECTOR_PUSH(tracer.unwanted_choices, choice->value);
    own_free(choice);
    return true;
}

void
tracer_merge_evicted(void)
{
    tracer.allocating_node = NULL;
    call_tree_merge_evicted();
    map_remove_if(&tracer.choices, set_aside_if_evicted);
}

void
tracer_stop(void)
{
    if (!tracer.running) {
        return;
    }
    if (ledger.on && !memory_exhausted && hooks_verify_and_commit()) {
        types_forbid_inlined_calls(false);
    }
    tracer.running = false;
    tracer.run++;
    ledger.observer = NULL;
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter.main) == evaluate) {
        _PyInterpreterState_SetEvalFrameFunc(interpreter.main, tracer.original_evaluate);
    }
    Map choices = tracer.choices;
    tracer.choices = (Map){0};
    call_tree_clear();
    map_clear(&tracer.cursors);
    tracer.current = tracer.allocating = NULL;
    tracer.allocating_node = NULL;
    tables_release();
    MAP_EACH(item, &choices) { /* last, since releasing an object can run Python code */
        Py_DECREF(((Choice *)item->value)->value);
    }
    map_clear(&choices);
    release_unwanted_choices();
    Py_CLEAR(tracer.listener);
}
