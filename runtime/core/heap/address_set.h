/* A set of addresses that are multiples of 8, stored as one bit for each. Once the set is complete it can
 * give its members consecutive ids, so that plain arrays can replace hash maps keyed by object. */
#ifndef APROF_HEAP_ADDRESS_SET_H
#define APROF_HEAP_ADDRESS_SET_H

#include "heap/scratch.h"

/* A span is a megabyte of addresses, and a region is a gigabyte. */
enum { SPAN_SHIFT = 20, REGION_SHIFT = 30, USABLE_BITS = 48, SPAN_WORDS = 1 << (SPAN_SHIFT - 9) };
enum { SPANS_IN_REGION = 1 << (REGION_SHIFT - SPAN_SHIFT), REGIONS = 1 << (USABLE_BITS - REGION_SHIFT) };

typedef struct {
    uintptr_t start;
    uint64_t bits[SPAN_WORDS];
    uint32_t first_id[SPAN_WORDS];
} Span;

typedef struct {
    Span ***regions;
    STACK(Span *) spans;
} AddressSet;

Span *span_added(AddressSet *set, uintptr_t address);

HOT Span *
span_of(const AddressSet *set, uintptr_t address)
{
    Span **region = set->regions && !(address >> USABLE_BITS) ? set->regions[address >> REGION_SHIFT] : NULL;
    return region ? region[(address >> SPAN_SHIFT) % SPANS_IN_REGION] : NULL;
}

#define WORD_INDEX(address) (((address) >> 9) % SPAN_WORDS)
#define BIT_OF(address) ((uint64_t)1 << ((address) >> 3) % 64)

/* `word` need not be an address at all. */
HOT bool
set_has(const AddressSet *set, const void *word)
{
    uintptr_t address = (uintptr_t)word;
    const Span *span = address % 8 ? NULL : span_of(set, address);
    return span && span->bits[WORD_INDEX(address)] & BIT_OF(address);
}

/* Returns true if the member is new. */
HOT bool
set_add(AddressSet *set, const void *member)
{
    uintptr_t address = (uintptr_t)member;
    uint64_t *word = &(span_of(set, address) ?: span_added(set, address))->bits[WORD_INDEX(address)];
    bool is_new = !(*word & BIT_OF(address));
    *word |= BIT_OF(address);
    return is_new;
}

/* A population count. __builtin_popcountll() would be a library call, unless the compiler may assume a newer
 * processor. */
HOT uint32_t
count_bits(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Gives the members ids from 0, and returns how many there are. */
size_t set_assign_ids(AddressSet *set);
/* The same, but in the order of their addresses. `first_id` then also counts the members before any address.
 */
size_t set_assign_ids_in_order(AddressSet *set);

bool set_has_any(const AddressSet *set, uintptr_t start, uintptr_t end);

HOT uint32_t
id_in(const AddressSet *set, const void *member)
{
    uintptr_t address = (uintptr_t)member;
    const Span *span = span_of(set, address);
    return span->first_id[WORD_INDEX(address)] +
           count_bits(span->bits[WORD_INDEX(address)] & (BIT_OF(address) - 1));
}

/* Visits the members in the order of their ids. */
void set_each(const AddressSet *set, void (*each)(PyObject *member, uint32_t id));

#endif
