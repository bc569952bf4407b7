/* Lists the references that running code and the interpreter hold. */
#ifndef APROF_HEAP_ROOTS_H
#define APROF_HEAP_ROOTS_H

#include "heap/references.h"

/* Visits the frames thread by thread, outermost first. `each` must not call this function again. */
void each_running_frame(void (*each)(Frame *frame));

/* These visit the roots that the program can influence, and those that only the interpreter controls. `group`
 * is the first step of the root's path. */
void each_root_of_threads(void (*each)(PyObject *target, const char *group));
void each_root_of_interpreter(void (*each)(PyObject *target, const char *group));

/* Visits the references of all running frames, and both kinds of root. */
void each_root(EachReference each);

/* The modules in sys.modules, in its order. */
void each_module(void (*each)(PyObject *module, PyObject *key));

/* Whether the object lives as long as the interpreter, regardless of what refers to it. */
HOT bool
is_permanent(PyObject *object)
{
    return object_is_immortal(object) || object == Py_None || PyBool_Check(object) ||
           (PyType_Check(object) && !(((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE));
}

#endif
