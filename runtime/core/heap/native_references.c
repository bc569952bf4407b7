#include "heap/native_references.h"
#include "heap/arrow_columns.h"
#include "heap/foreign_buffers.h"
#include "heap/memory_scan.h"
#include "native/accounts.h"
#include "base/sanitizer.h"

/* A larger block is mostly data, or room to spare. A smaller buffer is not worth the risk that the number
 * after some pointer is not its length. */
enum { LARGEST_STRUCT = 4096, SMALLEST_FOREIGN = 256, WORD = sizeof(uintptr_t) };

static AddressSet *objects;
static const WalkRequest *settings;

/* What is being read. `block` is NULL for an object. */
static struct {
    PyObject *object;
    Block *block;
    uintptr_t end;
} holder;

static void
read_words(PyObject *object, void (*each_part)(uintptr_t start, uintptr_t end))
{
    holder.object = object;
    Block *block = holder.block = is_block(object) ? (Block *)object : NULL;
    if (block) {
        holder.end = block->start + block->size / WORD * WORD;
        each_readable_part(block->start, holder.end, each_part);
    }
    else if (shape_of(object) == MODULE_SHAPE) {
        uintptr_t state = (uintptr_t)&((PyModuleObject *)object)->md_state;
        each_part(state, holder.end = state + WORD);
    }
    else {
        each_part((uintptr_t)(object + 1), holder.end = (uintptr_t)unknown_fields_end(object));
    }
}

static bool
has_words(PyObject *object)
{
    return unknown_fields_end(object) > (PyObject **)(object + 1) || shape_of(object) == MODULE_SHAPE;
}

/* ---- Which words count ---- */

HOT bool
may_be_address(uintptr_t word)
{
    return !((word - UINT16_MAX) >> USABLE_BITS);
}

static bool
has_field_into(uintptr_t word, const Block *block)
{
    PyObject *object = (PyObject *)word;
    if (block && set_has(objects, object)) {
        EACH_UNKNOWN_FIELD(field, object) {
            if ((uintptr_t)*field - block->start < block->size) {
                return true;
            }
        }
    }
    return false;
}

/* pybind11 and its like keep a table from each C++ object to its Python wrapper. It owns neither. */
static bool
is_key_of_wrapper(uintptr_t address, const Block *target)
{
    return holder.block && address + WORD < holder.end && address % 4096 != 4096 - WORD &&
           has_field_into(word_at(address + WORD), target);
}

/* Returns the block that the word at `address` points into, if that can mean anything. */
HOT Block *
target_of(uintptr_t address, uintptr_t word)
{
    Block *target = block_at(word);
    if (!target || target->sort == PYTHONS_BLOCK || target == holder.block) {
        return NULL;
    }
    return (holder.block && may_be_chunk_header(word, target)) || is_key_of_wrapper(address, target) ? NULL : target;
}

/* The libraries of one package, such as torch.lib.libc10 and torch.lib.libtorch_cpu, share their blocks. */
static bool
are_related(const Library *one, const Library *other)
{
    size_t package = strcspn(one->name, ".");
    return one == other || (one->name[package] && !strncmp(one->name, other->name, package + 1));
}

/* A pointer that dangles, or a stale word, leads to whichever block has that place now. That is seldom the start
 * of a block, or a block of the same library. */
static bool
is_firm(uintptr_t word, const Block *target)
{
    const Block *from = holder.block;
    if (!from) {
        return true;
    }
    if (from->sort == MALLOC_BLOCK && target->sort == MALLOC_BLOCK) {
        return are_related(library_of_account(from->source), library_of_account(target->source));
    }
    bool is_start = word == target->start || (target->size > LARGEST_STRUCT && word - target->start <= 128);
    return is_start && (from->size <= LARGEST_STRUCT || from->sort != UNCOUNTED_BLOCK);
}

HOT Reach
reach_through(uintptr_t word, const Block *target)
{
    return !is_firm(word, target) ? DOUBTFULLY_REACHED : holder.block ? holder.block->reach : FROM_OBJECTS;
}

/* A library's tables often list what its objects own, and keep none of it. A variable that points straight to a
 * block is taken at its word. */
HOT bool
counts(uintptr_t word, const Block *target)
{
    bool is_variable = holder.block && holder.block->sort == LIBRARY_GLOBALS && word == target->start;
    return target->reach && (is_variable || reach_through(word, target) >= target->reach);
}

/* ---- Finding the blocks that are reached ---- */

static STACK(Block *) unread;
static STACK(uintptr_t) likely_references, unlikely_references, reported_references;
static bool takes_doubtful;

static bool
is_interpreters(const Block *block)
{
    return block->sort == LIBRARY_GLOBALS && settings->globals[block->source].library->sort == INTERPRETER;
}

/* The interpreter's own variables borrow most of what they point to. So does a block that points back to the
 * object that has it, and tp_traverse has reported most of what is in a buffer. */
static void
note_word_with_object(uintptr_t address, uintptr_t word)
{
    Block *from = holder.block;
    from->has_pointers = true;
    bool has_key = address > from->start && address % 4096 && has_field_into(word, block_at(word_at(address - WORD)));
    if (is_interpreters(from) || has_key) {
        return;
    }
    if (from->sort == BUFFER_BLOCK) {
        PUSH(reported_references, address);
    }
    else if (from->sort == LIBRARY_GLOBALS || has_field_into(word, from)) {
        PUSH(unlikely_references, address);
    }
    else {
        PUSH(likely_references, address);
    }
}

static void
reach_from_part(uintptr_t start, uintptr_t end)
{
    Block *from = holder.block;
    bool is_first_reading = !takes_doubtful || from->reach == DOUBTFULLY_REACHED;
    bool is_from_python = !from || from->is_from_python;
    bool may_have_buffers = is_from_python && (!from || from->size <= LARGEST_STRUCT);
    for (uintptr_t address = start; address < end; address += WORD) {
        uintptr_t word = word_at(address);
        if (!may_be_address(word)) {
            continue;
        }
        Block *target = target_of(address, word);
        if (target) {
            bool is_taken = takes_doubtful || is_firm(word, target);
            if (from) {
                from->has_pointers = true, from->has_doubtful_pointers |= !is_taken;
            }
            if (is_taken && !target->reach) {
                target->reach = reach_through(word, target);
                target->is_from_python = is_from_python;
                PUSH(unread, target);
            }
        }
        else if (set_has(objects, (void *)word)) {
            from && is_first_reading ? note_word_with_object(address, word) : (void)0;
        }
        else if (may_have_buffers && address + WORD < end && word_at(address + WORD) >= SMALLEST_FOREIGN &&
                 word_at(address + WORD) < word) {
            note_foreign_buffer(holder.object, word, word_at(address + WORD));
        }
    }
}

static void
reach_from(PyObject *object)
{
    for (read_words(object, reach_from_part); unread.count;) {
        read_words(&POP(unread)->header, reach_from_part);
    }
}

static void
reach_from_object(PyObject *object, uint32_t Py_UNUSED(id))
{
    if (!is_leaf(object) && has_words(object)) {
        note_if_it_has_columns(object);
        reach_from(object);
    }
}

static void
reach_by_doubtful_pointers(Block *all, size_t count, bool is_from_python)
{
    for (Block *block = all; block < all + count; block++) {
        if (block->has_doubtful_pointers && block->is_from_python == is_from_python) {
            reach_from(&block->header);
        }
    }
}

static void
add_to_objects(Block *block)
{
    set_add(objects, block);
}

void
add_reached_blocks(AddressSet *found, const WalkRequest *request)
{
    objects = found, settings = request;
    find_blocks(objects, request);
    if (!blocks.count) {
        return;
    }
    set_each(objects, reach_from_object);
    ask_for_columns();

    /* A reference count that nothing explains makes each library's globals a root. */
    Block *globals = scratch(request->globals_count * sizeof *globals);
    for (size_t i = 0; i < request->globals_count; i++) {
        LibraryData data = request->globals[i];
        globals[i] = (Block){{.ob_type = &BlockType}, _Py_SIZE_ROUND_UP(data.start, WORD), LIBRARY_GLOBALS,
                             .reach = FROM_GLOBALS, .source = i};
        globals[i].size = data.end > globals[i].start ? data.end - globals[i].start : 0;
        globals[i].header.ob_refcnt = 1;
        reach_from(&globals[i].header);
    }
    takes_doubtful = true;
    reach_by_doubtful_pointers(blocks.items, blocks.count, true);
    reach_by_doubtful_pointers(blocks.items, blocks.count, false);
    reach_by_doubtful_pointers(globals, request->globals_count, false);

    for (Block *block = blocks.items; block < blocks.items + blocks.count; block++) {
        block->reach ? add_to_objects(block) : (void)0;
    }
    for (Block *block = globals; block < globals + request->globals_count; block++) {
        add_to_objects(block);
    }
    cut_foreign_buffers(add_to_objects);
}

void
each_word_with_object(void (*each)(void *address, bool may_be_reported))
{
    typeof(&likely_references) lists[] = {&likely_references, &unlikely_references, &reported_references};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (size_t at = 0; at < lists[i]->count; at++, progress++) {
            each((void *)lists[i]->items[at], lists[i] == &reported_references);
        }
        RELEASE_STACK(*lists[i]);
    }
}

/* ---- Listing references ---- */

static EachReference visitor;

static void
visit_block(Block *block)
{
    visitor(&block->header, NULL);
}

static void
visit_part(uintptr_t start, uintptr_t end)
{
    for (uintptr_t address = start; address < end; address += WORD) {
        uintptr_t word = word_at(address);
        if (!may_be_address(word)) {
            continue;
        }
        Block *target = target_of(address, word);
        if (target && counts(word, target)) {
            visit_block(target);
        }
        else if (holder.block && set_has(&inferred_references, (void *)address)) {
            visitor((PyObject *)word, NULL);
        }
    }
}

void
each_native_reference(PyObject *object, EachReference each)
{
    visitor = each;
    if (blocks.count && (is_block(object) ? ((Block *)object)->has_pointers : has_words(object))) {
        read_words(object, visit_part);
    }
    each_foreign_piece_of(object, visit_block);
}
