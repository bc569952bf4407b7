/* The core's allocator. Its blocks live in mappings of its own, never in the program's malloc heap.
 *
 * Blocks in that heap would keep glibc from returning the memory below them to the system, and a forked child
 * that freed them would copy the program's surrounding pages. A table with many blocks gets its own pool,
 * which can be unmapped whole without writing to any block. Any thread may call these functions. */
#ifndef APROF_BASE_POOL_H
#define APROF_BASE_POOL_H

#include "platform/own_calls.h"
#include "platform/page_states.h"

typedef struct Pool Pool;

/* Registers the allocator's fork handler. Returns false, with errno set, on failure. Call it before any other
 * part of the core registers one: a child runs the handlers in the order of registration, and the others use
 * the allocator. */
bool pools_init(void);

/* Returns a zeroed block, or NULL. With a NULL `pool` the block comes from the shared pool. Otherwise it
 * comes from *pool, which is created on first use. */
void *pool_alloc(Pool **pool, size_t size);
/* Like realloc(), within the block's own pool. `pool` is used only if `block` is NULL. */
void *pool_resize(Pool **pool, void *block, size_t size);
void own_free(void *block);  /* a block of any pool, or NULL */
void pool_drop(Pool **pool); /* frees all its blocks, and sets *pool to NULL */
void pools_trim(void);       /* unmaps what the shared pool keeps for reuse */

/* The bytes that all pools have given out. The second is by how much that was higher since it was last reset,
 * as while a table moves to a larger block. The third is the part that was never written, as at the end of a
 * vector. */
int64_t pools_used_bytes(void);
int64_t pools_passed_bytes(bool resets);
int64_t pools_untouched_bytes(PageReader *reader);

/* For a search of all memory: the size of the pools' mapping that begins at this readable page, or 0. */
size_t size_of_slab_at(uintptr_t page);

/* Zeroed pages that belong to no pool, or NULL. Those that are not `populated` take no memory until they are
 * written. */
void *own_pages_alloc(size_t size, bool populated);
void own_pages_free(void *pages, size_t size);

/* For tests: grants the next `count` requests and refuses all later ones. A negative count turns refusals
 * off. Returns how many requests have been refused since the last call. */
long pools_refuse_after(long count);

#endif
