#include "ledger/sample_capture.h"
#include "attribution/invalidation.h"
#include "cpython/interpreter.h"
#include "ledger/journal.h"

/* A deeper stack starts with <overflow>. Python's default recursion limit is 1,000. */
enum { MOST_FRAMES = 2048 };

/* A frame and its callers, as far as they are not hidden. */
typedef struct {
    NodeId node;
    uint32_t depth;
} Prefix;

typedef struct {
    const _Py_CODEUNIT *instruction;
    Prefix whole, in_scope; /* the second ends at the innermost frame in scope */
} Level;

/* The last stack, outermost first from index 1. Only the frames that differ from it are looked up. */
static struct {
    Level levels[MOST_FRAMES + 1];
    uint32_t count;
    uint64_t invalidations;
} last;

static Frame *frames[MOST_FRAMES];

void
capture_forget(void)
{
    last.count = 0;
}

static Prefix
extended(Prefix prefix, const Site *site)
{
    uint32_t known = sample_table->node_count;
    NodeId node = sample_table_node(prefix.node, site->id);
    if (node == known) {
        journal_note_site(site);
    }
    return (Prefix){node, prefix.depth + 1};
}

/* Continues `level` with the stack that ends at `at`. */
static bool
add_frames(Frames at, Level *level)
{
    uint32_t count = 0, same = 0;
    for (; at.frame && count < MOST_FRAMES; at = frames_next(at)) {
        frames[count++] = at.frame;
    }
    if (!journal_make_room_for_sample(count + 1)) {
        return false;
    }
    level->whole = at.frame ? extended(level->whole, site_with_id(SITE_OVERFLOW)) : level->whole;
    if (last.levels[0].whole.node != level->whole.node || last.invalidations != invalidations) {
        last.count = 0;
    }
    last.levels[0] = *level;
    last.invalidations = invalidations;
    while (same < Py_MIN(count, last.count) &&
           last.levels[same + 1].instruction == frame_instruction(frames[count - 1 - same])) {
        same++;
    }
    *level = last.levels[same];
    while (same < count) {
        const CachedSite *cached = site_cache_get(frames[count - 1 - same]);
        level->instruction = cached->instruction;
        level->whole = cached->verdict == HIDDEN ? level->whole : extended(level->whole, cached->site);
        level->in_scope = cached->verdict == INSIDE ? level->whole : level->in_scope;
        last.levels[++same] = *level;
    }
    last.count = count;
    return true;
}

static bool
ends_at(Prefix prefix, const Site *site)
{
    return prefix.node && sample_nodes(sample_table)[prefix.node].site == site->id;
}

bool
capture_stack(const Context *context, SampledStack *stack)
{
    const ContextKey *key = &context->key;
    PyThreadState *thread = attached_thread();
    Level level = {0};
    if (!add_frames(frames_of(thread), &level)) {
        return false;
    }
    Frames waiting = key->via && !level.in_scope.node ? frame_waiting_for(thread, &(Text){0}) : (Frames){0};
    if (waiting.frame) {
        level = (Level){0};
        if (!add_frames(waiting, &level) || !add_frames(frames_of(thread), &level)) {
            return false;
        }
    }
    Prefix charged = ends_at(level.in_scope, key->site) ? level.in_scope
                     : ends_at(level.whole, key->site)  ? level.whole
                                                        : (Prefix){0};
    Prefix kept = charged.node && key->via && !key->tags.imports ? level.whole : charged;
    *stack = (SampledStack){.node = kept.node, .depth = kept.depth, .callees = kept.depth - charged.depth};
    return true;
}
