#include "heap/native_references.h"
#include "heap/arrow_columns.h"
#include "heap/foreign_buffers.h"
#include "heap/low_addresses.h"
#include "heap/structures.h"

/* A smaller buffer is not worth the risk that the number after some pointer is not its length. */
enum { SMALLEST_FOREIGN = 256 };
/* A distance is one of the first two, plus DOUBT for each doubtful pointer. It stops growing at the last two,
 * since a list can be linked by any number of such pointers. */
enum { FROM_OBJECT = 1, FROM_GLOBALS, DOUBT = 2, FARTHEST = 8 };

static AddressSet *objects;
static const WalkRequest *settings;

HOT unsigned
distance_of_holder(void)
{
    return reading.block ? reading.block->distance : FROM_OBJECT;
}

HOT unsigned
distance_with_doubt(unsigned distance)
{
    return distance + DOUBT <= FARTHEST ? distance + DOUBT : distance;
}

/* ---- Finding the blocks that are reached ---- */

static unsigned round_distance; /* that of the blocks which are being found */
static STACK(Block *) unread;
typedef STACK(PyObject *) Holders;
static Holders with_doubts[FARTHEST + 1]; /* by the distance that their doubtful pointers give */
static Holders with_weaker_ties;
static Tie weakest_tie_taken;
static bool is_first_reading = true;
static STACK(uintptr_t) likely_references, unlikely_references, reported_references;

/* The interpreter's own variables borrow most of what they point to. So does a block that points back to the
 * object that has it, and tp_traverse has reported most of what is in a buffer. */
static void
note_word_with_object(uintptr_t address, uintptr_t word)
{
    Block *from = reading.block;
    from->has_pointers = true;
    bool has_key =
        address > from->start && address % 4096 && is_wrapper_of(word, block_at(word_at(address - WORD)));
    if (has_key ||
        (from->sort == LIBRARY_GLOBALS && settings->globals[from->source].library->sort == INTERPRETER)) {
        return;
    }
    if (from->sort == BUFFER_BLOCK) {
        PUSH(reported_references, address);
    }
    else if (from->sort == LIBRARY_GLOBALS || is_wrapper_of(word, from)) {
        PUSH(unlikely_references, address);
    }
    else {
        PUSH(likely_references, address);
    }
}

/* A pointer and then a length is how nearly every library describes a buffer. */
static void
note_if_foreign(uintptr_t address, uintptr_t word, uintptr_t end)
{
    const Block *from = reading.block;
    bool is_in_struct = !from || (from->size <= LARGEST_STRUCT && address + WORD < end_of_sure_words(from));
    size_t size = is_in_struct && round_distance % DOUBT == FROM_OBJECT && address + WORD < end
                      ? word_at(address + WORD)
                      : 0;
    if (size >= SMALLEST_FOREIGN && size < word && !is_in_image(word) && !is_likely_a_pointer(size)) {
        note_foreign_buffer(reading.object, word, size);
    }
}

/* The words by which blocks were first reached. These always count, so that no block is left without a
 * holder. */
static AddressSet first_pointers;

static void
reach(uintptr_t address, Block *unreached, unsigned distance)
{
    set_add(&first_pointers, (void *)address);
    adopt(unreached);
    join_structure(unreached);
    unreached->distance = distance;
}

/* Returns the round in which a pointer may be followed. Each reason for doubt puts that off once more, so
 * that a stale copy of a table loses to the table itself, even where the pointers of both are doubtful. */
static unsigned
round_for(uintptr_t address, uintptr_t word, const Block *unreached)
{
    unsigned own = distance_of_holder();
    unsigned due = is_firm(address, word, unreached) ? own : distance_with_doubt(own);
    return due == round_distance && belongs_elsewhere(address, word, unreached) ? distance_with_doubt(due)
                                                                                : due;
}

static void
read_again(Holders *later)
{
    if (!later->count || later->items[later->count - 1] != reading.object) {
        PUSH(*later, reading.object);
    }
}

static void
reach_from_part(uintptr_t start, uintptr_t end)
{
    for (uintptr_t address = start; address < end; address += WORD) {
        uintptr_t word = word_at(address);
        Block *target = may_be_address(word) ? target_of(address, word) : NULL;
        if (target && reading.block) {
            reading.block->has_pointers = true;
        }
        if (target && !target->distance) {
            unsigned due = round_for(address, word, target);
            if (due > round_distance) {
                read_again(&with_doubts[due]);
            }
            else if (weakest_tie_taken && tie_to_holder(target) < weakest_tie_taken) {
                read_again(&with_weaker_ties);
            }
            else {
                reach(address, target, round_distance);
                PUSH(unread, target);
            }
        }
        else if (target && is_first_reading) {
            note_pointer_to_reached(address, word, target);
        }
        else if (!target && is_first_reading && may_be_address(word)) {
            if (!set_has(objects, (void *)word)) {
                note_if_foreign(address, word, end);
            }
            else if (reading.block) {
                note_word_with_object(address, word);
            }
        }
    }
}

/* A reference count that nothing explains makes them a root. */
static Block *
block_of_globals(uint32_t index)
{
    static Block *all;
    all = all ?: scratch(settings->globals_count * sizeof *all);
    uintptr_t start = _Py_SIZE_ROUND_UP(settings->globals[index].start, WORD),
              end = settings->globals[index].end;
    if (!all[index].start) {
        all[index] = (Block){{.ob_type = &BlockType},
                             start,
                             LIBRARY_GLOBALS,
                             FROM_GLOBALS,
                             .size = end > start ? end - start : 0,
                             .source = index};
        all[index].header.ob_refcnt = 1;
    }
    return &all[index];
}

/* What a library's variables share with its objects, such as an allocator, leads to old blocks with many
 * stale words. So it is set aside until the objects have taken what is theirs. */
static STACK(Block *) set_aside;

static void
set_shared_blocks_aside(uintptr_t start, uintptr_t end)
{
    for (uintptr_t address = start; address < end; address += WORD) {
        uintptr_t word = word_at(address);
        Block *target = may_be_address(word) ? target_of(address, word) : NULL;
        if (target && !target->distance && word == target->start && cpp_reference_count(target) > 1) {
            reach(address, target, FROM_GLOBALS);
            PUSH(set_aside, target);
        }
    }
}

static void
read_globals(void (*each_part)(uintptr_t start, uintptr_t end))
{
    for (size_t i = 0; i < settings->globals_count; i++) {
        read_words(&block_of_globals(i)->header, each_part);
    }
}

static void
read_unread(size_t from, size_t to)
{
    for (size_t i = from; i < Py_MIN(to, unread.count); i++) {
        read_words(&unread.items[i]->header, reach_from_part);
    }
}

static void
reread(Holders *waiting)
{
    Holders holders = *waiting;
    *waiting = (Holders){0};
    is_first_reading = false;
    for (size_t i = 0; i < holders.count; i++) {
        read_words(holders.items[i], reach_from_part);
    }
    is_first_reading = true;
    RELEASE_STACK(holders);
}

/* A dangling pointer can be a shortcut to the heart of another structure. So every structure first takes the
 * blocks that point back to it, and last those that point only to others. */
static void
reach_from_fronts(size_t from, size_t to)
{
    size_t first_new = unread.count, next = first_new;
    weakest_tie_taken = POINTS_BACK;
    read_unread(from, to);
    while (true) {
        read_unread(next, SIZE_MAX);
        next = unread.count;
        if (weakest_tie_taken == POINTS_ELSEWHERE) {
            break;
        }
        weakest_tie_taken--;
        reread(&with_weaker_ties);
    }
    unread.count = first_new;
}

/* Each object first takes the blocks that it points to. The program's objects then take all that those lead
 * to, before the libraries' objects do, which are many, old, and so full of stale words. */
static void
reach_from_objects(const ObjectsWithWords *roots)
{
    size_t programs_fronts = 0;
    for (size_t i = 0; i < roots->all.count; i++) {
        note_if_it_has_columns(roots->all.items[i]);
        read_words(roots->all.items[i], reach_from_part);
        programs_fronts = i < roots->programs_count ? unread.count : programs_fronts;
    }
    reach_from_fronts(0, programs_fronts);
    reach_from_fronts(programs_fronts, unread.count);
    unread.count = 0;
}

/* The search is breadth first, so that a block goes to the structure that is nearest to it. */
static void
reach_all(const ObjectsWithWords *roots)
{
    for (round_distance = FROM_OBJECT; round_distance <= FARTHEST; round_distance++) {
        if (round_distance == FROM_OBJECT) {
            read_globals(set_shared_blocks_aside);
            reach_from_objects(roots);
        }
        if (round_distance == FROM_GLOBALS) {
            read_globals(reach_from_part);
            for (size_t i = 0; i < set_aside.count; i++) {
                PUSH(unread, set_aside.items[i]);
            }
        }
        reread(&with_doubts[round_distance]);
        read_unread(0, SIZE_MAX);
        RELEASE_STACK(unread);
    }
}

static void
add_to_objects(Block *block)
{
    set_add(objects, block);
}

void
add_reached_blocks(AddressSet *found, const ObjectsWithWords *roots, const WalkRequest *request)
{
    objects = found, settings = request;
    find_blocks(objects, roots, request);
    if (!blocks.count) {
        return;
    }
    block_pointers_begin(objects, request);
    reach_all(roots);
    ask_for_columns();
    for (Block *block = blocks.items; block < blocks.items + blocks.count; block++) {
        block->distance ? add_to_objects(block) : (void)0;
    }
    for (size_t i = 0; i < request->globals_count; i++) {
        add_to_objects(block_of_globals(i));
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
static const AddressSet *inferred_words;

static void
visit_block(Block *block)
{
    visitor(&block->header, NULL);
}

/* A library's variable that points straight to a block is taken at its word. */
HOT bool
counts(uintptr_t address, uintptr_t word, const Block *target)
{
    if (set_has(&first_pointers, (void *)address)) {
        return true;
    }
    unsigned own = distance_of_holder();
    if (target->distance < own) {
        return reading.block->sort == LIBRARY_GLOBALS && word == target->start &&
               is_firm(address, word, target) && can_share(word, target);
    }
    return (target->distance >= distance_with_doubt(own) || is_firm(address, word, target)) &&
           can_share(word, target);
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
        if (target && target->distance && counts(address, word, target)) {
            visit_block(target);
        }
        else if (reading.block && set_has(inferred_words, (void *)address)) {
            visitor((PyObject *)word, NULL);
        }
    }
}

void
each_native_reference(PyObject *holder, const AddressSet *inferred, EachReference each)
{
    visitor = each, inferred_words = inferred;
    if (blocks.count && (!is_block(holder) || ((Block *)holder)->has_pointers)) {
        read_words(holder, visit_part);
    }
    each_foreign_piece_of(holder, visit_block);
}
