/* The hooks for malloc and its relatives, for C++'s new and delete, and for the functions with which a Python
 * thread begins and ends a wait in C. */
#ifndef APROF_NATIVE_MALLOC_HOOKS_H
#define APROF_NATIVE_MALLOC_HOOKS_H

#include "cpython/compat.h"

/* Set by the GIL's holder while it is in Python's allocators, which get large blocks from malloc. The ledger
 * counts those already. */
EXTERN bool is_in_python_allocator;

/* With the GIL. The ledger must be on. */
void native_hooks_install(void);
void native_hooks_remove(void);

#endif
