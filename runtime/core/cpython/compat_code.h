/* The differences between CPython versions in how a code object keeps its bytecode. */
#ifndef APROF_CPYTHON_COMPAT_CODE_H
#define APROF_CPYTHON_COMPAT_CODE_H

#include "cpython/compat.h"
#if PY314
#include "internal/pycore_instruments.h"
#endif
#if PY313
#include "internal/pycore_optimizer.h"
#endif

#if PY312
/* Returns the opcode that INSTRUMENTED_LINE replaced, which is the first byte of the instruction's entry in
 * the line table. Up to 3.13.2 each entry has two bytes. From 3.13.3 the table starts with a byte that gives
 * the entry size. The version is tested at run time, so that one build serves both. */
static inline uint8_t
opcode_under_line_event(PyCodeObject *code, Py_ssize_t index)
{
    const uint8_t *table = (const uint8_t *)code->_co_monitoring->lines;
    return Py_Version < 0x030D0300 ? table[2 * index] : table[1 + table[0] * index];
}
#endif

/* Reads an instruction of live bytecode, looking through any JIT executor, line event or instruction event
 * that has replaced it. The opcode may still be a specialized or instrumented one. */
static inline void
read_instruction(PyCodeObject *code, Py_ssize_t index, uint8_t *opcode, uint8_t *argument)
{
    const uint8_t *live = (const uint8_t *)(_PyCode_CODE(code) + index);
    *opcode = live[0], *argument = live[1];
#if PY313
    if (*opcode == ENTER_EXECUTOR) {
        const _PyVMData *replaced = &code->co_executors->executors[*argument]->vm_data;
        *opcode = replaced->opcode, *argument = replaced->oparg;
    }
#endif
#if PY312
    if (*opcode == INSTRUMENTED_LINE) {
        *opcode = opcode_under_line_event(code, index);
    }
    if (*opcode == INSTRUMENTED_INSTRUCTION) {
        *opcode = code->_co_monitoring->per_instruction_opcodes[index];
    }
#endif
}

/* From 3.12 a code object caches co_code in a struct that it allocates on first use. `spare` stands in for
 * that struct if there is none yet. */
#if PY312
typedef _PyCoCached CodeCache;
#else
typedef struct {
} CodeCache;
#endif

static inline PyObject **
cached_bytecode_slot(PyCodeObject *code, CodeCache *spare)
{
#if PY312
    code->_co_cached = code->_co_cached ?: spare;
    return &code->_co_cached->_co_code;
#else
    (void)spare;
    return &code->_co_code;
#endif
}

/* Takes `spare` out of the code object, if it is there, with what Python has cached in it meanwhile. */
static inline void
remove_spare_cache(PyCodeObject *code, CodeCache *spare)
{
#if PY312
    code->_co_cached = code->_co_cached == spare ? NULL : code->_co_cached;
    Py_CLEAR(spare->_co_code);
    Py_CLEAR(spare->_co_varnames);
    Py_CLEAR(spare->_co_cellvars);
    Py_CLEAR(spare->_co_freevars);
#else
    (void)code, (void)spare;
#endif
}

#endif
