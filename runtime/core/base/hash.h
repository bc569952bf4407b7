/* 64-bit hashing. Texts, functions, stacks and contexts are interned by their hash alone, with no
 * comparison of contents: among a million of them, two collide once in 30 million runs. */
#ifndef APROF_BASE_HASH_H
#define APROF_BASE_HASH_H

#include "platform/compiler.h"

HOT uint64_t
hash_mix(uint64_t hash, uint64_t value)
{
    __uint128_t product = (__uint128_t)(hash ^ value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The hash of a sequence is a polynomial in SEQUENCE_BASE, modulo the prime 2**61 - 1, with the last value as
 * its constant term. That makes it a rolling hash: the hash of any run of values can be computed from the
 * hashes of two prefixes, which is how the call path hashes "the nearest N callers" in constant time. */
#define SEQUENCE_PRIME (((uint64_t)1 << 61) - 1)
#define SEQUENCE_BASE 0x0d358dccaa6c78a5

HOT uint64_t
sequence_reduce(__uint128_t value) /* the value must be below 2**122 */
{
    uint64_t sum = ((uint64_t)value & SEQUENCE_PRIME) + (uint64_t)(value >> 61);
    return sum >= SEQUENCE_PRIME ? sum - SEQUENCE_PRIME : sum;
}

/* Each value is mixed before it enters the polynomial. Otherwise sequences that end in nearby addresses would
 * have nearby hashes, and a later hash_mix() could cancel that small difference against a difference in its
 * other argument. */
HOT uint64_t
sequence_term(uint64_t value)
{
    return hash_mix(0, value) >> 4;
}

HOT uint64_t
sequence_next_power(uint64_t power)
{
    return sequence_reduce((__uint128_t)power * SEQUENCE_BASE);
}

HOT uint64_t
sequence_append(uint64_t hash, uint64_t value)
{
    return sequence_reduce((__uint128_t)hash * SEQUENCE_BASE + sequence_term(value));
}

/* Removes a prefix from a sequence's hash. `start` is the hash of the prefix, and `power` is SEQUENCE_BASE to
 * the power of the number of values that remain. */
HOT uint64_t
sequence_without_start(uint64_t hash, uint64_t start, uint64_t power)
{
    return sequence_reduce((__uint128_t)(SEQUENCE_PRIME - start) * power + hash);
}

/* The state for hashing a sequence that is read backwards, from its last value. */
typedef struct {
    uint64_t hash, power;
} SequenceEnd;

#define EMPTY_SEQUENCE ((SequenceEnd){0, 1})

HOT SequenceEnd
sequence_prepend(SequenceEnd end, uint64_t value)
{
    return (SequenceEnd){sequence_reduce((__uint128_t)end.power * sequence_term(value) + end.hash),
                         sequence_next_power(end.power)};
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
