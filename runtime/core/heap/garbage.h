/* Tells the garbage that the collector will free from the garbage that it never can. */
#ifndef APROF_HEAP_GARBAGE_H
#define APROF_HEAP_GARBAGE_H

#include "heap/graph.h"

typedef enum {
    COLLECTABLE,
    FROZEN,       /* gc.freeze() has set part of the cycle aside */
    UNTRAVERSABLE /* the cycle has a reference that its holder's type does not report to the collector */
} Fate;

Fate fate_of_cycle(PyObject *member); /* takes one of `graph.cycles` */

#endif
