#include "heap/low_addresses.h"
#include "heap/memory_scan.h"
#include "base/sanitizer.h"

enum { SAMPLE = 256, FEWEST_NUMBERS = 6, NUMBERS_PER_POINTER = 2, SMALLEST_ADDRESS = 1 << 22 };
/* A smaller block may be a page of data with a header of pointers, as in SQLite. */
enum { SMALLEST_ARRAY = 16 << 10 };

static struct {
    size_t numbers, pointers;
    bool is_array;
    const Block *last_target;
    size_t last_offsets[2];
} sample;

/* The pointers of an array lead to the same one or two places in their blocks, or all into one block. */
static void
sample_item(uintptr_t word, const Block *target)
{
    size_t offset = target ? word - target->start : 0, *last = sample.last_offsets;
    if (!target || word % WORD) {
        sample.numbers++;
    }
    else if (target != sample.last_target) {
        offset == last[0] || offset == last[1] ? sample.pointers++ : sample.numbers++;
        sample.last_target = target, last[1] = last[0], last[0] = offset;
    }
}

/* Nearly all pointers are multiples of 8, and only one number in eight is. */
static void
sample_field(uintptr_t word, const Block *target)
{
    if (target) {
        word % WORD ? sample.numbers++ : sample.pointers++;
    }
}

static void
sample_part(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start; at + WORD <= end && sample.numbers + sample.pointers < SAMPLE; at += WORD) {
        uintptr_t word = word_at(at);
        if (word >= SMALLEST_ADDRESS && word <= UINT32_MAX) {
            (sample.is_array ? sample_item : sample_field)(word, block_at(word));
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

bool
is_likely_a_pointer(size_t length)
{
    const Block *target = block_at(length);
    return target && is_near_start(length, target);
}
