/* Counts the calls of malloc, free and their relatives that a program makes through cffi. */
#ifndef APROF_HOOKS_CFFI_H
#define APROF_HOOKS_CFFI_H

#include "cpython/compat.h"

int cffi_init(void);
void cffi_hooks_install(void); /* does nothing until cffi has been imported */
void cffi_hooks_remove(void);

#endif
