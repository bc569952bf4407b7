#include "ledger/invariants.h"
#include "ledger/pending.h"
#include "ledger/reuse_cache.h"
#include "ledger/series_recorder.h"
#include "attribution/lifetimes.h"

#ifdef APROF_CHECKED

/* After a check, one event goes unchecked for each ITEMS_PER_EVENT items that the check examined. Checking
 * therefore slows a program by a constant factor, whatever the size of its heap. MIN_EVENTS covers the fixed
 * cost of scanning the caches. */
enum { MIN_EVENTS = 2000, ITEMS_PER_EVENT = 64 };

static size_t events_until_check;

typedef struct {
    int64_t count, bytes;
} Live;

/* What a walk over the block index finds. */
typedef struct {
    Live *by_row;
    size_t reserved, with_record;
} IndexTotals;

static void
count_entry(void *block, Entry *slot, void *argument)
{
    IndexTotals *totals = argument;
    ASSERT(slot == block_find(block)); /* no block is indexed twice */
    if (is_reserved_for(slot, block)) {
        totals->reserved++;
        return;
    }
    RowId row = entry_row(*slot);
    ASSERT(row < rows.all.count);
    if (entry_size(*slot) == HAS_RECORD) {
        const Record *record = record_of(block);
        ASSERT(record && slot == &record->entry);
        ASSERT(!record->type || type_is_known(record->type));
        totals->with_record++;
    }
    /* The only block that is indexed without a row is a class from before the start, and its size is recorded
     * as 0. */
    ASSERT(row != NO_ROW || block_size(block, *slot) == 0);
    totals->by_row[row].count++;
    totals->by_row[row].bytes += block_size(block, *slot);
}

static void
check_rows(const IndexTotals *totals)
{
    int64_t live_bytes = 0;
    for (RowId id = 1; id < rows.all.count; id++) {
        const Row *row = ROW(id);
        bool is_indexed = row->kind != NATIVE && row->kind != RESIDENT;
        ASSERT(!is_indexed || row->live_count == totals->by_row[id].count);
        ASSERT(!is_indexed || row->live_bytes == totals->by_row[id].bytes);
        ASSERT(row->live_count >= 0 && row->live_bytes >= 0);
        ASSERT(row->count >= 0 && row->bytes >= 0);
        ASSERT(row->claimant == (row->kind == IMPLICIT ? row->context->key.site : NULL));
        ASSERT(!row->claimed || ROW(row->claimed)->kind == (row->kind == IMPLICIT ? RESULT : STORAGE));
        ASSERT(row->kind != STORAGE || ROW(row->owner)->claimed == id);
        const ContextKey *key = &row->context->key;
        /* Eviction must not have freed anything that the row refers to. Each of these lookups asserts that
         * its item exists. */
        ASSERT(site_with_id(key->site->id) == key->site && stack_frames(key->stack) &&
               stack_frames(key->callees));
        ASSERT(text_utf8(row->type) && text_utf8(key->via) && text_utf8(key->package) &&
               text_utf8(key->tags.thread) && text_utf8(key->tags.imports));
        ASSERT(text_utf8(key->site->function->name) && text_utf8(key->site->function->file));
        ASSERT(id < rows.first_open || row_find(row->context, row->kind, row->type) == id);
        live_bytes += row->live_bytes;
    }
    uint32_t boundaries = rows.boundaries.count;
    ASSERT(rows.first_open == (boundaries ? rows.boundaries.items[boundaries - 1].first_row : 1));
    ASSERT(heap_size() == live_bytes);
    ASSERT(rows.room > 0); /* otherwise a peak went unrecorded */
}

static void
check_reserved(const void *block, const Entry *slot)
{
    ASSERT(is_reserved_for(slot, block));
    ASSERT(slot == block_find(block));
}

/* Reserved entries belong to the pending block and to the blocks in the reuse cache, one each. */
static void
check_reservations(const IndexTotals *totals)
{
    size_t holders = 0;
    for (size_t i = 0; reuse_cache.enabled && i < SIZE_CLASSES; i++) {
        for (const FreedBlock *freed = reuse_cache.tops[i]; freed->block; freed--) {
            check_reserved(freed->block, freed->slot);
            holders++;
        }
    }
    bool has_large = reuse_cache.large.block;
    if (has_large) {
        check_reserved(reuse_cache.large.block, reuse_cache.large.slot);
        const Record *record = record_of(reuse_cache.large.block);
        ASSERT(record && record->size == reuse_cache.large_size);
        holders++;
    }
    if (ledger.pending.block && !is_placeholder(ledger.pending.prediction)) {
        check_reserved(ledger.pending.block, ledger.pending.slot);
        holders++;
    }
    ASSERT(totals->reserved == holders);
    ASSERT(records.used == totals->with_record + has_large);
}

static void
check_prediction(const Prediction *prediction)
{
    if (!prediction->requester.address) {
        return;
    }
    ASSERT(prediction->row >= rows.first_open && prediction->row < rows.all.count);
    ASSERT(is_small(prediction->size) || prediction->requester.circumstances & FOR_BUFFERS);
    const Row *row = ROW(prediction->row);
    if (row->kind == RESULT || row->kind == IMPLICIT) {
        PyTypeObject *type = (PyTypeObject *)prediction->type;
        ASSERT(type_is_known(type) && type_name(type) == row->type);
    }
    const CachedSite *cached = site_cache_slot(prediction->requester.address);
    ASSERT(cached->instruction != prediction->requester.address || prediction->requester.circumstances ||
           !cached->context || cached->context == row->context ||
           !tags_are_equal(cached->context->key.tags, (Tags){0}));
}

void
invariants_check(void)
{
    if (!ledger.on || memory_exhausted) {
        return;
    }
    IndexTotals totals = {.by_row = calloc(rows.all.count, sizeof(Live))};
    if (!totals.by_row) {
        return;
    }
    blocks_each(count_entry, &totals);
    check_rows(&totals);
    check_reservations(&totals);
    free(totals.by_row);
    for (size_t i = 0; i < PREDICTION_PAIRS; i++) {
        check_prediction(&predictions[i].first);
        check_prediction(&predictions[i].second);
    }
    types_check();
    size_t code_units = codes_check();
    ASSERT(!PEEK(fast_path.frees) ||
           (!ledger.collecting_thread && !ledger.interrupted.block && !timeline_needs_clock()));

    size_t items = leaves.used * LEAF_ENTRIES + records.mask + code_units + rows.all.count;
    events_until_check = MIN_EVENTS + items / ITEMS_PER_EVENT;
}

void
invariants_count_event(void)
{
    if (events_until_check) {
        events_until_check--;
    }
    else {
        invariants_check();
    }
}

#endif
