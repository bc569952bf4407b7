#include "readout/structs.h"

#define AS_DESCRIPTION(field, doc) {#field, doc},
#define DEFINE_STRUCT(Name, FIELDS) \
    PyTypeObject *Name##_type;      \
    static PyStructSequence_Field Name##_fields[] = {FIELDS(AS_DESCRIPTION){0}};
READOUT_STRUCTS(DEFINE_STRUCT)

static PyObject *kind_names, *cause_names, *counter_names; /* tuples, in the order of their lists */

PyObject *
struct_new(PyTypeObject *type, PyObject **fields, size_t count)
{
    bool is_complete = true;
    for (size_t i = 0; i < count; i++) {
        is_complete &= fields[i] != NULL;
    }
    if (!is_complete && !PyErr_Occurred()) {
        PyErr_Format(PyExc_SystemError, "a field of %s was left out", type->tp_name);
    }
    PyObject *result = is_complete ? PyStructSequence_New(type) : NULL;
    for (size_t i = 0; i < count; i++) {
        if (result) {
            PyStructSequence_SET_ITEM(result, i, fields[i]);
        }
        else {
            Py_XDECREF(fields[i]);
        }
    }
    return result;
}

PyObject *
kind_name(Kind kind)
{
    return Py_NewRef(PyTuple_GET_ITEM(kind_names, kind));
}

PyObject *
cause_name(Cause cause)
{
    return Py_NewRef(PyTuple_GET_ITEM(cause_names, cause));
}

/* Like the rest of the core's state, types and names are made once and outlive any module object. */
static int
add_struct(PyObject *module, PyTypeObject **type, const char *name, PyStructSequence_Field *fields, int count)
{
    if (!*type) {
        *type = PyStructSequence_NewType(&(PyStructSequence_Desc){name, NULL, fields, count});
    }
    return *type ? PyModule_AddType(module, *type) : -1;
}

static int
add_names(PyObject *module, const char *attribute, PyObject **tuple, const char *const *names, size_t count)
{
    if (!*tuple) {
        *tuple = PyTuple_New(count);
        for (size_t i = 0; *tuple && i < count; i++) {
            PyObject *name = PyUnicode_InternFromString(names[i]);
            PyTuple_SET_ITEM(*tuple, i, name);
            if (!name) {
                Py_CLEAR(*tuple);
            }
        }
    }
    return PyModule_AddObjectRef(module, attribute, *tuple);
}

#define AS_NAME(constant, name) name,
#define AS_FIELD_NAME(field, doc) #field,
#define ADD_CONSTANT(constant, value)                               \
    if (PyModule_AddIntConstant(module, #constant, constant) < 0) { \
        return -1;                                                  \
    }
#define ADD_STRUCT(Name, FIELDS)                                               \
    if (add_struct(module, &Name##_type, MODULE_NAME "." #Name, Name##_fields, \
                   Py_ARRAY_LENGTH(Name##_fields) - 1) < 0) {                  \
        return -1;                                                             \
    }

int
structs_add_to_module(PyObject *module)
{
    static const char *const kinds[] = {ROW_KINDS(AS_NAME)}, *const causes[] = {CAUSES(AS_NAME)};
    static const char *const counters[] = {SUMMED_COUNTERS(AS_FIELD_NAME)};
    READOUT_STRUCTS(ADD_STRUCT)
    VERDICTS(ADD_CONSTANT)
    MARKER_FLAGS(ADD_CONSTANT)
    if (add_names(module, "ROW_KINDS", &kind_names, kinds, Py_ARRAY_LENGTH(kinds)) < 0 ||
        add_names(module, "SUMMED_COUNTERS", &counter_names, counters, Py_ARRAY_LENGTH(counters)) < 0) {
        return -1;
    }
    return add_names(module, "CAUSES", &cause_names, causes, Py_ARRAY_LENGTH(causes));
}
