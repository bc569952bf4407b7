#include "heap/lost_blocks.h"
#include "heap/pools.h"
#include "heap/memory_scan.h"
#include "heap/sizes.h"
#include "base/pool.h"
#include "base/sanitizer.h"
#include "platform/pages.h"

/* Some libraries keep a tag in the top bits of a pointer. */
#define ADDRESS_IN(word) ((word) & (((uintptr_t)1 << USABLE_BITS) - 1))

static STACK(Block *) unread;
static size_t suspects;
static const WalkRequest *settings;

static bool
is_suspect(const Block *block)
{
    return block && is_counted(block) && !block->distance && !block->is_pointed_to;
}

static void
clear(Block *block)
{
    block->is_pointed_to = true;
    suspects--;
    PUSH(unread, block);
}

static void
clear_from_part(uintptr_t start, uintptr_t end)
{
    for (uintptr_t address = start; address + WORD <= end; address += WORD) {
        Block *target = block_at(ADDRESS_IN(word_at(address)));
        is_suspect(target) ? clear(target) : (void)0;
    }
}

/* A packed struct has its pointers at any offset. Only one to a block's start is believed. */
static void
clear_from_packed(uintptr_t start, uintptr_t end)
{
    for (uintptr_t address = start; address + 2 * WORD <= end; address += WORD) {
        for (int bits = 8; bits < 64; bits += 8) {
            uintptr_t word = word_at(address) >> bits | word_at(address + WORD) << (64 - bits);
            Block *target = block_at(word);
            is_suspect(target) && word == target->start ? clear(target) : (void)0;
        }
    }
}

static void
search_if_struct(const Block *block)
{
    if (block->size <= LARGEST_STRUCT) {
        each_readable_part(block->start, _Py_SIZE_ROUND_UP(block->start + block->size, WORD),
                           clear_from_packed);
    }
}

/* ctypes gives an address as an int. */
static void
clear_from_object(PyObject *object, uint32_t Py_UNUSED(id))
{
    clear_from_packed((uintptr_t)(object + 1), (uintptr_t)unknown_fields_end(object));
    Block *target =
        PyLong_Check(object) && int_digits(object) <= 2 ? block_at(PyLong_AsUnsignedLongMask(object)) : NULL;
    is_suspect(target) ? clear(target) : (void)0;
}

/* Whether a pointer there would not be the program's: in memory that is free, in a block that may be lost
 * itself, or in the core's variables. Python's memory is full of stale words, and never keeps the middle of
 * another library's block. */
static bool
is_ignored(uintptr_t address, uintptr_t word, const Block *target)
{
    const Block *around = block_at(address);
    if ((around ? is_counted(around) && !around->distance : is_in_malloc_heap(address)) ||
        address - settings->own_data.start < settings->own_data.end - settings->own_data.start ||
        may_be_chunk_header(word, target)) {
        return true;
    }
    bool is_in_pool = pool_around(address),
         is_pythons = is_in_pool || (around && around->sort == PYTHONS_BLOCK);
    return (is_in_pool && !size_in_pool(address, false)) ||
           (is_pythons && target->sort == MALLOC_BLOCK && !is_near_start(word, target));
}

static uintptr_t searched_to;

static void
search_part(uintptr_t start, uintptr_t end)
{
    uintptr_t page = page_size();
    for (searched_to = Py_MAX(searched_to, start); searched_to < end && suspects; progress++) {
        uintptr_t address = searched_to;
        size_t own = address % page ? 0 : size_of_slab_at(address);
        searched_to = own ? address + own : (address | (page - 1)) + 1;
        for (; !own && address < searched_to; address += WORD) {
            uintptr_t word = ADDRESS_IN(word_at(address));
            Block *target = block_at(word);
            is_suspect(target) && !is_ignored(address, word, target) ? clear(target) : (void)0;
        }
    }
}

void
each_unreached_block(const AddressSet *objects, const WalkRequest *request, void (*each)(Block *, bool))
{
    settings = request;
    for (Block *block = blocks.items; block < blocks.items + blocks.count; block++) {
        suspects += is_suspect(block);
    }
    if (!suspects) {
        return;
    }
    set_each(objects, clear_from_object);
    for (const Mapping *at = mappings.items; at < mappings.items + mappings.count && suspects; at++) {
        uintptr_t start = at->start;
        for (size_t i = 0; i < Py_ARRAY_LENGTH(request->own_stacks); i++) {
            start = mapping_at(request->own_stacks[i]) == at ? Py_MAX(start, request->own_stacks[i]) : start;
        }
        each_readable_part(start, at->end, search_part);
    }
    for (Block *block = blocks.items; block < blocks.items + blocks.count && suspects; block++) {
        if (block->distance && is_counted(block)) {
            search_if_struct(block);
        }
    }
    while (unread.count) {
        Block *block = POP(unread);
        search_if_struct(block);
        each_readable_part(block->start, block->start + block->size, clear_from_part);
    }
    for (Block *block = blocks.items; block < blocks.items + blocks.count; block++) {
        is_counted(block) && !block->distance ? each(block, !block->is_pointed_to) : (void)0;
    }
}
