#include "guesses.h"

GuessPair guesses[GUESS_PAIRS];

/* It wants the first word to be 1, and guess_holds() wants that word to be no reference count. */
BlankGuess blank = {.guesses.first = {.type_word = 0, .type = 1}};

/* Only the place is erased: the pending block may still depend on the rest. */
HOT void
forget_if_between(Guess *guess, const void *from, const void *to)
{
    if ((uintptr_t)guess->place - (uintptr_t)from < (uintptr_t)to - (uintptr_t)from) {
        guess->place = NULL;
    }
}

void
guesses_forget_places(Zones zones, const void *from, const void *to)
{
    for (; zones; zones &= zones - 1) {
        GuessPair *zone = guesses + __builtin_ctzll(zones) * PAIRS_PER_ZONE;
        for (GuessPair *pair = zone; pair < zone + PAIRS_PER_ZONE; pair++) {
            forget_if_between(&pair->first, from, to);
            forget_if_between(&pair->second, from, to);
        }
    }
    forget_if_between(&blank.guesses.first, from, to);
}

void
guesses_forget(void)
{
    guesses_forget_places(~(Zones)0, (void *)1, (void *)UINTPTR_MAX);
}

void
guess_learn(const Guess *wrong, RowId row, size_t type_word, uintptr_t type)
{
    Guess right = {wrong->place, type, wrong->size, type_word, row, filling_for(row, wrong->size)};
    if (right.place) {
        GuessPair *pair = guess_is_blank(wrong) ? blank.pair : pair_of(wrong);
        *pair = (GuessPair){right, pair->first};
    }
}
