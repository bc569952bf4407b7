/* Fills in `graph`: finds the objects, counts their references, numbers them, and computes their
 * dominators. */
#ifndef APROF_HEAP_GRAPH_BUILDER_H
#define APROF_HEAP_GRAPH_BUILDER_H

#include "heap/graph.h"

void graph_build(const WalkRequest *request);

#endif
