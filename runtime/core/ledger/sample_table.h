/* Stores the sampled stacks, in memory or in a file of the journal. samples.h fills it in.
 *
 * The stacks form a tree, since most share their outer frames. readout/samples.py reads this layout. */
#ifndef APROF_LEDGER_SAMPLE_TABLE_H
#define APROF_LEDGER_SAMPLE_TABLE_H

#include "ledger/rows.h"

/* A frame together with its callers. Node 0 stands for no frame, and a node comes after its caller. */
typedef uint32_t NodeId;
typedef struct {
    NodeId caller;
    uint32_t site;
    NodeId first_callee, next_sibling;
} Node;

/* Estimates of what one stack added to one row. Only their proportions within the row are used.
 * `peak` is of the moment when most was alive by the samples, and decides which stacks are kept. */
#define SAMPLE_WEIGHTS(X) \
    X(count)              \
    X(bytes) X(live_count) X(live_bytes) X(untouched_bytes) X(peak) X(heap_peak) X(own_peak) X(joint_peak)
#define AS_WEIGHT(name) int64_t name;

typedef struct {
    RowId row;
    NodeId node;
    uint16_t depth, callees; /* how many frames it has, and how many of those are below the row's site */
    uint32_t is_pinned; /* it is never dropped, so that rows with no sample have a stack to fall back on */
    SAMPLE_WEIGHTS(AS_WEIGHT)
} SampledStack;

/* The nodes follow this, and the stacks follow the room for nodes. */
typedef struct {
    uint32_t changes; /* odd while items move, as in a seqlock */
    uint32_t node_count, node_room, stack_count, stack_room;
    uint32_t took_over; /* from exact stacks, which ran out of room */
} SampleTable;

EXTERN SampleTable *sample_table; /* NULL until the first sample */

HOT Node *
sample_nodes(SampleTable *table)
{
    return (Node *)(table + 1);
}

HOT SampledStack *
sampled_stacks(SampleTable *table)
{
    return (SampledStack *)(sample_nodes(table) + table->node_room);
}

#define EACH_SAMPLED_STACK(stack)                                                  \
    for (SampledStack *stack = sample_table ? sampled_stacks(sample_table) : NULL; \
         stack && stack < sampled_stacks(sample_table) + sample_table->stack_count; stack++)

HOT bool
sample_table_has_room(uint32_t nodes)
{
    return sample_table && sample_table->node_count + nodes <= sample_table->node_room &&
           sample_table->stack_count < sample_table->stack_room;
}

/* Makes room for one more stack and this many more nodes, which may move the table. Returns false if there is
 * no memory. */
bool sample_table_make_room(uint32_t nodes);
NodeId sample_table_node(NodeId caller, uint32_t site); /* finds or adds it; there must be room */
void sample_table_drop_unused_nodes(void);
void sample_table_mark_change(void); /* call it before and after moving items */
size_t sample_table_size(void);
void sample_table_clear(void);

/* The table is in this file from now on, or in memory if `path` is NULL or the file cannot hold it. */
void sample_table_keep_in(const char *path);
size_t sample_table_file_size(void);

#endif
