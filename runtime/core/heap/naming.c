#include "heap/naming.h"
#include "heap/blocks.h"
#include "heap/garbage.h"
#include "attribution/scope.h"
#include "cpython/interpreter.h"

Names names;

/* More bits in `graph.flags`. IS_RESERVED marks an object that has been reached only by a last-resort step,
 * so that a better path can still replace its name. */
enum { KEY_USE_SHIFT = 3, KEY_USE_MASK = 3 << KEY_USE_SHIFT, IS_RESERVED = 32, IS_FIRST_OF_GROUP = 64 };
_Static_assert(1 << KEY_USE_SHIFT == FIRST_FREE_FLAG, "the graph has taken more flags");

typedef STACK(PyObject *) Objects;

static Objects parts; /* reached by NO_STEP, so as near as their holder: these go before the queue */
static Objects queue, last_resorts, permanent, pinned, libraries, own_modules, main_modules;
static bool has_tasks, are_tasks_searched;
static PathId own_path, interpreter_path, interned_path;

static struct {
    PyObject *object;
    Number number;
    KeyUse keys;
} holder;

static PathId
group_path(const char *name, bool is_closed)
{
    PathId path = child_path(EMPTY_PATH, intern_string(name), 0);
    PATH(path)->is_closed = is_closed;
    return path;
}

static bool
is_named(Number number)
{
    return names.path[number] && !(graph.flags[number] & IS_RESERVED);
}

static void
set_name(Number number, PathId path, KeyUse keys)
{
    names.path[number] = path;
    graph.flags[number] = (graph.flags[number] & ~(KEY_USE_MASK | IS_RESERVED)) | keys << KEY_USE_SHIFT;
}

static void
enqueue(PyObject *object)
{
    if (!is_leaf(object)) {
        PUSH(queue, object);
    }
}

static void
note_other_path(Number number, PathId path)
{
    if (path != names.path[number]) {
        names.also[number] = set_with_path(names.also[number], path);
    }
}

/* Names the target by `path` and queues it. If the target has a name already, `path` may become its second
 * path instead. */
static void
reach(PyObject *target, Number number, PathId path, Step step)
{
    if (is_named(number) || (step.is_last_resort && names.path[number])) {
        note_other_path(number, path);
        return;
    }
    PathId reserved = names.path[number];
    set_name(number, path, step.keys_of_target);
    note_other_path(number, reserved);
    if (step.is_last_resort) {
        graph.flags[number] |= IS_RESERVED;
        has_tasks |= step.enters_task;
        if (!step.enters_task || are_tasks_searched) {
            PUSH(last_resorts, target);
        }
    }
    else if (step.kind == NO_STEP && !is_leaf(target)) {
        PUSH(parts, target);
    }
    else {
        enqueue(target);
    }
}

/* Whether a reference from the current holder can give its target a name, or another path that is worth
 * showing. One is enough for a class, to which each instance refers. */
static bool
adds_information(PyObject *target, Number number)
{
    if (!is_named(number)) {
        return true;
    }
    if ((names.also[number] && (is_full(names.also[number]) || PyType_Check(target))) ||
        PATH(names.path[number])->is_closed || graph.flags[number] & IS_FIRST_OF_GROUP) {
        return false;
    }
    return holder.number < graph.first_garbage && !dominates(number, holder.number);
}

static void
follow_function_parts(PyObject *tuple, Number number)
{
    set_name(number, names.path[holder.number], DATA_KEYS);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        if (adds_information(item, number_of(item))) {
            Step step = step_to_function_part((PyFunctionObject *)holder.object, tuple, i);
            reach(item, number_of(item), path_after(names.path[number], step, item), step);
        }
    }
}

static void
follow(PyObject *target, PyObject *key)
{
    Number number = number_of(target);
    PathId path = names.path[holder.number];
    bool closes_cycle = number >= graph.first_garbage && graph.flags[number] & IS_FIRST_OF_GROUP;
    if (closes_cycle ? names.also[number] : !adds_information(target, number)) {
        return;
    }
    if (PyFunction_Check(holder.object) && !is_named(number) && PyTuple_CheckExact(target) &&
        (target == PyFunction_GET_CLOSURE(holder.object) ||
         target == PyFunction_GET_DEFAULTS(holder.object))) {
        follow_function_parts(target, number);
        return;
    }
    Step step = PATH(path)->is_closed ? (Step){0} : step_between(holder.object, holder.keys, target, key);
    if (closes_cycle) {
        path = step.kind == NO_STEP ? path : child_path(path, step_string(step, Py_TYPE(target)), 0);
        names.also[number] = set_with_path(NO_PATHS, path);
        return;
    }
    reach(target, number, path_after(path, step, target), step);
}

static void
search_breadth_first(void)
{
    /* The queue is compacted when over half of it is done, but only once that frees enough memory to be worth
     * a move. */
    enum { DONE_BEFORE_MOVING = 1 << 16 };
    while (parts.count || queue.count || last_resorts.count) {
        for (size_t next = 0; parts.count || next < queue.count;) {
            holder.object = parts.count ? POP(parts) : queue.items[next++];
            holder.number = number_of(holder.object);
            holder.keys = (graph.flags[holder.number] & KEY_USE_MASK) >> KEY_USE_SHIFT;
            each_reference(holder.object, follow);
            if (next > DONE_BEFORE_MOVING && 2 * next > queue.count) {
                memmove(queue.items, queue.items + next, (queue.count -= next) * sizeof *queue.items);
                next = 0;
            }
        }
        queue.count = 0;
        for (size_t i = 0; i < last_resorts.count; i++) {
            uint8_t *flags = &graph.flags[number_of(last_resorts.items[i])];
            if (*flags & IS_RESERVED) {
                *flags &= ~IS_RESERVED;
                enqueue(last_resorts.items[i]);
            }
        }
        last_resorts.count = 0;
    }
}

/* ---- Where the search begins ---- */

static bool
begin_group(PyObject *object, PathId path, KeyUse keys)
{
    Number number = number_of(object);
    bool is_new = !is_named(number);
    if (is_new) {
        set_name(number, path, keys);
        graph.flags[number] |= IS_FIRST_OF_GROUP;
    }
    return is_new;
}

static void
sort_pinned(PyObject *object, uint32_t id)
{
    if (!(graph.flags[graph.numbers[id]] & HAS_UNSEEN_HOLDER)) {
        return;
    }
    if (is_block(object)) {
        PUSH(libraries, object);
    }
    else if (!is_permanent(object)) {
        PUSH(pinned, object);
    }
    else if (begin_group(object, PyUnicode_CheckExact(object) ? interned_path : interpreter_path,
                         DATA_KEYS)) {
        PUSH(permanent, object);
    }
}

bool
is_own_module(PyObject *name)
{
    return str_starts_with(name, "_aprof") &&
           (PyUnicode_GET_LENGTH(name) == strlen("_aprof") || str_starts_with(name, "_aprof."));
}

static void
append_module_name(PyObject *name)
{
    str_starts_with(name, "__mp_main__") ? append_utf8("__main__") : append_str(name);
}

static void
begin_module(PyObject *module, PyObject *key)
{
    PyObject *globals = ((PyModuleObject *)module)->md_dict;
    PathId path = own_path;
    if (!is_own_module(key)) {
        append_module_name(str_in(globals, "__name__") ?: key);
        StringId name = end_string();
        append_str(str_in(globals, "__file__"));
        StringId file = end_string();
        path = child_path(EMPTY_PATH, name, 0);
        PATH(path)->is_programs = scope_verdict(string_text(name), string_text(file)) == INSIDE;
    }
    /* sys.modules lists each module after the modules that it imported, so searching in that order names a
     * shared object after the module that defined it. The exception is `__main__`, which is listed early, and
     * so is searched after the others. */
    bool is_main = !strcmp(string_text(PATH(path)->step), "__main__");
    Objects *later = path == own_path ? &own_modules : is_main ? &main_modules : &queue;
    if (begin_group(globals, path, DECLARED_NAMES)) {
        PUSH(*later, globals);
    }
    if (begin_group(module, path, DATA_KEYS)) {
        PUSH(*later, module);
    }
}

static void
search_from_all(PyObject **objects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enqueue(objects[i]);
    }
    search_breadth_first();
}

static void
reach_from_outside(PyObject *target, PathId path, Step step)
{
    Number number = number_of(target);
    if (!is_named(number) || !(graph.flags[number] & IS_FIRST_OF_GROUP)) {
        reach(target, number, path, step);
    }
}

static Frame *running;
static bool wants_own_frames;

static void
follow_from_frame(PyObject *target, PyObject *Py_UNUSED(key))
{
    Step step = step_from_frame(running, target);
    PathId path = own_path;
    if (!wants_own_frames) {
        StringId type = type_name_id(Py_TYPE(target));
        PyObject *module = str_in(running->f_globals, "__name__");
        append_module_name(module);
        append_utf8(module ? "." : "");
        append_function_and_variable(step);
        path = child_path(EMPTY_PATH, end_string(), type);
        PATH(path)->is_programs = true;
    }
    reach_from_outside(target, path, step);
}

/* The search from one frame finishes before the next frame's begins, outermost first. An object's path then
 * does not depend on which inner calls happened to be running. */
static void
search_from_frame(Frame *frame)
{
    if (frame->owner == FRAME_OWNED_BY_THREAD && !code_is_shim(frame_code(frame)) &&
        is_own_module(str_in(frame->f_globals, "__name__")) == wants_own_frames) {
        running = frame;
        each_reference_of_frame(frame, follow_from_frame);
        search_breadth_first();
    }
}

/* Tasks are short-lived, like calls, and are searched in the same way: one at a time, and after the
 * long-lived roots. */
static void
search_from_task(PyObject *object)
{
    if (is_any_generator(object) && set_has(&graph.objects, object) &&
        graph.flags[number_of(object)] & IS_RESERVED) {
        PUSH(last_resorts, object);
        search_breadth_first();
    }
}

static void
follow_from_thread(PyObject *target, const char *group)
{
    reach_from_outside(target, group_path(group, false), (Step){0});
}

static void
follow_from_interpreter(PyObject *target, const char *group)
{
    reach_from_outside(target, group_path(group, true), (Step){0});
}

static void
follow_from_shim(PyObject *target, PyObject *Py_UNUSED(key))
{
    if (!is_named(number_of(target))) {
        reach_from_outside(target, interpreter_path, (Step){0});
    }
}

/* Names an object that no named root leads to. Its path is the group, and then the object's type. */
static void
search_from_anonymous(PyObject *object, PathId group)
{
    if (!is_named(number_of(object))) {
        StringId type = type_name_id(Py_TYPE(object));
        append_utf8(" ");
        append_utf8(string_text(type));
        begin_group(object, child_path(group, end_string(), type), DATA_KEYS);
        enqueue(object);
        search_breadth_first();
    }
}

static void
search_from_library(Block *globals, const WalkRequest *request, PathId group)
{
    append_utf8(" ");
    append_utf8(request->globals[globals->source].library->name);
    begin_group(&globals->header, child_path(group, end_string(), 0), DATA_KEYS);
    enqueue(&globals->header);
    search_breadth_first();
}

/* ---- What each step keeps alive ---- */

/* Marks, for each object, the steps of its path whose removal would free it. */
static void
derive_sole_steps(PathId unseen_holder)
{
    for (Number number = ROOT + 1; number < graph.end; number++, progress++) {
        Number above = graph.dominator[number];
        PathId path = names.path[number];
        uint8_t flags = graph.flags[number];
        uint64_t all_steps = ((uint64_t)1 << PATH(path)->length) - 1, last = (all_steps + 1) / 2, sole = 0;
        if (flags & IS_FIRST_OF_GROUP || (PATH(path)->is_closed && PATH(path)->length == 1)) {
            names.sole_steps[number] = all_steps;
            continue;
        }
        if (above != ROOT) {
            sole = names.sole_steps[above] & (((uint64_t)1 << steps_in_common(names.path[above], path)) - 1);
        }
        if (flags & IS_HELD_ONCE && names.path[above] != path) {
            sole |= last;
        }
        names.sole_steps[number] = sole;
        PathSetId own = flags & IS_HELD_ONCE ? NO_PATHS : names.also[number];
        own = flags & HAS_UNSEEN_HOLDER ? set_with_path(own, unseen_holder) : own;
        names.also[number] = own && PATH(path)->is_garbage ? own : union_of_paths(own, names.also[above]);
    }
}

void
name_objects(const WalkRequest *request)
{
    NEW_ARRAY(names.path, graph.end);
    NEW_ARRAY(names.also, graph.end);
    paths_begin();
    path_sets_begin();
    own_path = group_path(OWN_GROUP, true);
    interpreter_path = group_path(INTERPRETER_GROUP, true);
    interned_path = group_path(INTERNED_GROUP, true);
    PathId unreferenced = group_path(UNREFERENCED_GROUP, false), c_code = group_path(C_CODE_GROUP, false);
    PathId garbage[] = {[COLLECTABLE] = group_path(GARBAGE_GROUP, false),
                        [FROZEN] = group_path(FROZEN_GROUP, false),
                        [UNTRAVERSABLE] = group_path(UNTRAVERSABLE_GROUP, false)};
    for (size_t i = 0; i < sizeof garbage / sizeof *garbage; i++) {
        PATH(garbage[i])->is_garbage = true;
    }

    each_module(begin_module);
    set_each(&graph.objects, sort_pinned);
    search_from_all(main_modules.items, main_modules.count);
    each_running_frame(search_from_frame);
    each_root_of_threads(follow_from_thread);
    search_breadth_first();
    are_tasks_searched = true;
    if (has_tasks) {
        each_tracked_object(interpreter.main, search_from_task);
    }

    reach_from_outside(request->walker, own_path, (Step){0});
    search_from_all(own_modules.items, own_modules.count);
    wants_own_frames = true;
    each_running_frame(search_from_frame);
    each_root_of_interpreter(follow_from_interpreter);
    search_from_all(permanent.items, permanent.count);
    each_root(follow_from_shim);
    search_breadth_first();

    for (size_t i = 0; i < libraries.count; i++) {
        search_from_library((Block *)libraries.items[i], request, group_path(LIBRARY_GROUP, false));
    }
    for (size_t i = 0; i < pinned.count; i++) {
        if (graph.flags[number_of(pinned.items[i])] & HAS_NO_SEEN_HOLDER) {
            search_from_anonymous(pinned.items[i], unreferenced);
        }
    }
    for (size_t i = 0; i < pinned.count; i++) {
        search_from_anonymous(pinned.items[i], c_code);
    }
    for (size_t i = 0; i < graph.cycles.count; i++) {
        PyObject *member = graph.cycles.items[i];
        search_from_anonymous(
            member, set_has(&graph.held_by_blocks, member) ? c_code : garbage[fate_of_cycle(member)]);
    }
    RELEASE_STACK(queue);
    RELEASE_STACK(pinned);
    RELEASE_ARRAY(graph.first, graph.end);
    names.sole_steps = graph.extent;
    derive_sole_steps(c_code);
}
