/* What the core needs from the compiler: hints for the code that runs on every allocation, atomics,
 * thread-local storage and symbol visibility. */
#ifndef APROF_PLATFORM_COMPILER_H
#define APROF_PLATFORM_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))

/* Prevents inlining. Rare work then stays out of a hot caller, which has no registers to save for it. */
#define OUTLINED __attribute__((noinline))

/* Relaxed atomic load and store, for a variable that threads share without a lock where a stale value does no
 * harm. */
#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define POKE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)

/* Declares a thread-local variable that is safe to use inside the hooks on malloc.
 *
 * By default, glibc allocates a shared library's thread-local storage with malloc on each thread's first use.
 * In an executable that is not position-independent, such as Debian's python3, that malloc reaches our hook,
 * which uses the variable again and recurses for ever. The initial-exec model gives every thread its copy up
 * front. musl always allocates up front, and refuses to load a library that asks for initial-exec. */
#ifdef __GLIBC__
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL _Thread_local
#endif

/* Declares a global of the core. Hidden visibility lets the compiler address it directly, without a
 * load from the global offset table. */
#define EXTERN extern __attribute__((visibility("hidden")))

#endif
