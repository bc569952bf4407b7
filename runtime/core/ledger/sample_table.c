#include "ledger/sample_table.h"
#include "platform/mapped_file.h"

enum { LEAST_NODE_ROOM = 1024, LEAST_STACK_ROOM = 128 };

_Static_assert(sizeof(SampleTable) == 24 && sizeof(Node) == 16 && sizeof(SampledStack) == 88,
               "readout/samples.py reads this layout, so a change needs a new version of the journal");

SampleTable *sample_table;
static MappedFile file;
static char file_path[sizeof file.path];

static size_t
size_for(size_t nodes, size_t stacks)
{
    return sizeof(SampleTable) + nodes * sizeof(Node) + stacks * sizeof(SampledStack);
}

size_t
sample_table_size(void)
{
    return sample_table ? size_for(sample_table->node_room, sample_table->stack_room) : 0;
}

size_t
sample_table_file_size(void)
{
    return file.size;
}

void
sample_table_mark_change(void)
{
    __atomic_fetch_add(&sample_table->changes, 1, __ATOMIC_SEQ_CST);
}

void
sample_table_clear(void)
{
    file.bytes ? mapped_file_close(&file) : own_free(sample_table);
    sample_table = NULL;
}

/* Gives the table this size, in the file if that is possible. */
static bool
resize(size_t size)
{
    if (file.bytes && *file_path && mapped_file_reserve(&file, size)) {
        mapped_file_load(&file);
        return (sample_table = (SampleTable *)file.bytes);
    }
    MappedFile opened;
    bool is_in_file = !file.bytes && *file_path && mapped_file_open(&opened, file_path, size);
    void *moved = is_in_file ? opened.bytes : pool_alloc(NULL, size);
    if (moved && sample_table) {
        memcpy(moved, sample_table, sample_table_size());
        sample_table_mark_change(); /* for good, since a file that is left behind falls out of date */
        sample_table_clear();
    }
    if (is_in_file) {
        file = opened;
    }
    else {
        *file_path = '\0';
    }
    sample_table = moved ?: sample_table;
    return moved;
}

void
sample_table_keep_in(const char *path)
{
    snprintf(file_path, sizeof file_path, "%s", path ?: "");
    if (sample_table && !resize(sample_table_size())) {
        sample_table_clear();
    }
}

bool
sample_table_make_room(uint32_t nodes)
{
    SampleTable old = sample_table ? *sample_table : (SampleTable){.node_count = 1}, new = old;
    if (old.node_count + nodes > old.node_room) {
        new.node_room = Py_MAX(LEAST_NODE_ROOM, (old.node_count + nodes) / 2 * 3 + 1);
    }
    if (old.stack_count == old.stack_room) {
        new.stack_room = Py_MAX(LEAST_STACK_ROOM, old.stack_room / 2 * 3);
    }
    if (!resize(size_for(new.node_room, new.stack_room))) {
        return false;
    }
    sample_table_mark_change();
    Node *first = sample_nodes(sample_table);
    memmove(first + new.node_room, first + old.node_room, old.stack_count * sizeof(SampledStack));
    new.changes = sample_table->changes;
    *sample_table = new;
    sample_table_mark_change();
    return true;
}

static NodeId
append_node(NodeId caller, uint32_t site)
{
    Node *nodes = sample_nodes(sample_table);
    nodes[sample_table->node_count] = (Node){caller, site, 0, nodes[caller].first_callee};
    return nodes[caller].first_callee = sample_table->node_count++;
}

NodeId
sample_table_node(NodeId caller, uint32_t site)
{
    const Node *nodes = sample_nodes(sample_table);
    NodeId id = nodes[caller].first_callee;
    while (id && nodes[id].site != site) {
        id = nodes[id].next_sibling;
    }
    return id ?: append_node(caller, site);
}

void
sample_table_drop_unused_nodes(void)
{
    uint32_t count = sample_table->node_count;
    NodeId *new_ids = pool_alloc(NULL, count * sizeof *new_ids);
    if (!new_ids) {
        return;
    }
    Node *nodes = sample_nodes(sample_table);
    EACH_SAMPLED_STACK(stack) {
        for (NodeId id = stack->node; id && !new_ids[id]; id = nodes[id].caller) {
            new_ids[id] = id;
        }
    }
    sample_table->node_count = 1;
    nodes[0].first_callee = 0;
    for (NodeId id = 1; id < count; id++) {
        if (new_ids[id]) {
            new_ids[id] = append_node(new_ids[nodes[id].caller], nodes[id].site);
        }
    }
    EACH_SAMPLED_STACK(stack) {
        stack->node = new_ids[stack->node];
    }
    own_free(new_ids);
}
