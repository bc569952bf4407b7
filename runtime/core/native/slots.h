/* Points the loaded libraries' relocation slots at hooks, and back. A library calls malloc through such a
 * slot, so this needs no LD_PRELOAD, works in a running process, and costs nothing once it is undone. */
#ifndef APROF_NATIVE_SLOTS_H
#define APROF_NATIVE_SLOTS_H

#include "native/bindings.h"

typedef struct {
    const char *symbol;
    Hook hook;
    /* Whether to hook it in a library of this sort. */
    bool (*is_wanted)(LibrarySort sort);
    /* It has several versions, so only the dynamic linker knows which one an unresolved slot will get. */
    bool is_versioned;
} Interception;

void slots_init(void); /* call it as the core loads */

/* `wanted` must last, and end with an item of zeros. It must be the same at each call. */
void slots_hook(const Interception *wanted);
void slots_restore(void);

/* Hooks the libraries that have been loaded since. Any thread may call it, without the native lock. */
void slots_hook_new_libraries(void);

/* For a call that `library` is about to make through a pointer. If that leads to one of the first `count`
 * interceptions, this gives a thunk for it, and otherwise the pointer itself. */
void *slots_thunk_for_pointer(void *function, int count, const Library *library);

/* Hooks whatever is not hooked. Returns false if anything has been missed since slots_hook(), because another
 * tool overwrote a slot, or a slot could not be written. */
bool slots_are_intact(void);
void slots_note_miss(void); /* makes that return false. Only for a process with one thread */

#endif
