#include "ledger/predictions.h"
#include "attribution/activity.h"
#include "attribution/invalidation.h"

PredictionPair predictions[PREDICTION_PAIRS];

/* The placeholder can never match. Its `type` requires word 0 of the block to be 1, and prediction_matches()
 * rejects any block whose word 0 looks like a reference count. */
Placeholder placeholder = {.predictions.first = {.type_word = 0, .type = 1}};

/* Only the requester is erased, because the pending block may still need the other fields to be committed. */
HOT void
forget_if_between(Prediction *prediction, const void *from, const void *to)
{
    if ((uintptr_t)prediction->requester.address - (uintptr_t)from < (uintptr_t)to - (uintptr_t)from) {
        prediction->requester.address = NULL;
    }
}

static void
predictions_forget_between(Regions regions, const void *from, const void *to)
{
    for (; regions; regions &= regions - 1) {
        PredictionPair *region = predictions + __builtin_ctzll(regions) * PAIRS_PER_REGION;
        for (PredictionPair *pair = region; pair < region + PAIRS_PER_REGION; pair++) {
            forget_if_between(&pair->first, from, to);
            forget_if_between(&pair->second, from, to);
        }
    }
    forget_if_between(&placeholder.predictions.first, from, to);
}

void
predictions_init(void)
{
    on_instructions_invalidated = predictions_forget_between;
}

void
predictions_forget(void)
{
    predictions_forget_between(~(Regions)0, (void *)1, (void *)UINTPTR_MAX);
}

void
prediction_learn(const Prediction *missed, RowId row, size_t type_word, uintptr_t type)
{
    if (!missed->requester.address) {
        return;
    }
    ASSERT(is_small(missed->size) && !fast_path.disabled);
    Prediction learned = {missed->requester, type, missed->size, type_word, row};
    PredictionPair *pair = is_placeholder(missed) ? placeholder.pair : pair_of(missed);
    *pair = (PredictionPair){learned, pair->first};
}

void
prediction_learn_buffer(PredictionPair *pair, Requester requester, RowId row)
{
    *pair = (PredictionPair){{requester, .row = row}, pair->first};
}
