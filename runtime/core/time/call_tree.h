/* The tracer's sums: one node for each path through the call tree. */
#ifndef APROF_TIME_CALL_TREE_H
#define APROF_TIME_CALL_TREE_H

#include "attribution/sites.h"

/* One path through the call tree. Its counters exclude its callees. */
typedef struct Node {
    struct Node *caller;
    struct Node *branch; /* the parent for this node's callees: itself, or its caller in direct recursion */
    struct Node *last_callee;
    struct Node *successor; /* during an eviction, the node that inherits the counters; may be itself */
    Function *function;
    uint32_t depth;
    int64_t calls, nanoseconds, bytes, objects;
} Node;

EXTERN Node call_tree_root;

Node *node_after_search(Node *caller, Function *function);

/* Finds or adds the node for a call of `function` from `caller`. Returns NULL if memory has run out. */
HOT Node *
node_for(Node *caller, Function *function)
{
    Node *last = caller->last_callee;
    return LIKELY(last && last->function == function) ? last : node_after_search(caller, function);
}

PyObject *call_tree_export(void); /* a list of TracerRow */
void call_tree_clear(void);

/* ---- Eviction. Nodes whose path has an evicted function are freed. No other node moves. ---- */

size_t call_tree_size(void);
void call_tree_weigh(void);
void call_tree_merge_evicted(void);

#endif
