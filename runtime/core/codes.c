#include "codes.h"
#include "guesses.h"
#include "threads.h"

enum { PROBE_SKIP = PROBE_UNITS - 1 };

Spot spots[SPOT_COUNT];
bool some_function_opted_in;

static Map codes;
static int users;
static destructor plain_dealloc;
static hashfunc plain_hash;
static richcmpfunc plain_compare;

Code *
code_of(Frame *frame)
{
    PyCodeObject *object = frame_code(frame);
    Code *code = object ? (Code *)map_get(&codes, (uint64_t)object) : NULL;
    if (code || !object) {
        return code;
    }
    /* Only bytes are allocated here. They are not tracked, so no collection can start. */
    PyObject *type, *value, *traceback;
    own_work_begin();
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *bytecode = PyCode_GetCode(object);
    PyErr_Restore(type, value, traceback);
    own_work_end();
    if (!bytecode) {
        return NULL;
    }
    Text path;
    Function *function = function_describe(frame, bytecode, &path);
    code = zeroed(sizeof *code);
    code->code = object;
    code->bytecode = bytecode;
    code->function = function;
    code->verdict = function->flags & OPTED_IN ? INSIDE
                    : function->flags & OPTED_OUT
                        ? OUTSIDE
                        : scope_verdict(text_utf8(function->module), text_utf8(path ? path : function->file));
    code->module_decides = path && !function->flags && !some_function_opted_in;
    map_put(&codes, (uint64_t)object, (uint64_t)code);
    return code;
}

static Cause
cause_at(const Site *site, Verdict verdict)
{
    if (site->displayed_type && verdict == INSIDE) {
        return BY_DISPLAY;
    }
    return opcode_is_call(site->opcode) ? BY_CALL
           : site->opcode == BINARY_OP  ? BY_OPERATOR
                                        : BY_OTHER_INSTRUCTION;
}

OUTLINED Spot *
spot_fill(Frame *frame)
{
    static Spot uncached = {.verdict = HIDDEN};
    const _Py_CODEUNIT *instruction = frame_instruction(frame);
    PyCodeObject *object = frame_code(frame);
    Spot *spot = spot_for(instruction);
    Spot hidden = {.instruction = instruction, .verdict = HIDDEN};
    if (!object || code_is_shim(object)) { /* these instructions last as long as the interpreter */
        *spot = hidden;
        return spot;
    }
    Code *code = instruction >= _PyCode_CODE(object) ? code_of(frame) : NULL;
    if (!code) {
        return &uncached;
    }
    /* A prologue's cells and generator belong to the call, as in tracemalloc. */
    if (instruction < _PyCode_CODE(object) + object->_co_firsttraceable) {
        *spot = hidden;
        return spot;
    }
    Site *site = site_at(code->function, object, code->bytecode, instruction - _PyCode_CODE(object));
    bool is_hidden = code->verdict == HIDDEN;
    *spot = (Spot){
        .instruction = instruction,
        .site = site,
        .cause = cause_at(site, code->verdict),
        .package = is_hidden ? 0 : code->function->package,
        .verdict = code->verdict,
        .module_decides = !is_hidden && code->module_decides,
    };
    return spot;
}

void
spots_forget(void)
{
    memset(spots, 0, sizeof spots);
    guesses_forget();
}

/* Only the argument is written: specialization and tracing replace opcodes but keep arguments. */
static uint8_t *
jump_argument(const Code *code, uint32_t unit)
{
    return (uint8_t *)(_PyCode_CODE(code->code) + unit) + 1;
}

/* A probe counts only blocks that were charged to its site, so it can stay shut until the first
 * one is. Most calls never allocate at their own site and never pay for their probe. */
OUTLINED void
probe_open(Frame *frame, Spot *spot)
{
    Code *code = code_of(frame);
    uint32_t unit = spot->site->probe;
    spot->opened = true;
    if (unit && *jump_argument(code, unit) == PROBE_SKIP) {
        VECTOR_PUSH(code->opened, unit);
        *jump_argument(code, unit) = 0;
    }
}

static void
set_opened_jumps(PyObject *object, uint8_t argument)
{
    Code *code = holds_main_gil() ? (Code *)map_get(&codes, (uint64_t)object) : NULL;
    for (uint32_t i = 0; code && i < code->opened.count; i++) {
        *jump_argument(code, code->opened.items[i]) = argument;
    }
}

/* Hash and equality read the live bytecode. Shutting the probes around them keeps code objects
 * usable as dictionary keys across a switch. */
static Py_hash_t
hash_unpatched(PyObject *code)
{
    set_opened_jumps(code, PROBE_SKIP);
    Py_hash_t hash = plain_hash(code);
    set_opened_jumps(code, 0);
    return hash;
}

static PyObject *
compare_unpatched(PyObject *left, PyObject *right, int operation)
{
    set_opened_jumps(left, PROBE_SKIP);
    set_opened_jumps(right, PROBE_SKIP);
    PyObject *result = plain_compare(left, right, operation);
    set_opened_jumps(left, 0);
    set_opened_jumps(right, 0);
    return result;
}

static void
code_release(Code *code)
{
    for (uint32_t i = 0; i < code->opened.count; i++) {
        *jump_argument(code, code->opened.items[i]) = PROBE_SKIP;
    }
    VECTOR_CLEAR(code->opened);
    Py_DECREF(code->bytecode);
    free(code);
}

static void
dealloc_and_forget(PyObject *object)
{
    Code *code = holds_main_gil() ? (Code *)map_pop(&codes, (uint64_t)object) : NULL;
    if (code) {
        const _Py_CODEUNIT *first = _PyCode_CODE(code->code);
        for (uint32_t unit = 0; unit < code->function->unit_count; unit++) {
            if (spot_for(first + unit)->instruction == first + unit) {
                *spot_for(first + unit) = (Spot){0};
            }
        }
        guesses_forget_places(code->guess_zones, first, first + code->function->unit_count);
        code_release(code);
    }
    plain_dealloc(object);
}

void
codes_forget(void)
{
    MAP_EACH(item, &codes) {
        code_release((Code *)item->value);
    }
    map_clear(&codes);
    spots_forget();
}

void
codes_retain(void)
{
    if (users++) {
        return;
    }
    tables_hold_reserve();
    sites_begin();
    plain_dealloc = PyCode_Type.tp_dealloc;
    plain_hash = PyCode_Type.tp_hash;
    plain_compare = PyCode_Type.tp_richcompare;
    PyCode_Type.tp_dealloc = dealloc_and_forget;
    PyCode_Type.tp_hash = hash_unpatched;
    PyCode_Type.tp_richcompare = compare_unpatched;
}

void
codes_release(void)
{
    if (--users) {
        return;
    }
    codes_forget();
    PyCode_Type.tp_dealloc = plain_dealloc;
    PyCode_Type.tp_hash = plain_hash;
    PyCode_Type.tp_richcompare = plain_compare;
    stacks_clear();
    sites_clear();
    texts_clear();
}
