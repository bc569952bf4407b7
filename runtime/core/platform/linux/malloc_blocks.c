/* The layout is that of glibc's malloc/malloc.c and arena.c. A chunk is two words and then the block. The
 * second word is the chunk's size with three flags. The first belongs to the block before, if that is in use.
 */
#include "platform/malloc_blocks.h"
#include "platform/pages.h"

enum { WORD = sizeof(uintptr_t), HEADER = 2 * WORD, SMALLEST_CHUNK = 32, LARGEST_CACHED = 1040 };
enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7 };
/* A thread's heap begins at a multiple of its greatest size, with its arena's address and then its own size
 * in the third word. Where its first chunk lies depends on glibc's version. */
enum { THREAD_HEAP_SIZE = 64 << 20, LAST_FIRST_CHUNK = 8192 };
/* Any memory can begin with a word or two that look like a header, but hardly with a chain of this many. */
enum { CONVINCING_CHUNKS = 64, CONVINCING_LINKS = 4 };

static __attribute__((no_sanitize("address", "thread"))) uintptr_t
word(uintptr_t address, int index)
{
    return ((const uintptr_t *)address)[index];
}

static size_t
size_of(uintptr_t chunk)
{
    return word(chunk, 1) & ~(uintptr_t)FLAGS;
}

static bool
is_valid(uintptr_t chunk, uintptr_t end)
{
    return end - chunk >= SMALLEST_CHUNK && size_of(chunk) >= SMALLEST_CHUNK &&
           size_of(chunk) % HEADER == 0 && size_of(chunk) <= end - chunk && !(word(chunk, 1) & IS_MAPPED);
}

static bool
begins_chain(uintptr_t chunk, uintptr_t end)
{
    bool is_first = word(chunk, 1) & PREVIOUS_IN_USE;
    int count = 0;
    for (; is_first && count < CONVINCING_CHUNKS && is_valid(chunk, end); count++) {
        chunk += size_of(chunk);
    }
    return count == CONVINCING_CHUNKS || (count && end - chunk <= 2 * SMALLEST_CHUNK);
}

/* A chunk in a thread's cache or in a fast bin is marked as in use. From glibc 2.32 its first word shows what
 * it is: the link to the next such chunk of its size, XORed with its own page number. Where the heap lies
 * low, as in Debian's Python, an ordinary pointer often passes for one link, so several are followed. */
static bool
is_cached(uintptr_t chunk, uintptr_t start, uintptr_t end)
{
    size_t size = size_of(chunk);
    for (int links = 0; size <= LARGEST_CACHED && links < CONVINCING_LINKS; links++) {
        uintptr_t next = word(chunk, 2) ^ (chunk + HEADER) >> 12;
        if (!next) {
            break;
        }
        chunk = next - HEADER;
        if (next % HEADER || next < start + HEADER || next >= end || size_of(chunk) != size) {
            return false;
        }
    }
    return size <= LARGEST_CACHED;
}

/* A thread may have been splitting a chunk when the process was copied. The heap then ends there. */
static void
visit_heap(uintptr_t start, uintptr_t end, EachMallocBlock each, void (*each_heap)(uintptr_t, uintptr_t))
{
    uintptr_t chunk = (start + HEADER - 1) & -(uintptr_t)HEADER, last = start + LAST_FIRST_CHUNK;
    while (chunk < last && chunk + SMALLEST_CHUNK <= end && !begins_chain(chunk, end)) {
        chunk += HEADER;
    }
    if (chunk >= last) {
        return;
    }
    for (uintptr_t next; is_valid(chunk, end); chunk = next) {
        next = chunk + size_of(chunk);
        if (end - next >= HEADER && word(next, 1) & PREVIOUS_IN_USE && !is_cached(chunk, start, end)) {
            each(chunk + HEADER, size_of(chunk) - WORD);
        }
    }
    each_heap(start, chunk);
}

void
each_block_in_heaps(Mapping mapping, EachMallocBlock each, void (*each_heap)(uintptr_t, uintptr_t))
{
    if (mapping.sort == MAIN_HEAP_MAPPING) {
        visit_heap(mapping.start, mapping.end, each, each_heap);
    }
    uintptr_t heap = (mapping.start + THREAD_HEAP_SIZE - 1) & -(uintptr_t)THREAD_HEAP_SIZE;
    for (; mapping.sort == ANONYMOUS_MAPPING && heap < mapping.end; heap += THREAD_HEAP_SIZE) {
        uintptr_t arena = word(heap, 0), size = word(heap, 2);
        if (arena && arena % THREAD_HEAP_SIZE < LAST_FIRST_CHUNK && size && size % page_size() == 0 &&
            size <= THREAD_HEAP_SIZE && size <= mapping.end - heap) {
            visit_heap(heap, heap + size, each, each_heap);
        }
    }
}

size_t
room_taken_by(uintptr_t block)
{
    return size_of(block - HEADER);
}

/* memalign() leaves the mapping's header in place, and puts a second one before the aligned block. Its first
 * word is its distance from the start. Only the first page is searched, since reading another would make it
 * look used. */
size_t
visit_mapped_block(uintptr_t page, uintptr_t limit, EachMallocBlock each)
{
    size_t size = word(page, 1) ^ IS_MAPPED, offset = 0;
    if (word(page, 0) || !size || size % page_size() || size > limit - page) {
        return 0;
    }
    for (size_t alignment = 2 * HEADER; alignment <= page_size() && !offset; alignment *= 2) {
        size_t tried = ((page + HEADER + alignment - 1) & -alignment) - HEADER - page;
        tried += tried < SMALLEST_CHUNK ? alignment : 0;
        bool is_header = tried + HEADER < size && word(page + tried, 0) == tried &&
                         word(page + tried, 1) == ((size - tried) | IS_MAPPED);
        offset = is_header ? tried : 0;
    }
    each(page + offset + HEADER, size - offset - HEADER);
    return size;
}
