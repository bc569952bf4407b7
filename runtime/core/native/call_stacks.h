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
    size_t height;      /* how far it reaches above the stack pointer */
    uint64_t signature; /* of the return addresses, from the second call on */
    uint32_t offsets[]; /* where those lie; the last is repeated to make a multiple of CHAIN_STRIDE */
} Chain;

/* For each allocating instruction, depth of stack and size of block, the chain that was there last. The other
 * fields belong to accounts.c. */
typedef struct {
    NativeCall call;
    Chain *chain;
    uint32_t epoch, account; /* the first has only the low bits */
    int32_t matches;         /* in a row; negative once another chain has been here with the same call */
} RecentChain;

enum { RECENT_CHAIN_BITS = 11, CHAIN_STRIDE = 4, MAX_STACK_TEXT = 8192 };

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

/* Each address is rotated by another amount, so that their order matters. That is far cheaper than a hash,
 * and two stacks would have to differ in two frames, by just the right bits, to be confused. */
HOT uint64_t
signature_at(uintptr_t stack_pointer, const uint32_t *offsets, uint32_t count)
{
#define ROTATED(word, bits) ((word) << (bits) | (word) >> (64 - (bits)))
    uint64_t signature = 0;
    for (const uint32_t *at = offsets; at < offsets + count; at += CHAIN_STRIDE) {
        uint64_t a = word_at(stack_pointer + at[0]), b = word_at(stack_pointer + at[1]);
        uint64_t c = word_at(stack_pointer + at[2]), d = word_at(stack_pointer + at[3]);
        signature = ROTATED(signature, 7) + a + ROTATED(b, 16) + ROTATED(c, 32) + ROTATED(d, 48);
    }
    return signature;
#undef ROTATED
}

HOT RecentChain *
recent_chain_for(NativeCall call, size_t size)
{
    uintptr_t key = call.return_address ^ call.stack_pointer << 16 ^ Py_MIN(size, 256) / 8 << 48;
    return &recent_chains[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_CHAIN_BITS)];
}

/* The stack must be known to reach as far as the chain. */
HOT bool
is_same_chain(const RecentChain *recent, NativeCall call)
{
    return recent->call.return_address == call.return_address &&
           recent->call.stack_pointer == call.stack_pointer &&
           signature_at(call.stack_pointer, recent->chain->offsets, recent->chain->count) ==
               recent->chain->signature;
}

HOT Chain *
known_chain(NativeCall call, size_t size)
{
    RecentChain *recent = recent_chain_for(call, size);
    bool is_same = recent->chain && stack_reaches(call, recent->chain->height) &&
                   unloads_seen_by_chains == PEEK(library_unloads) && is_same_chain(recent, call);
    return LIKELY(is_same) ? recent->chain : chain_looked_up(call, recent);
}

#endif
