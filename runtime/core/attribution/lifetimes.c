#include "attribution/lifetimes.h"
#include "attribution/invalidation.h"
#include "attribution/probe_jumps.h"
#include "attribution/stacks.h"
#include "cpython/interpreter.h"

static destructor original_dealloc;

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
        Code *code = (Code *)map_pop(&live_codes, (uint64_t)object);
        if (code) {
            invalidate_instructions_of(code);
            code_release(code);
        }
        code_release_function(object);
    }
    original_dealloc(object);
}

void
codes_forget(void)
{
    MAP_EACH(item, &live_codes) {
        code_release((Code *)item->value);
    }
    map_clear(&live_codes);
    invalidate_all_instructions();
}

void
tables_retain(void)
{
    if (table_users++) {
        return;
    }
    memory_hold_reserve();
    eviction.new_names = 0;
    eviction.allowance = MIN_NAMES_BETWEEN_EVICTIONS;
    original_dealloc = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = dealloc_and_forget;
    probe_jumps_begin();
}

void
tables_release(void)
{
    ASSERT(table_users > 0);
    if (--table_users) {
        return;
    }
    codes_forget();
    PyCode_Type.tp_dealloc = original_dealloc;
    probe_jumps_end();
    map_clear(&functions_by_code);
    stacks_clear();
    sites_clear();
    texts_clear();
}

#ifdef APROF_CHECKED
/* Asserts that every site in the site cache is cached for an instruction of live code, and belongs to that
 * code's function. */
size_t
codes_check(void)
{
    size_t units = 0, accounted_for = 0, cached_sites = 0;
    MAP_EACH(item, &live_codes) {
        const Code *code = (Code *)item->value;
        probe_jumps_check(code);
        ASSERT(code->function->user_count &&
               map_get(&functions_by_code, item->key) == (uint64_t)code->function);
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
