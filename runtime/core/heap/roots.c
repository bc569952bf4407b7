#include "heap/roots.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"

#define EACH_THREAD(thread) \
    for (PyThreadState *thread = interpreter.main->threads.head; thread; thread = thread->next)

static void (*root_visitor)(PyObject *target, const char *group);
static EachReference reference_visitor;

void
each_running_frame(void (*each)(Frame *frame))
{
    static STACK(Frame *) frames;
    EACH_THREAD(thread) {
        for (Frame *frame = *current_frame_slot(thread); frame; frame = frame->previous) {
            if (frame_code(frame)) {
                PUSH(frames, frame);
            }
        }
        while (frames.count) {
            each(POP(frames));
        }
    }
}

static void
visit(PyObject *target, const char *group)
{
    if (target) {
        root_visitor(target, group);
    }
}

static void
visit_exit_handler(PyObject *target)
{
    visit(target, "<atexit>");
}

static void
visit_codec_table(PyObject *target)
{
    visit(target, "<codecs>");
}

void
each_root_of_threads(void (*each)(PyObject *target, const char *group))
{
    root_visitor = each;
    EACH_THREAD(thread) {
        visit(thread->context, "<context>");
        visit(thread->dict, "<thread state>");
        visit(thread->exc_state.exc_value, "<exception being handled>");
        visit(thread->c_traceobj, "<trace function>");
        visit(thread->c_profileobj, "<profile function>");
    }
    PyInterpreterState *interp = interpreter.main;
    each_exit_handler_part(interp, visit_exit_handler);
    visit(interp->before_forkers, FORK_HOOKS_GROUP);
    visit(interp->after_forkers_parent, FORK_HOOKS_GROUP);
    visit(interp->after_forkers_child, FORK_HOOKS_GROUP);
    visit(interp->audit_hooks, "<audit hooks>");
    visit(interp->dict, "<interpreter state>");
    each_codec_table(interp, visit_codec_table);
}

void
each_root_of_interpreter(void (*each)(PyObject *target, const char *group))
{
    root_visitor = each;
    struct type_cache *cache = attribute_cache(interpreter.main);
    for (size_t i = 0; i < sizeof cache->hashtable / sizeof *cache->hashtable; i++) {
        visit(cache->hashtable[i].name, INTERPRETER_GROUP);
    }
    PyObject *interned = interned_strings(interpreter.main), *key, *value;
    visit(interned, INTERNED_GROUP);
    for (Py_ssize_t at = 0; interned && PyDict_Next(interned, &at, &key, &value);) {
        visit(object_is_immortal(key) ? key : NULL, INTERNED_GROUP);
    }
}

static void
forward_root(PyObject *target, const char *Py_UNUSED(group))
{
    reference_visitor(target, NULL);
}

static void
forward_frame(Frame *frame)
{
    if (frame->owner == FRAME_OWNED_BY_THREAD) { /* a generator reports its own frame's references */
        each_reference_of_frame(frame, reference_visitor);
    }
}

void
each_root(EachReference each)
{
    reference_visitor = each;
    each_running_frame(forward_frame);
    each_root_of_threads(forward_root);
    each_root_of_interpreter(forward_root);
}

void
each_module(void (*each)(PyObject *module, PyObject *key))
{
    PyObject *key, *module;
    for (Py_ssize_t at = 0; PyDict_Next(loaded_modules(), &at, &key, &module);) {
        if (PyModule_Check(module) && PyUnicode_Check(key) && ((PyModuleObject *)module)->md_dict) {
            each(module, key);
        }
    }
}
