/* Small sets of paths, for the other names that keep an object alive. A set is an earlier set and one more
 * path, so the many objects that are shared alike take one number each. */
#ifndef APROF_HEAP_PATH_SETS_H
#define APROF_HEAP_PATH_SETS_H

#include "heap/paths.h"

typedef uint32_t PathSetId;
enum { NO_PATHS = 0 };

typedef struct {
    PathSetId earlier;
    PathId path;
    uint32_t count;
} PathSet;

typedef STACK(PathSet) PathSets;
EXTERN PathSets path_sets;

#define PATH_SET(id) (&path_sets.items[id])

void path_sets_begin(void);

/* A set that is full stays as it is. */
PathSetId set_with_path(PathSetId set, PathId path);
PathSetId union_of_paths(PathSetId first, PathSetId second);

HOT bool
is_full(PathSetId set)
{
    return PATH_SET(set)->count == MAX_OTHER_PATHS;
}

#endif
