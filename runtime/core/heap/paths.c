#include "heap/paths.h"

enum {
    /* Bounds the walker's memory. Past this many paths, an object shares the path of its holder. */
    MAX_PATHS = 1 << 22,
    /* A list of lists is an ordinary nested structure, not a chain. A general container type counts as a
     * chain only once a path has this many of it. */
    NESTED_CONTAINERS = 4,
};

Paths paths;

static Numbering path_numbers;

static PathId
numbered_path(PathId parent, StringId step, StringId type, bool is_chain)
{
    PathId id = number_of_key(&path_numbers, (Key){parent, is_chain ? UINT64_MAX : step, type});
    if (id == paths.count) {
        Path path = {parent, step, type, .is_chain = is_chain};
        if (id != EMPTY_PATH) {
            path.length = PATH(parent)->length + 1;
            path.is_programs = PATH(parent)->is_programs;
            path.is_garbage = PATH(parent)->is_garbage;
        }
        PUSH(paths, path);
    }
    return id;
}

void
paths_begin(void)
{
    numbered_path(EMPTY_PATH, intern_string(""), 0, false);
}

static bool
can_extend(PathId path)
{
    return path == EMPTY_PATH ||
           (!PATH(path)->is_closed && PATH(path)->length < MAX_PATH_STEPS && paths.count < MAX_PATHS);
}

PathId
child_path(PathId parent, StringId step, StringId type)
{
    return can_extend(parent) ? numbered_path(parent, step, type, false) : parent;
}

static bool
is_general_container(PyObject *object)
{
    Shape shape = shape_of(object);
    return (!(Py_TYPE(object)->tp_flags & Py_TPFLAGS_HEAPTYPE) && !PyTraceBack_Check(object) &&
            !PyExceptionInstance_Check(object) && shape != FRAME_SHAPE) ||
           shape == TYPE_SHAPE || shape == DEQUE_SHAPE || shape == CACHE_SHAPE;
}

/* If the target would continue a chain, returns the nearest prefix of `path` that ends in the same type.
 * Otherwise returns EMPTY_PATH. */
static PathId
repeated_part(PathId path, PyObject *target, StringId type)
{
    PathId nearest = EMPTY_PATH;
    for (int count = 0; path != EMPTY_PATH; path = PATH(path)->parent) {
        if (PATH(path)->type == type) {
            nearest = nearest ?: path;
            if (++count == NESTED_CONTAINERS || !is_general_container(target)) {
                return nearest;
            }
        }
    }
    return EMPTY_PATH;
}

static void
append_steps_between(PathId start, PathId end)
{
    if (end != start) {
        append_steps_between(start, PATH(end)->parent);
        append_utf8(PATH(end)->is_chain ? "" : string_text(PATH(end)->step));
    }
}

static PathId
chain_path(PathId start, PathId end, StringId step)
{
    append_steps_between(start, end);
    append_utf8(string_text(step));
    StringId loop = end_string();
    if (!PATH(start)->is_chain && can_extend(start)) {
        start = numbered_path(start, loop, PATH(start)->type, true);
    }
    PATH(start)->has_several_loops |= PATH(start)->step != loop;
    return start;
}

static PathId
found_path_after(PathId path, Step step, PyObject *target)
{
    StringId type = type_name_id(Py_TYPE(target)), text = step_string(step, Py_TYPE(target));
    PathId start = repeated_part(path, target, type);
    if (start != EMPTY_PATH) {
        return chain_path(start, path, text);
    }
    PathId child = child_path(path, text, type);
    PATH(child)->is_closed |= child != path && PyCode_Check(target);
    return child;
}

PathId
path_after(PathId path, Step step, PyObject *target)
{
    static struct {
        Step step;
        PyTypeObject *type;
        PathId before, after;
    } recent[1 << 12];
    if (step.kind == NO_STEP || PATH(path)->is_closed) {
        return path;
    }
    uint64_t hash = ((uintptr_t)step.name + 3 * (uintptr_t)Py_TYPE(target) + path) * 0x9e3779b97f4a7c15;
    __auto_type known = &recent[hash >> 52];
    if (known->before != path || known->type != Py_TYPE(target) || known->step.kind != step.kind ||
        known->step.name != step.name || known->step.code != step.code) {
        known->step = step;
        known->type = Py_TYPE(target);
        known->before = path;
        known->after = found_path_after(path, step, target);
    }
    return known->after;
}

StringId
last_step(PathId path)
{
    if (!PATH(path)->is_chain) {
        return PATH(path)->step;
    }
    append_utf8("(");
    append_utf8(string_text(PATH(path)->step));
    append_utf8(PATH(path)->has_several_loops ? "|...)*" : ")*");
    return end_string();
}

int
steps_in_common(PathId left, PathId right)
{
    while (left != right) { /* a parent has a lower id than its children */
        *(left > right ? &left : &right) = PATH(Py_MAX(left, right))->parent;
    }
    return PATH(left)->length;
}
