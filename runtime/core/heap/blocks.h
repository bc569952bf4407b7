/* The blocks of memory that are not objects, and that no object of a known type owns: what came from malloc,
 * and the buffers that C code got from Python.
 *
 * A block's record begins like an object, so that the graph, the names and the sums treat both alike. */
#ifndef APROF_HEAP_BLOCKS_H
#define APROF_HEAP_BLOCKS_H

#include "heap/address_set.h"
#include "heap/shapes.h"

typedef enum {
    UNCOUNTED_BLOCK, /* known only by malloc's header. Once it is reached, `source` is as for the last, or
                        NO_IMAGE */
    MALLOC_BLOCK,    /* `source` is its account */
    BUFFER_BLOCK,    /* `source` is its row */
    PYTHONS_BLOCK,   /* it holds an object or its storage, and is measured as that */
    FOREIGN_BLOCK,   /* see foreign_buffers.h. `source` is the row of what refers to it */
    LIBRARY_GLOBALS, /* `source` is an index into the request's `globals` */
} BlockSort;

enum { WORD = sizeof(uintptr_t), NO_IMAGE = (1 << 22) - 1 };
enum { LARGEST_STRUCT = 4096 }; /* a larger block is mostly data, or room to spare */

typedef struct {
    PyObject header;
    uintptr_t start : 48;
    BlockSort sort : 3;
    unsigned distance : 4; /* 0 if it is not reached: see native_references.c */
    bool has_pointers : 1;
    bool is_front : 1;      /* an object points to it */
    bool is_pointed_to : 1; /* see lost_blocks.c */
    bool is_sampled : 1;    /* see low_addresses.c */
    bool has_numbers : 1;
    size_t size : 42;
    uint32_t source : 22;
} Block;

typedef struct {
    AddressSet starts;
    Block *items; /* in the order of their addresses */
    size_t count;
    STACK(Block *) long_ones; /* those that cover a span of `starts` in which none begins */
    uintptr_t lowest, extent;
} Blocks;

EXTERN Blocks blocks;

/* The objects that may point to blocks (see has_words()). Those that the program's own variables lead to are
 * first. */
typedef struct {
    STACK(PyObject *) all;
    size_t programs_count;
} ObjectsWithWords;

void find_blocks(const AddressSet *objects, const ObjectsWithWords *roots, const WalkRequest *request);

RowId row_of_holder(PyObject *holder); /* for an object or a block; NO_ROW if it was not counted */
bool is_in_malloc_heap(uintptr_t address);
bool has_known_memory(uintptr_t start, uintptr_t end); /* whether an object or a block begins in the range */

Block *long_block_at(uintptr_t address);

HOT bool
is_block(PyObject *object)
{
    return Py_IS_TYPE(object, &BlockType);
}

HOT bool
is_counted(const Block *block)
{
    return block->sort == MALLOC_BLOCK || block->sort == BUFFER_BLOCK;
}

/* An uncounted block can end with three words that its library never asked for, and so never wrote. Returns
 * where those would begin. */
HOT uintptr_t
end_of_sure_words(const Block *block)
{
    size_t unsure = block->sort != UNCOUNTED_BLOCK ? 0 : block->size >= 5 * WORD ? 3 * WORD : WORD;
    return block->start + block->size - unsure;
}

/* A library may put a header of its own before a struct, as SQLite and std::make_shared do, or align a
 * buffer. */
HOT bool
is_near_start(uintptr_t word, const Block *block)
{
    enum { LONGEST_HEADER = 16, WIDEST_ALIGNMENT = 128 };
    size_t offset = word - block->start;
    return offset % WORD == 0 && offset <= (block->size > LARGEST_STRUCT ? WIDEST_ALIGNMENT : LONGEST_HEADER);
}

/* malloc's lists of free chunks point to a chunk's header, whose first word is the last of the block before.
 */
HOT bool
may_be_chunk_header(uintptr_t word, const Block *block)
{
    return word != block->start && word % 16 == 0 && word + sizeof word >= block->start + block->size &&
           block->sort != BUFFER_BLOCK;
}

/* Returns the block that any word points into, or NULL. */
HOT Block *
block_at(uintptr_t word)
{
    if (word - blocks.lowest >= blocks.extent) {
        return NULL;
    }
    const Span *span = span_of(&blocks.starts, word);
    if (!span) {
        return blocks.long_ones.count ? long_block_at(word) : NULL;
    }
    uint64_t up_to_word = span->bits[WORD_INDEX(word)] & (2 * BIT_OF(word) - 1);
    Block *block = &blocks.items[span->first_id[WORD_INDEX(word)] + count_bits(up_to_word) - 1];
    return word - block->start < block->size || word == block->start ? block : NULL;
}

#endif
