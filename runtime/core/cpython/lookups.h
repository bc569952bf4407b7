/* Looks names up without running Python code or allocating, as an allocator hook must. Python's own
 * lookups can call a key's __eq__, a descriptor or a metaclass.
 *
 * Each `name` is an interned str. Each result is borrowed, or NULL with no exception set. */
#ifndef APROF_CPYTHON_LOOKUPS_H
#define APROF_CPYTHON_LOOKUPS_H

#include "cpython/compat.h"

EXTERN PyObject *module_name_key, *module_file_key; /* "__name__" and "__file__" */

int lookups_init(void);
PyObject *loaded_modules(void); /* sys.modules */

PyObject *lookup_item(PyObject *dict, PyObject *name); /* `dict` may be NULL */
PyObject *lookup_global(PyObject *module_name, PyObject *name);
PyObject *lookup_attribute(PyObject *object, PyObject *name); /* only what the instance itself stores */

#endif
