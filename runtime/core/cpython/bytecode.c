#include "cpython/bytecode.h"
#include "base/vector.h"

static uint8_t compiled_opcode[OPCODES], cache_units_after[OPCODES];
/* Released copies that the program still refers to. The core keeps its own reference to each, because Python
 * would otherwise free the copy with an allocator that it did not come from. */
static VECTOR(PyObject *) outstanding;
static uint32_t outstanding_after_sweep;

void
bytecode_configure(const uint8_t *compiled_opcodes, const uint8_t *cache_units)
{
    memcpy(compiled_opcode, compiled_opcodes, OPCODES);
    memcpy(cache_units_after, cache_units, OPCODES);
}

PyObject *
bytecode_copy(PyCodeObject *code)
{
    ASSERT(compiled_opcode[JUMP_FORWARD] == JUMP_FORWARD);
    PyObject *bytes = alloc_zeroed(NULL, sizeof(PyBytesObject) + 2 * Py_SIZE(code));
    if (!bytes) {
        return NULL;
    }
    Py_SET_REFCNT(bytes, 1);
    Py_SET_TYPE(bytes, &PyBytes_Type);
    Py_SET_SIZE((PyVarObject *)bytes, 2 * Py_SIZE(code));
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    ((PyBytesObject *)bytes)->ob_shash = -1;
    uint8_t *units = (uint8_t *)PyBytes_AS_STRING(bytes);
    for (Py_ssize_t i = 0; i < Py_SIZE(code); i += 1 + cache_units_after[units[2 * i]]) {
        read_instruction(code, i, &units[2 * i], &units[2 * i + 1]);
        units[2 * i] = compiled_opcode[units[2 * i]];
    }
    return bytes;
}

void
bytecode_cache(Bytecode *bytecode, PyCodeObject *code)
{
    PyObject **slot = cached_bytecode_slot(code, &bytecode->spare);
    *slot = *slot ?: Py_NewRef(bytecode->bytes);
    bytecode->is_cached = true;
}

static void
free_unreferenced(void)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < outstanding.count; i++) {
        if (Py_REFCNT(outstanding.items[i]) > 1) {
            outstanding.items[kept++] = outstanding.items[i];
        }
        else {
            own_free(outstanding.items[i]);
        }
    }
    outstanding.count = outstanding_after_sweep = kept;
}

void
bytecode_release(Bytecode *bytecode, PyCodeObject *code)
{
    if (bytecode->is_cached) {
        PyObject **slot = cached_bytecode_slot(code, &bytecode->spare);
        if (*slot == bytecode->bytes) {
            Py_CLEAR(*slot);
        }
        remove_spare_cache(code, &bytecode->spare);
    }
    if (Py_REFCNT(bytecode->bytes) == 1) {
        return own_free(bytecode->bytes);
    }
    if (outstanding.count > 2 * outstanding_after_sweep) {
        free_unreferenced();
    }
    VECTOR_PUSH(outstanding, bytecode->bytes);
}
