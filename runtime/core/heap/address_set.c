#include "heap/address_set.h"

Span *
span_added(AddressSet *set, uintptr_t address)
{
    if (address >> USABLE_BITS) {
        finish_walk(WALK_CRASHED);
    }
    if (!set->regions) {
        NEW_ARRAY(set->regions, REGIONS);
    }
    Span ***region = &set->regions[address >> REGION_SHIFT];
    if (!*region) {
        NEW_ARRAY(*region, SPANS_IN_REGION);
    }
    Span *span = (*region)[(address >> SPAN_SHIFT) % SPANS_IN_REGION] = scratch(sizeof *span);
    span->start = address >> SPAN_SHIFT << SPAN_SHIFT;
    PUSH(set->spans, span);
    return span;
}

size_t
set_assign_ids(AddressSet *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->spans.count; i++, progress++) {
        Span *span = set->spans.items[i];
        for (int word = 0; word < SPAN_WORDS; word++) {
            if (span->bits[word]) {
                span->first_id[word] = count;
                count += count_bits(span->bits[word]);
            }
        }
    }
    return count;
}

size_t
set_assign_ids_in_order(AddressSet *set)
{
    size_t count = 0, placed = 0;
    for (size_t region = 0; placed < set->spans.count; region++) {
        for (int i = 0; set->regions[region] && i < SPANS_IN_REGION; i++, progress++) {
            Span *span = set->regions[region][i];
            for (int word = 0; span && word < SPAN_WORDS; word++) {
                span->first_id[word] = count;
                count += count_bits(span->bits[word]);
            }
            span ? set->spans.items[placed++] = span : 0;
        }
    }
    return count;
}

bool
set_has_any(const AddressSet *set, uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start, next; at < end; at = next) {
        const Span *span = span_of(set, at);
        next = (at | (span ? 8 * 64 - 1 : (1 << SPAN_SHIFT) - 1)) + 1;
        uint64_t bits = span ? span->bits[WORD_INDEX(at)] & -BIT_OF(at) : 0;
        if (next > end ? bits & (BIT_OF(end) - 1) : bits) {
            return true;
        }
    }
    return false;
}

void
set_each(const AddressSet *set, void (*each)(PyObject *member, uint32_t id))
{
    uint32_t id = 0;
    for (size_t i = 0; i < set->spans.count; i++, progress++) {
        const Span *span = set->spans.items[i];
        for (uintptr_t word = 0; word < SPAN_WORDS; word++) {
            for (uint64_t bits = span->bits[word]; bits; bits &= bits - 1) {
                each((PyObject *)(span->start + 8 * (64 * word + __builtin_ctzll(bits))), id++);
            }
        }
    }
}
