#include "attribution/tags.h"
#include "attribution/activity.h"
#include "attribution/detail.h"
#include "attribution/invalidation.h"
#include "attribution/threads.h"
#include "base/hash.h"

Tagging tagging;
static Map numbers; /* by the hash of the tags */

/* The last answers of two lookups that are slow, with what they were for. */
static struct {
    const PyThreadState *thread;
    uint64_t thread_id;
    Text name;
    ImportId import;
    Text chain;
} last;

void
tags_forget(void)
{
    tagging = (Tagging){0};
    memset(&last, 0, sizeof last);
    map_clear(&numbers);
    fast_path.thread = NO_FAST_THREAD;
}

static Text
name_of_running_thread(PyThreadState *thread)
{
    /* A new thread has no name until `threading` registers it, so an empty name is looked up again. */
    if (thread != last.thread || thread->id != last.thread_id || !last.name) {
        last.thread = thread, last.thread_id = thread->id;
        last.name = thread_name(thread);
    }
    return last.name;
}

static Text
chain_as_text(ImportId import)
{
    if (import != last.import) {
        last.import = import;
        last.chain = import ? text_from_utf8(import_chain(import), strlen(import_chain(import))) : 0;
    }
    return last.chain;
}

static uint16_t
number_for(Tags tags)
{
    if (tags_are_equal(tags, (Tags){0})) {
        return 0;
    }
    uint64_t hash = hash_mix(hash_mix(0, (uint64_t)tags.thread << 32 | tags.label), tags.imports) | 1;
    uint64_t number = map_get(&numbers, hash);
    if (!number) {
        if (numbers.used == UINT16_MAX) {
            map_empty(&numbers);
            invalidate_all_instructions();
        }
        map_put(&numbers, hash, number = numbers.used + 1);
    }
    return number;
}

void
tags_refresh(PyThreadState *thread)
{
    Tags tags = {
        .label = label_variable ? label_of_running_thread(thread) : 0,
        .thread = detail.threads ? name_of_running_thread(thread) : 0,
        .imports = chain_as_text(activity_now().import),
    };
    if (!tags_are_equal(tags, tagging.tags)) {
        tagging = (Tagging){tags, package_imported_by(tags), number_for(tags)};
        fast_path.thread = NO_FAST_THREAD;
    }
}

Tags
tags_of_paused_thread(PyThreadState *thread)
{
    return (Tags){
        .label = label_of_paused_thread(thread),
        .thread = detail.threads ? thread_name(thread) : 0,
        .imports = chain_as_text(activity_of_stack(thread).import),
    };
}

Text
package_imported_by(Tags tags)
{
    const char *module = last_link(text_utf8(tags.imports));
    return text_from_utf8(module, strcspn(module, "."));
}

Site *
site_of_import(Tags tags)
{
    return site_without_code(last_link(text_utf8(tags.imports)), "<import>");
}
