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

/* The hash of a sequence: a polynomial, modulo the prime 2**61 - 1, whose last term is the constant one. The
 * hash of any run in a sequence follows from those of two of its starts. */
#define SEQUENCE_PRIME (((uint64_t)1 << 61) - 1)
#define SEQUENCE_BASE 0x0d358dccaa6c78a5

HOT uint64_t
sequence_reduce(__uint128_t value) /* below 2**122 */
{
    uint64_t sum = ((uint64_t)value & SEQUENCE_PRIME) + (uint64_t)(value >> 61);
    return sum >= SEQUENCE_PRIME ? sum - SEQUENCE_PRIME : sum;
}

/* Values are mixed first. Or else sequences that end in neighbouring addresses would have neighbouring
 * hashes, whose difference could cancel that of the other argument of hash_mix(). */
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

/* `power` is the base to the power of the number of values that are left. */
HOT uint64_t
sequence_without_start(uint64_t hash, uint64_t start, uint64_t power)
{
    return sequence_reduce((__uint128_t)(SEQUENCE_PRIME - start) * power + hash);
}

/* For a sequence that is read from its end. */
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
