#include "waste/variables.h"
#include "heap/block_pages.h"
#include "heap/blocks.h"
#include "heap/pools.h"
#include "waste/clues.h"
#include "waste/instances.h"
#include "waste/room.h"

enum { SMALLEST_VARIABLE = 256 << 10 };
/* An object's mark is the index of its variable, from 1, and this bit. */
enum { IS_UNDER_CYCLE = 1 << 15 };

typedef struct {
    PyObject *name;
    Number number;
    uint32_t frame;
    bool has_estimate, is_watched;
    int64_t bytes, in_cycles, in_pools, scattered;
} Variable;

static STACK(Variable) variables;
static uint16_t *marks; /* by number */

/* The bytes that a variable has in each pool, and then in each arena. */
typedef struct {
    Numbering numbers;
    STACK(int64_t) bytes;
} Shares;

static Shares of_pools, of_arenas;

static void
add_variable(PyObject *name, PyObject *value, uint32_t frame)
{
    if (!value || !set_has(&graph.objects, value) || variables.count + 1 == IS_UNDER_CYCLE) {
        return;
    }
    Number number = number_of(value);
    if (graph.flags[number] & IS_HELD_ONCE && !PATH(names.path[number])->is_closed) {
        PUSH(variables, ((Variable){name, number, .frame = frame}));
        (marks ?: NEW_ARRAY(marks, graph.end))[number] = variables.count;
    }
}

void
add_variables_of(Frame *frame, uint32_t id)
{
    PyCodeObject *code = frame_code(frame);
    PyObject *name, *value;
    for (int i = 0; i < code->co_nlocalsplus; i++) {
        add_variable(PyTuple_GET_ITEM(code->co_localsplusnames, i), frame_slot(frame, i), id);
    }
    bool is_script = frame->f_locals == frame->f_globals &&
                     str_starts_with(str_in(frame->f_globals, "__name__"), "__main__");
    for (Py_ssize_t at = 0; is_script && PyDict_Next(frame->f_globals, &at, &name, &value);) {
        looks_like_identifier(name) ? add_variable(name, value, id) : (void)0;
    }
}

/* An object whose other references all come from what it keeps alive is part of a cycle. */
static void
mark_if_cyclic(PyObject *object, uint32_t id)
{
    Number number = graph.numbers[id];
    if (graph.flags[number] & IS_HELD_ONCE && !is_block(object) && Py_REFCNT(object) > 1) {
        marks[number] |= IS_UNDER_CYCLE;
    }
}

void
assign_objects_to_variables(void)
{
    if (!marks) {
        return;
    }
    set_each(&graph.objects, mark_if_cyclic);
    /* A dominator has a lower number than what it dominates. */
    for (Number number = ROOT + 1; number < graph.end; number++, progress++) {
        bool is_variable = marks[number] & ~IS_UNDER_CYCLE;
        marks[number] |= is_variable ? 0 : marks[graph.dominator[number]];
    }
}

static int64_t *
share_of(Shares *shares, size_t variable, uint64_t place)
{
    uint32_t number = number_of_key(&shares->numbers, (Key){variable, place, 0});
    if (number == shares->bytes.count) {
        PUSH(shares->bytes, 0);
    }
    return &shares->bytes.items[number];
}

static uint16_t mark; /* of the object that is being measured */

static void
add_block(const void *block, size_t size)
{
    size_t index = (mark & ~IS_UNDER_CYCLE) - 1;
    const PoolHeader *pool = block && size <= PYMALLOC_LARGEST ? pool_around((uintptr_t)block) : NULL;
    int64_t room = pool ? pool_block_size(pool) : block ? room_of_block(block, size) : 0;
    variables.items[index].bytes += room;
    variables.items[index].in_cycles += mark & IS_UNDER_CYCLE ? room : 0;
    if (pool) {
        *share_of(&of_pools, index, (uintptr_t)pool) += room;
    }
}

static bool
has_weakref_finalizer(PyObject *object)
{
    PyWeakReference *first = *(PyWeakReference **)((char *)object + Py_TYPE(object)->tp_weaklistoffset);
    for (PyWeakReference *one = first; one; one = one->wr_next) {
        if (one->wr_callback && !strcmp(Py_TYPE(one->wr_callback)->tp_name, "finalize")) {
            return true;
        }
    }
    return false;
}

/* Closing it may give up a lock, or end a connection. Both types have the descriptor as their first field. */
static bool
is_open_file(PyObject *object)
{
    const char *name = type_in_c(object)->tp_name;
    return name[0] == '_' && (!strcmp(name, "_io.FileIO") || !strcmp(name, "_socket.socket")) &&
           *(int *)(object + 1) >= 0;
}

/* Generators have finalizers in C, and libraries keep weak references for their own books. Neither counts. */
static bool
would_be_noticed(PyObject *object, Number number, const Variable *variable)
{
    PyTypeObject *type = Py_TYPE(object);
    bool is_instance = type->tp_dealloc == destructor_of_classes;
    bool is_programs = is_instance && PATH(names.path[number_of((PyObject *)type)])->is_programs;
    if (is_weakly_held(object) &&
        (is_programs || number == variable->number || has_weakref_finalizer(object))) {
        return true;
    }
    return type->tp_finalize &&
           (is_open_file(object) || (is_instance && type->tp_finalize != type_in_c(object)->tp_finalize));
}

void
note_if_of_variable(PyObject *object, Number number)
{
    mark = marks ? marks[number] : 0;
    if (!(mark & ~IS_UNDER_CYCLE)) {
        return;
    }
    Variable *variable = &variables.items[(mark & ~IS_UNDER_CYCLE) - 1];
    if (is_block(object)) {
        const Block *block = (Block *)object;
        variable->has_estimate |= !is_counted(block) && block->size >= SMALLEST_VARIABLE;
        add_block((void *)(uintptr_t)block->start, block->size);
    }
    else if (!is_permanent(object)) {
        variable->is_watched |= !is_leaf(object) && would_be_noticed(object, number, variable);
        each_block_of(object, add_block);
    }
}

static void
sort_small_blocks(void)
{
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < of_pools.bytes.count; i++, progress++) {
            Key key = of_pools.numbers.keys.items[i];
            const PoolHeader *pool = (const PoolHeader *)(uintptr_t)key.b;
            int64_t bytes = of_pools.bytes.items[i],
                    *in_arena = share_of(&of_arenas, key.a, pool->arena_index);
            if (pass == 0) {
                *in_arena += bytes;
            }
            else if (*in_arena < bytes_used_in_arena(pool)) {
                bool is_whole = bytes >= pool->used_blocks * pool_block_size(pool);
                *(is_whole ? &variables.items[key.a].in_pools : &variables.items[key.a].scattered) += bytes;
            }
        }
    }
}

void
write_variables(void)
{
    sort_small_blocks();
    for (Variable *one = variables.items; one < variables.items + variables.count; one++) {
        if (one->bytes >= SMALLEST_VARIABLE) {
            clue_begin("variable", names.path[one->number]);
            clue_str("name", one->name);
            clue_number("frame", one->frame);
            clue_number("bytes", one->bytes);
            clue_number("in_cycles", one->in_cycles);
            clue_number("in_pools", one->in_pools);
            clue_number("scattered", one->scattered);
            clue_number("has_estimate", one->has_estimate);
            clue_number("is_watched", one->is_watched);
            clue_end();
        }
    }
    RELEASE_ARRAY(marks, graph.end);
}
