/* ASSERT, which states a rule that the code around it relies on. It is evaluated only in a checking build
 * (-DAPROF_CHECKED), where a broken rule aborts the process.
 *
 * This is separate from assert() because NDEBUG also governs CPython's headers, whose assertions need a
 * debug interpreter. */
#ifndef APROF_BASE_CHECKS_H
#define APROF_BASE_CHECKS_H

#include "base/macros.h"

_Noreturn void assertion_failed(const char *condition, const char *function, const char *file, int line);

#ifdef APROF_CHECKED
#define IS_CHECKED true
#define ASSERT(condition) \
    (LIKELY(condition) ? (void)0 : assertion_failed(#condition, __func__, __FILE__, __LINE__))
#else
#define IS_CHECKED false
#define ASSERT(condition) ((void)sizeof(!(condition))) /* generates no code, but must still compile */
#endif

#endif
