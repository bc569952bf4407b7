#include "attribution/code_objects.h"
#include "attribution/activity.h"
#include "attribution/probe_jumps.h"
#include "attribution/stacks.h"
#include "base/map.h"

bool some_function_opted_in;

static Map codes;
/* From a live code object to its Function. Unlike `codes`, this outlasts a change of scope. */
static Map described;
static int users;
static destructor original_dealloc;

Code *
code_find(PyObject *object)
{
    return (Code *)map_get(&codes, (uint64_t)object);
}

static void
let_go_of_function(PyObject *object)
{
    Function *function = (Function *)map_pop(&described, (uint64_t)object);
    if (function) {
        function->holders--;
        standing_touch(&function->standing);
    }
}

Code *
code_of(Frame *frame)
{
    ASSERT(users > 0);
    PyCodeObject *object = frame_code(frame);
    Code *code = object ? (Code *)map_get(&codes, (uint64_t)object) : NULL;
    if (code || !object || memory_exhausted || frame_is_dying(frame)) {
        return code;
    }
    PyObject *bytecode = bytecode_copy(object);
    if (!bytecode) {
        return NULL;
    }
    Text path;
    Function *function = function_describe(frame, bytecode, &path);
    code = function && map_make_room(&described) ? map_put_new(&codes, (uint64_t)object, sizeof *code) : NULL;
    if (!code) {
        own_free(bytecode);
        return NULL;
    }
    let_go_of_function((PyObject *)object);
    map_put(&described, (uint64_t)object, (uint64_t)function);
    function->holders++;
    code->code = object;
    code->bytecode.bytes = bytecode;
    code->function = function;
    code->verdict = function->flags & OPTED_IN ? INSIDE
                    : function->flags & OPTED_OUT
                        ? OUTSIDE
                        : scope_verdict(text_utf8(function->module), text_utf8(path ? path : function->file));
    function->is_testable = code->verdict == INSIDE && strcmp(text_utf8(function->module), "__main__");
    code->module_decides = path && !function->flags && !some_function_opted_in;
    if (fold_is_due()) { /* the general path folds, and new code alone might never lead there */
        fast_path.thread = NO_FAST_THREAD;
    }
    return code;
}

static void
code_release(Code *code)
{
    probe_jumps_close(code);
    bytecode_release(&code->bytecode, code->code);
    own_free(code);
}

static void
dealloc_and_forget(PyObject *object)
{
    if (holds_main_gil()) {
        Code *code = (Code *)map_pop(&codes, (uint64_t)object);
        if (code) {
            site_cache_forget_code(code);
            code_release(code);
        }
        let_go_of_function(object);
    }
    original_dealloc(object);
}

void
codes_forget(void)
{
    MAP_EACH(item, &codes) {
        code_release((Code *)item->value);
    }
    map_clear(&codes);
    site_cache_clear();
}

void
codes_retain(void)
{
    if (users++) {
        return;
    }
    memory_hold_reserve();
    folding.new_names = 0;
    folding.allowance = MIN_NAMES_BETWEEN_FOLDS;
    original_dealloc = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = dealloc_and_forget;
    probe_jumps_begin();
}

void
codes_release(void)
{
    ASSERT(users > 0);
    if (--users) {
        return;
    }
    codes_forget();
    PyCode_Type.tp_dealloc = original_dealloc;
    probe_jumps_end();
    map_clear(&described);
    stacks_clear();
    sites_clear();
    texts_clear();
}

#ifdef APROF_CHECKED
/* Every site in the site cache is there for an instruction of live code, which it belongs to. */
size_t
codes_check(void)
{
    size_t units = 0, accounted_for = 0, cached_sites = 0;
    MAP_EACH(item, &codes) {
        const Code *code = (Code *)item->value;
        probe_jumps_check(code);
        ASSERT(code->function->holders && map_get(&described, item->key) == (uint64_t)code->function);
        units += code->function->unit_count;
        const _Py_CODEUNIT *first = _PyCode_CODE(code->code);
        for (const _Py_CODEUNIT *at = first; at < first + code->function->unit_count; at++) {
            const CachedSite *cached = site_cache_slot(at);
            if (cached->instruction == at && cached->site) {
                ASSERT(cached->site->function == code->function && cached->verdict == code->verdict);
                accounted_for++;
            }
        }
    }
    for (size_t i = 0; i < SITE_CACHE_SIZE; i++) {
        cached_sites += site_cache[i].site != NULL;
    }
    ASSERT(cached_sites == accounted_for);
    return units;
}
#endif
