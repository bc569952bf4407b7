#include "native/traced_blocks.h"
#include "ledger/block_index.h"
#include "ledger/predictions.h"
#include "native/call_stacks.h"

/* Tracing a block takes a fraction of a microsecond, and unwinding some tens. So these keep the cost for one
 * line to about 10 ms for each walk. */
enum { BLOCKS_TO_TRACE = 30000, MOST_UNWINDINGS = 200, MOST_TRACED_LINES = 4, TABLE_BITS = 13 };
enum { LEAST_UNHELD = 3 }; /* one or two may be a running call's */

typedef struct {
    const void *block;
    size_t size;
    const Context *context; /* only compared, since it may have been evicted */
    const char *stack;
} Trace;

/* A new trace replaces any other in its place. Frees are not followed: see forget_freed(). */
static Trace *table;
static int unwindings_left;
static Suspect last_suspects[MAX_SUSPECTS];

static Trace *
place_of(const void *block)
{
    return &table[(uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - TABLE_BITS)];
}

static bool
has_gained(Suspect suspect)
{
    for (const Suspect *old = last_suspects; old < last_suspects + MAX_SUSPECTS; old++) {
        if (old->row == suspect.row) {
            return suspect.unheld > old->unheld;
        }
    }
    return suspect.unheld >= LEAST_UNHELD;
}

/* Rows may have been renumbered since the walk began. Another line is then traced, which does no harm. */
void
trace_suspects(const Suspect suspects[MAX_SUSPECTS])
{
    for (int i = 0, traced = 0; i < MAX_SUSPECTS && traced < MOST_TRACED_LINES; i++) {
        if (suspects[i].row < rows.all.count && suspects[i].row && has_gained(suspects[i]) &&
            (table = table ?: pool_alloc(NULL, sizeof *table << TABLE_BITS))) {
            ROW(suspects[i].row)->context->blocks_to_trace = BLOCKS_TO_TRACE;
            unwindings_left = MOST_UNWINDINGS;
            predictions_forget();
            traced++;
        }
    }
    memcpy(last_suspects, suspects, sizeof last_suspects);
}

/* While a context is traced, each of its blocks replaces the trace of whatever had that address before. After
 * that, a new block would be taken for the one whose address it reuses. */
static void
forget_freed(const Context *context)
{
    for (Trace *trace = table; trace < table + (1 << TABLE_BITS); trace++) {
        const Entry *slot = trace->context == context ? block_find_if_address(trace->block) : NULL;
        if (trace->context == context && !(slot && entry_row(*slot))) {
            *trace = (Trace){0};
        }
    }
}

void
trace_block(void *block, size_t size, Context *context, NativeCall call)
{
    if (!table || native_thread.depth) {
        context->blocks_to_trace = 0;
        return;
    }
    native_lock();
    Chain *chain = known_chain(call, size);
    if (!chain && unwindings_left > 0) {
        unwindings_left--;
        chain = chain_unwound(call);
    }
    *place_of(block) = (Trace){block, size, context, chain ? chain->stack : NULL};
    native_unlock();
    if (!--context->blocks_to_trace) {
        forget_freed(context);
    }
}

const char *
traced_stack(const void *block, size_t size, const Context *context)
{
    const Trace *trace = table ? place_of(block) : NULL;
    return trace && trace->block == block && trace->size == size && trace->context == context ? trace->stack
                                                                                              : NULL;
}

void
traced_blocks_clear(void)
{
    own_free(table);
    table = NULL;
    memset(last_suspects, 0, sizeof last_suspects);
}
