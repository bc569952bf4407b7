#include "heap/result_pages.h"
#include "platform/pages.h"

enum { SPARE_ADDRESS_SPACE = 64 << 20, TABLES = 5 };

WalkResult *
result_map(void)
{
    size_t size = round_up_to_pages(sizeof(WalkResult));
    char *pages = pages_map_shared(size + SPARE_ADDRESS_SPACE);
    if (pages) {
        pages_unmap(pages + size, SPARE_ADDRESS_SPACE);
    }
    return (WalkResult *)pages;
}

typedef struct {
    uintptr_t start, end;
} Gap;

static Gap
gap_in(const void *table, size_t used, size_t size)
{
    return (Gap){round_up_to_pages((uintptr_t)table + used), ((uintptr_t)table + size) & -page_size()};
}

#define GAP_IN(table, count) \
    gap_in(shared->table, shared->count * sizeof *shared->table, sizeof shared->table)

/* Finds the whole pages after each table's last item, in order. Returns how many tables have any. */
static int
find_gaps(const WalkResult *shared, Gap *gaps)
{
    Gap all[TABLES] = {GAP_IN(paths, path_count), GAP_IN(sets, set_count), GAP_IN(entries, entry_count),
                       GAP_IN(texts, text_size), GAP_IN(clues, clue_size)};
    int count = 0;
    for (int i = 0; i < TABLES; i++) {
        if (all[i].start < all[i].end) {
            gaps[count++] = all[i];
        }
    }
    return count;
}

void
result_trim(WalkResult *shared)
{
    Gap gaps[TABLES];
    for (int i = find_gaps(shared, gaps); i--;) {
        pages_unmap((void *)gaps[i].start, gaps[i].end - gaps[i].start);
    }
}

void
result_each_part(WalkResult *shared, bool is_trimmed, void (*act)(void *pages, size_t size))
{
    Gap gaps[TABLES];
    uintptr_t end = (uintptr_t)(shared + 1);
    /* The first part has the counts, so it comes last. */
    for (int i = is_trimmed ? find_gaps(shared, gaps) : 0; i--; end = gaps[i].start) {
        if (gaps[i].end < end) {
            act((void *)gaps[i].end, end - gaps[i].end);
        }
    }
    act(shared, end - (uintptr_t)shared);
}
