#include "eviction.h"
#include "time/call_tree.h"
#include "time/sample_sums.h"
#include "time/tracer.h"
#include "hooks/installation.h"
#include "native/lock.h"
#include "native/scheduler.h"
#include "ledger/journal.h"
#include "ledger/row_merging.h"
#include "attribution/threads.h"

/* An eviction reads every table, and perhaps the whole block index. So the next one waits for a number of new
 * names that is proportional to those. That keeps the cost for each name constant, and the memory of the
 * waiting names a fraction of what is in use anyway. */
enum { NAMES_PER_LEAF = 32, ITEMS_PER_NAME = 8 };

static void
choose_names_to_evict(NameUsage **usages)
{
    functions_mark_alive();
    types_mark_alive();
    rows_weigh();
    sample_sums_weigh();
    call_tree_weigh();
    NameUsage **end = functions_list_usages(texts_list_usages(usages));
    usages_choose_evictions(usages, end - usages);
}

/* The order matters: each table is cleaned before the tables that it refers to. */
static void
remove_evicted_names(RowId *new_ids)
{
    if (ledger.on) {
        rows_merge_evicted(new_ids);
    }
    sample_sums_merge_evicted();
    tracer_merge_evicted();
    contexts_sweep();
    stacks_sweep();
    functions_sweep();
    texts_sweep();
}

void
evict_dead_names(void)
{
    if (memory_exhausted || (ledger.on && ledger.interrupted.block) || native_thread.depth) {
        return;
    }
    native_before_eviction();
    threads_mark_alive(); /* before the arrays are sized, since both calls can add texts */
    NameUsage **usages = alloc_zeroed(NULL, ((size_t)text_count() + site_count()) * sizeof *usages);
    RowId *new_ids = alloc_zeroed(NULL, (rows.all.count + 1) * sizeof *new_ids);
    bool can_evict = !memory_exhausted;
    if (can_evict) {
        choose_names_to_evict(usages);
        journal_warn_readers();
        remove_evicted_names(new_ids);
        journal_rewrite();
    }
    native_after_eviction(can_evict && ledger.on ? new_ids : NULL);
    own_free(usages);
    own_free(new_ids);
    size_t items = rows.all.count + site_count() + sample_sums_count() + call_tree_size();
    eviction.new_names = 0;
    eviction.allowance =
        Py_MAX(MIN_NAMES_BETWEEN_EVICTIONS, leaves.used * NAMES_PER_LEAF + items / ITEMS_PER_NAME);
    if (!hooks_were_displaced) {
        invariants_check();
    }
}
