/* A binding is one library's use of one function. Each has a tiny function of its own, a thunk, which goes in
 * the library's relocation slot. So a hook knows which library called, even by a tail call, and which
 * function the slot led to before: that may be another allocator, or another profiler's hook.
 *
 * A library can copy a thunk's address and call it at any later time, so a binding never changes or ends. */
#ifndef APROF_NATIVE_BINDINGS_H
#define APROF_NATIVE_BINDINGS_H

#include "cpython/compat.h"

typedef enum {
    THIRD_PARTY,
    STANDARD_MODULE, /* an extension module of Python's own, which has no threads of its own to wait for */
    INTERPRETER,
} LibrarySort;

typedef struct Library {
    uint32_t id;
    LibrarySort sort;
    char name[];
} Library;

/* Every hooked function takes at most four integers or pointers, and returns one or nothing. */
typedef uintptr_t Word;
typedef struct Binding Binding;
typedef Word (*Target)(Word, Word, Word, Word);
typedef Word (*Hook)(Word, Word, Word, Word, const Binding *);

struct Binding {
    Hook hook;
    Target target;
    const Library *library;
};

/* One thread at a time may call these. The first two return NULL when memory or thunks have run out. */
const Library *library_at(const char *path);
void *thunk_for(Binding binding);
const Binding *binding_of(const void *thunk); /* NULL for anything but a thunk */

/* Whether a hook that ends by calling its target leaves no frame. That depends on the compiler's flags. */
bool thunks_leave_no_frame(void);

#endif
