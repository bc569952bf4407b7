/* Finds the native stack of an allocation: the C, C++ or Rust functions between Python and the allocator.
 *
 * Unwinding takes as long as hundreds of allocations, so it is done for a sample. It leaves a chain: the
 * return addresses, and where on the stack each one lies. A later allocation that finds the same addresses in
 * the same places has the same stack, and that takes a few comparisons. Call these functions with the native
 * lock. */
#ifndef APROF_NATIVE_CALL_STACKS_H
#define APROF_NATIVE_CALL_STACKS_H

#include "native/lock.h"
#include "native/slots.h"
#include "native/unwinding.h"
#include "base/hash.h"
#include "base/sanitizer.h"

typedef struct {
    /* The stack, as readout/native_frames.py reads it. Equal stacks have the same pointer, which is good
     * until call_stacks_clear(). It is NULL if all the frames are hidden. */
    const char *stack;
    uint32_t account; /* the one that accounts.c last used with it */
    uint32_t count;
    size_t height; /* how far it reaches above the stack pointer */
    struct {
        uintptr_t return_address;
        size_t offset;
    } links[]; /* from the second call on */
} Chain;

/* For each allocating instruction, depth of stack and size of block, the chain that was there last. */
typedef struct {
    uintptr_t return_address;
    Chain *chain;
} RecentChain;

enum { RECENT_CHAIN_BITS = 12, MAX_STACK_TEXT = 8192 };

EXTERN RecentChain recent_chains[1 << RECENT_CHAIN_BITS];
EXTERN uint64_t unloads_seen_by_chains;

/* These return NULL if the stack is not known, or cannot be unwound just now. */
Chain *chain_looked_up(NativeCall call, RecentChain *recent);
Chain *chain_unwound(NativeCall call);

void call_stacks_clear(void);
void call_stacks_abandon(void); /* forgets them without reading the tables, after a fork */

/* Whether the thread's stack is known to reach this far above the call. */
HOT bool
stack_reaches(NativeCall call, size_t height)
{
    return call.stack_pointer >= native_thread.stack_low &&
           call.stack_pointer + height <= native_thread.stack_high;
}

HOT Chain *
known_chain(NativeCall call, size_t size)
{
    uintptr_t key = call.return_address ^ call.stack_pointer << 16 ^ Py_MIN(size, 256) / 8 << 48;
    RecentChain *recent = &recent_chains[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_CHAIN_BITS)];
    Chain *chain = recent->chain;
    if (UNLIKELY(recent->return_address != call.return_address || !stack_reaches(call, chain->height) ||
                 unloads_seen_by_chains != PEEK(library_unloads))) {
        return chain_looked_up(call, recent);
    }
#pragma GCC unroll 4
    for (uint32_t i = 0; i < chain->count; i++) {
        if (UNLIKELY(word_at(call.stack_pointer + chain->links[i].offset) !=
                     chain->links[i].return_address)) {
            return chain_looked_up(call, recent);
        }
    }
    return chain;
}

#endif
