#include "attribution/scope.h"

/* The rules stay Python objects, so that setting them cannot fail for lack of the core's own memory. */
static PyObject *rules;

/* Takes a list of (prefix in UTF-8, is_path, verdict). The first rule that matches decides. */
int
scope_set_rules(PyObject *list)
{
    PyObject *checked = PyList_AsTuple(list);
    for (Py_ssize_t i = 0; checked && i < PyTuple_GET_SIZE(checked); i++) {
        PyObject *prefix, *is_path, *verdict;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(checked, i), "SO!O!", &prefix, &PyBool_Type, &is_path,
                              &PyLong_Type, &verdict)) {
            Py_CLEAR(checked);
        }
    }
    if (!checked) {
        return -1;
    }
    Py_XSETREF(rules, checked);
    return 0;
}

/* Whether `name` is `prefix` or lies under it. An empty prefix covers everything. */
static bool
covers(const char *prefix, const char *name, char separator)
{
    size_t length = strlen(prefix);
    return !length || (!strncmp(prefix, name, length) && (!name[length] || name[length] == separator));
}

Verdict
scope_verdict(const char *module, const char *path)
{
    bool has_file = *path && *path != '<';
    for (Py_ssize_t i = 0; rules && i < PyTuple_GET_SIZE(rules); i++) {
        PyObject *rule = PyTuple_GET_ITEM(rules, i);
        const char *prefix = PyBytes_AS_STRING(PyTuple_GET_ITEM(rule, 0));
        bool is_path = PyTuple_GET_ITEM(rule, 1) == Py_True;
        if (is_path ? has_file && covers(prefix, path, '/') : covers(prefix, module, '.')) {
            return PyLong_AsUnsignedLongMask(PyTuple_GET_ITEM(rule, 2));
        }
    }
    return has_file ? INSIDE : OUTSIDE;
}
