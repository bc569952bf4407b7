#include "native/accounts.h"
#include "native/call_stacks.h"
#include "native/traced_blocks.h"
#include "ledger/peak_watch.h"
#include "ledger/series.h"
#include "ledger/row_lookup.h"

/* A peak is recorded after growth of about 1% or 4 KB, as the ledger's own is. */
enum { PEAK_FRACTION = 128, PEAK_MIN_STEP = 4096 };

/* Each stack that is sampled for an origin adds a row. So the gap between samples, which counts only the
 * bytes of stacks that have none yet, grows with their number. A small program has no gap at all. Imports
 * get no stacks, since they are charged to a module as a whole. */
enum {
    SAMPLES_WITHOUT_GAP = 512,
    GAP_PER_SAMPLE = 8,
    WIDEST_GAP = 1 << 20,
    MOST_SAMPLED_STACKS = 1 << 16,
};

typedef struct {
    int64_t count, bytes;
} Amount;

typedef struct {
    Origin origin;
    const Library *library; /* NULL if the account is free */
    const char *stack;      /* NULL for the blocks whose native stacks are not known */
    RowId row;              /* NO_ROW until the first flush, and for the profiler's own work */
    bool has_row, is_open, is_dirty;
    uint32_t next; /* in the list of dirty accounts, or of free ones */
    int64_t blocks;
    /* Since the last flush: the amount allocated, and the change in the live amount, both now and at the
     * peak. The last is as of peak number `peaks`. If there has been a later one, it was `live`. */
    Amount allocated, live, live_at_peak;
    uint64_t peaks;
} Account;

Accounts accounts;
Map large_malloc_blocks;
void (*accounts_at_highest)(void);
static VECTOR(Account) all;
static Map open_accounts;
static uint32_t first_dirty, first_free;
static int64_t unflushed_bytes, next_peak;
static Amount unknown_resizes; /* since the last flush */
static uint64_t generation, peaks;
static Context *thread_starter; /* the context that last started a thread, since the last flush */

static struct {
    Map keys; /* of the accounts that may be opened */
    int64_t samples, bytes_to_next;
} sampling;

#define ACCOUNT(id) (&all.items[id])

static uint64_t
key_of(Origin origin, const Library *library, const char *stack)
{
    uint64_t key = ((uint64_t)origin.context | (uint64_t)origin.thread) ^ (uint64_t)library->id << 48;
    return stack ? hash_mix(hash_mix(0, key), (uint64_t)stack) | 1 : key;
}

static uint64_t
key_of_account(const Account *account)
{
    return key_of(account->origin, account->library, account->stack);
}

static uint32_t
new_account(Account account)
{
    uint32_t id = first_free;
    if (id) {
        first_free = ACCOUNT(id)->next;
        *ACCOUNT(id) = account;
        return id;
    }
    if (!all.count) {
        VECTOR_PUSH(all, (Account){0});
    }
    id = all.count && all.count < MAX_ACCOUNTS ? VECTOR_PUSH(all, account) : NO_INDEX;
    return id == NO_INDEX ? 0 : id;
}

/* Finds or opens the account. Returns 0 if memory has run out. */
static uint32_t
account_for(Origin origin, const Library *library, const char *stack)
{
    uint64_t key = key_of(origin, library, stack);
    uint32_t id = map_get(&open_accounts, key);
    if (!id && map_make_room(&open_accounts) &&
        (id = new_account((Account){origin, library, stack, .is_open = true}))) {
        map_put(&open_accounts, key, id);
    }
    return id;
}

static bool
is_sample_due(Origin origin, size_t size)
{
    if (origin.context && origin.context->key.tags.imports) {
        return false;
    }
    if ((sampling.bytes_to_next -= size) > 0) {
        return false;
    }
    bool has_gap = ++sampling.samples > SAMPLES_WITHOUT_GAP;
    sampling.bytes_to_next = has_gap * Py_MIN(GAP_PER_SAMPLE * sampling.samples, WIDEST_GAP);
    return true;
}

/* `chain` is NULL if the call's stack has never been unwound. */
static OUTLINED uint32_t
account_after_sampling(Origin origin, const Library *library, Chain *chain, NativeCall call, size_t size)
{
    bool is_sampled =
        chain && (!chain->stack || map_get(&sampling.keys, key_of(origin, library, chain->stack)));
    if (!is_sampled && sampling.keys.used < MOST_SAMPLED_STACKS && is_sample_due(origin, size)) {
        chain = chain ?: chain_unwound(call);
        is_sampled = chain && map_put(&sampling.keys, key_of(origin, library, chain->stack), true);
    }
    return is_sampled ? chain->account = account_for(origin, library, chain->stack)
                      : account_for(origin, library, NULL);
}

/* The interpreter's own calls of malloc get no stack. Its frames are not shown, and in an executable that is
 * not position-independent, the dynamic linker's calls look like its own. */
HOT uint32_t
account_for_call(Origin origin, const Library *library, NativeCall call, size_t size)
{
    if (library->sort == INTERPRETER) {
        return account_for(origin, library, NULL);
    }
    Chain *chain = known_chain(call, size);
    const Account *last = chain && chain->account ? ACCOUNT(chain->account) : NULL;
    bool is_same = last && last->is_open && last->stack == chain->stack && last->library == library &&
                   last->origin.context == origin.context && last->origin.thread == origin.thread;
    return LIKELY(is_same) ? chain->account : account_after_sampling(origin, library, chain, call, size);
}

static void
free_if_done(uint32_t id)
{
    Account *account = ACCOUNT(id);
    if (!account->is_open && !account->blocks && !account->is_dirty) {
        *account = (Account){.next = first_free};
        first_free = id;
    }
}

HOT void
catch_up_with_peaks(Account *account)
{
    if (account->peaks != peaks) {
        account->live_at_peak = account->live;
        account->peaks = peaks;
    }
}

HOT void
change_live(uint32_t id, int count, int64_t bytes)
{
    Account *account = ACCOUNT(id);
    catch_up_with_peaks(account);
    if (!account->is_dirty) {
        account->is_dirty = true;
        account->next = first_dirty;
        first_dirty = id;
    }
    account->blocks += count;
    account->live.count += count;
    account->live.bytes += bytes;
    unflushed_bytes += bytes;
    accounts.events++;
}

/* A block can be allocated and freed between two flushes, and still be the process's peak. So the accounts
 * track a peak of their own. */
HOT void
note_if_peak(void)
{
    if (unflushed_bytes >= next_peak) {
        peaks++;
        next_peak = unflushed_bytes + Py_MAX(unflushed_bytes / PEAK_FRACTION, PEAK_MIN_STEP);
    }
}

RowId
row_of_account(uint32_t id)
{
    return ACCOUNT(id)->row;
}

const Library *
library_of_account(uint32_t id)
{
    return ACCOUNT(id)->library;
}

void
accounts_note_free(uintptr_t address, NativeBlock block)
{
    if (UNLIKELY(block.size >= SMALLEST_FOLLOWED)) {
        touched_remove(&large_malloc_blocks, address);
    }
    if (block.account) {
        change_live(block.account, -1, -(int64_t)block.size);
    }
}

Resized
accounts_begin_resize(uintptr_t address)
{
    NativeBlock block = block_table_take(address);
    if (block.size >= SMALLEST_FOLLOWED) {
        touched_remove(&large_malloc_blocks, address);
    }
    return (Resized){address, block, generation};
}

void
accounts_end_resize(Resized old, bool is_freed)
{
    if (!old.block.account || old.generation != generation) {
        return;
    }
    if (is_freed) {
        change_live(old.block.account, -1, -(int64_t)old.block.size);
    }
    else if (!block_table_add(old.address, old.block)) {
        accounts.has_lost_blocks = true;
    }
}

uint32_t
accounts_note_block(uintptr_t address, size_t size, Resized old, Origin origin, const Library *library,
                    NativeCall call)
{
    /* If the table still has this address, the old block was freed unseen, through a pointer to free() that
     * predates the hooks. */
    accounts_note_free(address, block_table_take(address));
    if (origin.is_own_work) {
        return 0;
    }
    uint32_t id = account_for_call(origin, library, call, size);
    if (!id || !block_table_add(address, (NativeBlock){id, size})) {
        accounts.has_lost_blocks = true;
        return 0;
    }
    change_live(id, 1, size);
    if (size >= SMALLEST_FOLLOWED) {
        touched_add(&large_malloc_blocks, address, size, id, old.address);
    }
    /* As with Python's blocks, a resize is charged only its increase. */
    if (!old.block.account || size > old.block.size) {
        ACCOUNT(id)->allocated.count++;
        ACCOUNT(id)->allocated.bytes += size - old.block.size;
    }
    if (old.address && !old.block.account) {
        unknown_resizes.count++;
        unknown_resizes.bytes += size;
    }
    note_if_peak();
    return id;
}

static OUTLINED uint32_t
account_beside(uint32_t sibling, NativeCall call, size_t size)
{
    uint32_t id = account_for_call(ACCOUNT(sibling)->origin, ACCOUNT(sibling)->library, call, size);
    RecentChain *recent = recent_chain_for(call, size);
    bool is_sampled = id && recent->chain && ACCOUNT(id)->stack && ACCOUNT(id)->stack == recent->chain->stack;
    if (is_sampled && recent->call.stack_pointer == call.stack_pointer) {
        recent->epoch = native_epoch, recent->account = id;
    }
    return id;
}

/* A parser makes millions of blocks by a few stacks, and comparing each in full would double the cost of its
 * hook. So once a call has had the same chain thousands of times, and never another, only a sample is
 * compared. */
HOT bool
is_same_or_trusted(RecentChain *recent, NativeCall call)
{
    enum { MATCHES_TO_TRUST = 4096, SKIPPED_BITS = 4 };
    if (recent->matches >= MATCHES_TO_TRUST && accounts.events * 0x9e3779b9 >> (32 - SKIPPED_BITS)) {
        return recent->call.return_address == call.return_address &&
               recent->call.stack_pointer == call.stack_pointer;
    }
    recent->matches += recent->matches >= 0 && recent->matches < MATCHES_TO_TRUST;
    return is_same_chain(recent, call);
}

/* Within one epoch, the same stack pointer means the same thread and so the same origin. */
bool
accounts_note_small_block(uintptr_t address, size_t size, uint32_t sibling, NativeCall call)
{
    if (size >= SMALLEST_OUTSIDE_LEAVES) {
        return false;
    }
    RecentChain *recent = recent_chain_for(call, size);
    bool is_same =
        recent->epoch == (uint32_t)native_epoch && recent->account && is_same_or_trusted(recent, call);
    uint32_t id = LIKELY(is_same) ? recent->account : account_beside(sibling, call, size);
    if (!id || !block_table_add_to_leaf(address, (NativeBlock){id, size})) {
        return false;
    }
    change_live(id, 1, size);
    ACCOUNT(id)->allocated.count++;
    ACCOUNT(id)->allocated.bytes += size;
    note_if_peak();
    return true;
}

/* ---- Flushing ---- */

static bool
still_exists(const PyThreadState *sought)
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    while (thread && thread != sought) {
        thread = PyThreadState_Next(thread);
    }
    return thread;
}

static void
find_row(Account *account, PyThreadState *holder)
{
    Context *context = account->origin.context;
    PyThreadState *thread = account->origin.thread;
    if (thread) { /* close the account, since the thread may be in another call by its next block */
        map_pop(&open_accounts, key_of_account(account));
        account->is_open = false;
    }
    if (thread && still_exists(thread)) {
        context = thread == holder ? context_of_gil_holder(thread) : context_of_paused_thread(thread);
    }
    else if (!context) {
        context = context_named(account->library->name);
    }
    static char type[MAX_LIBRARY_NAME + MAX_STACK_TEXT];
    size_t length = snprintf(type, sizeof type, "%s%s", account->library->name, account->stack ?: "");
    account->row = context ? row_for(context, NATIVE, text_from_utf8(type, length)) : NO_ROW;
    account->has_row = true;
}

static void
add_live(const Account *account, Amount amount, int64_t *total)
{
    if (account->row != NO_ROW) {
        row_add_live(account->row, amount.count, amount.bytes);
        peak_watches_add(account->row, amount.bytes);
        *total += amount.bytes;
    }
}

void
accounts_flush(PyThreadState *holder)
{
    int64_t at_peak = 0, afterwards = 0;
    native_epoch++;
    for (uint32_t id = first_dirty; id; id = ACCOUNT(id)->next) {
        Account *account = ACCOUNT(id);
        if (!account->has_row && (holder || !account->origin.thread) && !memory_exhausted) {
            find_row(account, holder);
        }
        if (account->row != NO_ROW) {
            row_charge(account->row, account->allocated.count, account->allocated.bytes);
        }
        catch_up_with_peaks(account);
        add_live(account, account->live_at_peak, &at_peak);
    }
    heap_grew(at_peak);
    accounts_at_highest();
    peak_watches_note_high();
    uint32_t id = first_dirty;
    first_dirty = 0;
    for (uint32_t next; id; id = next) {
        Account *account = ACCOUNT(id);
        next = account->next;
        if (!account->has_row) {
            account->next = first_dirty;
            first_dirty = id;
            continue;
        }
        Amount peak = account->live_at_peak;
        add_live(account, (Amount){account->live.count - peak.count, account->live.bytes - peak.bytes},
                 &afterwards);
        unflushed_bytes -= account->live.bytes;
        account->allocated = account->live = account->live_at_peak = (Amount){0};
        account->is_dirty = false;
        free_if_done(id);
    }
    heap_grew(afterwards);
    peak_watches_note_high();
    accounts.live_bytes += at_peak + afterwards;
    accounts.events = 0;
    thread_starter = NULL;
    ledger.unknown_resizes += unknown_resizes.count;
    ledger.unknown_resize_bytes += unknown_resizes.bytes;
    unknown_resizes = (Amount){0};
    accounts.needs_gil_holder = first_dirty;
    next_peak = first_dirty ? next_peak - at_peak : 1;
}

static bool
close_if_ownerless(uint64_t id)
{
    if (ACCOUNT(id)->origin.context || ACCOUNT(id)->origin.thread) {
        return false;
    }
    ACCOUNT(id)->is_open = false;
    free_if_done(id);
    native_epoch++;
    return true;
}

void
accounts_note_new_thread(Context *starter)
{
    if (starter != thread_starter) {
        map_remove_if(&open_accounts, close_if_ownerless);
        thread_starter = starter;
    }
}

void
accounts_note_wait(Context *context)
{
    for (uint32_t id = context && context == thread_starter ? first_dirty : 0; id; id = ACCOUNT(id)->next) {
        Account *account = ACCOUNT(id);
        bool is_new = account->is_open && !account->has_row && account->library->sort != INTERPRETER;
        if (is_new && close_if_ownerless(id)) {
            map_pop(&open_accounts, key_of_account(account));
            account->origin.context = context;
        }
    }
}

void
accounts_close_all(void)
{
    MAP_EACH(item, &open_accounts) {
        ACCOUNT(item->value)->is_open = false;
        free_if_done(item->value);
    }
    map_empty(&open_accounts);
    native_epoch++;
}

void
accounts_renumber_rows(const RowId *new_ids)
{
    for (uint32_t id = 1; id < all.count; id++) {
        ACCOUNT(id)->row = new_ids[ACCOUNT(id)->row];
    }
}

void
accounts_clear(void)
{
    VECTOR_CLEAR(all);
    map_clear(&open_accounts);
    block_table_clear();
    map_clear(&large_malloc_blocks);
    map_clear(&sampling.keys);
    memset(&sampling, 0, sizeof sampling);
    traced_blocks_clear();
    call_stacks_clear();
    first_dirty = first_free = 0;
    unflushed_bytes = next_peak = 0;
    unknown_resizes = (Amount){0};
    accounts = (Accounts){0};
    thread_starter = NULL;
    generation++, native_epoch++;
}

void
accounts_abandon(void)
{
    memset(&all, 0, sizeof all);
    open_accounts = large_malloc_blocks = sampling.keys = (Map){0};
    call_stacks_abandon();
    block_table_abandon();
    int64_t live_bytes = accounts.live_bytes;
    accounts_clear();
    accounts = (Accounts){.live_bytes = live_bytes};
}
