/* A binding is one library's use of one hooked function.
 *
 * Each binding has a tiny function of its own, a thunk, whose address goes in the library's relocation slot.
 * From the thunk, a hook learns which library called, even through a tail call, and which function the slot
 * led to before. That function may be another allocator, or another profiler's hook. A library can copy a
 * thunk's address and call it at any later time, so a binding is never changed or freed. */
#ifndef APROF_NATIVE_BINDINGS_H
#define APROF_NATIVE_BINDINGS_H

#include "cpython/compat.h"

typedef enum {
    THIRD_PARTY,
    STANDARD_MODULE, /* one of Python's own extension modules, which start no threads */
    INTERPRETER,
} LibrarySort;

enum { MAX_LIBRARY_NAME = 200 }; /* a longer one is truncated */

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

/* Whether a hook that ends by calling its target is compiled as a tail call, and so leaves no frame on the
 * stack. That depends on the compiler's flags. */
bool thunks_leave_no_frame(void);

#endif
