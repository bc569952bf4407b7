#include "attribution/probe_jumps.h"
#include "cpython/interpreter.h"

enum { PROBE_SKIP = PROBE_UNITS - 1 };

static hashfunc original_hash;
static richcmpfunc original_compare;

/* Only the argument is written: specialization and tracing replace opcodes but keep arguments. */
static uint8_t *
jump_argument(const Code *code, uint32_t unit)
{
    ASSERT(unit < code->function->unit_count);
    ASSERT((uint8_t)PyBytes_AS_STRING(code->bytecode.bytes)[2 * unit] == JUMP_FORWARD);
    return (uint8_t *)(_PyCode_CODE(code->code) + unit) + 1;
}

/* A probe claims only blocks that were charged to its site, so it stays closed until the site's first
 * allocation. Most calls never allocate at their own site, and so never pay for their probe. */
OUTLINED void
probe_open(Frame *frame, CachedSite *cached)
{
    Code *code = code_of(frame);
    ASSERT(code && cached->site->function == code->function);
    uint32_t unit = cached->site->probe;
    cached->opened = true;
    if (unit && *jump_argument(code, unit) == PROBE_SKIP && VECTOR_PUSH(code->opened, unit) != NO_INDEX) {
        bytecode_cache(&code->bytecode, code->code);
        *jump_argument(code, unit) = 0;
    }
}

static void
set_opened_jumps(PyObject *object, uint8_t argument)
{
    Code *code = holds_main_gil() ? code_find(object) : NULL;
    if (IS_CHECKED && code) {
        code->temporary_closings += argument ? 1 : -1;
    }
    for (uint32_t i = 0; code && i < code->opened.count; i++) {
        *jump_argument(code, code->opened.items[i]) = argument;
    }
}

/* A code object's hash and equality read the live bytecode. Opening a probe would change both, and any dict
 * that has the code as a key could no longer find it. So the probes are closed for the duration of these two
 * calls. */
static Py_hash_t
hash_unpatched(PyObject *code)
{
    set_opened_jumps(code, PROBE_SKIP);
    Py_hash_t hash = original_hash(code);
    set_opened_jumps(code, 0);
    return hash;
}

static PyObject *
compare_unpatched(PyObject *left, PyObject *right, int operation)
{
    set_opened_jumps(left, PROBE_SKIP);
    set_opened_jumps(right, PROBE_SKIP);
    PyObject *result = original_compare(left, right, operation);
    set_opened_jumps(left, 0);
    set_opened_jumps(right, 0);
    return result;
}

void
probe_jumps_close(Code *code)
{
    for (uint32_t i = 0; i < code->opened.count; i++) {
        *jump_argument(code, code->opened.items[i]) = PROBE_SKIP;
    }
    VECTOR_CLEAR(code->opened);
}

void
probe_jumps_begin(void)
{
    original_hash = PyCode_Type.tp_hash;
    original_compare = PyCode_Type.tp_richcompare;
    PyCode_Type.tp_hash = hash_unpatched;
    PyCode_Type.tp_richcompare = compare_unpatched;
}

void
probe_jumps_end(void)
{
    PyCode_Type.tp_hash = original_hash;
    PyCode_Type.tp_richcompare = original_compare;
}

#ifdef APROF_CHECKED
/* Asserts that the open probes in the live bytecode are exactly those in `opened`, so that stopping will
 * close them all. */
void
probe_jumps_check(const Code *code)
{
    if (code->temporary_closings || !code->function->instrumented) {
        return;
    }
    const uint8_t *original = (const uint8_t *)PyBytes_AS_STRING(code->bytecode.bytes);
    uint32_t changed = 0;
    const Insertions *insertions = &code->function->insertions;
    for (const Insertion *one = insertions->items; one < insertions->items + insertions->count; one++) {
        changed += one->site != NO_SITE && *jump_argument(code, one->at) != original[2 * one->at + 1];
    }
    ASSERT(changed == code->opened.count);
    for (uint32_t i = 0; i < code->opened.count; i++) {
        ASSERT(*jump_argument(code, code->opened.items[i]) == 0);
    }
}
#endif
