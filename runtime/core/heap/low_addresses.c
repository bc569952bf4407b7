#include "heap/low_addresses.h"
#include "heap/memory_scan.h"
#include "base/sanitizer.h"

enum { SAMPLE = 256, FEWEST_NUMBERS = 6, NUMBERS_PER_POINTER = 3, SMALLEST_ADDRESS = 1 << 22 };
/* A smaller block may be a page of data with a header of pointers, as in SQLite. */
enum { SMALLEST_ARRAY = 16 << 10 };

static struct {
    size_t numbers, pointers;
    bool is_array;
} sample;

/* Nearly all pointers are multiples of 8, and only one number in eight is. */
static void
sample_part(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start; at + WORD <= end && sample.numbers + sample.pointers < SAMPLE; at += WORD) {
        uintptr_t word = word_at(at);
        if (word >= SMALLEST_ADDRESS && word <= UINT32_MAX) {
            bool is_in_block = block_at(word);
            sample.pointers += is_in_block && word % WORD == 0;
            sample.numbers += is_in_block ? word % WORD != 0 : sample.is_array;
        }
    }
}

static bool
has_numbers(Block *block)
{
    if (!block->is_sampled) {
        sample = (typeof(sample)){.is_array = block->size >= SMALLEST_ARRAY};
        each_readable_part(block->start, block->start + block->size, sample_part);
        block->is_sampled = true;
        block->has_numbers =
            sample.numbers >= FEWEST_NUMBERS && sample.numbers > NUMBERS_PER_POINTER * sample.pointers;
    }
    return block->has_numbers;
}

bool
is_likely_a_number(uintptr_t word, Block *from, const Block *target)
{
    return word <= UINT32_MAX &&
           (from->sort == LIBRARY_GLOBALS ? !is_near_start(word, target) : has_numbers(from));
}
