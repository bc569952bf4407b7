#include "base/standing.h"

/* While a sort has at most MAX_DEAD dead names, all are kept. */
enum { MAX_DEAD = 8192, KEPT_RECENT = 4096, KEPT_HEAVIEST = 1024 };

Folding folding = {.allowance = MIN_NAMES_BETWEEN_FOLDS};

static int
by_sort_then_newest(const void *left, const void *right)
{
    const Standing *a = *(Standing *const *)left, *b = *(Standing *const *)right;
    return a->sort != b->sort ? a->sort - b->sort : (a->used_at < b->used_at) - (a->used_at > b->used_at);
}

static int
by_heaviest(const void *left, const void *right)
{
    const Standing *a = *(Standing *const *)left, *b = *(Standing *const *)right;
    return (a->share < b->share) - (a->share > b->share);
}

static void
decide_within_sort(Standing **newest_first, size_t count)
{
    if (count <= MAX_DEAD) {
        return;
    }
    OWN_CALL(qsort(newest_first + KEPT_RECENT, count - KEPT_RECENT, sizeof *newest_first, by_heaviest));
    for (size_t i = KEPT_RECENT + KEPT_HEAVIEST; i < count; i++) {
        newest_first[i]->is_folded = true;
    }
}

void
standings_decide(Standing **standings, size_t count)
{
    size_t dead = 0;
    for (size_t i = 0; i < count; i++) {
        Standing *standing = standings[i];
        if (standing->was_alive) { /* so it lived until lately, however long ago it was last looked up */
            standing_touch(standing);
        }
        standing->is_folded = !standing->is_alive && standing->sort == NO_SORT;
        if (!standing->is_alive && standing->sort != NO_SORT) {
            standings[dead++] = standing;
        }
    }
    OWN_CALL(qsort(standings, dead, sizeof *standings, by_sort_then_newest));
    for (size_t start = 0, end = 0; start < dead; start = end) {
        while (end < dead && standings[end]->sort == standings[start]->sort) {
            end++;
        }
        decide_within_sort(standings + start, end - start);
    }
}

void
standing_end_fold(Standing *standing)
{
    *standing = (Standing){.used_at = standing->used_at, .was_alive = standing->is_alive};
}
