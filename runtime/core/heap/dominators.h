/* Computes dominators by the semi-NCA algorithm (Georgiadis, Tarjan and Werneck, 2006). */
#ifndef APROF_HEAP_DOMINATORS_H
#define APROF_HEAP_DOMINATORS_H

#include "heap/graph.h"

/* For each object, the objects that refer to it, except its parent in the depth-first tree. Those of object n
 * are in `sources` from start[n] up to start[n + 1], where unused places are 0. */
typedef struct {
    uint32_t *start;
    Number *sources;
} Predecessors;

/* On entry, `graph.dominator` holds each object's parent in the depth-first tree. This replaces that with the
 * immediate dominator, and also fills in `graph.first`, `graph.extent` and the IS_HELD_ONCE flags. */
void find_dominators(const Predecessors *predecessors);

#endif
