#include "folding.h"
#include "time/call_tree.h"
#include "time/tallies.h"
#include "time/tracer.h"
#include "hooks/installation.h"
#include "native/lock.h"
#include "native/settling.h"
#include "ledger/journal.h"
#include "ledger/row_folding.h"
#include "attribution/threads.h"

/* A fold reads every table, and perhaps the whole block index. Waiting for new names in proportion keeps
 * the cost of each name constant, and the memory that waits a fraction of what is in use anyway. */
enum { NAMES_PER_LEAF = 32, ITEMS_PER_NAME = 8 };

static void
decide(Standing **standings)
{
    functions_mark_alive();
    types_mark_alive();
    rows_weigh();
    tallies_weigh();
    call_tree_weigh();
    Standing **end = functions_list_standings(texts_list_standings(standings));
    standings_decide(standings, end - standings);
}

/* Each table goes before those that it refers to. */
static void
forget(RowId *new_ids)
{
    if (ledger.on) {
        rows_fold(new_ids);
    }
    tallies_fold();
    tracer_fold();
    contexts_sweep();
    stacks_sweep();
    functions_sweep();
    texts_sweep();
}

void
fold_dead_names(void)
{
    if (memory_exhausted || (ledger.on && ledger.interrupted.block) || native_thread.depth) {
        return;
    }
    settle_before_fold();
    threads_mark_alive(); /* these two come first, since they can add texts */
    Standing **standings = alloc_zeroed(NULL, ((size_t)text_count() + site_count()) * sizeof *standings);
    RowId *new_ids = alloc_zeroed(NULL, (rows.all.count + 1) * sizeof *new_ids);
    bool can_fold = !memory_exhausted;
    if (can_fold) {
        decide(standings);
        journal_warn_readers();
        forget(new_ids);
        journal_rewrite();
    }
    settle_after_fold(can_fold && ledger.on ? new_ids : NULL);
    own_free(standings);
    own_free(new_ids);
    size_t items = rows.all.count + site_count() + tally_count() + call_tree_size();
    folding.new_names = 0;
    folding.allowance =
        Py_MAX(MIN_NAMES_BETWEEN_FOLDS, leaves.used * NAMES_PER_LEAF + items / ITEMS_PER_NAME);
    if (!hooks_were_displaced) {
        invariants_check();
    }
}
