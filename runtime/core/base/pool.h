/* The core's allocator. Its blocks lie in mappings of its own, and never in the program's malloc heap. There
 * they would keep glibc from returning the memory below them, and a forked child that freed them would copy
 * the program's pages around them.
 *
 * A table with many blocks has a pool to itself, which is unmapped whole, without a write to any block. Any
 * thread may call these functions. */
#ifndef APROF_BASE_POOL_H
#define APROF_BASE_POOL_H

#include "platform/own_calls.h"

typedef struct Pool Pool;

/* Registers the allocator's fork handler, and returns an errno. Call it before any other part of the core
 * registers one, since a child runs them in that order. */
bool pools_init(void);

/* A block of zeros, or NULL. If `pool` is NULL, it comes from the shared pool. Otherwise *pool is made if it
 * is NULL. */
void *pool_alloc(Pool **pool, size_t size);
/* Like realloc(), within the block's own pool. `pool` is used only if `block` is NULL. */
void *pool_resize(Pool **pool, void *block, size_t size);
void own_free(void *block);  /* a block of any pool, or NULL */
void pool_drop(Pool **pool); /* frees all its blocks, and sets *pool to NULL */
void pools_trim(void);       /* unmaps what the shared pool keeps for reuse */
int64_t pools_used_bytes(void);

/* Zeroed pages that belong to no pool, or NULL. Those that are not `populated` take no memory until they are
 * written. */
void *own_pages_alloc(size_t size, bool populated);
void own_pages_free(void *pages, size_t size);

/* For tests: every request after the next `count` is refused, or none if that is negative. Returns how many
 * have been refused since the last call. */
long pools_refuse_after(long count);

#endif
