#include "base/name_usage.h"

/* While a category has at most MAX_DEAD dead names, all are kept, so ordinary programs lose nothing. Past
 * that it keeps the KEPT_RECENT most recently used, and the KEPT_HEAVIEST heaviest of the rest. Those two add
 * up to well under MAX_DEAD, which leaves room for new names. */
enum { MAX_DEAD = 8192, KEPT_RECENT = 4096, KEPT_HEAVIEST = 1024 };

EvictionSchedule eviction = {.allowance = MIN_NAMES_BETWEEN_EVICTIONS};

static int
by_category_then_newest(const void *left, const void *right)
{
    const NameUsage *a = *(NameUsage *const *)left, *b = *(NameUsage *const *)right;
    return a->category != b->category ? a->category - b->category
                                      : (a->used_at < b->used_at) - (a->used_at > b->used_at);
}

static int
by_heaviest(const void *left, const void *right)
{
    const NameUsage *a = *(NameUsage *const *)left, *b = *(NameUsage *const *)right;
    return (a->share < b->share) - (a->share > b->share);
}

static void
choose_within_category(NameUsage **newest_first, size_t count)
{
    if (count <= MAX_DEAD) {
        return;
    }
    OWN_CALL(qsort(newest_first + KEPT_RECENT, count - KEPT_RECENT, sizeof *newest_first, by_heaviest));
    for (size_t i = KEPT_RECENT + KEPT_HEAVIEST; i < count; i++) {
        newest_first[i]->is_evicted = true;
    }
}

void
usages_choose_evictions(NameUsage **usages, size_t count)
{
    size_t dead = 0;
    for (size_t i = 0; i < count; i++) {
        NameUsage *usage = usages[i];
        if (usage->was_alive) { /* it was alive until recently, however long ago it was last looked up */
            usage_touch(usage);
        }
        usage->is_evicted = !usage->is_alive && usage->category == NO_CATEGORY;
        if (!usage->is_alive && usage->category != NO_CATEGORY) {
            usages[dead++] = usage;
        }
    }
    OWN_CALL(qsort(usages, dead, sizeof *usages, by_category_then_newest));
    for (size_t start = 0, end = 0; start < dead; start = end) {
        while (end < dead && usages[end]->category == usages[start]->category) {
            end++;
        }
        choose_within_category(usages + start, end - start);
    }
}

void
usage_reset(NameUsage *usage)
{
    *usage = (NameUsage){.used_at = usage->used_at, .was_alive = usage->is_alive};
}
