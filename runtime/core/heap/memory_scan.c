#include "heap/memory_scan.h"
#include "platform/page_states.h"

/* Asking the kernel about a shorter range takes longer than reading it. */
enum { SHORTEST_TO_ASK = 64 << 10, MAX_MAPPINGS = 1 << 20 };

Mappings mappings;

static PageReader reader;

/* The kernel splits a mapping wherever a flag differs, such as the one for huge pages. */
static void
note_mapping(Mapping mapping, void *largest)
{
    Mapping *last = mappings.count ? &mappings.items[mappings.count - 1] : NULL;
    if (mapping.sort == SHARED_MAPPING || mapping.end - mapping.start > *(size_t *)largest ||
        mappings.count == MAX_MAPPINGS) {
        return;
    }
    if (last && last->end == mapping.start && last->sort == mapping.sort) {
        last->end = mapping.end;
    }
    else {
        mappings.items[mappings.count++] = mapping;
    }
}

void
memory_scan_begin(const WalkRequest *request)
{
    page_states_freeze();
    NEW_ARRAY(mappings.items, MAX_MAPPINGS);
    each_writable_mapping(note_mapping, &(size_t){request->largest_mapping});
}

/* Returns the first mapping that ends after the address, or the end of the list. */
static const Mapping *
mapping_from(uintptr_t address)
{
    static const Mapping *last;
    if (last && address >= last->start && address < last->end) {
        return last;
    }
    size_t low = 0, high = mappings.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        mappings.items[middle].end <= address ? (low = middle + 1) : (high = middle);
    }
    return last = &mappings.items[low];
}

const Mapping *
mapping_at(uintptr_t address)
{
    const Mapping *mapping = mapping_from(address);
    return address >= mapping->start && address < mapping->end ? mapping : NULL;
}

void
each_readable_part(uintptr_t start, uintptr_t end, void (*each)(uintptr_t start, uintptr_t end))
{
    for (const Mapping *at = mapping_from(start); at->end && at->start < end; at++, progress++) {
        uintptr_t from = Py_MAX(start, at->start), to = Py_MIN(end, at->end);
        to - from < SHORTEST_TO_ASK ? each(from, to) : each_run_of_present_pages(&reader, from, to, each);
    }
}
