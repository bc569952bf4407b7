#include "waste/autograd.h"
#include "waste/fields.h"
#include "waste/room.h"
#include "waste/torch_blocks.h"

/* The indexes of `Tally.other`. */
enum { LARGEST, PASSES };
/* An object's mark has a bit for each field whose graphs lead to it. The further fields share one bit. */
enum { MOST_FIELDS = 62, MOST_CLASSES = 4096 };
static const uint64_t OF_FURTHER_FIELD = (uint64_t)1 << MOST_FIELDS, IS_HELD = (uint64_t)2 << MOST_FIELDS;

typedef struct {
    PyObject *node;
    uint32_t tally;
} Start;

static uint64_t *marks; /* by number */
static STACK(PyObject *) waiting;
static STACK(Start) starts;
static Tallies tallies;

/* Returns false if the object has the bit already, or is held without any graph. */
static bool
add_mark(PyObject *object, uint64_t bit)
{
    if (!set_has(&graph.objects, object)) {
        return false;
    }
    uint64_t *mark = &marks[number_of(object)];
    bool is_new = !(*mark & (bit | IS_HELD));
    *mark |= is_new ? bit : 0;
    return is_new;
}

/* ---- What the program holds without any graph ---- */

static void
hold(PyObject *object, PyObject *Py_UNUSED(key))
{
    if (!node_class_of(object) && add_mark(object, IS_HELD) && !is_leaf(object)) {
        PUSH(waiting, object);
    }
}

/* Some releases keep the object of a saved tensor by a tagged pointer, which the walk does not see. */
static void
hold_if_pinned(PyObject *object, uint32_t id)
{
    uint8_t flags = graph.flags[graph.numbers[id]];
    if (flags & HAS_UNSEEN_HOLDER && !(flags & HAS_NO_SEEN_HOLDER && is_tensor(object))) {
        hold(object, NULL);
    }
}

static void
mark_what_is_held(void)
{
    each_root(hold);
    set_each(&graph.objects, hold_if_pinned);
    while (waiting.count) {
        each_reference(POP(waiting), hold);
    }
}

/* ---- The fields that hold tensors with graphs ---- */

static STACK(PyObject *) tensors;

static void
note_if_it_has_graph(PyObject *object, uint32_t Py_UNUSED(id))
{
    if (is_tensor(object) && grad_fn_of(object)) {
        PUSH(tensors, object);
    }
}

static void
add_start(PyObject *tensor, PathId path)
{
    Tally *tally = tally_for(&tallies, &(Seen){tensor, number_of(tensor), path}, 0);
    tally->count++;
    PUSH(starts, ((Start){&grad_fn_of(tensor)->header, tally - tallies.all.items}));
}

static bool
has_path(PathSetId set, PathId path)
{
    for (; set && PATH_SET(set)->path != path; set = PATH_SET(set)->earlier) {
    }
    return set;
}

/* A tensor is in every field that refers to it. The other names of its container do not count. */
static void
add_starts_of(PyObject *tensor)
{
    Number number = number_of(tensor);
    add_start(tensor, names.path[number]);
    for (PathSetId set = names.also[number]; set; set = PATH_SET(set)->earlier) {
        PathId path = PATH_SET(set)->path;
        bool is_through_graph = PATH(PATH(path)->parent)->type == type_name_id(Py_TYPE(tensor));
        if (!is_through_graph && !has_path(names.also[graph.dominator[number]], path)) {
            add_start(tensor, path);
        }
    }
}

/* ---- Following the graphs ---- */

static uint64_t bit; /* of the field that is being followed */
/* The nodes of that field's tensors, and those of them that are inside another's graph. */
static AddressSet own_nodes, inner_nodes;
static int64_t inner_count;
static PyObject *followed; /* the node of one tensor, to which its graph has weak pointers */
static STACK(uint32_t) classes_seen;
static uint32_t nodes_by_class[MOST_CLASSES];

static void
follow(PyObject *object, PyObject *Py_UNUSED(key))
{
    if (add_mark(object, bit)) {
        PUSH(waiting, object);
    }
    else if (object != followed && set_has(&own_nodes, object)) {
        inner_count += set_add(&inner_nodes, object);
    }
}

static int64_t
room_of(PyObject *object)
{
    const Block *block = (Block *)object;
    return is_block(object) ? room_of_block((void *)(uintptr_t)block->start, block->size)
                            : room_of_object(object);
}

/* Each pass adds at least one node of each class that it uses. The few rarest classes are passed over, since
 * a step may do something only now and then. */
static uint32_t
passes_seen(void)
{
    uint32_t repeated = 0, passes = UINT32_MAX;
    for (size_t i = 0; i < classes_seen.count; i++) {
        repeated += nodes_by_class[classes_seen.items[i]] > 1;
    }
    for (size_t i = 0; i < classes_seen.count; i++) {
        uint32_t own = nodes_by_class[classes_seen.items[i]], as_rare = 0;
        for (size_t j = 0; j < classes_seen.count; j++) {
            uint32_t other = nodes_by_class[classes_seen.items[j]];
            as_rare += other > 1 && other <= own;
        }
        passes = 4 * as_rare > repeated ? Py_MIN(passes, own) : passes;
    }
    return repeated ? passes : 1;
}

static void
follow_graph(PyObject *node, Tally *tally)
{
    int64_t bytes = 0;
    PUSH(waiting, followed = node);
    while (waiting.count) {
        PyObject *object = POP(waiting);
        uint32_t class = node_class_of(object);
        if (class && class < MOST_CLASSES && !nodes_by_class[class]++) {
            PUSH(classes_seen, class);
        }
        bytes += room_of(object);
        each_reference(object, follow);
    }
    if (bytes > tally->other[LARGEST]) {
        tally->other[LARGEST] = bytes, tally->other[PASSES] = passes_seen();
    }
    tally->bytes += bytes;
    while (classes_seen.count) {
        nodes_by_class[POP(classes_seen)] = 0;
    }
}

/* All the tensors' nodes are marked first, so that each one's part ends where another's begins. */
static void
follow_field(Tally *tally)
{
    static STACK(PyObject *) nodes;
    own_nodes = inner_nodes = (AddressSet){0}, inner_count = 0;
    for (Start *one = starts.items; one < starts.items + starts.count; one++, progress++) {
        if (&tallies.all.items[one->tally] == tally && add_mark(one->node, bit)) {
            PUSH(nodes, one->node);
            set_add(&own_nodes, one->node);
        }
    }
    int64_t node_count = nodes.count;
    while (nodes.count) {
        follow_graph(POP(nodes), tally);
    }
    clue_of_tally("tensors", tally);
    clue_number("bit", bit);
    clue_number("graphs", node_count - inner_count);
    clue_number("largest", tally->other[LARGEST]);
    clue_number("passes", tally->other[PASSES]);
    clue_end();
}

static void
follow_all_fields(void)
{
    bit = 1;
    for (int pass = 0; pass < 2; pass++) { /* the fields with several tensors get their bits first */
        for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
            if ((one->count == 1) == pass && bit != OF_FURTHER_FIELD) {
                follow_field(one);
                bit <<= 1;
            }
        }
    }
    for (Start *one = starts.items; one < starts.items + starts.count; one++) {
        if (!tallies.all.items[one->tally].bytes && add_mark(one->node, bit = OF_FURTHER_FIELD)) {
            follow_graph(one->node, &(Tally){0});
        }
    }
}

/* ---- Summing by set of fields ---- */

typedef struct {
    int64_t bytes, estimated;
} Sum;

static Numbering sets;
static STACK(Sum) sums;

static void
add_to_sum(PyObject *object, uint32_t id)
{
    uint64_t mark = marks[graph.numbers[id]];
    if (mark && mark < OF_FURTHER_FIELD) {
        uint32_t number = number_of_key(&sets, (Key){mark, 0, 0});
        if (number == sums.count) {
            PUSH(sums, (Sum){0});
        }
        int64_t room = room_of(object);
        sums.items[number].bytes += room;
        sums.items[number].estimated += is_block(object) && !is_counted((Block *)object) ? room : 0;
    }
}

void
write_autograd_graphs(void)
{
    if (torch_blocks_begin()) {
        set_each(&graph.objects, note_if_it_has_graph);
    }
    if (!tensors.count) {
        return;
    }
    NEW_ARRAY(marks, graph.end);
    mark_what_is_held();
    for (size_t i = 0; i < tensors.count; i++, progress++) {
        if (marks[number_of(tensors.items[i])]) { /* any other is garbage, or inside a graph */
            add_starts_of(tensors.items[i]);
        }
    }
    follow_all_fields();
    set_each(&graph.objects, add_to_sum);
    for (size_t i = 0; i < sums.count; i++) {
        if (sums.items[i].bytes >= SMALLEST_CLUE) {
            clue_begin("graphs", EMPTY_PATH);
            clue_number("fields", sets.keys.items[i].a);
            clue_number("bytes", sums.items[i].bytes);
            clue_number("estimated", sums.items[i].estimated);
            clue_end();
        }
    }
    RELEASE_ARRAY(marks, graph.end);
}
