/* The hooks for malloc and its relatives, for C++'s new and delete, and for the functions with which a Python
 * thread begins and ends a wait in C. */
#ifndef APROF_NATIVE_MALLOC_HOOKS_H
#define APROF_NATIVE_MALLOC_HOOKS_H

#include "cpython/compat.h"

/* Set by the GIL's holder while it is inside Python's allocators, which get their large blocks from malloc.
 * The ledger counts those blocks already, so the hooks on malloc must not. */
EXTERN bool is_in_python_allocator;

/* With the GIL. The ledger must be on. */
void native_hooks_install(void);
void native_hooks_remove(void);

/* For a call that cffi is about to make: if the function is malloc or a relative, returns a hook to call in
 * its place, and otherwise the function itself. */
void *counted_version_of(void *function);

#endif
