/* What a new block from the object allocator will turn out to be. Most are what the last block of
 * that size at that place was, which a comparison or two confirms. */
#ifndef APROF_GUESSES_H
#define APROF_GUESSES_H

#include "types.h"

/* Only for small blocks. */
typedef struct Guess {
    const void *place; /* the instruction if that alone decides the context, or else the context */
    uintptr_t type;
    uint32_t size, type_word;
    RowId row;
    Entry filling;
} Guess;

/* The newest first. Two hold both types of a call that makes its arguments and its result alike. */
typedef struct {
    Guess first, second;
} __attribute__((aligned(64))) GuessPair;

enum { GUESS_PAIRS = 1 << 12 };
extern GuessPair guesses[GUESS_PAIRS];

/* Stands in for a guess that has yet to be made, and never holds. */
typedef struct {
    GuessPair guesses;
    GuessPair *pair;  /* where the real one is to go */
    size_t size;      /* which may be too large for a guess */
    Context *context; /* NULL for the profiler's own blocks */
} BlankGuess;

extern BlankGuess blank;

HOT bool
guess_is_blank(const Guess *guess)
{
    return guess == &blank.guesses.first;
}

/* A bit for each 64th of the table, so that a dying code object's guesses are found quickly. */
typedef uint64_t Zones;
enum { PAIRS_PER_ZONE = GUESS_PAIRS / 64 };

HOT Zones
zone_of(const GuessPair *pair)
{
    return (Zones)1 << (pair - guesses) / PAIRS_PER_ZONE;
}

void guesses_forget(void);
void guesses_forget_places(Zones zones, const void *from, const void *to);
void guess_learn(const Guess *wrong, RowId row, size_t type_word, uintptr_t type);

/* The factor keeps the sizes of one instruction away from its neighbours' guesses. */
HOT GuessPair *
guesses_at(const void *instruction, size_t size)
{
    return &guesses[(uint32_t)((uintptr_t)instruction + size * 2474) / 2 % GUESS_PAIRS];
}

/* The instruction tells apart the types that a library makes for one caller. */
HOT GuessPair *
guesses_in(const Context *context, const void *instruction, size_t size)
{
    return guesses_at((void *)((uintptr_t)instruction + context->guess_seed), size);
}

HOT bool
guess_is_for(const Guess *guess, const void *place, size_t size)
{
    return guess->place == place && guess->size == size;
}

HOT const Guess *
guess_in(const GuessPair *pair, const void *place, size_t size)
{
    if (LIKELY(guess_is_for(&pair->first, place, size))) {
        return &pair->first;
    }
    return guess_is_for(&pair->second, place, size) ? &pair->second : NULL;
}

HOT GuessPair *
pair_of(const Guess *guess)
{
    return (GuessPair *)_Py_ALIGN_DOWN(guess, sizeof(GuessPair));
}

/* A pre-header holds pointers or nothing where a shorter header has its reference count. */
HOT bool
guess_holds(const Guess *guess, const void *block)
{
    const uintptr_t *words = block;
    size_t at = guess->type_word;
    return LIKELY(words[at] == guess->type) &&
           (at == FIRST_TYPE_WORD || LIKELY(words[0] - 1 >= UINT16_MAX && words[at - 3] - 1 >= UINT16_MAX));
}

/* The block's own guess if that holds, else the older one for the same place if that does, else NULL. */
HOT const Guess *
guess_that_holds(const Guess *guess, const void *block)
{
    if (LIKELY(guess_holds(guess, block))) {
        return guess;
    }
    const Guess *older = &pair_of(guess)->second;
    bool applies = guess->place && guess_is_for(older, guess->place, guess->size);
    return applies && guess_holds(older, block) ? older : NULL;
}

#endif
