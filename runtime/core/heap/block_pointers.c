#include "heap/block_pointers.h"
#include "heap/low_addresses.h"
#include "heap/memory_scan.h"
#include "native/accounts.h"

Reading reading;

static const AddressSet *objects;
static const WalkRequest *settings;

void
block_pointers_begin(const AddressSet *found, const WalkRequest *request)
{
    objects = found, settings = request;
}

bool
is_struct(const Block *block)
{
    const Mapping *mapping = block->size <= LARGEST_STRUCT ? mapping_at(block->start) : NULL;
    return mapping && block->start + block->size <= mapping->end;
}

/* Nothing has cleared an uncounted block. The commonest that are only partly written are a string, with the
 * room that malloc added to it, and the semaphore of one of Python's locks, whose second half glibc never
 * uses. */
static __attribute__((no_sanitize("address"))) bool
is_data(const Block *block)
{
    enum { SEMAPHORE_ROOM = 56, MOST_ADDED = 40 };
    if (block->sort != UNCOUNTED_BLOCK || !is_struct(block)) {
        return block->sort == UNCOUNTED_BLOCK;
    }
    if (block->is_front && block->size <= SEMAPHORE_ROOM && (uint32_t)word_at(block->start) <= 1 &&
        !(uint32_t)word_at(block->start + WORD)) {
        return true;
    }
    const unsigned char *text = (const unsigned char *)(uintptr_t)block->start;
    size_t length = 0;
    while (length < block->size && (text[length] >= ' ' || text[length] == '\n')) {
        length++;
    }
    return length >= WORD - 1 && length + MOST_ADDED >= block->size;
}

void
read_words(PyObject *holder, void (*each_part)(uintptr_t start, uintptr_t end))
{
    reading.object = holder;
    Block *block = reading.block = is_block(holder) ? (Block *)holder : NULL;
    reading.is_data = block && is_data(block);
    if (block) {
        reading.end = block->start + block->size / WORD * WORD;
        each_readable_part(block->start, reading.end, each_part);
    }
    else if (shape_of(holder) == MODULE_SHAPE) {
        uintptr_t state = (uintptr_t)&((PyModuleObject *)holder)->md_state;
        each_part(state, reading.end = state + WORD);
    }
    else {
        each_part((uintptr_t)(holder + 1), reading.end = (uintptr_t)unknown_fields_end(holder));
    }
}

bool
is_wrapper_of(uintptr_t word, const Block *block)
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

/* Returns 0 at the holder's end, and at a page's, since another page may not be readable. */
static uintptr_t
word_after(uintptr_t address)
{
    return address + WORD < reading.end && (address + WORD) % 4096 ? word_at(address + WORD) : 0;
}

/* Rust's hash tables point into the middle of their block, and the next word is the length of the rest. */
static bool
is_with_length(uintptr_t address, uintptr_t word, const Block *target)
{
    size_t length = word_after(address);
    size_t rounding = is_in_malloc_heap(target->start) ? 64 : 4096 + 64;
    return length > rounding && target->start + target->size - word - length < rounding;
}

/* The larger a block is, the likelier a stale word falls somewhere inside it. */
static bool
is_deep_in_large_block(uintptr_t address, uintptr_t word, const Block *target)
{
    return target->size > 2 * LARGEST_STRUCT && !is_near_start(word, target) &&
           !is_with_length(address, word, target);
}

static bool
is_likely_left_over(uintptr_t address, uintptr_t word, const Block *target)
{
    return address >= end_of_sure_words(reading.block) && reading.block->size <= LARGEST_STRUCT &&
           target->sort == UNCOUNTED_BLOCK && is_deep_in_large_block(address, word, target);
}

/* A small 32-bit field that was written over half of an old pointer leaves an address near a multiple of
 * 4 GB, and some large block may well lie across that. */
static bool
is_likely_half_written(uintptr_t address, uintptr_t word, const Block *target)
{
    return (int32_t)word == (int16_t)word && is_deep_in_large_block(address, word, target);
}

/* pybind11 and its like keep a table from each C++ object to its Python wrapper, which owns neither. */
static bool
is_key_of_wrapper(uintptr_t address, const Block *target)
{
    uintptr_t next = word_after(address);
    return next && is_wrapper_of(next, target);
}

Block *
target_found(uintptr_t address, uintptr_t word, Block *target)
{
    bool is_void = reading.block &&
                   (may_be_chunk_header(word, target) || is_likely_a_number(word, reading.block, target) ||
                    is_likely_left_over(address, word, target) || is_key_of_wrapper(address, target));
    bool is_odd_number = word <= UINT32_MAX && word % WORD && !is_firm(address, word, target);
    return is_void || is_odd_number || is_likely_half_written(address, word, target) ? NULL : target;
}

/* ---- Whose a block is ---- */

/* Returns the index in the request's `globals` of the library that has the address, or NO_IMAGE. */
static uint32_t
image_at(uintptr_t address)
{
    static struct {
        uintptr_t page;
        uint32_t image;
    } known[1 << 10], *entry;
    if (!may_be_address(address) || block_at(address)) {
        return NO_IMAGE;
    }
    if ((entry = &known[address / 4096 % Py_ARRAY_LENGTH(known)])->page != address / 4096) {
        *entry = (typeof(*entry)){address / 4096, NO_IMAGE};
        for (size_t i = 0; i < settings->globals_count; i++) {
            const LibraryData *data = &settings->globals[i];
            entry->image = address >= data->image_start && address < data->end ? i : entry->image;
        }
    }
    return entry->image;
}

/* An object is of the library that gave its type its first fields. A C++ object begins with the address of
 * its class's table of methods, and any other uncounted block takes the library of what reaches it first. */
static uint32_t
image_of(PyObject *holder)
{
    if (is_block(holder)) {
        const Block *block = (Block *)holder;
        bool can_tell = block->sort == UNCOUNTED_BLOCK && is_struct(block);
        return is_counted(block) ? NO_IMAGE
               : block->distance ? block->source
               : can_tell        ? image_at(word_at(block->start))
                                 : NO_IMAGE;
    }
    PyTypeObject *type = Py_TYPE(holder);
    while (type->tp_base && type->tp_base->tp_basicsize > (Py_ssize_t)sizeof(PyObject)) {
        type = type->tp_base;
    }
    return image_at((uintptr_t)type->tp_dealloc);
}

/* Returns NULL if there is no telling, as for a buffer. */
static const Library *
library_of(PyObject *holder)
{
    const Block *block = is_block(holder) ? (Block *)holder : NULL;
    if (block && block->sort == MALLOC_BLOCK) {
        return library_of_account(block->source);
    }
    uint32_t image = image_of(holder);
    return image == NO_IMAGE ? NULL : settings->globals[image].library;
}

/* The libraries of one package, such as torch.lib.libc10 and torch.lib.libtorch_cpu, share their blocks. */
static bool
are_related(const Library *one, const Library *other)
{
    size_t package = one && other && one != other ? strcspn(one->name, ".") : 0;
    return !package || (one->name[package] && !strncmp(one->name, other->name, package + 1));
}

bool
is_of_holders_library(const Block *block)
{
    return are_related(library_of(reading.object), library_of((PyObject *)&block->header));
}

bool
is_in_image(uintptr_t word)
{
    return image_at(word) != NO_IMAGE;
}

/* What was there before the program's work began has had the most time to gather stale words. */
static bool
is_from_start_up(PyObject *holder)
{
    RowId row = row_of_holder(holder);
    return !row || settings->rows[row].importing;
}

static bool
are_from_one_line(PyObject *one, PyObject *other)
{
    RowId first = row_of_holder(one), second = first ? row_of_holder(other) : NO_ROW;
    return second && settings->rows[first].context->key.site == settings->rows[second].context->key.site;
}

bool
is_firm(uintptr_t address, uintptr_t word, const Block *target)
{
    const Block *from = reading.block;
    PyObject *to = (PyObject *)&target->header;
    if (from && from->sort != LIBRARY_GLOBALS && is_from_start_up(reading.object) && !is_from_start_up(to)) {
        return false;
    }
    const Library *own = library_of(reading.object), *other = library_of(to);
    if (is_counted(target) && (!from || is_counted(from))) {
        return (own && other && are_related(own, other)) || are_from_one_line(reading.object, to) ||
               ((!own || !other) && is_near_start(word, target));
    }
    return !reading.is_data && (is_near_start(word, target) || is_with_length(address, word, target)) &&
           are_related(own, other);
}

void
adopt(Block *unreached)
{
    if (unreached->sort == UNCOUNTED_BLOCK) {
        uint32_t own = image_of(&unreached->header);
        unreached->source = own == NO_IMAGE ? image_of(reading.object) : own;
    }
}
