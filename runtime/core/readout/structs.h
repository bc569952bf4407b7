/* Builds the named structs and the constants of base/schema.h as Python objects. */
#ifndef APROF_READOUT_STRUCTS_H
#define APROF_READOUT_STRUCTS_H

#include "ledger/rows.h"
#include "attribution/site_cache.h"

/* For each struct, such as LedgerRow, this declares LedgerRowFields, with a PyObject pointer for each
 * field, and LedgerRow_type. */
#define AS_MEMBER(field, doc) PyObject *field;
#define DECLARE_STRUCT(Name, FIELDS) \
    typedef struct {                 \
        FIELDS(AS_MEMBER)            \
    } Name##Fields;                  \
    EXTERN PyTypeObject *Name##_type;
READOUT_STRUCTS(DECLARE_STRUCT)

/* Makes a struct from designated initializers, and takes over their references:
 *
 *     NEW_STRUCT(TracerReadout, .rows = list, .too_deep = PyBool_FromLong(too_deep))
 *
 * A field that is NULL, because making it failed or because it was left out, makes this return NULL with
 * an exception set. */
#define NEW_STRUCT(Name, ...)                                          \
    struct_new(Name##_type, (PyObject **)&(Name##Fields){__VA_ARGS__}, \
               sizeof(Name##Fields) / sizeof(PyObject *))

PyObject *struct_new(PyTypeObject *type, PyObject **fields, size_t count);

/* These return new references, and cannot fail. */
PyObject *kind_name(Kind kind);
PyObject *cause_name(Cause cause);

int structs_add_to_module(PyObject *module);

#endif
