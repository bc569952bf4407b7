/* Gives each object the path by which a person would most easily find it. That is the shortest path from a
 * module's globals, or failing that from running code, or failing that from whatever else holds the
 * object. */
#ifndef APROF_HEAP_NAMING_H
#define APROF_HEAP_NAMING_H

#include "heap/graph.h"
#include "heap/path_sets.h"

/* Arrays that are indexed by an object's number. */
typedef struct {
    PathId *path;
    uint32_t *sole_steps; /* see HEAP_ENTRY_FIELDS */
    PathSetId *also;
} Names;

EXTERN Names names;

void name_objects(const WalkRequest *request); /* frees the intervals of `graph` */

bool is_own_module(PyObject *name); /* whether it is one of aprof's; the name may be NULL */

#endif
