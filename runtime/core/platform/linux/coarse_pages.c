#define _GNU_SOURCE
#include "platform/coarse_pages.h"
#include "platform/mappings.h"
#include "platform/resident_size.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_SPARSE = 1024, /* any further mapping is taken to be all in memory */
    MAX_INHERITED = 4096,
    /* A list still serves for an unfilled block while the process has changed by less than this part of it.
     */
    STALE_PART = 32,
};

/* ---- Which pages are present ---- */

/* An anonymous mapping that is not all in memory. The kernel joins neighbours, so it may have many blocks. */
typedef struct {
    uintptr_t start, end;
    int64_t absent;
    int64_t given_out; /* the part of `absent` that the current reader's blocks have been found to have */
    uintptr_t hole_start, hole_end; /* a range that is known to be absent; 0 until it has been looked for */
} Sparse;

static struct {
    Sparse items[MAX_SPARSE];
    size_t count;
    Totals when_listed;
    bool is_frozen;
} sparse;

static void
note_if_sparse(const MappingSize *size, __attribute__((unused)) void *argument)
{
    Mapping mapping = size->mapping;
    int64_t absent = mapping.end - mapping.start - size->resident;
    bool is_anonymous = mapping.sort == ANONYMOUS_MAPPING || mapping.sort == MAIN_HEAP_MAPPING;
    if (size->is_writable && is_anonymous && absent >= COARSE_PIECE / 2 && sparse.count < MAX_SPARSE) {
        sparse.items[sparse.count++] = (Sparse){mapping.start, mapping.end, .absent = absent};
    }
}

static void
list_sparse_mappings(void)
{
    sparse.when_listed = totals_of(0);
    sparse.count = 0;
    each_mapping_size(0, note_if_sparse, NULL);
}

void
page_states_freeze(void)
{
    if (kernel_is_coarse()) {
        list_sparse_mappings();
        sparse.is_frozen = true;
    }
}

static Sparse *
sparse_mapping_with(uintptr_t start, uintptr_t end)
{
    for (Sparse *one = sparse.items; one < sparse.items + sparse.count && one->start <= start; one++) {
        if (end <= one->end) {
            return one;
        }
    }
    return NULL;
}

static bool
can_use_list(uintptr_t start, size_t size)
{
    Totals now = totals_of(0);
    int64_t change = llabs(now.resident - sparse.when_listed.resident);
    return (!change && now.address_space == sparse.when_listed.address_space) ||
           (change < (int64_t)size / STALE_PART && sparse_mapping_with(start, start + size));
}

/* The absent bytes of a mapping go to the large blocks in it that are asked about, since small blocks and
 * pymalloc's arenas always have a written page in their piece. */
int64_t
coarse_present_bytes(PageReader *reader, uintptr_t start, size_t size)
{
    if (size <= COARSE_PIECE) {
        return size;
    }
    for (size_t i = 0; !reader->was_opened && i < sparse.count; i++) {
        sparse.items[i].given_out = 0;
    }
    *reader = (PageReader){.was_opened = true, .descriptor = -1};
    if (!sparse.is_frozen && !can_use_list(start, size)) {
        list_sparse_mappings();
    }
    Sparse *mapping = sparse_mapping_with(start, start + size);
    if (!mapping) {
        return size;
    }
    int64_t absent = mapping->absent - mapping->given_out;
    absent = absent < (int64_t)size ? absent : (int64_t)size;
    mapping->given_out += absent;
    return size - absent;
}

/* ---- Reading the present pages, in a copy of the process ---- */

static uintptr_t
end_of_piece(uintptr_t address, uintptr_t limit)
{
    uintptr_t end = (address | (COARSE_PIECE - 1)) + 1;
    return end < limit ? end : limit;
}

/* Whether these whole pages have only zeros. A coarse kernel has no page of zeros, so reading an unwritten
 * page takes memory, which this gives back. */
static __attribute__((no_sanitize("address"))) bool
is_blank(uintptr_t start, uintptr_t end)
{
    for (const uintptr_t *word = (const uintptr_t *)start; word < (const uintptr_t *)end; word++) {
        if (*word) {
            return false;
        }
    }
    syscall(SYS_madvise, start, end - start, (long)MADV_DONTNEED);
    return true;
}

/* If the written pieces at the two ends come to just what is in memory, all between them is absent. */
static void
find_hole(Sparse *mapping)
{
    uintptr_t low = mapping->start, high = mapping->end;
    while (low < high && !is_blank(low, end_of_piece(low, high))) {
        low = end_of_piece(low, high);
    }
    for (uintptr_t start; low < high; high = start) {
        start = (high - 1) & -(uintptr_t)COARSE_PIECE;
        if (start <= low || is_blank(start, high)) {
            break;
        }
    }
    mapping->hole_start = low;
    mapping->hole_end = (int64_t)(high - low) == mapping->absent ? high : low;
}

/* It goes a piece at a time, and visits a blank one as an empty run, so that the caller can show that it is
 * not stuck. */
void
coarse_each_present_run(uintptr_t start, uintptr_t end, EachRun each)
{
    for (uintptr_t at = start, next; at < end; at = next) {
        next = end_of_piece(at, end);
        Sparse *mapping = sparse_mapping_with(at, next);
        if (mapping && !mapping->hole_start) {
            find_hole(mapping);
        }
        if (mapping && at >= mapping->hole_start && at < mapping->hole_end) {
            next = mapping->hole_end;
        }
        else {
            each(at, mapping && next - at == COARSE_PIECE && is_blank(at, next) ? at : next);
        }
    }
}

/* ---- Which pages came with a fork ---- */

static struct {
    Mapping items[MAX_INHERITED];
    size_t count;
} inherited;

static void
note_inherited(const MappingSize *size, __attribute__((unused)) void *argument)
{
    Mapping *last = inherited.count ? &inherited.items[inherited.count - 1] : NULL;
    if (!size->is_writable || !size->anonymous) {
        return;
    }
    if (last && last->end == size->mapping.start) {
        last->end = size->mapping.end;
    }
    else if (inherited.count < MAX_INHERITED) {
        inherited.items[inherited.count++] = size->mapping;
    }
}

void
page_states_inherit_from(int listed_id)
{
    inherited.count = 0;
    each_mapping_size(listed_id, note_inherited, NULL);
}

/* A process that inherited nothing may have lent any of its pages. */
void
coarse_each_inherited_run(size_t largest, EachRun each)
{
    bool is_lender = !inherited.count;
    if (is_lender) {
        page_states_inherit_from(0);
    }
    for (const Mapping *one = inherited.items; one < inherited.items + inherited.count; one++) {
        if (one->end - one->start <= largest) {
            each(one->start, one->end);
        }
    }
    inherited.count = is_lender ? 0 : inherited.count;
}
