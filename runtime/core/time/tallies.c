#include "time/tallies.h"
#include "readout/exporter.h"

static Map tallies;

void
tallies_add(Tally added)
{
    uint64_t where = hash_mix(0, (uint64_t)added.site << 32 | added.callers);
    uint64_t hash = hash_mix(where, (uint64_t)added.label << 32 | added.thread) | 1;
    Tally *tally = (Tally *)map_get(&tallies, hash);
    if (tally) {
        tally->samples += added.samples;
        tally->nanoseconds += added.nanoseconds;
    }
    else if ((tally = map_put_new(&tallies, hash, sizeof *tally))) {
        *tally = added;
    }
}

static PyObject *
export_tally(Exporter *exporter, const Tally *tally)
{
    return NEW_STRUCT(
        SamplerRow, .place = export_place(exporter, tally->site),
        .stack = export_stack(exporter, tally->callers), .label = PyLong_FromLongLong(tally->label),
        .thread = export_text(exporter, tally->thread), .samples = PyLong_FromLongLong(tally->samples),
        .nanoseconds = PyLong_FromLongLong(tally->nanoseconds));
}

PyObject *
tallies_export(void)
{
    Exporter exporter = export_begin();
    PyObject *list = PyList_New(0);
    MAP_EACH(item, &tallies) {
        if (list) {
            append_or_clear(&list, export_tally(&exporter, (Tally *)item->value));
        }
    }
    export_end(&exporter);
    return list;
}

void
tallies_clear(void)
{
    map_clear(&tallies);
}

size_t
tally_count(void)
{
    return tallies.used;
}

void
tallies_weigh(void)
{
    double nanoseconds = 1;
    MAP_EACH(item, &tallies) {
        nanoseconds += ((Tally *)item->value)->nanoseconds;
    }
    MAP_EACH(item, &tallies) {
        const Tally *tally = (Tally *)item->value;
        float share = tally->nanoseconds / nanoseconds;
        standing_weigh(&site_with_id(tally->site)->function->standing, FUNCTION_NAME, share, false);
        standing_weigh(text_standing(tally->thread), THREAD_NAME, share, false);
        stack_weigh(tally->callers, share, false);
    }
}

void
tallies_fold(void)
{
    Map old = tallies;
    tallies = (Map){0};
    MAP_EACH(item, &old) {
        Tally tally = *(Tally *)item->value;
        own_free((void *)item->value);
        tally.site = site_after_fold(site_with_id(tally.site))->id;
        tally.callers = stack_after_fold(tally.callers);
        tally.thread = text_after_fold(tally.thread);
        tallies_add(tally);
    }
    map_clear(&old);
}
