/* The tracer's sums: one node for each path through the call tree. */
#ifndef APROF_TIME_CALL_TREE_H
#define APROF_TIME_CALL_TREE_H

#include "attribution/sites.h"

/* Its values are its own, without its callees'. */
typedef struct Node {
    struct Node *caller;
    struct Node *branch; /* the node that its callees go under: itself, or its caller for direct recursion */
    struct Node *last_callee;
    struct Node *successor; /* during a fold: the node that takes over its values, which may be itself */
    Function *function;
    uint32_t depth;
    int64_t calls, nanoseconds, bytes, objects;
} Node;

EXTERN Node call_tree_root;

Node *node_after_search(Node *caller, Function *function);

/* NULL if memory has run out. */
HOT Node *
node_for(Node *caller, Function *function)
{
    Node *last = caller->last_callee;
    return LIKELY(last && last->function == function) ? last : node_after_search(caller, function);
}

PyObject *call_tree_export(void); /* a list of TracerRow */
void call_tree_clear(void);

/* ---- Folding. It frees the nodes whose paths have a forgotten function, and moves no other. ---- */

size_t call_tree_size(void);
void call_tree_weigh(void);
void call_tree_merge_evicted(void);

#endif
