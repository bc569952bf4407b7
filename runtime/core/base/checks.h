/* ASSERT, which states a rule that the code around it relies on. It is evaluated only in a checking build
 * (-DAPROF_CHECKED), where a broken rule aborts the process.
 *
 * This is separate from assert() because NDEBUG also governs CPython's headers, whose assertions need a
 * debug interpreter. */
#ifndef APROF_BASE_CHECKS_H
#define APROF_BASE_CHECKS_H

#include "platform/compiler.h"

_Noreturn void assertion_failed(const char *condition, const char *function, const char *file, int line);

#ifdef APROF_CHECKED
#define IS_CHECKED true
EXTERN THREAD_LOCAL bool is_in_hook;
static inline void
leave_hook(const bool *was_in_hook)
{
    is_in_hook = *was_in_hook;
}
/* Marks the rest of the enclosing block as part of a hook. hooks/allocators.c asserts that Python's
 * allocators are never called from inside one. */
#define MARK_AS_HOOK()                                                  \
    __attribute__((cleanup(leave_hook))) bool was_in_hook = is_in_hook; \
    is_in_hook = true
#define ASSERT(condition) \
    (LIKELY(condition) ? (void)0 : assertion_failed(#condition, __func__, __FILE__, __LINE__))
#else
#define IS_CHECKED false
#define MARK_AS_HOOK() ((void)0)
#define ASSERT(condition) ((void)sizeof(!(condition))) /* generates no code, but must still compile */
#endif

#endif
