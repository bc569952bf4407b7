#include "attribution/invalidation.h"
#include "attribution/call_path.h"
#include "attribution/frame_notes.h"

uint64_t invalidations;
void (*on_instructions_invalidated)(uint64_t regions, const void *from, const void *to);

void
invalidate_all_instructions(void)
{
    memset(site_cache, 0, sizeof site_cache);
    memset(library_cache, 0, sizeof library_cache);
    memset(frame_notes, 0, sizeof frame_notes);
    call_path_forget();
    invalidations++;
    on_instructions_invalidated(UINT64_MAX, (void *)1, (void *)UINTPTR_MAX);
}

void
invalidate_instructions_of(const Code *code)
{
    if (library_cache_slot(code->code)->code == code->code) {
        *library_cache_slot(code->code) = (LibraryCode){0};
    }
    const _Py_CODEUNIT *first = _PyCode_CODE(code->code);
    for (uint32_t unit = 0; unit < code->function->unit_count; unit++) {
        if (site_cache_slot(first + unit)->instruction == first + unit) {
            *site_cache_slot(first + unit) = (CachedSite){0};
        }
    }
    call_path_forget();
    invalidations++;
    on_instructions_invalidated(code->prediction_regions, first, first + code->function->unit_count);
}
