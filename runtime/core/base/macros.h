/* Hints to the compiler, for the code that runs on every allocation. */
#ifndef APROF_BASE_MACROS_H
#define APROF_BASE_MACROS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))

/* Keeps rare work out of its caller, which then has no registers to save for it. */
#define OUTLINED __attribute__((noinline))

/* For a variable that threads share without a lock, where a late value does no harm. */
#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define POKE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)

/* Declares a global of the core. Hidden visibility lets the compiler address it directly, without a
 * load from the global offset table. */
#define EXTERN extern __attribute__((visibility("hidden")))

#endif
