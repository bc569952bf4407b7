/* Lists the references that running code and the interpreter hold. */
#ifndef APROF_HEAP_ROOTS_H
#define APROF_HEAP_ROOTS_H

#include "heap/references.h"

/* Thread by thread, and the outermost first. The caller may not list frames again meanwhile. */
void each_running_frame(void (*each)(Frame *frame));

/* `group` is the first step of a path. The program has some say in these. */
void each_root_of_threads(void (*each)(PyObject *target, const char *group));
void each_root_of_interpreter(void (*each)(PyObject *target, const char *group));

/* All of the above. */
void each_root(EachReference each);

/* The modules in sys.modules, in its order. */
void each_module(void (*each)(PyObject *module, PyObject *key));

/* Whether it lasts as long as the interpreter, whoever refers to it. */
HOT bool
is_permanent(PyObject *object)
{
    return object_is_immortal(object) || object == Py_None || PyBool_Check(object) ||
           (PyType_Check(object) && !(((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE));
}

#endif
