/* The graph of objects, which says what keeps each object alive.
 *
 * Objects are numbered in depth-first order from ROOT, which stands for everything outside the heap. An
 * object is *pinned* if it is attached directly to ROOT no matter what else refers to it. Modules and
 * permanent objects are pinned, and so is any object whose reference count is higher than the walk can
 * explain. Objects that ROOT does not lead to are garbage. */
#ifndef APROF_HEAP_GRAPH_H
#define APROF_HEAP_GRAPH_H

#include "heap/roots.h"

typedef uint32_t Number;
enum { ROOT = 1 };

enum {
    HAS_UNSEEN_HOLDER = 1, /* the object is pinned */
    HAS_NO_SEEN_HOLDER = 2,
    IS_HELD_ONCE = 4, /* it has one reference, not counting those from objects that it keeps alive */
    FIRST_FREE_FLAG = 8,
    LAST_FREE_FLAG = 128,
};

typedef struct {
    AddressSet objects;
    Number *numbers; /* indexed by an object's id in `objects` */
    Number end, first_garbage;
    /* These arrays are indexed by number. */
    uint8_t *flags;
    Number *dominator;        /* the last object that every path from ROOT passes through */
    uint32_t *first, *extent; /* the object's interval in a depth-first layout of the dominator tree */
    /* One object of each cycle that no other garbage refers to. */
    STACK(PyObject *) cycles;
    /* The objects to which a block is inferred to have a reference. A cycle through one may not be garbage:
     * the pointer may be borrowed, and the real reference elsewhere. */
    AddressSet held_by_blocks;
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
