#include "heap/graph_builder.h"
#include "heap/discovery.h"
#include "heap/dominators.h"
#include "heap/native_references.h"
#include "base/sanitizer.h"

/* Until an object is numbered, its item in `graph.numbers` holds these flags, and the number of references to
 * it that were found. */
enum { UNNUMBERED = 1 << 30, PINNED = 1 << 29, FLOODED = 1 << 28, COUNT_MASK = FLOODED - 1 };

static size_t object_count, reference_count;

/* ---- Counting references ---- */

static uint32_t *unexplained; /* by id: the reference count minus the references found; may go below 0 */
static STACK(PyObject *) with_unknown_fields;

static void
count_reference(PyObject *target, PyObject *Py_UNUSED(key))
{
    uint32_t id = id_in(&graph.objects, target);
    graph.numbers[id] += graph.numbers[id] < COUNT_MASK;
    unexplained[id]--;
}

static void
count_references_of(PyObject *object, uint32_t id)
{
    unexplained[id] += is_permanent(object) ? INT32_MAX : Py_MIN(Py_REFCNT(object), INT32_MAX);
    if (!is_leaf(object)) {
        each_reference(object, count_reference);
        if (unknown_fields_end(object) > (PyObject **)(object + 1)) {
            PUSH(with_unknown_fields, object);
        }
    }
}

/* Guesses that a word of unknown meaning is a reference, if it holds the address of an object whose reference
 * count is not fully explained yet. With `may_be_reported`, tp_traverse may have counted this word already,
 * so the guess is made only if no reference to the object was found. */
static bool
infer_reference(void *address, bool may_be_reported)
{
    PyObject *target = (PyObject *)word_at((uintptr_t)address);
    if (!set_has(&graph.objects, target) || is_permanent(target) || is_block(target)) {
        return false;
    }
    uint32_t id = id_in(&graph.objects, target);
    bool is_reference = (int32_t)unexplained[id] > 0 && !(may_be_reported && graph.numbers[id]);
    if (is_reference) {
        set_add(&inferred_references, address);
        count_reference(target, NULL);
    }
    return is_reference;
}

static void
infer_from_block(void *address, bool may_be_reported)
{
    if (infer_reference(address, may_be_reported)) {
        set_add(&graph.held_by_blocks, (void *)word_at((uintptr_t)address));
    }
}

static void
infer_from_value_stack(Frame *frame)
{
    PyCodeObject *code = frame_code(frame);
    for (int i = 0; frame_slots_in_use(frame) < 0 && i < code->co_stacksize; i++) {
        infer_reference(&frame->localsplus[code->co_nlocalsplus + i], false);
    }
}

static void
infer_from_fields(PyObject *object)
{
    EACH_UNKNOWN_FIELD(field, object) {
        if ((char *)field != (char *)object + Py_TYPE(object)->tp_weaklistoffset) {
            infer_reference(field, PyType_IS_GC(Py_TYPE(object)));
        }
    }
}

static void
pin_module(PyObject *module, PyObject *Py_UNUSED(key))
{
    graph.numbers[id_in(&graph.objects, module)] |= PINNED;
    graph.numbers[id_in(&graph.objects, ((PyModuleObject *)module)->md_dict)] |= PINNED;
}

static void
count_all_references(void)
{
    NEW_ARRAY(graph.numbers, object_count);
    NEW_ARRAY(unexplained, object_count);
    set_each(&graph.objects, count_references_of);
    each_root(count_reference);
    for (size_t i = 0; i < with_unknown_fields.count; i++, progress++) {
        infer_from_fields(with_unknown_fields.items[i]);
    }
    RELEASE_STACK(with_unknown_fields);
    each_running_frame(infer_from_value_stack);
    each_word_with_object(infer_from_block);
    each_module(pin_module);
    for (size_t id = 0; id < object_count; id++) {
        graph.numbers[id] |= UNNUMBERED | ((int32_t)unexplained[id] > 0 ? PINNED : 0);
        reference_count += graph.numbers[id] & PINNED ? 0 : graph.numbers[id] & COUNT_MASK;
    }
    RELEASE_ARRAY(unexplained, object_count);
}

/* ---- Numbering ---- */

typedef struct __attribute__((packed)) {
    PyObject *target;
    Number source;
} Edge;

static STACK(Edge) edges;
static Predecessors predecessors;
static uint32_t predecessors_used;
static Number source;

static void
assign_number(Number *place, Number parent)
{
    Number number = graph.end++;
    uint32_t found = *place & COUNT_MASK;
    if (*place & PINNED) {
        graph.flags[number] = HAS_UNSEEN_HOLDER | (found ? 0 : HAS_NO_SEEN_HOLDER);
    }
    else if (found) {
        predecessors_used += found - (parent != ROOT || !graph.first_garbage);
    }
    predecessors.start[number] = predecessors_used;
    graph.dominator[number] = parent;
    *place = number;
}

/* Returns true if the edge is the first to reach its target. */
static bool
take_edge(Number *target, Number from)
{
    if (*target & UNNUMBERED) {
        assign_number(target, from);
        return true;
    }
    /* References from garbage to live objects are ignored. They only delay a free until the next collection,
     * and do not keep the object alive. */
    if (!(graph.flags[*target] & HAS_UNSEEN_HOLDER) && *target >= graph.first_garbage) {
        predecessors.sources[--predecessors.start[*target]] = from;
    }
    return false;
}

static void
note_edge(PyObject *target, PyObject *Py_UNUSED(key))
{
    Number *place = &graph.numbers[id_in(&graph.objects, target)];
    if (*place & PINNED) {
        return;
    }
    if (!(*place & UNNUMBERED) || is_leaf(target)) {
        take_edge(place, source);
    }
    else {
        PUSH(edges, ((Edge){target, source}));
    }
}

static void
follow_edges(void)
{
    while (edges.count) {
        Edge edge = POP(edges);
        Number *place = &graph.numbers[id_in(&graph.objects, edge.target)];
        if (take_edge(place, edge.source)) {
            source = *place;
            each_reference(edge.target, note_edge);
        }
    }
}

static void
number_from(PyObject *object)
{
    PUSH(edges, ((Edge){object, ROOT}));
    follow_edges();
}

static void
number_if_pinned(PyObject *object, uint32_t id)
{
    if (graph.numbers[id] & PINNED) {
        number_from(object);
    }
}

/* ---- Garbage ---- */

static STACK(PyObject *) flooding;
static STACK(PyObject *) flood_sources;

static void
flood(PyObject *target, PyObject *Py_UNUSED(key))
{
    Number *place = &graph.numbers[id_in(&graph.objects, target)];
    if (*place & UNNUMBERED && !(*place & FLOODED)) {
        *place |= FLOODED;
        PUSH(flooding, target);
    }
}

static void
flood_from(PyObject *object, uint32_t id)
{
    if (graph.numbers[id] & UNNUMBERED && !(graph.numbers[id] & FLOODED) && !is_leaf(object) &&
        !is_block(object)) {
        PUSH(flood_sources, object);
        for (flood(object, NULL); flooding.count;) {
            each_reference(POP(flooding), flood);
        }
    }
}

static void
flood_from_instance(PyObject *object, uint32_t id)
{
    if (graph.numbers[id] & UNNUMBERED && Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) {
        flood_from(object, id);
    }
}

static void
flood_from_held_by_block(PyObject *object, uint32_t Py_UNUSED(id))
{
    flood_from(object, id_in(&graph.objects, object));
}

static bool leads_to_garbage;

static void
note_if_garbage(PyObject *target, PyObject *Py_UNUSED(key))
{
    leads_to_garbage |= !is_leaf(target) && number_of(target) & UNNUMBERED;
}

static void
flood_from_hiding_object(PyObject *object, uint32_t id)
{
    leads_to_garbage = false;
    if (graph.numbers[id] & UNNUMBERED && !is_leaf(object)) {
        each_hidden_reference(object, note_if_garbage);
    }
    if (leads_to_garbage) {
        flood_from(object, id);
    }
}

/* Numbers the garbage, starting from one object in each cycle that no other garbage refers to.
 *
 * A flood fill runs from each object that no earlier fill has reached. Anything that refers to the last
 * fill's source was reached by that same fill, so the two are in one cycle. The same holds for each earlier
 * source that no later source leads to. Objects that a block seems to hold, or that hide a reference from the
 * collector, are tried first, and then instances of classes, because their types describe a cycle best. */
static void
number_garbage(void)
{
    graph.first_garbage = graph.end;
    if (graph.end > ROOT + object_count) {
        return;
    }
    set_each(&graph.held_by_blocks, flood_from_held_by_block);
    set_each(&graph.objects, flood_from_hiding_object);
    set_each(&graph.objects, flood_from_instance);
    set_each(&graph.objects, flood_from);
    while (flood_sources.count) {
        PyObject *object = POP(flood_sources);
        if (number_of(object) & UNNUMBERED) {
            PUSH(graph.cycles, object);
            number_from(object);
        }
    }
    RELEASE_STACK(flood_sources);
    RELEASE_STACK(flooding);
}

void
graph_build(const WalkRequest *request)
{
    ObjectsWithWords roots = {0};
    discover_objects(&graph.objects, &roots, request);
    add_reached_blocks(&graph.objects, &roots, request);
    RELEASE_STACK(roots.all);
    object_count = set_assign_ids(&graph.objects);
    if (object_count >= FLOODED - 2) {
        finish_walk(WALK_TOO_LARGE);
    }
    count_all_references();
    if (reference_count > UINT32_MAX) {
        finish_walk(WALK_TOO_LARGE);
    }
    size_t numbers = ROOT + object_count + 2;
    NEW_ARRAY(graph.flags, numbers);
    NEW_ARRAY(graph.dominator, numbers);
    NEW_ARRAY(predecessors.start, numbers);
    NEW_ARRAY(predecessors.sources, reference_count);
    graph.end = ROOT + 1;
    source = ROOT;
    each_root(note_edge);
    follow_edges();
    set_each(&graph.objects, number_if_pinned);
    number_garbage();
    RELEASE_STACK(edges);
    predecessors.start[graph.end] = predecessors_used;
    find_dominators(&predecessors);
    RELEASE_ARRAY(predecessors.start, numbers);
    RELEASE_ARRAY(predecessors.sources, reference_count);
}
