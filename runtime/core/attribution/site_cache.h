/* A direct-mapped cache from the address of a running instruction to its site and its scope verdict. It
 * saves the hooks a lookup of the code object for each frame that they examine. */
#ifndef APROF_ATTRIBUTION_SITE_CACHE_H
#define APROF_ATTRIBUTION_SITE_CACHE_H

#include "attribution/code_objects.h"
#include "base/schema.h"

typedef struct Context Context;

typedef enum { CAUSES(AS_ENUMERATOR) } Cause;

/* What is known about one address inside live bytecode. */
typedef struct {
    const _Py_CODEUNIT *instruction;
    /* The context of allocations made here if the instruction alone decides that, or NULL. */
    Context *context;
    Site *site;
    Text package; /* 0 if the code is hidden */
    uint8_t verdict, cause;
    bool module_shares_verdict : 1;
    bool may_forward_requests : 1;
    bool opened; /* true once the site's probe is open, or is known not to exist */
} CachedSite;

/* Instructions map to consecutive entries, so no two within 16 KB of bytecode collide. */
enum { SITE_CACHE_SIZE = 1 << 13 };
EXTERN CachedSite site_cache[SITE_CACHE_SIZE];

HOT CachedSite *
site_cache_slot(const _Py_CODEUNIT *instruction)
{
    return &site_cache[(uintptr_t)instruction / sizeof *instruction % SITE_CACHE_SIZE];
}

CachedSite *site_cache_fill(Frame *frame);

HOT CachedSite *
site_cache_find(const Frame *frame)
{
    CachedSite *cached = site_cache_slot(frame_instruction(frame));
    return LIKELY(cached->instruction == frame_instruction(frame)) ? cached : NULL;
}

/* Finds or fills the frame's entry. The result is valid only until the next call, since two instructions
 * can map to the same entry. */
HOT CachedSite *
site_cache_get(Frame *frame)
{
    CachedSite *cached = site_cache_find(frame);
    return cached ? cached : site_cache_fill(frame);
}

/* What a walk needs to know about code that is out of scope and in a package. There are far fewer functions
 * than instructions, so these entries mostly stay in the processor's cache. */
typedef struct {
    const PyCodeObject *code;
    Text package;
    uint32_t start : 31; /* the offset in the object of the first instruction that is not hidden */
    uint32_t module_shares_verdict : 1;
} LibraryCode;

enum { LIBRARY_CACHE_SIZE = 1 << 11 };
EXTERN LibraryCode library_cache[LIBRARY_CACHE_SIZE];

HOT LibraryCode *
library_cache_slot(const PyCodeObject *code)
{
    return &library_cache[(uint32_t)((uintptr_t)code / 16 * 0x9e3779b9) /
                          (UINT32_MAX / LIBRARY_CACHE_SIZE + 1)];
}

/* NULL means that the site cache must answer. */
HOT const LibraryCode *
library_cache_find(Frame *frame)
{
    const PyCodeObject *code = frame_code(frame);
    const LibraryCode *found = library_cache_slot(code);
    return code && found->code == code && (char *)frame_instruction(frame) >= (char *)code + found->start
               ? found
               : NULL;
}

/* Returns the frame by which the stack entered `frame`'s module: the outermost of the consecutive frames that
 * share its globals. */
HOT Frame *
entry_to_module(const Frame *frame)
{
    const Frame *entry = frame;
    for (Frame *caller = frame->previous;
         caller && (!frame_runs_program(caller) || caller->f_globals == frame->f_globals);
         caller = caller->previous) {
        entry = frame_runs_program(caller) ? caller : entry;
    }
    return (Frame *)entry;
}

HOT bool
forwards_requests(const Site *caller, const Site *callee)
{
    return callee && caller->function->requests.forwards & callee->function->requests.serves;
}

/* Whether `caller` only forwards requests to the module that `library` is running. */
HOT bool
forwards_requests_to(const Site *caller, const Frame *library)
{
    return forwards_requests(caller, site_cache_get(entry_to_module(library))->site);
}

#endif
