/* Copies a code object's bytecode as it was compiled, without using Python's allocators.
 *
 * PyCode_GetCode() does the same but allocates, which a hook must not do: the hook's caller may hold a lock
 * that allocating takes again. tracemalloc, for example, calls malloc under its own lock. So the copy is a
 * bytes object that lives in the core's memory. */
#ifndef APROF_CPYTHON_BYTECODE_H
#define APROF_CPYTHON_BYTECODE_H

#include "cpython/compat_code.h"

enum { OPCODES = 256 };

typedef struct {
    PyObject *bytes;
    bool is_cached; /* bytecode_cache() has been called */
    CodeCache spare;
} Bytecode;

/* Both tables are indexed by opcode. `compiled_opcodes` gives the base opcode of a specialized or
 * instrumented one, and `cache_units` gives the number of inline cache units that follow an instruction. */
void bytecode_configure(const uint8_t *compiled_opcodes, const uint8_t *cache_units);

PyObject *bytecode_copy(PyCodeObject *code); /* NULL if memory has run out */

/* Installs the copy as the code's cached co_code, unless Python has cached one already. Call it before
 * patching the live bytecode, so that co_code, replace() and marshal never show the program a patched byte.
 * `bytecode` must stay at the same address afterwards. */
void bytecode_cache(Bytecode *bytecode, PyCodeObject *code);

/* Undoes bytecode_cache(), and frees the copy once the program has no reference to it. A hook must not call
 * this, since it can release Python objects. */
void bytecode_release(Bytecode *bytecode, PyCodeObject *code);

#endif
