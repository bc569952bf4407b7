/* Finds every object, and which object keeps each alive.
 *
 * Objects are numbered in depth-first order from ROOT, which stands for all that is outside the heap. An
 * object is *pinned* if it hangs directly from ROOT whoever else refers to it: a module, a permanent object,
 * or one with more in its reference count than the walk can find. What ROOT does not lead to is garbage. */
#ifndef APROF_HEAP_GRAPH_H
#define APROF_HEAP_GRAPH_H

#include "heap/roots.h"

typedef uint32_t Number;
enum { ROOT = 1 };

enum {
    HAS_UNSEEN_HOLDER = 1, /* its reference count is more than was found */
    HAS_NO_SEEN_HOLDER = 2,
    IS_HELD_ONCE = 4, /* by one reference, besides those from objects that it keeps alive itself */
    FIRST_FREE_FLAG = 8,
};

typedef struct {
    AddressSet objects;
    Number *numbers; /* by id */
    Number end, first_garbage;
    /* By number. */
    uint8_t *flags;
    Number *dominator;        /* the last object that every path from ROOT passes through */
    uint32_t *first, *extent; /* its interval in the dominator tree, laid out depth first */
    /* One object of each cycle that no other garbage refers to. */
    STACK(PyObject *) cycles;
} Graph;

EXTERN Graph graph;

HOT Number
number_of(PyObject *object)
{
    return graph.numbers[id_in(&graph.objects, object)];
}

HOT bool
dominates(Number holder, Number held)
{
    return graph.first[held] - graph.first[holder] < graph.extent[holder];
}

#endif
