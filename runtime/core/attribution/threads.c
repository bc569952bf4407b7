#include "attribution/threads.h"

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

/* The name that `threading` has for a thread, or 0. Runs no Python code and allocates nothing. */
Text
thread_name(PyThreadState *thread)
{
    PyObject *threading = PyDict_GetItem(PyImport_GetModuleDict(), threading_key);
    if (!threading || !PyModule_Check(threading)) {
        return 0;
    }
    PyObject *active = PyDict_GetItem(PyModule_GetDict(threading), active_key), *ident, *object;
    if (!active || !PyDict_Check(active)) {
        return 0;
    }
    for (Py_ssize_t at = 0; PyDict_Next(active, &at, &ident, &object);) {
        if (PyLong_Check(ident) && PyLong_AsUnsignedLongMask(ident) == thread->thread_id) {
            PyObject *type, *value, *traceback;
            PyErr_Fetch(&type, &value, &traceback);
            PyObject *name = _PyObject_GenericGetAttrWithDict(object, name_key, NULL, 1);
            Text text = text_from_object(name);
            Py_XDECREF(name);
            PyErr_Restore(type, value, traceback);
            return text;
        }
    }
    return 0;
}

const char *
label_as_json(uint32_t id)
{
    PyObject *text = label_texts && id < PyList_GET_SIZE(label_texts) ? PyList_GET_ITEM(label_texts, id) : NULL;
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
label_of_running_thread(void)
{
    PyObject *value = NULL;
    if (label_variable) {
        PyContextVar_Get(label_variable, NULL, &value);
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
