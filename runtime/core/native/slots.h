/* Redirects the loaded libraries' relocation slots to hooks, and restores them. A library calls malloc
 * through such a slot, so this needs no LD_PRELOAD, works in a running process, and costs nothing once it is
 * undone.
 *
 * Each platform implements this header in a folder of its own. linux/ does so for ELF. */
#ifndef APROF_NATIVE_SLOTS_H
#define APROF_NATIVE_SLOTS_H

#include "native/bindings.h"

typedef struct {
    const char *symbol;
    Hook hook;
    /* Whether to hook the symbol in a library of this sort. */
    bool (*is_wanted)(LibrarySort sort);
    /* The symbol has several versions, so only the dynamic linker knows which one an unresolved slot will
     * get. */
    bool is_versioned;
} Interception;

void slots_init(void); /* call it as the core loads */

/* Installs the hooks. `wanted` must be a static array that ends with an item of zeros, and must be the same
 * at each call. */
void slots_hook(const Interception *wanted);
void slots_restore(void);

/* Hooks the libraries that have been loaded since the last update. Any thread may call it, without the native
 * lock. */
void slots_hook_new_libraries(void);

/* For a call that `library` is about to make through a function pointer. If the pointer leads to one of the
 * first `count` interceptions, this returns a thunk to call instead. Otherwise it returns the pointer
 * unchanged. */
void *slots_thunk_for_pointer(void *function, int count, const Library *library);

/* A library's variables. The library is NULL for the core's own. */
typedef struct {
    const Library *library;
    uintptr_t start, end;
    uintptr_t image_start; /* its code lies between this and `start` */
} LibraryData;

void each_library_data(void (*each)(LibraryData data)); /* it visits none if their list cannot be read */

/* Keeps libraries from being loaded or unloaded, and the process from forking, until the second call. The
 * first never waits, so a hook may call it with the native lock. */
bool slots_try_lock_libraries(void);
void slots_unlock_libraries(void);

EXTERN uint64_t library_unloads; /* as of the last time that slots were hooked */

/* Hooks any slot that is not hooked yet. Returns false if calls may have been missed since slots_hook(),
 * because another tool overwrote a slot or a slot could not be written. */
bool slots_are_intact(void);
void slots_note_miss(void); /* makes slots_are_intact() false; only for a process with one thread */

#endif
