/* Gives each object the path by which a person would best find it: the shortest from a module's globals, or
 * else from running code, or else from whatever holds it. */
#ifndef APROF_HEAP_NAMING_H
#define APROF_HEAP_NAMING_H

#include "heap/graph.h"
#include "heap/paths.h"

/* By number. */
typedef struct {
    PathId *path;
    uint32_t *sole_steps; /* see HEAP_ENTRY_FIELDS */
    PathId *also;
} Names;

EXTERN Names names;

void name_objects(const WalkRequest *request); /* after this, the dominators are gone */

#endif
