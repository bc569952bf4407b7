/* Unwinds the calling thread's C stack, by the tables that compilers write for exceptions. So it needs no
 * frame pointers. Each platform implements this header in a folder of its own. */
#ifndef APROF_NATIVE_UNWINDING_H
#define APROF_NATIVE_UNWINDING_H

#include "native/bindings.h"

/* A call that is under way: where it will return to, and the stack pointer after that. */
typedef struct {
    uintptr_t return_address, stack_pointer;
} NativeCall;

/* The call of the function in which this stands, or into which that is inlined. */
#define THIS_CALL ((NativeCall){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()})

enum { MAX_IMAGE_TEXT = 1024 };

/* A loaded file of code. */
typedef struct {
    uintptr_t base, start, end;
    bool is_hidden;            /* the interpreter's frames and the core's are left out of stacks */
    char text[MAX_IMAGE_TEXT]; /* its name, build ID and path, as readout/native_frames.py reads them */
} Image;

/* Call the functions below only between slots_try_lock_libraries() and slots_unlock_libraries(). */

/* Writes the calls from `first` outwards, and returns their number. It leaves out those whose stack pointer
 * is above `limit`. A function without unwind tables ends the list. */
size_t unwind(NativeCall first, uintptr_t limit, NativeCall *calls, size_t room);

uintptr_t start_of_function(uintptr_t return_address); /* without unwind tables, an address inside it */
bool describe_image(uintptr_t address, Image *image);  /* false if no file has the address */

#endif
