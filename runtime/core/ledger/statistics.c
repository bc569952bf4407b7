#include "ledger/statistics.h"
#include "ledger/row_lookup.h"

void
statistic_add(uint32_t label, const char *name, int64_t amount)
{
    if (memory_exhausted) {
        return;
    }
    Context *context = context_of_label(label);
    Text text = text_from_utf8(name, strlen(name));
    if (!memory_exhausted) {
        row_charge(row_for(context, STATISTIC, text), amount, 0);
    }
}

void
statistic_observe(const char *name, int64_t value)
{
    int64_t unit = 1;
    while (value > 100 * unit) {
        unit *= 10;
    }
    char bucket[64];
    snprintf(bucket, sizeof bucket, "%s %lld", name, (long long)((value + unit - 1) / unit * unit));
    statistic_add(0, bucket, 1);
}
