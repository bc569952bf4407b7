#include "attribution/call_path.h"
#include "attribution/detail.h"
#include "attribution/stacks.h"

/* One update reads at most MAX_NEW_STEPS frames, which is four times Python's default recursion limit. A
 * frame that loses its hint to another is only read again. */
enum { MAX_NEW_STEPS = 4096, MAX_STEPS = 2 * MAX_NEW_STEPS, HINTS = 1 << 10 };

/* A step is one cached frame. Steps are numbered from the outermost frame that was read, and step 0 stands
 * for no frame. */
typedef uint16_t StepId;

/* A summary of one frame together with all its callers. A hidden frame has a copy of its caller's summary. */
typedef struct {
    uint16_t visible; /* how many of these frames are not hidden */
    StepId charged;   /* the innermost frame that is in scope */
    StepId library;   /* the first frame inside the charged one that belongs to a package */
    /* The outermost frame that an attribution here depends on, or 0 if it depends on where the stack ends. */
    StepId lowest;
    Text via, package;
    uint64_t signature; /* a hash of what a callee's attribution uses from these frames */
} Step;

/* A frame that is not hidden. `hash` covers this frame and the visible frames that led to it. */
typedef struct {
    uint64_t hash;
    Site *site;
    StepId step;
    uint8_t cause;
    bool may_forward_requests;
} VisibleFrame;

static struct {
    StepId top;
    StepId compared; /* no step up to this one has been replaced since they were all compared */
    uint64_t generation;
    /* Kept apart from `steps`, so that comparing frames touches few cache lines. */
    struct {
        Frame *frame;
        const _Py_CODEUNIT *instruction;
    } frames[MAX_STEPS];
    Step steps[MAX_STEPS];
    VisibleFrame visible[MAX_STEPS]; /* indexed from 1 */
    uint64_t powers[MAX_STEPS];
    uint32_t power_count;
    StepId hints[HINTS]; /* from a frame's address to the step at which it was last seen */
    Frame *unread[MAX_STEPS + MAX_NEW_STEPS];
} path;

void
call_path_forget(void)
{
    path.top = 0;
    path.steps[0].signature = hash_mix(path.steps[0].signature, ++path.generation);
}

HOT StepId *
hint_for(const Frame *frame)
{
    return &path.hints[(uintptr_t)frame / 32 % HINTS];
}

/* Compares the cached frames with the real ones, outwards from `step`, whose frame is known to be running.
 * Returns the first step whose instruction or caller has changed, or 0. A cached frame may have returned, so
 * it is dereferenced only after its callee's `previous` has confirmed it.
 *
 * Frames whose callers have all been compared get a mark. While one keeps that, it has the same callers. */
HOT StepId
first_change(StepId step)
{
    size_t at = step, last = Py_MAX(path.steps[step].lowest, 1);
    for (; at >= last; at--) {
        const Frame *frame = path.frames[at].frame;
        if (frame_instruction(frame) != path.frames[at].instruction ||
            frame->previous != path.frames[at - 1].frame) {
            return at;
        }
        if (frame_has_mark(frame, CALL_PATH_MARK) && at <= path.compared) {
            break;
        }
    }
    if ((!at || at >= last) && step - at >= STEPS_WORTH_MARKING) {
        path.compared = step;
        for (size_t above = step; above > at; above--) {
            frame_add_mark(path.frames[above].frame, CALL_PATH_MARK);
        }
    }
    return 0;
}

/* Lists in `path.unread` the frames that are new or have changed, innermost first, and shortens the path to
 * the unchanged rest. Returns how many it listed. */
HOT uint32_t
list_unread(Frame *frame)
{
    uint32_t count = 0;
    for (; frame && count < MAX_NEW_STEPS; frame = path.unread[count - 1]->previous) {
        StepId step = *hint_for(frame);
        if (step > path.top || path.frames[step].frame != frame) {
            path.unread[count++] = frame;
            continue;
        }
        StepId changed = first_change(step);
        if (!changed && step + count < MAX_STEPS) {
            path.top = step;
            return count;
        }
        for (StepId last = changed ? changed : step; step >= last; step--) {
            path.unread[count++] = path.frames[step].frame;
        }
        path.top = changed ? path.top : 0;
    }
    path.top = 0;
    return Py_MIN(count, (uint32_t)MAX_NEW_STEPS);
}

/* The hash of the `count` visible frames that end with number `last`. */
HOT uint64_t
hash_of_run(uint32_t last, uint32_t count)
{
    for (; UNLIKELY(path.power_count <= count); path.power_count++) {
        path.powers[path.power_count] =
            path.power_count ? sequence_next_power(path.powers[path.power_count - 1]) : 1;
    }
    return sequence_without_start(path.visible[last].hash, path.visible[last - count].hash,
                                  path.powers[count]);
}

HOT bool
push(Frame *frame, uint32_t callers)
{
    static const CachedSite no_code = {.verdict = HIDDEN};
    StepId below = path.top, id = below + 1;
    const CachedSite *cached = frame_code(frame) ? site_cache_get(frame) : &no_code;
    /* Give up in two cases. The lookup may have invalidated the path. And if the instruction could not be
     * cached, nothing will invalidate the path when its code is freed. */
    if (UNLIKELY(path.top != below || (!cached->instruction && cached != &no_code))) {
        return false;
    }
    path.compared = Py_MIN(path.compared, below);
    path.frames[id].frame = frame;
    path.frames[id].instruction = frame_instruction(frame);
    *hint_for(frame) = path.top = id;
    Step *step = &path.steps[id];
    *step = path.steps[below];
    if (cached->verdict == HIDDEN) {
        return true;
    }
    uint32_t visible = ++step->visible;
    uint64_t hash = callers ? sequence_append(path.visible[visible - 1].hash, (uint64_t)cached->site) : 0;
    path.visible[visible] =
        (VisibleFrame){hash, cached->site, id, cached->cause, cached->may_forward_requests};
    uint64_t outer = step->signature;
    if (cached->verdict == INSIDE) {
        step->charged = id;
        step->library = step->via = step->package = 0;
        step->lowest = visible > callers ? path.visible[visible - callers].step : 0;
        outer =
            path.steps[0].signature ^ (callers ? hash_of_run(visible - 1, Py_MIN(visible - 1, callers)) : 0);
    }
    else if (cached->package) {
        /* Without callers, the frames in between cannot affect the context. */
        if (!callers && step->library) {
            outer = path.steps[step->library].signature;
        }
        step->package = cached->package;
        step->via = step->library ? step->via : cached->package;
        step->library = step->library ? step->library : id;
    }
    step->signature = hash_mix(outer, (uint64_t)cached->instruction);
    return true;
}

/* Updates the path so that it ends at `frame`. Returns false if the path cannot be used. */
HOT bool
follow(Frame *frame)
{
    for (uint32_t count = list_unread(frame); count--;) {
        if (!push(path.unread[count], detail.callers)) {
            return false;
        }
    }
    /* If only the inner part of a very deep stack was read, the path is usable only if that part decides the
     * attribution. */
    return LIKELY(path.steps[path.top].lowest) || !path.top || !path.frames[1].frame->previous;
}

uint64_t
call_path_signature(const Frame *innermost)
{
    return follow(innermost->previous)
               ? hash_mix(path.steps[path.top].signature, (uint64_t)frame_instruction(innermost))
               : 0;
}

HOT uint64_t
hash_of_callees(uint32_t charged, uint32_t innermost, uint32_t depth)
{
    uint32_t others = innermost - charged - 1, kept = Py_MIN(others, callees_kept(depth));
    uint64_t hash = hash_of_run(charged + kept, kept);
    hash = kept < others ? sequence_append(hash, (uint64_t)site_with_id(SITE_OMITTED)) : hash;
    return sequence_append(hash, (uint64_t)path.visible[innermost].site);
}

bool
call_path_attribute(Frame *innermost, Attribution *found)
{
    if (!follow(innermost) || !path.steps[path.top].visible) {
        return false;
    }
    Step step = path.steps[path.top];
    uint32_t callers = detail.callers;
    uint32_t charged = path.steps[step.charged].visible;
    bool has_no_scope = !charged, is_in_scope = charged == step.visible, has_caller = true;
    if (!charged || (UNLIKELY(path.visible[charged].may_forward_requests) && step.library &&
                     forwards_requests_to(path.visible[charged].site, path.frames[step.library].frame))) {
        charged = step.visible;
        step.via = step.package = 0;
        has_caller = false;
    }
    *found = (Attribution){
        .charged = path.frames[path.visible[charged].step].frame,
        .site = path.visible[charged].site,
        .via = step.via,
        .package = step.package,
        .cause = path.visible[step.visible].cause,
        .has_no_scope = has_no_scope,
        .is_in_scope = is_in_scope,
        .has_caller = has_caller,
        .stack = callers ? hash_of_run(charged - 1, Py_MIN(charged - 1, callers)) : 0,
        .callees = callers && step.via ? hash_of_callees(charged, step.visible, callers + 1) : 0,
    };
    return true;
}
