#include "time/tracer.h"
#include "readout/exporter.h"
#include "sources/hooks.h"
#include "ledger/pending.h"
#include "base/clock.h"

enum { MAX_NODES = 200000, MAX_NODE_DEPTH = 256 };

/* One path through the call tree. Its values are its own, without its callees'. */
typedef struct Node {
    struct Node *caller;
    struct Node *branch; /* the node that its callees go under: itself, or its caller for direct recursion */
    struct Node *last_callee;
    Function *function;
    uint32_t depth;
    int64_t calls, nanoseconds, bytes, objects;
} Node;

typedef struct {
    Node *node;
    int64_t since;
    int64_t bytes, objects; /* running totals, which a listener gets the differences of */
} Thread;

static struct {
    bool running, too_deep;
    /* Changes at each start and stop, so that a call that outlives a trace leaves the next one's nodes
     * alone. */
    uint64_t run;
    _PyFrameEvalFunction original_evaluate;
    PyObject *listener;
    Map nodes, threads, choices;
    Thread *allocating; /* whose block is pending in the ledger */
    Node *allocating_node;
    Node root;
} tracer;

static _Thread_local struct {
    uint64_t run;
    Thread *thread;
    char *stack_floor;
} local;

static Thread *
this_thread(void)
{
    if (UNLIKELY(local.run != tracer.run)) {
        local.run = tracer.run;
        local.thread = alloc_zeroed(sizeof(Thread));
        map_put(&tracer.threads, (uint64_t)local.thread, (uint64_t)local.thread);
    }
    return local.thread;
}

static Node *
node_for(Node *caller, Function *function)
{
    if (LIKELY(caller->last_callee && caller->last_callee->function == function)) {
        return caller->last_callee;
    }
    uint64_t key = hash_mix(hash_mix(0, (uint64_t)caller), (uint64_t)function) | 1;
    Node *node = (Node *)map_get(&tracer.nodes, key);
    if (!node) {
        Function *overflow = sites.items[SITE_OVERFLOW]->function;
        bool is_overflow = function == overflow || caller->function == overflow ||
                           (caller->caller && caller->caller->function == overflow);
        if (!is_overflow && (tracer.nodes.used >= MAX_NODES || caller->depth >= MAX_NODE_DEPTH)) {
            /* Keep the caller and the callee, and give up the path that led to them. */
            Node *top = node_for(&tracer.root, overflow);
            return node_for(caller->function ? node_for(top, caller->function) : top, function);
        }
        node = alloc_zeroed(sizeof *node);
        *node = (Node){.caller = caller, .function = function, .depth = caller->depth + 1};
        map_put(&tracer.nodes, key, (uint64_t)node);
        bool under_overflow = caller->caller && caller->caller->function == overflow;
        node->branch = under_overflow                 ? node_for(caller->caller, function)
                       : caller->function == function ? caller
                                                      : node;
    }
    return caller->last_callee = node;
}

static void
observe(Context *context, int64_t bytes, int64_t objects)
{
    if (bytes || !tracer.allocating) {
        Thread *thread = tracer.allocating = this_thread();
        /* A frame that was running before the trace began has no node of its own. */
        tracer.allocating_node =
            thread->node ? thread->node : node_for(&tracer.root, context->key.site->function);
    }
    tracer.allocating->bytes += bytes;
    tracer.allocating->objects += objects;
    tracer.allocating_node->bytes += bytes;
    tracer.allocating_node->objects += objects;
}

static void
switch_node(Thread *thread, Node *node)
{
    int64_t now = monotonic_ns();
    if (thread->node) {
        thread->node->nanoseconds += now - thread->since;
    }
    thread->since = now;
    thread->node = node;
}

/* Calls a method of the listener as the profiler's own work, keeping any exception in flight.
 * Returns NULL only for an exception that the program must get, such as KeyboardInterrupt. */
static PyObject *
tell_listener(PyObject *listener, const char *method, const char *format, ...)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    own_work_begin();
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *function = arguments ? PyObject_GetAttrString(listener, method) : NULL;
    PyObject *result = function ? PyObject_Call(function, arguments, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(arguments);
    own_work_end();
    if (!result && !PyErr_ExceptionMatches(PyExc_Exception)) {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
        return NULL;
    }
    PyErr_Restore(type, value, traceback);
    return result ? result : Py_NewRef(Py_None);
}

/* What the listener's choose() returned when the function first ran; None leaves the function out. A new
 * reference. */
static PyObject *
choice_for(Frame *frame, Code *code)
{
    Function *function = code->function;
    PyObject *choice = (PyObject *)map_get(&tracer.choices, (uint64_t)function);
    if (choice) {
        return Py_NewRef(choice);
    }
    uint64_t run = tracer.run;
    Exporter exporter = export_begin();
    PyObject *place = export_place(&exporter, function->whole->id);
    export_end(&exporter);
    PyFunctionObject *object = frame_function(frame);
    choice = tell_listener(tracer.listener, "choose", "(NOi)", place,
                           object && object->func_doc ? object->func_doc : Py_None, code->verdict == INSIDE);
    if (choice && run == tracer.run && !map_get(&tracer.choices, (uint64_t)function)) {
        map_put(&tracer.choices, (uint64_t)function, (uint64_t)Py_NewRef(choice));
    }
    return choice;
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
evaluate_in_node(PyThreadState *state, Frame *frame, int throwing, Function *function)
{
    uint64_t run = tracer.run;
    Thread *thread = this_thread();
    Node *caller = thread->node;
    Node *node = node_for(caller ? caller->branch : &tracer.root, function);
    node->calls++;
    switch_node(thread, node);
    PyObject *result = evaluate_original(state, frame, throwing);
    if (run == tracer.run) {
        switch_node(thread, caller);
    }
    return result;
}

static PyObject *
evaluate_with_listener(PyThreadState *state, Frame *frame, int throwing, Code *code)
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
        Thread before = (hooks_are_reached(), *this_thread());
        result = evaluate_in_node(state, frame, throwing, function);
        if (run == tracer.run && hooks_are_reached()) {
            bytes = this_thread()->bytes - before.bytes;
            objects = this_thread()->objects - before.objects;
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

/* With a frame hook, every Python call takes C stack. The tracer stops at half of the stack, and leaves
 * the rest to the program. */
static bool
stack_is_low(void)
{
    char *here = __builtin_frame_address(0);
    if (UNLIKELY(!local.stack_floor)) {
        void *lowest = here - (256 << 10);
        size_t size = 256 << 10;
#ifdef __linux__
        pthread_attr_t attributes;
        if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
            pthread_attr_getstack(&attributes, &lowest, &size);
            pthread_attr_destroy(&attributes);
        }
#endif
        local.stack_floor = (char *)lowest + size / 2;
    }
    return here < local.stack_floor;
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
    Code *code = activity.own_work || memory_exhausted ? NULL : code_of(frame);
    /* Calling a generator function only makes the generator; its resumptions are the calls. */
    if (!code || code->verdict == HIDDEN ||
        (code->code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR) &&
         frame->owner != FRAME_OWNED_BY_GENERATOR)) {
        return evaluate_original(state, frame, throwing);
    }
    return tracer.listener ? evaluate_with_listener(state, frame, throwing, code)
                           : evaluate_in_node(state, frame, throwing, code->function);
}

int
tracer_start(PyObject *listener)
{
    if (tracer.running || !ledger.on) {
        PyErr_SetString(PyExc_RuntimeError, "the call tracer is already running");
        return -1;
    }
    codes_retain();
    if (hooks_are_reached() && !memory_exhausted) { /* otherwise the set of types may hold dead ones */
        types_forbid_inlined_init(true);
    }
    tracer.running = true;
    tracer.too_deep = false;
    tracer.run++;
    tracer.root = (Node){0};
    tracer.allocating = NULL;
    tracer.listener = listener == Py_None ? NULL : Py_NewRef(listener);
    ledger.observer = observe;
    predictions_forget(); /* a predicted block would be committed without the observer being told */
    fast_path_close();
    tracer.original_evaluate = _PyInterpreterState_GetEvalFrameFunc(interpreter.main);
    _PyInterpreterState_SetEvalFrameFunc(interpreter.main, evaluate);
    return 0;
}

static PyObject *
export_callers(Exporter *exporter, const Node *node)
{
    PyObject *callers = PyTuple_New(node->depth - 1);
    for (Py_ssize_t i = 0; callers && (node = node->caller)->function; i++) {
        PyObject *place = export_place(exporter, node->function->whole->id);
        if (place) {
            PyTuple_SET_ITEM(callers, i, place);
        }
        else {
            Py_CLEAR(callers);
        }
    }
    return callers;
}

static PyObject *
export_node(Exporter *exporter, const Node *node)
{
    return NEW_STRUCT(TracerRow, .place = export_place(exporter, node->function->whole->id),
                      .stack = export_callers(exporter, node), .calls = PyLong_FromLongLong(node->calls),
                      .nanoseconds = PyLong_FromLongLong(node->nanoseconds),
                      .bytes = PyLong_FromLongLong(node->bytes),
                      .objects = PyLong_FromLongLong(node->objects));
}

PyObject *
tracer_read(void)
{
    if (ledger.on) {
        hooks_are_reached();
    }
    MAP_EACH(item, &tracer.threads) { /* calls that have not returned yet */
        switch_node((Thread *)item->value, ((Thread *)item->value)->node);
    }
    Exporter exporter = export_begin();
    PyObject *list = PyList_New(0);
    MAP_EACH(item, &tracer.nodes) {
        Node *node = (Node *)item->value;
        if (list && (node->calls || node->bytes)) {
            append_or_clear(&list, export_node(&exporter, node));
        }
    }
    PyObject *readout = NEW_STRUCT(TracerReadout, .rows = list, .too_deep = PyBool_FromLong(tracer.too_deep));
    export_end(&exporter);
    return readout;
}

void
tracer_stop(void)
{
    if (!tracer.running) {
        return;
    }
    if (ledger.on && !memory_exhausted && hooks_are_reached()) {
        types_forbid_inlined_init(false);
    }
    tracer.running = false;
    tracer.run++;
    ledger.observer = NULL;
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter.main) == evaluate) {
        _PyInterpreterState_SetEvalFrameFunc(interpreter.main, tracer.original_evaluate);
    }
    Map choices = tracer.choices;
    tracer.choices = (Map){0};
    map_free_values(&tracer.nodes);
    map_free_values(&tracer.threads);
    codes_release();
    MAP_EACH(item, &choices) { /* last, since letting go can run Python code */
        Py_DECREF((PyObject *)item->value);
    }
    map_clear(&choices);
    Py_CLEAR(tracer.listener);
}
