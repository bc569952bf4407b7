#include "heap/path_sets.h"

enum { MAX_SETS = 1 << 22 }; /* bounds the walker's memory */

PathSets path_sets;

static Numbering numbers;

static PathSetId
numbered_set(PathSet set)
{
    PathSetId id = number_of_key(&numbers, (Key){set.earlier, set.path, set.count});
    if (id == path_sets.count) {
        PUSH(path_sets, set);
    }
    return id;
}

void
path_sets_begin(void)
{
    numbered_set((PathSet){0});
}

PathSetId
set_with_path(PathSetId set, PathId path)
{
    for (PathSetId at = set; at; at = PATH_SET(at)->earlier) {
        if (PATH_SET(at)->path == path) {
            return set;
        }
    }
    bool has_room = path && !is_full(set) && path_sets.count < MAX_SETS;
    return has_room ? numbered_set((PathSet){set, path, PATH_SET(set)->count + 1}) : set;
}

PathSetId
union_of_paths(PathSetId first, PathSetId second)
{
    if (!first || !second || first == second || is_full(first)) {
        return first ?: second;
    }
    PathSet last = *PATH_SET(second);
    return set_with_path(union_of_paths(first, last.earlier), last.path);
}
