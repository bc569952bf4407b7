/* 64-bit hashing. Texts, functions, stacks and contexts are interned by their hash alone, with no
 * comparison of contents: among a million of them, two collide once in 30 million runs. */
#ifndef APROF_BASE_HASH_H
#define APROF_BASE_HASH_H

#include "base/macros.h"

HOT uint64_t
hash_mix(uint64_t hash, uint64_t value)
{
    __uint128_t product = (__uint128_t)(hash ^ value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
