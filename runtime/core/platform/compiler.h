/* Hints to the compiler, for the code that runs on every allocation. */
#ifndef APROF_PLATFORM_COMPILER_H
#define APROF_PLATFORM_COMPILER_H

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

/* Declares a variable that each thread has its own copy of. By default glibc allocates that copy on its first
 * use, with malloc. In an executable that is not position-independent, as Debian's python3 is not, that call
 * reaches the hooks, which use the variable again, without end. With initial-exec every thread has its copy
 * from the start. musl sees to that for any library, and refuses to load one that asks for initial-exec. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

/* Declares a global of the core. Hidden visibility lets the compiler address it directly, without a
 * load from the global offset table. */
#define EXTERN extern __attribute__((visibility("hidden")))

#endif
