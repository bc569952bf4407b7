/* A cached copy of the last allocation's call stack, so that the next allocation has to look up only the
 * frames that changed.
 *
 * Nothing notifies the core when a frame returns, so every frame that a result depends on is compared with
 * the copy. That is far cheaper than walking the stack again: the frames' addresses come from an array, so no
 * load waits for the one before, and unchanged frames need no lookup or hashing. */
#ifndef APROF_ATTRIBUTION_CALL_PATH_H
#define APROF_ATTRIBUTION_CALL_PATH_H

#include "attribution/site_cache.h"

/* The same result that a walk of the whole stack would give. */
typedef struct {
    Frame *charged;
    Site *site;
    Text via, package;
    Cause cause;
    bool has_no_scope;       /* no frame is in scope, so another thread's may be the one to charge */
    bool is_in_scope;        /* the innermost frame that is not hidden is */
    bool has_caller;         /* the frame that is charged is in scope */
    uint64_t stack, callees; /* as stack_hash() and callees_read() would give them */
} Attribution;

/* Returns false if the stack is too deep to cache, or has no visible frame. */
bool call_path_attribute(Frame *innermost, Attribution *found);

/* Returns a hash of everything in the stack that an attribution depends on, or 0 if the stack cannot be
 * cached. The innermost frame, which changes most often, is hashed by its instruction's address and never
 * looked up. call_path_forget() changes every signature. */
uint64_t call_path_signature(const Frame *innermost);

/* Drops the cached stack. Call it when an instruction's address may be reused, or when `detail.callers`
 * changes. */
void call_path_forget(void);

#endif
