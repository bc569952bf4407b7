/* Tells AddressSanitizer about memory that the core holds back from the allocator. In other builds this
 * compiles to nothing. */
#ifndef APROF_BASE_SANITIZER_H
#define APROF_BASE_SANITIZER_H

#include "platform/compiler.h"

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ADDRESS_SANITIZER 1
#endif
#endif

#ifdef HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define POISON(memory, size) __asan_poison_memory_region(memory, size)
#define UNPOISON(memory, size) __asan_unpoison_memory_region(memory, size)
#else
#define HAS_ADDRESS_SANITIZER 0
#define POISON(memory, size) ((void)0)
#define UNPOISON(memory, size) ((void)0)
#endif

/* Reads a word that may be anyone's: in another function's frame, or between the blocks of a heap. */
#if HAS_ADDRESS_SANITIZER || defined(__SANITIZE_THREAD__)
static OUTLINED __attribute__((no_sanitize("address", "thread"), unused)) uintptr_t
#else
HOT uintptr_t
#endif
word_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

#endif
