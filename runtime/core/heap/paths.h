/* The tree of paths. Objects that are reached by the same steps share a path, and a chain of objects of one
 * type, such as a linked list, collapses into a single step. So the tree stays small however large the heap
 * is. */
#ifndef APROF_HEAP_PATHS_H
#define APROF_HEAP_PATHS_H

#include "heap/steps.h"

typedef uint32_t PathId;
enum { EMPTY_PATH = 0, MAX_PATH_STEPS = 32 }; /* each step has a bit in a 32-bit mask */

typedef struct {
    PathId parent;
    StringId step, type; /* paths that differ only in `type` are merged in the result */
    uint8_t length;
    bool is_chain, has_several_loops;
    bool is_closed;   /* the path is never extended: whatever it leads to shares it */
    bool is_programs; /* the path begins in code that is in scope */
    bool is_garbage;
} Path;

typedef STACK(Path) Paths;
EXTERN Paths paths;

#define PATH(id) (&paths.items[id])

void paths_begin(void);
PathId child_path(PathId parent, StringId step, StringId type);
PathId path_after(PathId path, Step step, PyObject *target); /* also collapses chains */
StringId last_step(PathId path);
int steps_in_common(PathId left, PathId right);

#endif
