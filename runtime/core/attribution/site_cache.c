#include "attribution/site_cache.h"

CachedSite site_cache[SITE_CACHE_SIZE];
LibraryCode library_cache[LIBRARY_CACHE_SIZE];

static Cause
cause_at(const Site *site, Verdict verdict)
{
    if (site->displayed_type && verdict == INSIDE) {
        return BY_DISPLAY;
    }
    return opcode_is_call(site->opcode) ? BY_CALL
           : site->opcode == BINARY_OP  ? BY_OPERATOR
           : site->opcode == RESUME     ? BY_RESUME
                                        : BY_OTHER_INSTRUCTION;
}

OUTLINED CachedSite *
site_cache_fill(Frame *frame)
{
    static CachedSite uncached = {.verdict = HIDDEN};
    const _Py_CODEUNIT *instruction = frame_instruction(frame);
    PyCodeObject *object = frame_code(frame);
    CachedSite *cached = site_cache_slot(instruction);
    CachedSite hidden = {.instruction = instruction, .verdict = HIDDEN};
    if (!object || code_is_shim(object)) { /* these instructions are never freed, so they are safe to cache */
        *cached = hidden;
        return cached;
    }
    Code *code = instruction >= _PyCode_CODE(object) ? code_of(frame) : NULL;
    if (!code) {
        return &uncached;
    }
    /* A frame that has not reached its first line is creating its cells or its generator. Those are charged
     * to the caller, as tracemalloc does. */
    if (instruction < _PyCode_CODE(object) + object->_co_firsttraceable) {
        *cached = hidden;
        return cached;
    }
    Site *site = site_at(code->function, object, code->bytecode.bytes, instruction - _PyCode_CODE(object));
    bool is_hidden = code->verdict == HIDDEN;
    *cached = (CachedSite){
        .instruction = instruction,
        .site = site,
        .cause = cause_at(site, code->verdict),
        .package = is_hidden ? 0 : code->function->package,
        .verdict = code->verdict,
        .module_shares_verdict = !is_hidden && code->module_shares_verdict,
        .may_forward_requests = code->function->requests.forwards,
    };
    if (cached->verdict == OUTSIDE && cached->package) {
        size_t start = (char *)(_PyCode_CODE(object) + object->_co_firsttraceable) - (char *)object;
        *library_cache_slot(object) =
            (LibraryCode){object, cached->package, start, cached->module_shares_verdict};
    }
    return cached;
}
