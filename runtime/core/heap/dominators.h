/* Computes dominators by the semi-NCA algorithm (Georgiadis, Tarjan and Werneck, 2006). */
#ifndef APROF_HEAP_DOMINATORS_H
#define APROF_HEAP_DOMINATORS_H

#include "heap/graph.h"

/* The sources of the references to each object, but for the one that numbered it. Those of object n are from
 * start[n] to start[n + 1], among zeros. */
typedef struct {
    uint32_t *start;
    Number *sources;
} Predecessors;

/* `graph.dominator` comes with each object's parent in the depth-first tree. This also fills in the
 * intervals, and IS_HELD_ONCE. */
void find_dominators(const Predecessors *predecessors);

#endif
