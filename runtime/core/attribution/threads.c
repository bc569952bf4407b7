#include "attribution/threads.h"
#include "cpython/compat.h"
#include "cpython/lookups.h"

PyObject *label_variable, *label_texts;

static PyObject *threading_key, *active_key, *name_key;

int
threads_init(void)
{
    threading_key = PyUnicode_InternFromString("threading");
    active_key = PyUnicode_InternFromString("_active");
    name_key = PyUnicode_InternFromString("_name");
    return threading_key && active_key && name_key ? 0 : -1;
}

/* Reads the thread's `_name`. A subclass of Thread may compute its name instead, but that would run Python
 * code, so its class's name is used. */
static Text
name_of(PyObject *thread)
{
    PyTypeObject *type = Py_TYPE(thread);
    PyObject *name = lookup_attribute(thread, name_key);
    return name ? text_from_object(name) : text_from_utf8(type->tp_name, strlen(type->tp_name));
}

/* Returns the name that `threading` has for a thread, or 0. In a program that has not imported `threading`,
 * the main thread has the name that it would get. */
Text
thread_name(PyThreadState *thread)
{
    PyObject *active = lookup_global(threading_key, active_key), *ident, *object;
    for (Py_ssize_t at = 0; active && PyDict_Next(active, &at, &ident, &object);) {
        if (PyLong_Check(ident) && PyLong_AsUnsignedLongMask(ident) == thread->thread_id) {
            return name_of(object);
        }
    }
    static const char main_name[] = "MainThread";
    bool is_main = !active && thread->thread_id == *main_thread_slot();
    return is_main ? text_from_utf8(main_name, sizeof main_name - 1) : 0;
}

void
threads_mark_alive(void)
{
    PyObject *active = lookup_global(threading_key, active_key), *object;
    for (Py_ssize_t at = 0; active && PyDict_Next(active, &at, NULL, &object);) {
        text_usage(name_of(object))->is_alive = true;
    }
}

const char *
label_as_json(uint32_t id)
{
    PyObject *text =
        label_texts && id < PyList_GET_SIZE(label_texts) ? PyList_GET_ITEM(label_texts, id) : NULL;
    return text && PyBytes_CheckExact(text) ? PyBytes_AS_STRING(text) : "[]";
}

static uint32_t
label_id(PyObject *owned_value)
{
    uint32_t id = owned_value && PyLong_Check(owned_value) ? PyLong_AsUnsignedLongMask(owned_value) : 0;
    Py_XDECREF(owned_value);
    return id;
}

uint32_t
label_of_running_thread(PyThreadState *thread)
{
    PyObject *value = NULL;
    if (label_variable) {
        /* The lookup compares context variables, and at the recursion limit a comparison raises
         * RecursionError. The headroom prevents that. */
        thread->recursion_headroom++;
        PyContextVar_Get(label_variable, NULL, &value);
        thread->recursion_headroom--;
    }
    return label_id(value);
}

uint32_t
label_of_paused_thread(PyThreadState *thread)
{
    if (!label_variable || !thread->context || PySequence_Contains(thread->context, label_variable) != 1) {
        return 0;
    }
    return label_id(PyObject_GetItem(thread->context, label_variable));
}
