#include "time/sample_sums.h"
#include "readout/exporter.h"

static Map sums;

void
sample_sums_add(SampleSum added)
{
    uint64_t where = hash_mix(0, (uint64_t)added.site << 32 | added.callers);
    uint64_t hash = hash_mix(where, (uint64_t)added.label << 32 | added.thread) | 1;
    SampleSum *sum = (SampleSum *)map_get(&sums, hash);
    if (sum) {
        sum->samples += added.samples;
        sum->nanoseconds += added.nanoseconds;
    }
    else if ((sum = map_put_new(&sums, hash, sizeof *sum))) {
        *sum = added;
    }
}

static PyObject *
export_sum(Exporter *exporter, const SampleSum *sum)
{
    return NEW_STRUCT(
        SamplerRow, .place = export_place(exporter, sum->site), .stack = export_stack(exporter, sum->callers),
        .label = PyLong_FromLongLong(sum->label), .thread = export_text(exporter, sum->thread),
        .samples = PyLong_FromLongLong(sum->samples), .nanoseconds = PyLong_FromLongLong(sum->nanoseconds));
}

PyObject *
sample_sums_export(void)
{
    Exporter exporter = export_begin();
    PyObject *list = PyList_New(0);
    MAP_EACH(item, &sums) {
        if (list) {
            append_or_clear(&list, export_sum(&exporter, (SampleSum *)item->value));
        }
    }
    export_end(&exporter);
    return list;
}

void
sample_sums_clear(void)
{
    map_clear(&sums);
}

size_t
sample_sums_count(void)
{
    return sums.used;
}

void
sample_sums_weigh(void)
{
    double nanoseconds = 1;
    MAP_EACH(item, &sums) {
        nanoseconds += ((SampleSum *)item->value)->nanoseconds;
    }
    MAP_EACH(item, &sums) {
        const SampleSum *sum = (SampleSum *)item->value;
        float share = sum->nanoseconds / nanoseconds;
        usage_add_weight(&site_with_id(sum->site)->function->usage, FUNCTION_NAME, share, false);
        usage_add_weight(text_usage(sum->thread), THREAD_NAME, share, false);
        stack_weigh(sum->callers, share, false);
    }
}

void
sample_sums_merge_evicted(void)
{
    Map old = sums;
    sums = (Map){0};
    MAP_EACH(item, &old) {
        SampleSum sum = *(SampleSum *)item->value;
        own_free((void *)item->value);
        sum.site = site_after_eviction(site_with_id(sum.site))->id;
        sum.callers = stack_after_eviction(sum.callers);
        sum.thread = text_after_eviction(sum.thread);
        sample_sums_add(sum);
    }
    map_clear(&old);
}
