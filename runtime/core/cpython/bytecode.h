/* Copies a code object's bytecode as it was compiled, without Python's allocators.
 *
 * PyCode_GetCode() does the same, but allocates. A hook must not, since its caller may hold a lock that
 * allocating takes: tracemalloc calls malloc under its own. So the copy is a bytes object in the core's
 * memory. */
#ifndef APROF_CPYTHON_BYTECODE_H
#define APROF_CPYTHON_BYTECODE_H

#include "cpython/compat_code.h"

enum { OPCODES = 256 };

typedef struct {
    PyObject *bytes;
    bool is_cached; /* bytecode_cache() has been called */
    CodeCache spare;
} Bytecode;

/* Each table has a byte for each opcode: the opcode that it is a specialized or instrumented form of,
 * and how many units of inline cache follow it. */
void bytecode_configure(const uint8_t *compiled_opcodes, const uint8_t *cache_units);

PyObject *bytecode_copy(PyCodeObject *code); /* NULL if memory has run out */

/* Makes the copy the code's cached co_code, unless it has one. Call it before patching the live bytecode, so
 * that co_code, replace() and marshal never show the program a patched byte. `bytecode` must not move. */
void bytecode_cache(Bytecode *bytecode, PyCodeObject *code);

/* Undoes that, and frees the copy once the program has no reference to it. A hook must not call this. */
void bytecode_release(Bytecode *bytecode, PyCodeObject *code);

#endif
