#include "heap/structures.h"
#include "native/accounts.h"

/* A stale word is as likely to lead to one block as to another, so it seldom leads into a smaller structure.
 */
enum { MANY_BLOCKS = 256, POINTERS_TO_JOIN = 16, MOST_REFERENCES = 1 << 12 };

typedef struct {
    uint32_t joined; /* the structure that it turned out to be part of, or itself */
    uint32_t blocks;
    bool counts_references;
} Structure;

static STACK(Structure) structures;
static uint32_t *founding; /* by the block's index: the structure that it joined */

static Structure *
structure_of(const Block *block)
{
    Structure *all = structures.items, *at = &all[founding[block - blocks.items]];
    for (; at != &all[at->joined]; at = &all[at->joined]) {
        at->joined = all[at->joined].joined;
    }
    return at;
}

/* NULL for an object, and for a library's globals. */
static Structure *
structure_of_holder(void)
{
    return reading.block && reading.block->sort != LIBRARY_GLOBALS ? structure_of(reading.block) : NULL;
}

/* C++'s shared and intrusive pointers keep two counts after the address of the table of methods. The second,
 * of weak references, has one extra. */
uint32_t
cpp_reference_count(const Block *block)
{
    uintptr_t counts = block->size >= 2 * WORD && is_struct(block) ? word_at(block->start + WORD) : 0;
    uint32_t strong = counts, weak = counts >> 32 & INT32_MAX;
    bool are_counts = strong && strong < MOST_REFERENCES && weak < MOST_REFERENCES;
    return are_counts && is_in_image(word_at(block->start)) ? strong + weak - !!weak : 0;
}

/* SQLite, for one, begins each block with the size that was asked for. */
static bool
may_be_own_size(uint32_t number, const Block *block)
{
    enum { MOST_ADDED = 40 }; /* by that header, and by malloc */
    return number % WORD == 0 && block->size - number <= MOST_ADDED;
}

/* Rust's counts, and most of C's, come first. */
static bool
has_several_references(uintptr_t word, const Block *block)
{
    uint32_t count = cpp_reference_count(block);
    if (!count && word == block->start && block->size >= WORD && is_struct(block)) {
        count = may_be_own_size(word_at(word), block) ? 0 : word_at(word);
    }
    return count > 1 && count < MOST_REFERENCES;
}

void
join_structure(Block *unreached)
{
    static PyObject *last_founder;
    founding = founding ?: scratch(blocks.count * sizeof *founding);
    Structure *structure = structure_of_holder();
    if (!structure && (reading.object != last_founder || reading.block)) {
        uint32_t id = structures.count;
        PUSH(structures, (Structure){.joined = id});
        last_founder = reading.object;
    }
    structure = structure ?: &structures.items[structures.count - 1];
    founding[unreached - blocks.items] = structure - structures.items;
    unreached->is_front = !reading.block;
    structure = structure_of(unreached);
    structure->blocks++;
    structure->counts_references = structure->counts_references || cpp_reference_count(unreached);
}

/* Only a small counted block was cleared. */
static bool
may_be_stale(uintptr_t address, uintptr_t word, const Block *target)
{
    const Block *from = reading.block;
    return from->size > LARGEST_CLEARED || !is_near_start(word, target) || address >= end_of_sure_words(from);
}

/* Several objects can stand for parts of one structure, as elements do for a tree. The nodes of each part
 * then point to the block of the object that owns the whole, again and again. */
void
note_pointer_to_reached(uintptr_t address, uintptr_t word, const Block *target)
{
    static Numbering pairs;
    static STACK(uint8_t) pointers;
    Structure *own = target->is_front ? structure_of_holder() : NULL;
    Structure *other = own ? structure_of(target) : NULL;
    if (own == other || own->counts_references || other->counts_references ||
        may_be_stale(address, word, target) || !is_of_holders_library(target)) {
        return;
    }
    uint32_t pair = number_of_key(&pairs, (Key){own->joined, target->start, 0});
    if (pair == pointers.count) {
        PUSH(pointers, 0);
    }
    if (++pointers.items[pair] == POINTERS_TO_JOIN) {
        own->joined = other->joined, other->blocks += own->blocks;
    }
}

bool
can_share(uintptr_t word, const Block *target)
{
    const Structure *own = structure_of_holder(), *other = structure_of(target);
    if (!reading.block || own == other) {
        return true;
    }
    bool is_among_globals = !own && target->distance >= reading.block->distance;
    bool is_too_small_to_tell = other->blocks < MANY_BLOCKS && !other->counts_references;
    return is_among_globals || is_too_small_to_tell || has_several_references(word, target);
}

/* Returns where the words end that are read to tell whose a block is. */
static uintptr_t
end_of_evidence(const Block *unreached)
{
    bool is_worth_reading = unreached->size <= 2 * LARGEST_STRUCT && is_in_malloc_heap(unreached->start);
    return is_worth_reading ? end_of_sure_words(unreached) : unreached->start;
}

static const Block *
reached_block_at(uintptr_t word)
{
    const Block *target = block_at(word);
    return target && target->distance && is_near_start(word, target) ? target : NULL;
}

Tie
tie_to_holder(const Block *unreached)
{
    const Structure *own = structure_of_holder();
    bool points_back = false, points_elsewhere = false;
    for (uintptr_t at = unreached->start, end = end_of_evidence(unreached); at + WORD <= end; at += WORD) {
        const Block *target = reached_block_at(word_at(at));
        const Structure *other = target ? structure_of(target) : NULL;
        points_back |= other && other == own;
        points_elsewhere |= other && other != own && !other->counts_references;
    }
    return points_back == points_elsewhere ? UNDECIDED : points_back ? POINTS_BACK : POINTS_ELSEWHERE;
}

/* The nodes of a tree point back to their document, which was reached before any stale pointer to a node. */
bool
belongs_elsewhere(uintptr_t address, uintptr_t word, const Block *unreached)
{
    const Structure *own = structure_of_holder();
    bool is_suspicious = own && may_be_stale(address, word, unreached) && own->blocks >= MANY_BLOCKS / 8 &&
                         !own->counts_references;
    if (!is_suspicious && unreached->sort != UNCOUNTED_BLOCK) {
        return false;
    }
    uintptr_t end = end_of_evidence(unreached);
    /* A C++ object names its library by its table of methods, whatever stale words it has. */
    bool names_its_library = end >= unreached->start + WORD && is_in_image(word_at(unreached->start));
    int votes = 0;
    bool points_back = false, points_to_front = false;
    for (uintptr_t at = unreached->start; at + WORD <= end; at += WORD) {
        const Block *target = reached_block_at(word_at(at));
        if (!target) {
            continue;
        }
        const Structure *other = structure_of(target);
        bool is_foreign = is_suspicious && other != own && other->blocks >= MANY_BLOCKS / 8;
        votes += is_foreign || !(names_its_library || is_of_holders_library(target)) ? 1 : -1;
        points_back |= other == own;
        points_to_front |= target->is_front && !other->counts_references;
    }
    return votes > 0 || (own && !own->counts_references && points_to_front && !points_back);
}
