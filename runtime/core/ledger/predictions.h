/* What a new block from the object allocator will turn out to be. Most are what the last block of
 * that size at that requester was, which a comparison or two confirms. */
#ifndef APROF_LEDGER_PREDICTIONS_H
#define APROF_LEDGER_PREDICTIONS_H

#include "ledger/types.h"

/* Only for small blocks. */
typedef struct Prediction {
    const void *requester; /* the instruction if that alone decides the context, or else the context */
    uintptr_t type;
    uint32_t size, type_word;
    RowId row;
    Entry entry_delta;
} Prediction;

/* The newest first. Two hold both types of a call that makes its arguments and its result alike. */
typedef struct {
    Prediction first, second;
} __attribute__((aligned(64))) PredictionPair;

enum { PREDICTION_PAIRS = 1 << 12 };
EXTERN PredictionPair predictions[PREDICTION_PAIRS];

/* Stands in for a prediction that has yet to be made, and never holds. */
typedef struct {
    PredictionPair predictions;
    PredictionPair *pair; /* where the real one is to go */
    size_t size;          /* which may be too large for a prediction */
    Context *context;     /* NULL for the profiler's own blocks */
} Placeholder;

EXTERN Placeholder placeholder;

HOT bool
is_placeholder(const Prediction *prediction)
{
    return prediction == &placeholder.predictions.first;
}

/* A bit for each 64th of the table, so that a dying code object's predictions are found quickly. */
typedef uint64_t Regions;
enum { PAIRS_PER_REGION = PREDICTION_PAIRS / 64 };

HOT Regions
region_of(const PredictionPair *pair)
{
    return (Regions)1 << (pair - predictions) / PAIRS_PER_REGION;
}

void predictions_init(void);
void predictions_forget(void);
void prediction_learn(const Prediction *missed, RowId row, size_t type_word, uintptr_t type);

/* The factor keeps the sizes of one instruction away from its neighbours' predictions. */
HOT PredictionPair *
predictions_at(const void *instruction, size_t size)
{
    return &predictions[(uint32_t)((uintptr_t)instruction + size * 2474) / 2 % PREDICTION_PAIRS];
}

/* The instruction tells apart the types that a library makes for one caller. */
HOT PredictionPair *
predictions_in(const Context *context, const void *instruction, size_t size)
{
    return predictions_at((void *)((uintptr_t)instruction + context->hash_seed), size);
}

HOT bool
prediction_is_for(const Prediction *prediction, const void *requester, size_t size)
{
    return prediction->requester == requester && prediction->size == size;
}

HOT const Prediction *
prediction_in(const PredictionPair *pair, const void *requester, size_t size)
{
    if (LIKELY(prediction_is_for(&pair->first, requester, size))) {
        return &pair->first;
    }
    return prediction_is_for(&pair->second, requester, size) ? &pair->second : NULL;
}

HOT PredictionPair *
pair_of(const Prediction *prediction)
{
    return (PredictionPair *)_Py_ALIGN_DOWN(prediction, sizeof(PredictionPair));
}

/* A pre-header holds pointers or nothing where a shorter header has its reference count. */
HOT bool
prediction_matches(const Prediction *prediction, const void *block)
{
    const uintptr_t *words = block;
    size_t at = prediction->type_word;
    return LIKELY(words[at] == prediction->type) &&
           (at == FIRST_TYPE_WORD || LIKELY(words[0] - 1 >= UINT16_MAX && words[at - 3] - 1 >= UINT16_MAX));
}

/* The block's own prediction if that holds, else the older one for the same requester if that does, else
 * NULL. */
HOT const Prediction *
matching_prediction(const Prediction *prediction, const void *block)
{
    if (LIKELY(prediction_matches(prediction, block))) {
        return prediction;
    }
    const Prediction *older = &pair_of(prediction)->second;
    bool applies = prediction->requester && prediction_is_for(older, prediction->requester, prediction->size);
    return applies && prediction_matches(older, block) ? older : NULL;
}

#endif
