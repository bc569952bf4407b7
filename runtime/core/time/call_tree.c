#include "time/call_tree.h"
#include "readout/exporter.h"

/* These bound the tree's memory, and the length of an exported stack. Past either limit, calls are still
 * counted, but under <overflow>. */
enum { MAX_NODES = 200000, MAX_NODE_DEPTH = 256 };

Node call_tree_root;
static Map nodes;

static uint64_t
node_key(const Node *caller, const Function *function)
{
    return hash_mix(hash_mix(0, (uint64_t)caller), (uint64_t)function) | 1;
}

static Node *
node_new(Node *caller, Function *function)
{
    Node *node = map_put_new(&nodes, node_key(caller, function), sizeof *node);
    if (node) {
        *node = (Node){.caller = caller, .branch = node, .function = function, .depth = caller->depth + 1};
    }
    return node;
}

/* For a tree that is full or too deep: returns a node under <overflow> that keeps only the caller and the
 * callee. */
static Node *
node_without_path(const Node *caller, Function *function, Function *overflow)
{
    Node *top = node_for(&call_tree_root, overflow);
    top = top && caller->function ? node_for(top, caller->function) : top;
    return top ? node_for(top, function) : NULL;
}

OUTLINED Node *
node_after_search(Node *caller, Function *function)
{
    Node *node = (Node *)map_get(&nodes, node_key(caller, function));
    if (!node) {
        Function *overflow = site_with_id(SITE_OVERFLOW)->function;
        bool under_overflow = caller->caller && caller->caller->function == overflow;
        bool is_overflow = function == overflow || caller->function == overflow || under_overflow;
        if (!is_overflow && (nodes.used >= MAX_NODES || caller->depth >= MAX_NODE_DEPTH)) {
            return node_without_path(caller, function, overflow);
        }
        Node *branch = under_overflow                 ? node_for(caller->caller, function)
                       : caller->function == function ? caller
                                                      : NULL;
        if ((node = node_new(caller, function)) && branch) {
            node->branch = branch;
        }
    }
    return caller->last_callee = node;
}

static PyObject *
export_callers(Exporter *exporter, const Node *node)
{
    PyObject *callers = PyTuple_New(node->depth - 1);
    for (Py_ssize_t i = 0; callers && (node = node->caller)->function; i++) {
        PyObject *place = export_place(exporter, node->function->whole->id);
        if (place) {
            PyTuple_SET_ITEM(callers, i, place);
        }
        else {
            Py_CLEAR(callers);
        }
    }
    return callers;
}

static PyObject *
export_node(Exporter *exporter, const Node *node)
{
    return NEW_STRUCT(TracerRow, .place = export_place(exporter, node->function->whole->id),
                      .stack = export_callers(exporter, node), .calls = PyLong_FromLongLong(node->calls),
                      .nanoseconds = PyLong_FromLongLong(node->nanoseconds),
                      .bytes = PyLong_FromLongLong(node->bytes),
                      .objects = PyLong_FromLongLong(node->objects));
}

PyObject *
call_tree_export(void)
{
    Exporter exporter = export_begin();
    PyObject *list = PyList_New(0);
    MAP_EACH(item, &nodes) {
        Node *node = (Node *)item->value;
        if (list && (node->calls || node->bytes)) {
            append_or_clear(&list, export_node(&exporter, node));
        }
    }
    export_end(&exporter);
    return list;
}

void
call_tree_clear(void)
{
    map_clear(&nodes);
    call_tree_root = (Node){0};
}

size_t
call_tree_size(void)
{
    return nodes.used;
}

void
call_tree_weigh(void)
{
    double nanoseconds = 1, bytes = 1;
    MAP_EACH(item, &nodes) {
        nanoseconds += ((Node *)item->value)->nanoseconds;
        bytes += Py_MAX(((Node *)item->value)->bytes, 0);
    }
    MAP_EACH(item, &nodes) {
        const Node *node = (Node *)item->value;
        float share = node->nanoseconds / nanoseconds + node->bytes / bytes;
        usage_add_weight(&node->function->usage, FUNCTION_NAME, share, false);
    }
}

/* Returns the node with the same path, but with <overflow> in place of each evicted function. No new call can
 * be made under such a node, since no running function is SITE_EVICTED's. */
static Node *
successor_of(Node *node)
{
    if (!node->successor) {
        Node *caller = successor_of(node->caller);
        Function *function = site_after_eviction(node->function->whole)->function;
        Node *successor = (Node *)map_get(&nodes, node_key(caller, function));
        successor = successor ? successor : node_new(caller, function);
        node->successor = successor ? successor : &call_tree_root; /* out of memory: the counters are lost */
    }
    return node->successor;
}

static bool
free_if_succeeded(uint64_t value)
{
    Node *node = (Node *)value, *successor = node->successor;
    node->last_callee = node->successor = NULL;
    if (!successor || successor == node) {
        return false;
    }
    successor->calls += node->calls;
    successor->nanoseconds += node->nanoseconds;
    successor->bytes += node->bytes;
    successor->objects += node->objects;
    own_free(node);
    return true;
}

void
call_tree_merge_evicted(void)
{
    call_tree_root.last_callee = NULL;
    call_tree_root.successor = &call_tree_root;
    /* Adding nodes can reallocate the map's items, in which case the loop starts again. */
    for (const MapItem *walked = NULL; walked != nodes.items;) {
        walked = nodes.items;
        for (size_t i = 0; walked == nodes.items && i <= nodes.mask; i++) {
            if (walked[i].key) {
                successor_of((Node *)walked[i].value);
            }
        }
    }
    map_remove_if(&nodes, free_if_succeeded);
}
