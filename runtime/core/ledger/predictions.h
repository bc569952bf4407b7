/* Predicts the type and the row of a new block from the object allocator.
 *
 * Most blocks have the same type as the last block of that size from that instruction. Confirming a
 * prediction against the block's header takes one or two comparisons, whereas finding the type and row from
 * scratch takes two hash lookups. */
#ifndef APROF_LEDGER_PREDICTIONS_H
#define APROF_LEDGER_PREDICTIONS_H

#include "attribution/frame_notes.h"
#include "ledger/types.h"

/* What decides a block's context. That is the running instruction with its circumstances, if those suffice,
 * and otherwise the context itself. */
typedef struct {
    const void *address; /* of either; NULL once a prediction is invalidated */
    uint64_t circumstances;
} Requester;

/* Only blocks that pass is_small() are predicted. */
typedef struct Prediction {
    Requester requester;
    uintptr_t type;
    uint16_t size;
    uint16_t type_word; /* the word of the block that should hold `type` */
    RowId row;
} Prediction;

/* Added to a requester's circumstances, this makes its prediction one for buffers of any size. That has only
 * a row. */
#define FOR_BUFFERS ((uint64_t)1 << 63)

/* Two predictions in one cache line, the newer first. A single call often makes two types of the same size,
 * such as its tuple of arguments and its result. */
typedef struct {
    Prediction first, second;
} __attribute__((aligned(64))) PredictionPair;

/* The table takes 256 KB. A collision costs only a trip down the general path. */
enum { PREDICTION_PAIRS = 1 << 12 };
EXTERN PredictionPair predictions[PREDICTION_PAIRS];

/* Stands in as the prediction for a pending block that has none. It matches no block, so the fast paths need
 * no separate test for that case. It also holds what the general path needs to commit the block. */
typedef struct {
    PredictionPair predictions;
    PredictionPair *pair; /* where to store the prediction that is learned from the block */
    size_t size;          /* the full size, which a Prediction may be too narrow for */
    Context *context;     /* NULL for the profiler's own blocks */
} Placeholder;

EXTERN Placeholder placeholder;

HOT bool
is_placeholder(const Prediction *prediction)
{
    return prediction == &placeholder.predictions.first;
}

/* One bit for each 64th of the table. A code object records which regions hold its predictions, so that
 * freeing the code does not need a scan of the whole table. */
typedef uint64_t Regions;
enum { PAIRS_PER_REGION = PREDICTION_PAIRS / 64 };

HOT Regions
region_of(const PredictionPair *pair)
{
    return (Regions)1 << (pair - predictions) / PAIRS_PER_REGION;
}

void predictions_init(void);
void predictions_forget(void);

void prediction_learn_buffer(PredictionPair *pair, Requester requester, RowId row);

/* Stores what a block turned out to be, as the prediction for the requester and size that `missed` was
 * for. */
void prediction_learn(const Prediction *missed, RowId row, size_t type_word, uintptr_t type);

HOT Requester
requester_in_scope(const Frame *frame)
{
    return (Requester){frame_instruction(frame), tagging.number};
}

HOT Requester
requester_in_library(const Frame *frame, Caller caller)
{
    /* Never 0, or this could pass for the instruction in scope. */
    uint64_t where = caller.site ? (uint64_t)caller.site->id << 24 | caller.via : 1;
    return (Requester){frame_instruction(frame), where << 16 | tagging.number};
}

HOT Requester
requester_by_context(const Context *context)
{
    return (Requester){context, 0};
}

/* The multipliers spread one instruction's sizes and circumstances over the table, away from the entries of
 * the neighbouring instructions. */
HOT PredictionPair *
predictions_at(Requester requester, size_t size)
{
    uint32_t mixed =
        (uintptr_t)requester.address + size * 2474 + (requester.circumstances * 0x9e3779b97f4a7c15 >> 48);
    return &predictions[mixed / 2 % PREDICTION_PAIRS];
}

/* The pair for a prediction whose requester is a context. The instruction is hashed too, which separates the
 * different types that a library makes for one caller. */
HOT PredictionPair *
predictions_in(const Context *context, const void *instruction, size_t size)
{
    return predictions_at((Requester){(void *)((uintptr_t)instruction + context->hash_seed), 0}, size);
}

HOT bool
prediction_is_for(const Prediction *prediction, Requester requester, size_t size)
{
    return prediction->requester.address == requester.address && prediction->size == size &&
           prediction->requester.circumstances == requester.circumstances;
}

HOT const Prediction *
prediction_in(const PredictionPair *pair, Requester requester, size_t size)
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

/* Whether the block holds the predicted type at the predicted word.
 *
 * An object's header can follow a pre-header of 16 or 32 bytes. That allows a false match: an object with a
 * shorter pre-header could hold the predicted type at the same word as an ordinary field. Such an object has
 * its reference count, a small nonzero number, in a word where a real pre-header has a pointer or 0. The last
 * two comparisons rule that out. */
HOT bool
prediction_matches(const Prediction *prediction, const void *block)
{
    const uintptr_t *words = block;
    size_t at = prediction->type_word;
    return LIKELY(words[at] == prediction->type) &&
           (at == FIRST_TYPE_WORD || LIKELY(words[0] - 1 >= UINT16_MAX && words[at - 3] - 1 >= UINT16_MAX));
}

/* Returns whichever prediction matches the block: `prediction`, or else the older one for the same requester
 * and size. Returns NULL if neither does. */
HOT const Prediction *
matching_prediction(const Prediction *prediction, const void *block)
{
    if (LIKELY(prediction_matches(prediction, block))) {
        return prediction;
    }
    const Prediction *older = &pair_of(prediction)->second;
    bool applies =
        prediction->requester.address && prediction_is_for(older, prediction->requester, prediction->size);
    return applies && prediction_matches(older, block) ? older : NULL;
}

#endif
