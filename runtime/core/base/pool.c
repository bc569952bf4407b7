
#include "base/pool.h"
#include "base/sanitizer.h"
#include "base/spin_lock.h"
#include "platform/pages.h"
#include "platform/process.h"
#include "platform/resident_size.h"
#include <string.h>

/* A slab is one mapping. A small block shares a slab with others of its size class, and a large block has a
 * slab to itself. The word before each block points to its slab, and all sizes here include that word.
 *
 * STEP is the alignment that malloc gives. LARGEST_SMALL is a quarter of a slab, so that a slab holds several
 * blocks of any class. CLASSES is how many size classes class_of() needs to reach LARGEST_SMALL. */
enum { HEADER = sizeof(void *), STEP = 16, SLAB_SIZE = 128 << 10, LARGEST_SMALL = 32 << 10, CLASSES = 40 };

typedef struct Slab {
    uint64_t signature;
    struct Slab *next, **link; /* links the slab into one of its pool's lists */
    Pool *pool;
    void *freed;       /* a linked list of the slab's free blocks */
    size_t size;       /* of the whole mapping */
    size_t used;       /* the offset at which never-used memory begins */
    size_t block_size; /* 0 if the slab holds one large block */
    uint32_t live, epoch;
} Slab;

enum { FIRST_BLOCK = (sizeof(Slab) + HEADER + STEP - 1) / STEP * STEP - HEADER };

#define SIGNATURE UINT64_C(0xa9f0f51ab5e7c3d1)

struct Pool {
    Slab *with_room[CLASSES], *full;
    uint32_t epoch;
};

static Pool shared_pool;
static bool lock;
static int64_t used_bytes, most_used_bytes;
/* The slabs that are large enough for their unwritten pages to matter. Few tables ever are. */
enum { SMALLEST_HUGE = 512 << 10, MAX_HUGE_SLABS = 64 };
static Slab *huge_slabs[MAX_HUGE_SLABS];
/* Incremented in a child that was forked while another thread held the lock. That thread may have left the
 * lists half changed, so slabs from an earlier epoch are abandoned: their blocks stay valid but are never
 * freed. */
static uint32_t epoch;
static long requests_allowed = -1, requests_refused;

static bool
is_refused(void)
{
    if (LIKELY(PEEK(requests_allowed) < 0)) {
        return false;
    }
    if (!PEEK(requests_allowed)) {
        return __atomic_add_fetch(&requests_refused, 1, __ATOMIC_RELAXED);
    }
    POKE(requests_allowed, PEEK(requests_allowed) - 1);
    return false;
}

long
pools_refuse_after(long count)
{
    POKE(requests_allowed, count);
    return __atomic_exchange_n(&requests_refused, 0, __ATOMIC_RELAXED);
}

/* ---- Pages ---- */

void *
own_pages_alloc(size_t size, bool populated)
{
    return is_refused() ? NULL : pages_map(size, populated);
}

void
own_pages_free(void *pages, size_t size)
{
    UNPOISON(pages, size);
    pages_unmap(pages, size);
}

/* ---- Slabs. The caller must hold the lock. ---- */

static void
add_used(int64_t bytes)
{
    POKE(used_bytes, used_bytes + bytes);
    POKE(most_used_bytes, PEEK(most_used_bytes) > used_bytes ? PEEK(most_used_bytes) : used_bytes);
}

/* Returns the part of a slab that is taken to be in memory. A coarse kernel counts all of a small mapping. */
static int64_t
counted_part(const Slab *slab)
{
    return kernel_is_coarse() ? slab->size : slab->used;
}

/* With a NULL `old` it adds a slab to the list, if there is room, and with a NULL `new` it removes one. */
static void
replace_huge(const Slab *old, Slab *new)
{
    for (Slab **place = huge_slabs; place < huge_slabs + MAX_HUGE_SLABS; place++) {
        if (*place == old) {
            *place = new;
            return;
        }
    }
}

static void
list_add(Slab **list, Slab *slab)
{
    if ((slab->next = *list)) {
        slab->next->link = &slab->next;
    }
    *(slab->link = list) = slab;
}

static void
list_remove(Slab *slab)
{
    if ((*slab->link = slab->next)) {
        slab->next->link = slab->link;
    }
}

/* Returns the size class, and its block size in *block_size. Classes step by 16 bytes up to 128, and above
 * that there are four classes for each doubling. */
static unsigned
class_of(size_t size, size_t *block_size)
{
    int shift = size <= 8 * STEP ? 4 : 61 - __builtin_clzll(size - 1);
    size_t steps = ((size - 1) >> shift) + 1;
    *block_size = steps << shift;
    return 4 * (shift - 4) + steps - 1;
}

static Slab **
list_with_room(const Slab *slab)
{
    return &slab->pool->with_room[class_of(slab->block_size, &(size_t){0})];
}

static bool
is_full(const Slab *slab)
{
    return !slab->block_size || (!slab->freed && slab->used + slab->block_size > slab->size);
}

static Slab *
slab_new(Pool *pool, Slab **list, size_t size, size_t block_size)
{
    Slab *slab = pages_map(size, false);
    if (slab) {
        *slab =
            (Slab){SIGNATURE,     .pool = pool, .size = size, .used = FIRST_BLOCK, .block_size = block_size,
                   .epoch = epoch};
        list_add(list, slab);
        add_used(counted_part(slab));
        size >= SMALLEST_HUGE ? replace_huge(NULL, slab) : (void)0;
        POISON((char *)slab + FIRST_BLOCK, size - FIRST_BLOCK);
    }
    return slab;
}

static void
slab_unmap(Slab *slab)
{
    add_used(-counted_part(slab));
    slab->size >= SMALLEST_HUGE ? replace_huge(slab, NULL) : (void)0;
    own_pages_free(slab, slab->size);
}

static void **
header_of(void *block)
{
    return (void **)block - 1;
}

/* Headers and free blocks are poisoned, so that AddressSanitizer reports any stray access to them. The
 * allocator's own accesses go through these two unchecked functions. */
static OUTLINED __attribute__((no_sanitize("address"))) void *
load_word(void **address)
{
    return *address;
}

static OUTLINED __attribute__((no_sanitize("address"))) void
store_word(void **address, void *value)
{
    *address = value;
}

static void *
take_untouched(Slab *slab, size_t size)
{
    void *block = (char *)slab + slab->used + HEADER;
    store_word(header_of(block), slab);
    int64_t before = counted_part(slab);
    slab->used += size;
    add_used(counted_part(slab) - before);
    return block;
}

static void *
alloc_block(Pool *pool, size_t size)
{
    if (pool->epoch != epoch) {
        *pool = (Pool){.epoch = epoch};
    }
    size_t block_size = size + HEADER;
    bool is_large = block_size > LARGEST_SMALL;
    Slab **list = is_large ? &pool->full : &pool->with_room[class_of(block_size, &block_size)];
    Slab *slab = is_large ? slab_new(pool, list, round_up_to_pages(FIRST_BLOCK + block_size), 0)
                          : *list ?: slab_new(pool, list, SLAB_SIZE, block_size);
    if (!slab) {
        return NULL;
    }
    void *reused = slab->freed, *block = reused ?: take_untouched(slab, block_size);
    slab->freed = reused ? load_word(reused) : NULL;
    slab->live++;
    if (!is_large && is_full(slab)) {
        list_remove(slab);
        list_add(&pool->full, slab);
    }
    UNPOISON(block, size);
    return reused ? memset(block, 0, size) : block;
}

static void
free_block(void *block)
{
    Slab *slab = load_word(header_of(block));
    if (slab->epoch != epoch) {
        return;
    }
    if (slab->block_size && is_full(slab)) {
        list_remove(slab);
        list_add(list_with_room(slab), slab);
    }
    /* The last slab of a size class is kept when it empties. Otherwise a block that is allocated and freed in
     * a loop would map and unmap a slab each time. */
    if (--slab->live || (slab->block_size && *list_with_room(slab) == slab && !slab->next)) {
        store_word(block, slab->freed);
        slab->freed = block;
        POISON(block, slab->block_size - HEADER);
    }
    else {
        list_remove(slab);
        slab_unmap(slab);
    }
}

/* Remaps instead of copying, so that a large table is never in memory twice. */
static void *
resize_large(Slab *slab, size_t size)
{
    size_t used = FIRST_BLOCK + HEADER + size, mapped = round_up_to_pages(used);
    UNPOISON(slab, slab->size);
    Slab *moved = mapped == slab->size ? slab : pages_remap(slab, slab->size, mapped);
    if (!moved) {
        return NULL;
    }
    replace_huge(moved->size >= SMALLEST_HUGE ? slab : NULL, mapped >= SMALLEST_HUGE ? moved : NULL);
    *moved->link = moved;
    if (moved->next) {
        moved->next->link = &moved->next;
    }
    int64_t before = counted_part(moved);
    moved->size = mapped, moved->used = used;
    add_used(counted_part(moved) - before);
    void *block = (char *)moved + FIRST_BLOCK + HEADER;
    store_word(header_of(block), moved);
    POISON((char *)moved + used, mapped - used);
    return block;
}

static void *
resize_block(void *block, size_t size)
{
    Slab *slab = load_word(header_of(block));
    size_t room = (slab->block_size ?: slab->used - FIRST_BLOCK) - HEADER;
    if (!slab->block_size && size + HEADER > LARGEST_SMALL && slab->epoch == epoch) {
        return resize_large(slab, size);
    }
    void *resized = size <= room && 2 * size > room ? block : alloc_block(slab->pool, size);
    if (resized) {
        UNPOISON(block, size < room ? size : room);
    }
    if (resized && resized != block) {
        memcpy(resized, block, size < room ? size : room);
        free_block(block);
    }
    return resized;
}

static void
unmap_list(Slab *slab)
{
    for (Slab *next; slab; slab = next) {
        next = slab->next;
        slab_unmap(slab);
    }
}

/* ---- Pools ---- */

/* Takes the lock, and counts as an own call meanwhile. If a signal handler calls malloc on this thread, the
 * hooks then pass the call through, instead of waiting for a lock that their own thread holds. */
static void
enter(void)
{
    own_calls++;
    spin_lock_take(&lock);
}

static void
leave(void)
{
    spin_lock_release(&lock);
    own_calls--;
}

void *
pool_alloc(Pool **pool, size_t size)
{
    if (is_refused()) {
        return NULL;
    }
    enter();
    if (pool && !*pool) {
        *pool = alloc_block(&shared_pool, sizeof **pool);
    }
    void *block = pool && !*pool ? NULL : alloc_block(pool ? *pool : &shared_pool, size);
    leave();
    return block;
}

void *
pool_resize(Pool **pool, void *block, size_t size)
{
    if (!block) {
        return pool_alloc(pool, size);
    }
    if (is_refused()) {
        return NULL;
    }
    enter();
    block = resize_block(block, size);
    leave();
    return block;
}

void
own_free(void *block)
{
    if (block) {
        enter();
        free_block(block);
        leave();
    }
}

void
pool_drop(Pool **pool)
{
    if (!*pool) {
        return;
    }
    enter();
    if ((*pool)->epoch == epoch) {
        for (unsigned class = 0; class < CLASSES; class++) {
            unmap_list((*pool)->with_room[class]);
        }
        unmap_list((*pool)->full);
    }
    free_block(*pool);
    *pool = NULL;
    leave();
}

void
pools_trim(void)
{
    enter();
    for (unsigned class = 0; shared_pool.epoch == epoch && class < CLASSES; class++) {
        for (Slab *slab = shared_pool.with_room[class], *next; slab; slab = next) {
            next = slab->next;
            if (!slab->live) {
                list_remove(slab);
                slab_unmap(slab);
            }
        }
    }
    leave();
}

int64_t
pools_used_bytes(void)
{
    return PEEK(used_bytes);
}

int64_t
pools_passed_bytes(bool resets)
{
    int64_t used = PEEK(used_bytes), passed = PEEK(most_used_bytes) - used;
    if (resets) {
        POKE(most_used_bytes, used);
    }
    return passed > 0 ? passed : 0;
}

int64_t
pools_untouched_bytes(PageReader *reader)
{
    int64_t bytes = 0;
    enter();
    for (Slab **slab = huge_slabs; slab < huge_slabs + MAX_HUGE_SLABS; slab++) {
        bytes +=
            *slab ? (*slab)->used - page_reader_count(reader, (uintptr_t)*slab, (*slab)->used).present : 0;
    }
    leave();
    return bytes;
}

size_t
size_of_slab_at(uintptr_t page)
{
    return word_at(page) == SIGNATURE ? word_at(page + offsetof(Slab, size)) : 0;
}

/* The lock is not held across a fork, because another library's fork handler may wait for a thread that needs
 * it (see native/lock.c). So the child may inherit the lock taken, and then starts a new epoch. */
static void
after_fork_in_child(void)
{
    if (lock) {
        memset(huge_slabs, 0, sizeof huge_slabs);
    }
    epoch += lock;
    lock = false;
}

bool
pools_init(void)
{
    static bool is_registered;
    return call_around_forks(&is_registered, NULL, NULL, after_fork_in_child);
}
